//! The things that a check can ask of an output.

use std::time::Duration;

use super::{Needle, Shape, failed};
use crate::model::text::{counted, preview};
use crate::model::{Failure, units};
use crate::spec::{Node, Problem, scalar};
use crate::template::{Context, Dynamic, Field, Output, Readable, Reference};

pub enum Assertion {
    BodyContains(Dynamic<Needle>),
    MessageContains(Dynamic<Needle>),
    MessageMatches(Dynamic<Shape>),
    MessagesAtLeast(Dynamic<u64>),
    DurationBelow(Dynamic<Duration>),
    Status(Dynamic<u64>),
}

impl Assertion {
    /// Also gives the output field that it reads.
    pub fn compile(key: &str, value: &Node, readable: &mut Readable) -> Result<(Self, &'static str), Problem> {
        let whole = |text: &[u8]| scalar::integer(&String::from_utf8_lossy(text), 0..=u64::MAX);
        Ok(match key {
            "body_contains" => (Self::BodyContains(Dynamic::compile(value, readable, Needle::parse_nonempty)?), "body"),
            "message_contains" => {
                (Self::MessageContains(Dynamic::compile(value, readable, Needle::parse_nonempty)?), "messages")
            }
            "messages_count_gte" => (Self::MessagesAtLeast(Dynamic::compile(value, readable, whole)?), "messages"),
            "duration_ms_lt" => {
                (Self::DurationBelow(Dynamic::compile(value, readable, scalar::rendered_ms)?), "duration_ms")
            }
            "status" => (Self::Status(Dynamic::compile(value, readable, whole)?), "status"),
            _ => (Self::MessageMatches(Shape::compile(value, readable, Shape::parse)?), "messages"),
        })
    }

    /// Checks `text` if there is one, and otherwise the output that `on` points to.
    #[inline(always)]
    pub fn check(&self, context: &mut Context, on: &Reference, text: Option<&Output>) -> Result<(), Failure> {
        macro_rules! judge {
            ($expected:ident, |$output:ident| $holds:expr, $($complaint:tt)+) => {{
                let mut rendered = None;
                let $expected = $expected.borrow(context, &mut rendered)?;
                let $output = text.unwrap_or_else(|| on.output(context));
                if $holds { Ok(()) } else { Err(failed(move || format!($($complaint)+))) }
            }};
        }
        match self {
            Self::BodyContains(needle) => judge!(
                needle,
                |output| if needle.spans_lines { needle.is_in(&output.body()) } else { any_contains(output, needle) },
                "body_contains: {needle} is not in {}",
                shown(output)
            ),
            Self::MessageContains(needle) => {
                judge!(
                    needle,
                    |output| any_contains(output, needle),
                    "message_contains: {needle} is not in {}",
                    shown(output)
                )
            }
            Self::MessageMatches(fields) => judge!(
                fields,
                |output| output.messages.iter().any(|message| fields.is_in(message)),
                "message_matches: {fields} is not in {}",
                shown(output)
            ),
            Self::MessagesAtLeast(least) => judge!(
                least,
                |output| output.messages.len() as u64 >= *least,
                "messages_count_gte: {} is fewer than {least}",
                counted(output.messages.len() as u64, "message")
            ),
            Self::DurationBelow(limit) => judge!(
                limit,
                |output| matches!(output.field("duration_ms"), Some(Field::Time(taken)) if taken < limit),
                "duration_ms_lt: the step took {} or longer",
                units::duration(*limit)
            ),
            Self::Status(status) => judge!(
                status,
                |output| matches!(output.field("status"), Some(Field::Count(actual)) if actual == status),
                "status: expected {status}, got {}",
                preview(&output.read(&["status".to_owned()]).unwrap_or("none".into()))
            ),
        }
    }
}

#[inline(always)]
fn any_contains(output: &Output, needle: &Needle) -> bool {
    output.messages.iter().rev().any(|message| needle.is_in(message))
}

fn shown(output: &Output) -> String {
    match output.messages.as_slice() {
        [] => "the output, which has no messages".to_owned(),
        [only] => format!("`{}`", preview(only)),
        [first, ..] => format!("{} messages, the first being `{}`", output.messages.len(), preview(first)),
    }
}
