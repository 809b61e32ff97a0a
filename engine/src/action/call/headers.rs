//! A request's headers, or its gRPC metadata.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, TRANSFER_ENCODING, USER_AGENT};
use hyper::http::{HeaderMap, HeaderName, HeaderValue};

use crate::action::Site;
use crate::model::{Cause, Failure, Secrets};
use crate::net::{Credentials, Endpoint};
use crate::spec::{Node, Problem};
use crate::template::{Context, Template, Varies};

const MOST: usize = 1000;

#[derive(Default)]
pub struct Headers {
    pub fixed: HeaderMap,
    varying: Vec<(HeaderName, Template)>,
    /// The names of those whose values are rendered, and are secret.
    secret: Vec<HeaderName>,
}

impl Headers {
    pub fn compile(map: Option<&Node>, endpoint: &Endpoint, site: &mut Site<'_>) -> Result<Self, Problem> {
        let mut headers = Self::default();
        for (index, (key, written)) in map.map_or(Ok(&[][..]), Node::entries)?.iter().enumerate() {
            let name = match HeaderName::try_from(key.key()) {
                _ if index == MOST => Err("a request has at most 1,000 headers"),
                Ok(name) if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) => Err("this is set from the body"),
                name => name.map_err(|_| "a header's name is ASCII, without spaces or `:`"),
            };
            let name = name.map_err(|why| key.problem(why))?;
            let template = Template::compile_sent(written, &mut site.readable)?;
            let sample = value(&name, template.sample().into()).map_err(|why| written.problem(why.message()))?;
            let is_secret = Secrets::is_secret_name(name.as_str());
            if template.varies() == Varies::Never {
                secret_in(&sample).filter(|_| is_secret).inspect(|secret| site.secrets.add(secret));
                headers.fixed.append(name, sample);
            } else {
                headers.secret.extend(is_secret.then(|| name.clone()));
                headers.varying.push((name, template));
            }
        }
        let login = match &endpoint.credentials {
            Credentials::None => None,
            Credentials::Name(user) => Some(BASE64_STANDARD.encode(format!("{user}:"))),
            Credentials::Password { user, password } => Some(BASE64_STANDARD.encode(format!("{user}:{password}"))),
        };
        login.as_deref().into_iter().chain(endpoint.credentials.secret()).for_each(|secret| site.secrets.add(secret));
        login.inspect(|login| headers.by_default(AUTHORIZATION, &format!("Basic {login}")));
        headers.by_default(USER_AGENT, concat!("perfscale/", env!("CARGO_PKG_VERSION")));
        Ok(headers)
    }

    /// Adds it, unless the user has set it.
    pub fn by_default(&mut self, name: HeaderName, value: &str) {
        if !self.fixed.contains_key(&name) && self.varying.iter().all(|(given, _)| *given != name) {
            self.fixed.extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.varying.iter().map(|(_, template)| template)
    }

    /// Also gives the secrets in them that the run cannot know of.
    pub fn render(&self, context: &mut Context) -> Result<(HeaderMap, Sensitive), Failure> {
        let mut headers = self.fixed.clone();
        for (name, template) in &self.varying {
            headers.append(name, value(name, template.render(context)?)?);
        }
        let sensitive = self.secret.iter().filter_map(|name| headers.get(name).cloned()).collect();
        Ok((headers, Sensitive(sensitive)))
    }
}

/// The secret values in one request, which its server may quote when it refuses them.
#[derive(Default)]
pub struct Sensitive(Vec<HeaderValue>);

impl Sensitive {
    pub fn mask(&self, text: &str) -> String {
        let mut secrets = Secrets::default();
        self.0.iter().filter_map(secret_in).for_each(|secret| secrets.add(secret));
        secrets.mask(text)
    }
}

/// Without `Bearer` or the like.
fn secret_in(value: &HeaderValue) -> Option<&str> {
    let text = value.to_str().ok()?;
    Some(text.split_once(' ').filter(|(word, _)| word.chars().all(char::is_alphabetic)).map_or(text, |(_, rest)| rest))
}

fn value(name: &HeaderName, text: Bytes) -> Result<HeaderValue, Failure> {
    HeaderValue::from_maybe_shared(text)
        .map_err(|_| Failure::new(Cause::Template, format!("the header `{name}` must be text on one line")))
}
