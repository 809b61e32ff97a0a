//! NATS's subject grammar, which the `memory` driver shares: dot-separated tokens, `*` for one and `>` for the rest.

/// NATS closes a connection whose control line passes 4 KiB.
const LONGEST: usize = 3072;

/// Says what is wrong with `subject`, if anything.
pub fn check(subject: &str, wildcards_allowed: bool) -> Result<(), String> {
    let mut tokens = subject.split('.');
    let flaw = if subject.len() > LONGEST {
        "is over the limit of 3 KiB"
    } else if subject.contains(|character: char| character.is_whitespace() || character.is_control()) {
        "has a space or a control character"
    } else if tokens.clone().any(str::is_empty) {
        "is empty, or has an empty part between its dots"
    } else if !wildcards_allowed && has_wildcard(subject) {
        "has a wildcard, so it can be subscribed to but not published to"
    } else if tokens.any(|token| token == ">") && tokens.next().is_some() {
        "has `>` before its last part"
    } else {
        return Ok(());
    };
    Err(format!("the subject `{subject}` {flaw}"))
}

pub fn has_wildcard(subject: &str) -> bool {
    subject.split('.').any(|token| matches!(token, "*" | ">"))
}

pub fn matches(pattern: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in pattern.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn refuses_what_a_broker_would_misread() {
        assert!(
            ["", "a..b", ".a", "a.", "a b", "a\r\nPUB", "a.>.b"].iter().all(|subject| check(subject, true).is_err())
        );
        assert!(["a.*", ">"].iter().all(|subject| check(subject, true).is_ok() && check(subject, false).is_err()));
        assert!(["a*", "заказы.новые"].iter().all(|subject| check(subject, false).is_ok()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn matches_as_the_equivalent_regex_does(pattern in r"([ab*]\.){0,3}[ab*>]", subject in r"([ab]\.){0,4}[ab]") {
            let regex = format!("^{}$", pattern.replace('.', r"\.").replace('*', "[^.]+").replace('>', ".+"));
            prop_assert_eq!(matches(&pattern, &subject), regex::Regex::new(&regex).unwrap().is_match(&subject));
        }
    }
}
