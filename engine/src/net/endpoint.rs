//! A `url`, with its credentials split off so that nothing else can show them.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

/// How one protocol's URLs start, without and with TLS, and the ports that those imply.
#[derive(Debug, Clone, Copy)]
pub struct Scheme {
    pub plain: (&'static str, u16),
    pub secure: (&'static str, u16),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    /// `scheme://host:port`.
    pub label: String,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
    pub is_secure: bool,
    pub credentials: Credentials,
    /// Without its first slash.
    pub path: String,
}

#[derive(Clone, Default, PartialEq)]
pub enum Credentials {
    #[default]
    None,
    /// A name alone, which to NATS is a token.
    Name(String),
    Password {
        user: String,
        password: String,
    },
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl Credentials {
    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Name(secret) | Self::Password { password: secret, .. } => Some(secret),
        }
    }
}

/// No error here quotes the URL, which may hold a password.
impl Endpoint {
    /// One URL, whose path may only be a number.
    pub fn parse(text: &str, Scheme { plain, secure }: Scheme) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() {
            return Err("`url` is empty".to_owned());
        }
        let advice = if text.contains('@') { "; percent-encode any of `/ ? # ,` in a password" } else { "" };
        let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("{}://{text}", plain.0) })
            .map_err(|error| format!("`url` is not valid: {error}{advice}"))?;
        let Some((scheme, usual_port)) = [plain, secure].into_iter().find(|(name, _)| *name == url.scheme()) else {
            return Err(format!("`url` starts with `{}://`, not `{}://` or `{}://`", url.scheme(), plain.0, secure.0));
        };
        let (path, port) = (url.path().trim_start_matches('/'), url.port().unwrap_or(usual_port));
        let has_more = !path.bytes().all(|it| it.is_ascii_digit()) || url.query().or(url.fragment()).is_some();
        let host = url.host_str().filter(|host| !has_more && !host.is_empty() && !host.contains(','));
        let host = host.ok_or_else(|| format!("`url` must be one host and port{advice}"))?;
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Ok(Self {
            label: format!("{scheme}://{host}:{port}"),
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            is_secure: scheme != plain.0,
            credentials: match (url.username(), url.password()) {
                ("", None) => Credentials::None,
                (name, None) => Credentials::Name(decoded(name)),
                (user, Some(password)) => Credentials::Password { user: decoded(user), password: decoded(password) },
            },
            path: path.to_owned(),
        })
    }

    /// A list with commas. A host alone takes its scheme and its credentials from the URL before it.
    pub fn parse_list(text: &str, scheme: Scheme) -> Result<Vec<Self>, String> {
        let mut urls: Vec<String> = Vec::new();
        for piece in text.split(',') {
            match urls.last_mut() {
                Some(url) if !piece.contains("://") => url.extend([",", piece]),
                _ => urls.push(piece.to_owned()),
            }
        }
        let mut endpoints = Vec::new();
        for url in urls {
            // A comma before the `@` is part of a password.
            let (start, hosts) =
                url.split_at(url.rfind('@').map(|at| at + 1).or(url.find("://").map(|at| at + 3)).unwrap_or(0));
            if start.matches('@').count() > 1 && start.contains(',') {
                return Err(format!("in a list, start each URL that has credentials with `{}://`", scheme.plain.0));
            }
            for host in hosts.split(',') {
                endpoints.push(Self::parse(&format!("{start}{}", host.trim()), scheme)?.without_path()?);
            }
        }
        Ok(endpoints)
    }

    pub fn without_path(self) -> Result<Self, String> {
        if self.path.is_empty() { Ok(self) } else { Err("`url` must end with its host and port".to_owned()) }
    }

    /// `host:port`.
    pub fn authority(&self) -> &str {
        self.label.split_once("://").map_or("", |(_, authority)| authority)
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    const NATS: Scheme = Scheme { plain: ("nats", 4222), secure: ("tls", 4443) };

    fn labels(text: &str) -> Vec<String> {
        Endpoint::parse_list(text, NATS).unwrap().into_iter().map(|it| it.label).collect()
    }

    #[test]
    fn a_list_may_name_its_scheme_once_or_each_time() {
        assert_eq!(labels("a, b:1"), ["nats://a:4222", "nats://b:1"]);
        assert_eq!(labels("tls://u:p@a,[::1]:5, nats://c/"), ["tls://a:4443", "tls://[::1]:5", "nats://c:4222"]);
        assert_eq!(labels("nats://app:12,34@a"), ["nats://a:4222"]);
        let [_, second] = &Endpoint::parse_list("t0ken@a,[::1]", NATS).unwrap()[..] else { panic!() };
        assert!(second.credentials == Credentials::Name("t0ken".into()) && second.host == "::1");
    }

    #[test]
    fn a_password_is_never_taken_for_a_host_nor_quoted() {
        for url in
            ["nats://app:1234/secret@a", "nats://app:secret#@a", "http://u:secret@a", "u:secret@a,u:secret@b", "", "a,"]
        {
            assert!(!Endpoint::parse_list(url, NATS).unwrap_err().contains("secret"), "{url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_password_survives_percent_encoding(password in ".+") {
            let url = format!("nats://app:{}@a,b", utf8_percent_encode(&password, NON_ALPHANUMERIC));
            for endpoint in Endpoint::parse_list(&url, NATS).unwrap() {
                prop_assert_eq!(endpoint.credentials.secret(), Some(password.as_str()));
            }
        }

        #[test]
        fn no_text_panics(text in "[a-z0-9:/@,\\[\\]%é ]{0,24}") {
            drop(Endpoint::parse_list(&text, NATS));
        }
    }
}
