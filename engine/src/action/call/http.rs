//! `std/http@v1`.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{HeaderMap, Method, StatusCode};

use super::connection::{Connection, cut_short, too_large};
use super::requester::{self, Attempt, Request};
use super::{Call, Dialect, TIMEOUT};
use crate::action::{Action, Compiled, Kind, Locals, Role, Site, StepMaker, Worker};
use crate::metrics::{CounterId, HistogramId};
use crate::model::text::preview;
use crate::model::{Cause, Failure, Protocol, limits, names};
use crate::net::{Scheme, Tls};
use crate::spec::{Fields, Key, Node, Problem, keys};
use crate::template::{Dynamic, Field, Template, Wanted};

pub const KIND: Kind = Kind {
    name: "http",
    keys: KEYS,
    nested: &[],
    outputs: &["status", "body", "messages", "headers", "duration_ms", "error"],
    compile,
};

const KEYS: &[Key] = keys! {
    "url": Text, "http:// or https://. The path and the query may be templates";
    "method": Text, "Such as POST (GET)";
    "headers": Named(&Text), "Sent with each request";
    "body": Any, "A string goes out as it is, and a map as JSON";
    "insecure": Flag, "Accept any certificate";
    ..TIMEOUT, ..Tls::KEY,
};

const DIALECT: Dialect = Dialect {
    protocol: Protocol::Http,
    scheme: Scheme { plain: ("http", 80), secure: ("https", 443) },
    alpn: &["h2", "http/1.1"],
    headers_key: "headers",
    insecure_key: "insecure",
    connecting: names::HTTP_CONNECTING,
};

/// Of a body that nothing reads, this much is kept to explain an error.
const EXPLANATION_BYTES: usize = 4096;

struct Http {
    call: Call,
    method: Dynamic<Method>,
    body: Dynamic<Bytes>,
    requests: CounterId,
}

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let mut call = Call::compile(with, &DIALECT, &[], site)?;
    let method = with.read("method", |method| Dynamic::compile(method, &mut site.readable, parse_method))?;
    let body = with.read("body", |body| compile_body(body, &mut call, site))?;
    Ok(Arc::new(Http {
        call,
        method: method.unwrap_or(Dynamic::Fixed(Method::GET)),
        body: body.unwrap_or(Dynamic::Fixed(Bytes::new())),
        requests: site.registry.counter(site.owner, names::HTTP_REQS),
    }))
}

fn compile_body(body: &Node, call: &mut Call, site: &mut Site<'_>) -> Result<Dynamic<Bytes>, Problem> {
    let given_type = call.headers.fixed.get(CONTENT_TYPE).map(|it| it.as_bytes().to_ascii_lowercase());
    let template = if given_type.is_some_and(|it| it.starts_with(b"application/x-www-form-urlencoded")) {
        Template::compile_form(body, &mut site.readable)?
    } else {
        Template::compile_message(body, &mut site.readable)?
    };
    site.secrets.learn(&template.with_holes_as("", ""));
    let is_json = template.prefix().trim_start().starts_with(['{', '[']) && template.is_json();
    call.headers.by_default(CONTENT_TYPE, if is_json { "application/json" } else { "text/plain; charset=utf-8" });
    Ok(Dynamic::bytes(template))
}

fn parse_method(text: &[u8]) -> Result<Method, String> {
    let method = Method::from_bytes(&text.to_ascii_uppercase()).ok().filter(|method| method != Method::CONNECT);
    method.ok_or_else(|| format!("`{}` is no method that can be sent: try `GET` or `POST`", preview(text)))
}

impl Action for Http {
    fn role(&self) -> Role {
        Role::Sends
    }

    fn subject(&self) -> Option<String> {
        let path = Some(self.call.location.shown.as_str()).filter(|path| !path.is_empty()).unwrap_or("/");
        Some(format!("{} {path}", self.method.fixed().map_or("…", Method::as_str)))
    }

    fn path(&self) -> &str {
        &self.call.location.written
    }

    fn timing(&self) -> Option<(&'static str, HistogramId)> {
        self.call.timing()
    }

    fn on_worker(self: Arc<Self>, worker: &Rc<Worker>, locals: &mut Locals, wanted: Wanted) -> StepMaker {
        requester::maker(self, worker, locals, wanted)
    }
}

impl Request for Http {
    type Body = Full<Bytes>;
    const NEEDS_HTTP2: bool = false;

    fn call(&self) -> &Call {
        &self.call
    }

    fn counter(&self) -> CounterId {
        self.requests
    }

    async fn make(&self, connection: &mut Connection<Self::Body>, attempt: &mut Attempt<'_>) -> Result<(), Failure> {
        let (method, body) = (self.method.get(attempt.context)?, self.body.get(attempt.context)?);
        let (mut headers, sensitive) = self.call.headers.render(attempt.context)?;
        // Some servers refuse these without a length, which the client leaves out when there is no body.
        if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        let (mut request, uri) = (hyper::Request::new(Full::new(body)), self.call.location.render(attempt.context)?);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri.into(), headers);
        attempt.note_sent();

        let (head, body) = connection.send(request, self.call.server()).await?.into_parts();
        let (wanted, is_error) = (attempt.wanted, head.status.as_u16() >= 400);
        let most_kept = if wanted.messages { usize::MAX } else { usize::from(is_error) * EXPLANATION_BYTES };
        let body = self.read(body, most_kept).await?;
        attempt.note_answered();

        let output = attempt.output();
        output.fields.extend(wanted.fields.then(|| ("status", Field::Count(head.status.as_u16().into()))));
        output.fields.extend(wanted.headers.then(|| ("headers", Field::Text(as_json(&head.headers)))));
        output.messages.extend(wanted.messages.then(|| body.clone()));
        if is_error {
            attempt.is_excused = wanted.status == Some(head.status.as_u16().into());
            return Err(refusal(head.status, &sensitive.mask(&preview(&body))));
        }
        Ok(())
    }
}

impl Http {
    /// Reads it all, and keeps at least `most_kept` bytes of it.
    async fn read(&self, mut body: Incoming, most_kept: usize) -> Result<Bytes, Failure> {
        let (mut kept, mut length, server) = (Vec::new(), 0, self.call.server());
        while length + body.size_hint().lower() <= limits::MESSAGE_BYTES as u64 {
            let Some(frame) = body.frame().await else { return Ok(kept.into()) };
            if let Some(data) = frame.map_err(|error| cut_short(&error, server))?.data_ref() {
                length += data.len() as u64;
                kept.extend_from_slice(&data[..data.len().min(most_kept - kept.len())]);
            }
        }
        Err(too_large(server))
    }
}

/// A header that came more than once has its values joined by commas.
fn as_json(headers: &HeaderMap) -> Bytes {
    let joined = |name| {
        let values: Vec<_> = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        values.join(", ")
    };
    headers.keys().map(|name| (name.as_str(), joined(name))).collect::<serde_json::Value>().to_string().into()
}

#[cold]
pub(super) fn refusal(status: StatusCode, body: &str) -> Failure {
    let (reason, body) = (status.canonical_reason().unwrap_or_default(), body.trim());
    let status = format!("status {} {reason}", status.as_u16());
    Failure::new(Cause::Status, if body.is_empty() { status } else { format!("{}: {body}", status.trim_end()) })
}
