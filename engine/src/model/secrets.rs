//! Keeps passwords, tokens and keys out of everything that is shown or stored.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "***";
const SECRET_NAME: &str = r"(?:(?i:pass(?:word|wd|phrase)|secret|token|creds|credentials|authorization|cookie|(?:\b|_)(?:pass|pwd)|(?:\bn|api[-_]?|_|-)key)|[a-z]Key)";

/// The line that has one of these is just the one that an error quotes.
const MISSPELT: &str = r"(?i:p[as]{1,4}w[ord]{1,4}|\bt[oken]{3,5}|\bs[ecrt]{4,6}t|\bauth[a-z]{6,10})";

/// Masking anything shorter wherever it occurs would garble ordinary words, and so give it away.
const SHORTEST: usize = 4;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{SECRET_NAME}(?:$|[^a-z])")));
static URL_USER: LazyLock<Regex> = LazyLock::new(|| pattern(r"://(\S+)@"));
static URL_QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"{SECRET_NAME}=([^\s&#"'`]+)"#)));
static JSON_MEMBER: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"{SECRET_NAME}"\s*:\s*("(?:\\.|[^"])*")"#)));
/// In YAML a value may have spaces and no quotes, and a URL no scheme. Prose is not held to these.
static YAML_URL_USER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:://|\burl["']?\s*:\s*["']?)(?:[a-z+]+://)?(.+)@"#));
static YAML_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r#"(?:{SECRET_NAME}|{MISSPELT})["']?\s*:\s*("(?:\\.|[^"])*"|'[^']*'|[^\s,}}][^,}}]*)"#))
});
static YAML_KEY_ALONE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"{SECRET_NAME}["']?\s*:[\s|>+-]*$"#)));

/// The secret values that a run knows of.
#[derive(Debug, Clone, Default)]
pub(crate) struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn is_secret_name(name: &str) -> bool {
        NAME.is_match(name)
    }

    pub fn mask_known(&self, text: &str) -> String {
        self.0.iter().rev().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            let in_json = serde_json::Value::from(secret).to_string();
            self.0.extend([secret.to_owned(), in_json[1..in_json.len() - 1].to_owned()]);
        }
    }

    pub fn add_all(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// Takes as secrets the values that have a secret's name in this JSON or form, such as a login or its answer.
    pub fn learn(&mut self, text: &str) {
        const MOST: usize = 100;
        let pairs = JSON_MEMBER.captures_iter(text).chain(URL_QUERY.captures_iter(text));
        // A routing key or the like would be masked wherever it is a plain word too.
        let is_any_key = |pair: &Captures<'_>| pair[0].get(1..4).is_some_and(|word| word.eq_ignore_ascii_case("key"));
        for pair in pairs.filter(|pair| !is_any_key(pair)).take(MOST) {
            self.add(&serde_json::from_str(&pair[1]).unwrap_or_else(|_| pair[1].to_owned()));
        }
    }

    /// Masks the known secrets, and whatever stands where a secret stands.
    pub fn mask(&self, text: &str) -> String {
        self.cover(text, &URL_USER, &JSON_MEMBER, |_| MASK.to_owned())
    }

    /// For a line of a test file, which comes after the text `before`. Every character keeps its column.
    pub fn mask_source(&self, before: &str, line: &str) -> String {
        let stars = |secret: &str| "*".repeat(secret.chars().count());
        if before.lines().rfind(|line| !line.trim().is_empty()).is_some_and(|key| YAML_KEY_ALONE.is_match(key)) {
            return stars(line);
        }
        self.cover(line, &YAML_URL_USER, &YAML_VALUE, stars)
    }

    fn cover(&self, text: &str, url: &Regex, assignment: &Regex, mask: impl Fn(&str) -> String) -> String {
        let known = self.0.iter().flat_map(|secret| text.match_indices(secret)).map(|(at, found)| at..at + found.len());
        let in_urls = url.captures_iter(text).filter_map(|url| url.get(1)).map(|user| {
            // `user:password` keeps its user; a lone name is a token.
            user.start() + user.as_str().find(':').map_or(0, |colon| colon + 1)..user.end()
        });
        let assigned =
            assignment.captures_iter(text).chain(URL_QUERY.captures_iter(text)).filter_map(|pair| pair.get(1));
        let assigned = assigned.filter(|value| {
            let text = value.as_str().trim_start_matches(['"', '\'']);
            !text.is_empty() && !text.starts_with("${")
        });
        let mut spans: Vec<_> = known.chain(in_urls).chain(assigned.map(|value| value.range())).collect();
        spans.sort_by_key(|span| (span.start, std::cmp::Reverse(span.end)));

        let (mut masked, mut done) = (String::new(), 0);
        for span in spans {
            if span.end > done {
                let start = span.start.max(done);
                masked.push_str(&text[done..start]);
                masked.push_str(&mask(&text[start..span.end]));
                done = span.end;
            }
        }
        masked + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_what_stands_where_a_secret_stands_and_leaves_prose_alone() {
        for (text, masked) in [
            ("at nats://t0ken@host failed", "at nats://***@host failed"),
            ("nats://app:p@ss/w#rd@host", "nats://app:***@host"),
            (r#"{"api_key":"a\"b","id":1}"#, r#"{"api_key":***,"id":1}"#),
            ("refresh token: timed out, bypass=true", "refresh token: timed out, bypass=true"),
        ] {
            assert_eq!(Secrets::default().mask(text), masked);
        }
    }

    #[test]
    fn masks_a_line_of_a_file_in_place() {
        for (before, line, masked) in [
            ("", "url: 'nats://app:my pw@host'", "url: 'nats://app:*****@host'"),
            ("", "url: app:pw@host:4222", "url: app:**@host:4222"),
            ("", "options: { password: a b, qos: 1 }", "options: { password: ***, qos: 1 }"),
            ("", "password: ${{ env.PASSWORD }}", "password: ${{ env.PASSWORD }}"),
            ("password: |\n\n", " abc", "****"),
        ] {
            assert_eq!(Secrets::default().mask_source(before, line), masked);
        }
    }

    #[test]
    fn masks_known_values_anywhere_and_escaped() {
        let mut secrets = Secrets::default();
        secrets.add("hun\"ter2");
        assert_eq!(secrets.mask(r#"got hun"ter2 and "hun\"ter2""#), r#"got *** and "***""#);
    }

    #[test]
    fn knows_secret_names() {
        assert!(["NATS_PASSWORD", "token", "accessKey", "db_pass", "nkey"].into_iter().all(Secrets::is_secret_name));
        assert!(!["passengers", "bypass", "key", "monkey", "tokens"].into_iter().any(Secrets::is_secret_name));
    }
}
