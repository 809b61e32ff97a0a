//! `std/grpc@v1`: unary and server-streaming calls, with a schema that is loaded rather than compiled in.

mod method;
mod reflection;
mod schema;
mod wire;

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use method::{Method, Name};
use tokio::sync::OnceCell;
use tonic::Code;
use wire::Reply;

use super::connection::Connection;
use super::requester::{self, Attempt, Request};
use super::{Call, Dialect, SKIP_TLS_VERIFY, TIMEOUT};
use crate::action::{Action, Compiled, Kind, Locals, Role, Site, StepMaker, Worker};
use crate::metrics::{CounterId, HistogramId};
use crate::model::{Cause, Failure, Protocol, names};
use crate::net::{Scheme, Tls};
use crate::spec::{Fields, Key, keys};
use crate::template::{Context, Dynamic, Field, Template, Wanted};

pub const KIND: Kind = Kind {
    name: "grpc",
    keys: KEYS,
    nested: &[],
    outputs: &["status", "body", "messages", "duration_ms", "error"],
    compile,
};

const KEYS: &[Key] = keys! {
    "url": Text, "grpc://host:port, or grpcs:// for TLS";
    "method": Text, "As package.Service/Method";
    "payload": Any, "The request, in protobuf JSON";
    "metadata": Named(&Text), "Sent with each call";
    "expect_status": Text, "By number or by name (0)";
    "reflection": Flag, "Ask the server for the schema";
    "proto": Text, "A .proto file with the schema";
    "descriptor_set": Text, "The schema, as base64 of a descriptor set";
    ..TIMEOUT, ..SKIP_TLS_VERIFY, ..Tls::KEY,
};

const DIALECT: Dialect = Dialect {
    protocol: Protocol::Grpc,
    scheme: Scheme { plain: ("grpc", 80), secure: ("grpcs", 443) },
    alpn: &["h2"],
    headers_key: "metadata",
    insecure_key: "skipTLSVerify",
    connecting: names::GRPC_CONNECTING,
};

struct Grpc {
    call: Call,
    name: Name,
    payload: Template,
    /// With reflection, it is empty until the server has given its schema.
    method: OnceCell<Result<Method, Failure>>,
    expected: Dynamic<Code>,
    sent: CounterId,
    received: CounterId,
}

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let call = Call::compile(with, &DIALECT, &[], site)?;
    if !call.location.is_root() {
        let problem = with.require("url")?.problem("`url` must end with its host and port");
        return Err(problem.hint("the rest is `method`, as in `shop.Orders/Place`"));
    }
    let written = with.require("method")?;
    let name = written.parse("a method", Name::parse)?;
    let nothing = with.node().empty_map();
    let fields = with.get("payload").unwrap_or(&nothing);
    let payload = Template::compile_message(fields, &mut site.readable)?;
    site.secrets.learn(&payload.with_holes_as("", ""));
    let resolve = |schema| {
        Method::new(&schema, &name, &payload).map_err(|failure| {
            (if failure.cause() == Cause::UnknownMethod { written } else { fields }).problem(failure.message())
        })
    };
    let method = schema::read(with, site.files)?.map(resolve).transpose()?;
    let expected = with.read("expect_status", |it| Dynamic::compile(it, &mut site.readable, wire::parse_code))?;
    Ok(Arc::new(Grpc {
        call,
        name,
        payload,
        method: OnceCell::new_with(method.map(Ok)),
        expected: expected.unwrap_or(Dynamic::Fixed(Code::Ok)),
        sent: site.registry.counter(site.owner, names::GRPC_SENT),
        received: site.registry.counter(site.owner, names::GRPC_RECEIVED),
    }))
}

impl Action for Grpc {
    fn role(&self) -> Role {
        Role::Sends
    }

    fn subject(&self) -> Option<String> {
        Some(self.name.to_string())
    }

    fn timing(&self) -> Option<(&'static str, HistogramId)> {
        self.call.timing()
    }

    fn on_worker(self: Arc<Self>, worker: &Rc<Worker>, locals: &mut Locals, wanted: Wanted) -> StepMaker {
        requester::maker(self, worker, locals, wanted)
    }
}

impl Request for Grpc {
    type Body = tonic::body::Body;
    const NEEDS_HTTP2: bool = true;

    fn call(&self) -> &Call {
        &self.call
    }

    fn counter(&self) -> CounterId {
        self.sent
    }

    fn is_unready(&self) -> bool {
        !self.method.initialized()
    }

    async fn learn(&self, connection: &mut Connection<Self::Body>, context: &mut Context) -> Result<(), Failure> {
        let ask = async || {
            let (metadata, sensitive) = self.call.headers.render(context)?;
            match reflection::schema(connection, self.call.server(), &metadata, &self.name.service).await {
                Ok(schema) => Ok(Method::new(&schema, &self.name, &self.payload)),
                Err(failure) => Err(Failure::new(failure.cause(), sensitive.mask(failure.message()))),
            }
        };
        self.method.get_or_try_init(ask).await?.as_ref().map(drop).map_err(Failure::clone)
    }

    async fn make(&self, connection: &mut Connection<Self::Body>, attempt: &mut Attempt<'_>) -> Result<(), Failure> {
        let unknown = || Failure::new(Cause::Schema, "the schema is not known yet");
        let method = self.method.get().ok_or_else(unknown)?.as_ref().map_err(Failure::clone)?;
        let (request, expected) =
            (method.request(&self.payload, attempt.context)?, self.expected.get(attempt.context)?);
        let (metadata, sensitive) = self.call.headers.render(attempt.context)?;
        attempt.note_sent();

        let (wanted, worker, sent_at) = (attempt.wanted, attempt.worker, attempt.context.sent_at);
        let mut messages = Vec::new();
        let take = |message: Bytes| {
            worker.recorder_for(sent_at, sent_at).add(self.received, 1);
            messages.extend(wanted.messages.then_some(message));
        };
        let outgoing = wire::Outgoing { path: method.path.clone(), metadata, request, is_kept: wanted.messages };
        let Reply { status, count } = wire::call(connection, self.call.server(), outgoing, take).await?;
        attempt.note_answered();

        let output = attempt.output();
        output.fields.extend(wanted.fields.then(|| ("status", Field::Count(status.code() as u64))));
        output.messages = messages.into_iter().map(|message| method.as_json(message)).collect::<Result<_, _>>()?;
        attempt.is_excused = status.code() != expected && wanted.status == Some(status.code() as u64);
        match status.code() {
            code if code != expected => Err(wire::unexpected(code, &sensitive.mask(status.message()), expected)),
            Code::Ok if count != 1 && !method.streams => {
                Err(Failure::new(Cause::Protocol, format!("`{}` gave {count} messages, not one", self.name)))
            }
            _ => Ok(()),
        }
    }
}
