//! What a message can be searched for.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memchr::arch::all::is_prefix;
use memchr::memmem::Finder;
use serde_json::Value;

use crate::model::text::preview;
use crate::spec::{Node, Problem};
use crate::template::{Dynamic, Parse, Readable, Template};

/// A substring to look for.
#[derive(Debug)]
pub struct Needle {
    finder: Finder<'static>,
    /// Where to look first, as a test's messages are much alike. The furthest, so that threads seldom write to it.
    furthest_found: AtomicUsize,
    pub(super) spans_lines: bool,
}

impl Needle {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let finder = Finder::new(text).into_owned();
        Ok(Self { finder, furthest_found: 0.into(), spans_lines: text.contains(&b'\n') })
    }

    /// For a check, which an empty text would always pass.
    pub(super) fn parse_nonempty(text: &[u8]) -> Result<Self, String> {
        if text.is_empty() { Err("the text to look for is empty".to_owned()) } else { Self::parse(text) }
    }

    #[inline(always)]
    pub fn is_in(&self, payload: &[u8]) -> bool {
        let likely = self.furthest_found.load(Relaxed);
        payload.get(likely..).is_some_and(|rest| is_prefix(rest, self.finder.needle())) || self.search(payload, likely)
    }

    #[inline(never)]
    fn search(&self, payload: &[u8], likely: usize) -> bool {
        let found = self.finder.find(payload);
        if let Some(further) = found.filter(|at| *at > likely) {
            self.furthest_found.store(further, Relaxed);
        }
        found.is_some()
    }
}

impl Clone for Needle {
    fn clone(&self) -> Self {
        Self { finder: self.finder.clone(), furthest_found: 0.into(), ..*self }
    }
}

impl fmt::Display for Needle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", preview(self.finder.needle()))
    }
}

/// Fields that a JSON message must hold.
#[derive(Debug, Clone)]
pub struct Shape(Value);

impl Shape {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(json).map(Self).map_err(|error| error.to_string())
    }

    pub fn compile<T>(map: &Node, readable: &mut Readable, parse: Parse<T>) -> Result<Dynamic<T>, Problem> {
        if map.entries()?.is_empty() {
            return Err(map.problem("name the fields that a message must hold"));
        }
        Dynamic::of(Template::compile_json(map, readable)?, map, parse)
    }

    pub fn is_in(&self, payload: &[u8]) -> bool {
        serde_json::from_slice(payload).is_ok_and(|actual| holds(&actual, &self.0))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether `actual` has all that `expected` has. A template gives text, so expected text may be met by a number.
fn holds(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| actual.get(key).is_some_and(|actual| holds(actual, expected)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(actual, expected)| holds(actual, expected))
        }
        (Value::Number(actual), Value::Number(expected)) if actual.is_f64() || expected.is_f64() => {
            actual.as_f64() == expected.as_f64()
        }
        (Value::Number(_), Value::String(text)) => {
            text.parse().is_ok_and(|number| holds(actual, &Value::Number(number)))
        }
        _ => actual == expected,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn earlier_messages_do_not_sway_a_search(text in "[ab]{0,5}", payloads in prop::collection::vec("[ab]{0,40}", 1..20)) {
            let needle = Needle::parse(text.as_bytes()).unwrap();
            for payload in payloads {
                prop_assert_eq!(needle.is_in(payload.as_bytes()), payload.contains(&text));
            }
        }
    }

    #[test]
    fn a_message_may_hold_more_than_is_asked() {
        let order =
            json!({"id": 9_007_199_254_740_993_u64, "total": 17.0, "to": {"city": "Омск", "zip": "644"}, "tags": [1]});
        for expected in
            [json!({"total": 17}), json!({"total": "17.00"}), json!({"to": {"city": "Омск"}}), json!({"tags": [1]})]
        {
            assert!(holds(&order, &expected), "{expected}");
        }
        for other in [
            json!({"id": 9_007_199_254_740_992_u64}),
            json!({"to": {"zip": 644}}),
            json!({"tags": []}),
            json!({"x": null}),
        ] {
            assert!(!holds(&order, &other), "{other}");
        }
    }
}
