//! What a step leaves for checks and later steps to read.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use serde_json::value::RawValue;

/// Which parts of a step's output something reads. The rest is never built.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Wanted {
    pub messages: bool,
    pub fields: bool,
    pub headers: bool,
    /// The status that a check asks for, which is then no failure of the step's own.
    pub status: Option<u64>,
}

#[derive(Debug, Clone, Default)]
pub struct Output {
    /// Read as `messages`, and joined by newlines as `body`.
    pub messages: Vec<Bytes>,
    pub fields: Vec<(&'static str, Field)>,
}

#[derive(Debug, Clone)]
pub enum Field {
    Count(u64),
    Time(Duration),
    Text(Bytes),
}

impl Output {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.messages.clear();
        self.fields.clear();
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    pub fn body(&self) -> Bytes {
        match self.messages.as_slice() {
            [only] => only.clone(),
            several => several.join(&b'\n').into(),
        }
    }

    /// The text at `path`, which goes on into JSON where it meets some.
    pub fn read(&self, path: &[String]) -> Option<Bytes> {
        let (text, inside) = match path {
            [name] if name == "messages" => {
                let texts = self.messages.iter().map(|message| String::from_utf8_lossy(message));
                return Some(texts.collect::<serde_json::Value>().to_string().into());
            }
            [name, index, inside @ ..] if name == "messages" => {
                (self.messages.get(index.parse::<usize>().ok()?)?.clone(), inside)
            }
            [name, inside @ ..] if name == "body" => (self.body(), inside),
            [name, inside @ ..] => (self.field(name)?.text(), inside),
            [] => return None,
        };
        inside.iter().try_fold(text, |json, key| enter(&json, key))
    }
}

impl Field {
    fn text(&self) -> Bytes {
        match self {
            Self::Count(count) => count.to_string().into(),
            Self::Time(time) => (time.as_nanos() as f64 / 1e6).to_string().into(),
            Self::Text(text) => text.clone(),
        }
    }
}

/// The member `key` of a JSON object or array: a string without its quotes, anything else as it was written.
fn enter(json: &Bytes, key: &str) -> Option<Bytes> {
    let member = match json.trim_ascii_start().first()? {
        b'[' => *serde_json::from_slice::<Vec<&RawValue>>(json).ok()?.get(key.parse::<usize>().ok()?)?,
        _ => *serde_json::from_slice::<HashMap<String, &RawValue>>(json).ok()?.get(key)?,
    };
    if member.get().starts_with('"') {
        serde_json::from_str::<String>(member.get()).ok().map(Bytes::from)
    } else {
        Some(json.slice_ref(member.get().as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_enter_json_and_keep_numbers_as_written() {
        let first = r#"{"id":"a\"b","total":42.50,"items":[{"n":1}],"inner":"{\"x\":true}"}"#;
        let output =
            Output { messages: vec![first.into(), "plain".into()], fields: vec![("received", Field::Count(2))] };
        let read = |path: &str| output.read(&path.split('.').map(str::to_owned).collect::<Vec<_>>());
        assert_eq!(read("messages.0.id").unwrap(), "a\"b");
        assert_eq!(read("messages.0.total").unwrap(), "42.50");
        assert_eq!(read("messages.0.items.0").unwrap(), r#"{"n":1}"#);
        assert_eq!(read("messages.0.inner.x").unwrap(), "true");
        assert_eq!(read("body").unwrap(), format!("{first}\nplain"));
        assert_eq!(read("received").unwrap(), "2");
        assert!(
            ["messages.2", "messages.1.id", "messages.0.nope", "error"].into_iter().all(|path| read(path).is_none())
        );
    }
}
