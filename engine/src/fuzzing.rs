//! What must hold for any input to the parsers that are our own. `fuzz/` and the property tests both ask this.

use std::sync::Arc;

use crate::message::Stamp;
use crate::model::{MetricKind, Secrets, limits};
use crate::spec::{Sources, Variables, scalar};
use crate::template::{Context, Readable, Template};
use crate::threshold::Expression;

/// A template gives an error or renders, and one that is JSON stays JSON whatever an output holds.
pub fn template(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (written, value) = text.split_once('\0').unwrap_or((&text, "\"\\"));
    let mut sources = Sources::default();
    let variables = sources.flag(String::new(), ["a"].into_iter(), "${seq}");
    let (node, mut readable) = (sources.flag(String::new(), [].into_iter(), written), Readable::default());
    let Ok(node) = Variables::new(variables.entries().unwrap_or_default(), &mut Secrets::default()).resolve(&node)
    else {
        return;
    };
    readable.declare(Some("o"), &["body", "messages"]);
    let Some(template) = Template::compile_message(&node, &mut readable).ok().filter(|it| it.least_len() < 1 << 16)
    else {
        return;
    };
    let render = |value: &str| {
        let mut context = Context::new(1, 1, Arc::default());
        context.outputs[0].messages.push(value.to_owned().into());
        template.render(&mut context).ok()
    };
    let (plain, odd) = (render("1"), render(value));
    assert!(odd.iter().all(|rendered| rendered.len() >= template.least_len()));
    if !written.contains("${") {
        assert_eq!(odd.as_deref(), Some(written.as_bytes()));
    }
    let is_json = |text: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
    // With `x` it is JSON only if every output is between quotes, and none just after a backslash.
    let is_guarded =
        template.is_json() && plain.is_some_and(|it| is_json(&it)) && render("x").is_some_and(|it| is_json(&it));
    if is_guarded && !written.contains("choice") && !written.contains("\\u") {
        assert!(odd.is_none_or(|rendered| is_json(&rendered)));
    }
}

/// A gate has a limit that can be compared, and means the same when read again as it is shown.
pub fn gate(input: &[u8]) {
    for kind in [MetricKind::Counter, MetricKind::Rate, MetricKind::Histogram] {
        if let Ok(gate) = Expression::parse(&String::from_utf8_lossy(input), kind) {
            assert!(gate.limit.is_finite() && gate.limit >= 0.0 && !gate.holds_for(f64::NAN));
            assert_eq!(Expression::parse(&gate.written, kind), Ok(gate));
        }
    }
}

/// A stamp that is found was there, letter for letter.
pub fn stamp(input: &[u8]) {
    if let Some(stamp) = Stamp::find(input) {
        assert!(memchr::memmem::find(input, &stamp.encode()).is_some());
        assert_eq!(Stamp::decode(&stamp.encode()), Some(stamp));
    }
}

/// Rates, and the durations and numbers beside them, are within their limits.
pub fn rate(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(rate) = scalar::rate(&text) {
        assert!((0.0..=limits::RATE).contains(&rate));
        assert_eq!(scalar::rate(&format!("{rate}/s")), Ok(rate));
    }
    assert!(
        [scalar::duration(&text), scalar::milliseconds(&text)].into_iter().flatten().all(|time| time <= limits::RUN)
    );
    assert!(scalar::integer(&text, 1..=1000).into_iter().all(|whole| (1..=1000).contains(&whole)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn templates(text in r#"(\{"a":"|\$\{\{ o.body \}\}|\$\{(seq|pad\(3\)|\{ vars.a \})\}|["\\$\{\}é]){0,6}"\}\x00(?s).{0,6}"#) {
            super::template(text.as_bytes());
        }

        #[test]
        fn gates(text in r" ?(p\(?[0-9.]{0,4}\)?|avg|rate|count) ?[<>=!]{1,2} ?[-0-9e._]{0,5}(ms|s|%|/s)? ?") {
            super::gate(text.as_bytes());
        }

        #[test]
        fn stamps(text in r"(.{0,3}ps1~[-_A-Za-z0-9]{37,41}=?){1,2}") {
            super::stamp(text.as_bytes());
        }

        #[test]
        fn rates(text in r"[-0-9e._ ]{0,8}/?(s|m|h|ms|min)?") {
            super::rate(text.as_bytes());
        }
    }
}
