//! MQTT's topics: levels between slashes, `+` for one and `#` for the rest.

use crate::driver::Usage;

/// A string's length has 16 bits, and a group's name goes before the topic.
const LONGEST: usize = 60_000;

pub fn check(topic: &str, usage: Usage) -> Result<(), String> {
    let is_misplaced = |level: &str| level.len() > 1 && has_wildcard(level);
    let flaw = if topic.is_empty() || topic.len() > LONGEST {
        "is empty, or over the limit of 60,000 bytes"
    } else if topic.contains(char::is_control) {
        "has a control character"
    } else if topic.starts_with("$share/") {
        "names a group, which `subscribe.group` is for"
    } else if usage == Usage::Publish && has_wildcard(topic) {
        "has a wildcard, so it can be subscribed to but not published to"
    } else if topic.split('/').any(is_misplaced) || topic.contains("#/") {
        "has a `+` or a `#` that is not a whole level, or `#` before its last"
    } else {
        return Ok(());
    };
    Err(format!("the topic `{topic}` {flaw}"))
}

pub fn has_wildcard(topic: &str) -> bool {
    topic.contains(['+', '#'])
}

pub fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match levels.next() {
            _ if wanted == "#" => return true,
            Some(level) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn refuses_what_a_broker_would_hang_up_on() {
        assert!(["", "a/b+", "a/#/b", "a\0", "$share/g/a"].iter().all(|it| check(it, Usage::Subscribe).is_err()));
        assert!(
            ["+/b", "a/#"].iter().all(|it| check(it, Usage::Subscribe).is_ok() && check(it, Usage::Publish).is_err())
        );
        assert!(matches("$SYS/#", "$SYS/uptime") && !matches("#", "$SYS/uptime"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn matches_as_the_equivalent_regex_does(filter in r"([ab+]/){1,3}[ab+#]", topic in r"([ab]?/){0,4}[ab]") {
            let regex = format!("^{}$", filter.replace('+', "[^/]*").replace("/#", "(/.*)?"));
            prop_assert_eq!(matches(&filter, &topic), regex::Regex::new(&regex).unwrap().is_match(&topic));
        }
    }
}
