//! Templates of JSON text, written as a YAML map or list, or as a string.

use serde::de::IgnoredAny;

use super::escape::{self, quoted};
use super::{Part, Readable, Template};
use crate::spec::{Kind, Node, Problem, Value};

pub(super) fn compile(node: &Node, readable: &mut Readable, json: &mut Template) -> Result<(), Problem> {
    match &node.value {
        Value::Scalar(_, Kind::Null) => json.push_text("null"),
        Value::Scalar(text, Kind::Bool) => json.push_text(&text.to_lowercase()),
        Value::Scalar(text, Kind::Number) if text.parse::<serde_json::Number>().is_ok() => json.push_text(text),
        Value::Scalar(text, Kind::Number) => {
            let problem = node.problem(format!("`{text}` is a number in YAML but not in JSON"));
            return Err(problem.hint("write it in plain digits, or quote it to send it as text"));
        }
        Value::Scalar(text, Kind::Text) => json.push_text(&quoted(text)),
        Value::Template(_) => {
            json.push_text("\"");
            json.push(Part::Escaped(Template::compile_text(node, readable)?, escape::json));
            json.push_text("\"");
        }
        Value::List(items) => {
            json.push_text("[");
            for (index, item) in items.iter().enumerate() {
                json.push_text(if index > 0 { "," } else { "" });
                compile(item, readable, json)?;
            }
            json.push_text("]");
        }
        Value::Map(entries) => {
            json.push_text("{");
            for (index, (key, value)) in entries.iter().enumerate() {
                json.push_text(&format!("{}{}:", if index > 0 { "," } else { "" }, quoted(key.key())));
                compile(value, readable, json)?;
            }
            json.push_text("}");
        }
    }
    Ok(())
}

impl Template {
    /// Whether it gives JSON, or several JSON values in a row, as far as its fixed text shows.
    pub fn is_json(&self) -> bool {
        serde_json::Deserializer::from_str(&self.with_holes_as("1", "1")).into_iter::<IgnoredAny>().all(|it| it.is_ok())
    }

    /// For JSON that was written as a string: an output between its quotes stays between them, and any other inside
    /// its brackets must be one value.
    pub(super) fn guarding_strings(mut self) -> Self {
        if !self.reads_outputs() || !self.is_json() {
            return self;
        }
        let (mut is_inside, mut is_escaped, mut depth) = (false, false, 0);
        for part in &mut self.parts {
            match part {
                Part::Text(text) => text.bytes().for_each(|byte| {
                    is_inside ^= byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    depth +=
                        i64::from(!is_inside) * (i64::from(b"[{".contains(&byte)) - i64::from(b"]}".contains(&byte)));
                }),
                _ if is_inside => part.escape_output(escape::json),
                _ if depth > 0 => part.escape_output(escape::one_json_value),
                _ => {}
            }
        }
        self
    }
}
