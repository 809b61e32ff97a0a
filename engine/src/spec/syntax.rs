//! Puts the YAML parser's complaints into the terms of what the user probably did.

use std::sync::LazyLock;

use regex::Regex;

use super::Problem;
use super::problem::{NO_BREAK_HINT, NO_BREAK_SPACE, Place};
use super::yaml::{CURLY_QUOTES, SyntaxError};

/// The parser takes time quadratic in the number of open brackets before it applies its own limit on depth.
const MOST_OPEN_BRACKETS: usize = 1000;
/// It holds some hundred bytes for each value before we see the first. Each value needs one of these.
const MOST_SEPARATORS: usize = 1_000_000;

static ODD_SPACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[- ]*(\w+:)?\x{a0}").expect("the pattern is a valid constant"));
static POSITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r" at (line \d+ column|position) \d+|^\S+: ").expect("the pattern is a valid constant")
});

/// Refuses what the parser would take too long or too much memory to refuse.
pub(super) fn check_size(text: &str) -> Result<(), SyntaxError> {
    let (mut open, mut separators) = (0_usize, 0);
    for (offset, pair) in text.as_bytes().array_windows().enumerate() {
        match pair {
            [b'[' | b'{', _] => (open, separators) = (open + 1, separators + 1),
            [b']' | b'}', _] => open = open.saturating_sub(1),
            [b'\r', b'\n'] => {}
            [b',' | b'\n' | b'\r', _] | [b'-' | b'?' | b':', b' ' | b'\t'] => separators += 1,
            _ => {}
        }
        let limit = match (open > MOST_OPEN_BRACKETS, separators > MOST_SEPARATORS) {
            (true, _) => "1,000 open brackets",
            (_, true) => "1,000,000 lines, commas, keys and items; `publish_file` takes larger data",
            _ => continue,
        };
        return Err(SyntaxError { message: format!("over the limit of {limit}"), offset: Some(offset) });
    }
    Ok(())
}

pub(super) fn explain(error: &SyntaxError, text: &str, source: u32) -> Problem {
    let offset = error.offset.unwrap_or(0);
    // The parser takes one for a letter, and notices only on a later line.
    let odd_space = ODD_SPACE.find_iter(text).take_while(|found| found.start() <= offset).last();
    let is_recent =
        |found: &regex::Match<'_>| text.get(found.end()..offset).is_none_or(|since| since.lines().count() <= 2);
    let odd_space = odd_space.filter(is_recent).map(|found| found.end() - NO_BREAK_SPACE.len_utf8());
    let offset = odd_space.unwrap_or(offset);
    let line = super::sources::line_at(text, offset).1;
    let indent = &line[..line.len() - line.trim_start().len()];
    let message = POSITION.replace_all(&error.message, "");
    let hint = if indent.contains('\t') {
        Some("this line is indented with a tab, and YAML needs spaces")
    } else if odd_space.is_some() {
        Some(NO_BREAK_HINT)
    } else if line.starts_with("```") {
        Some("this line is Markdown's fence around the YAML: remove it")
    } else if message.contains("more than one document") {
        Some("keep one test in a file: remove the second `---`")
    } else if line.contains("${") && message.contains("flow") {
        Some("inside `[...]` or `{...}`, put quotes around a value that holds `${...}`")
    } else if line.contains(CURLY_QUOTES) {
        Some("this line has curly quotes, and YAML needs straight ones")
    } else {
        None
    };
    let message = if message.contains("repetition limit") {
        "the file's aliases expand past the limit of 16 MiB".to_owned()
    } else if message.contains("more than one document") {
        "the file has more than one YAML document".to_owned()
    } else {
        format!("invalid YAML: {message}")
    };
    Problem { message, hint: hint.map(str::to_owned), place: Some(Place::Byte { source, offset }) }
}
