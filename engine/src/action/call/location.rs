//! A `url`: a server that is known before the run, and a path that may be a template.

use bytes::Bytes;
use hyper::http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use crate::model::{Cause, Failure, Secrets};
use crate::net::{Endpoint, Scheme};
use crate::spec::{Node, Problem};
use crate::template::{Context, Dynamic, Readable, Template, Varies, escape};

/// What no URL may hold as it is. Any other character, `%` too, means what the user wrote.
const ILLEGAL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'\\').add(b'^');

pub struct Location {
    path: Dynamic<PathAndQuery>,
    /// Without the query, which may hold a secret.
    pub shown: String,
    /// With the query, and its secrets masked.
    pub written: String,
    pub varies: Varies,
    /// See [`Template::steps_read`].
    pub steps_read: usize,
}

impl Location {
    /// A URL without a scheme is secure if there are TLS settings.
    pub fn compile(
        url: &Node,
        scheme: Scheme,
        has_tls: bool,
        readable: &mut Readable,
    ) -> Result<(Endpoint, Self), Problem> {
        let whole = Template::compile_sent(url, readable)?;
        let start = whole.prefix().trim_start();
        let host_at = start.find("://").map_or(0, |at| at + 3);
        let path_at = start[host_at..].find(['/', '?', '#']).map(|at| host_at + at);
        let origin = &start[..path_at.unwrap_or(start.len())];
        let before_path = whole.prefix().len() - start.len() + origin.len();
        let (path, written) =
            (whole.without_prefix(before_path), Secrets::default().mask(&url.written()[before_path..]));
        let is_path_given = path_at.is_none() && path.varies() != Varies::Never;
        if is_path_given
            && !(path.starts_with_output() && origin.ends_with(|it: char| it.is_alphanumeric() || it == ']'))
        {
            let problem = url.problem("the host and the port must be known before the run starts");
            return Err(problem.hint("up to the path, only `${{ vars.NAME }}` and `${{ env.NAME }}` work"));
        }
        let usual = if host_at == 0 && has_tls { format!("{}://", scheme.secure.0) } else { String::new() };
        let endpoint = Endpoint::parse(&(usual + origin), scheme).map_err(|why| url.problem(why))?;
        let shown = path.with_holes_as("…", "…").split(['?', '#']).next().unwrap_or_default().trim_end().to_owned();
        let (varies, steps_read) = (path.varies(), path.steps_read());
        // An output that follows the host is a path. Any other is one value in it.
        let path = path.escaping_outputs_if(|place, _| place > 0, escape::in_url);
        Ok((endpoint, Self { path: Dynamic::of(path, url, parse)?, shown, written, varies, steps_read }))
    }

    pub fn render(&self, context: &mut Context) -> Result<PathAndQuery, Failure> {
        self.path.get(context)
    }

    /// Its path, if that is `/` or nothing.
    pub fn is_root(&self) -> bool {
        self.path.fixed().is_some_and(|path| path == "/")
    }
}

/// No error quotes it, as its query may hold a secret.
fn parse(text: &[u8]) -> Result<PathAndQuery, String> {
    let text = text.trim_ascii_end().split(|byte| *byte == b'#').next().unwrap_or_default();
    let root = match text.first() {
        Some(b'/') => "",
        Some(b'?') | None => "/",
        Some(_) => return Err("what follows the host in `url` must start with `/`".to_owned()),
    };
    let encoded: String = [root].into_iter().chain(percent_encode(text, ILLEGAL)).collect();
    PathAndQuery::from_maybe_shared(Bytes::from(encoded)).map_err(|error| format!("`url` is not valid: {error}"))
}

pub fn unusable(error: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::Template, format!("the request cannot be made: {error}"))
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_path_goes_out_as_a_browser_would_send_it() {
        for (written, sent) in
            [("", "/"), ("?a=1", "/?a=1"), ("/a b/é?q=%2F|[1]#top", "/a%20b/%C3%A9?q=%2F|[1]"), ("/a\n", "/a")]
        {
            assert_eq!(parse(written.as_bytes()).unwrap(), sent);
        }
        assert!(parse(b".elsewhere.example/").is_err() && parse(b"@elsewhere").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_value_stays_one_segment(value in "(?s).*") {
            let mut text = format!("/a/{value}").into_bytes();
            prop_assume!(escape::in_url(&mut text, 3).is_ok());
            let path = parse(&text).unwrap();
            prop_assert_eq!((path.query(), path.path().matches('/').count()), (None, 2));
            prop_assert_eq!(percent_decode_str(&path.path()[3..]).decode_utf8().unwrap(), value);
        }

        #[test]
        fn any_path_can_be_sent(path in "(?s)/.*") {
            prop_assert!(parse(path.as_bytes()).is_ok());
        }
    }
}
