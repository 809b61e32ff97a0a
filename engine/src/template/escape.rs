//! Keeps a value from being read as the syntax of the text that it is put in.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use serde::de::IgnoredAny;

use crate::model::{Cause, Failure};

/// Makes safe, in place, the value that is at the end of the text and starts at this offset.
pub type Escape = fn(&mut Vec<u8>, usize) -> Result<(), Failure>;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// For the inside of a JSON string.
pub fn json(text: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
    let needs_care = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | 0x80..);
    if text[start..].iter().any(needs_care) {
        let string = quoted(&String::from_utf8_lossy(&text.split_off(start)));
        text.extend_from_slice(&string.as_bytes()[1..string.len() - 1]);
    }
    Ok(())
}

#[expect(clippy::ptr_arg, reason = "it is an `Escape`")]
pub(super) fn one_json_value(text: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
    let why = "an output stands in JSON without quotes, and is not one JSON value: put quotes around it";
    serde_json::from_slice::<IgnoredAny>(&text[start..]).map(drop).map_err(|_| Failure::new(Cause::Template, why))
}

/// For one segment of a path, or one value in a query. A server takes `..` for a step up, even if it is encoded.
pub fn in_url(text: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
    let (before, value) = text.split_at(start);
    if matches!(value, b"." | b"..") && before.ends_with(b"/") && !before.contains(&b'?') {
        return Err(Failure::new(Cause::Template, "an output in the path of `url` is `.` or `..`"));
    }
    percent(text, start)
}

/// For a name or a value in a form.
pub(super) fn percent(text: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
    let value = text.split_off(start);
    text.extend(percent_encode(&value, RESERVED).flat_map(str::bytes));
    Ok(())
}

pub fn mask(text: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
    text.splice(start.., *b"***");
    Ok(())
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
