//! The subjects of a stream that is made for a test: they must hold all that its steps use, and must not overlap.

use crate::driver::Use;

/// The narrowest pattern that matches whatever a step's subject can render to.
pub fn pattern_of(Use { subject, .. }: &Use) -> String {
    let mut tokens = Vec::new();
    for token in subject.split('.') {
        if token.contains(Use::PATH) {
            tokens.push(">");
            break;
        }
        tokens.push(if token.contains(Use::WORD) { "*" } else { token });
    }
    tokens.join(".")
}

/// Whether some subject matches both.
pub fn overlap(first: &str, second: &str) -> bool {
    let (mut first, mut second) = (first.split('.'), second.split('.'));
    loop {
        match (first.next(), second.next()) {
            (None, None) | (Some(">"), Some(_)) | (Some(_), Some(">")) => return true,
            (Some(one), Some(other)) if one == other || one == "*" || other == "*" => {}
            _ => return false,
        }
    }
}

pub fn cover(patterns: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut apart: Vec<String> = Vec::new();
    for mut pattern in patterns {
        while let Some(index) = apart.iter().position(|other| overlap(other, &pattern)) {
            pattern = widened(&apart.remove(index), &pattern);
        }
        apart.push(pattern);
    }
    apart
}

/// The two overlap, so they are of one length, or the shorter ends with `>`.
fn widened(first: &str, second: &str) -> String {
    let tokens = first.split('.').zip(second.split('.')).map(|pair| match pair {
        (">", _) | (_, ">") => ">",
        (one, other) if one == other => one,
        _ => "*",
    });
    tokens.collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::driver::Usage;
    use crate::message::subject::matches;

    #[test]
    fn a_hole_becomes_a_wildcard() {
        let of = |subject: String| pattern_of(&Use { subject, usage: Usage::Publish });
        assert_eq!(of(format!("a.b-{}.c", Use::WORD)), "a.*.c");
        assert_eq!(of(format!("a.{}.c", Use::PATH)), "a.>");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_subject_that_any_pattern_matches_is_in_exactly_one_of_the_cover(
            patterns in prop::collection::vec(r"([ab*]\.){0,2}[ab*>]", 1..6),
            subject in r"([ab]\.){0,3}[ab]",
        ) {
            let holders = cover(patterns.clone()).iter().filter(|pattern| matches(pattern, &subject)).count();
            prop_assert!(holders == 1 || (holders == 0 && !patterns.iter().any(|pattern| matches(pattern, &subject))));
        }
    }
}
