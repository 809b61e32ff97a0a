//! `std/ws@v1`: connect, go through a script of messages, and close unless the connection is kept.

mod conversation;
mod script;
mod socket;

use std::rc::Rc;
use std::sync::Arc;

use conversation::Conversation;
use hyper::header::SEC_WEBSOCKET_PROTOCOL;
use hyper::http::HeaderName;
use script::Turn;

use super::caller::{Caller, Vigil};
use super::{Call, Dialect, SKIP_TLS_VERIFY, TIMEOUT};
use crate::action::{Action, Compiled, Kind, Locals, Role, Site, StepMaker, Worker};
use crate::metrics::{CounterId, HistogramId};
use crate::model::{Protocol, names};
use crate::net::{Scheme, Tls};
use crate::spec::{Fields, Key, Node, Problem, keys};
use crate::template::{Template, Varies, Wanted};

pub const KIND: Kind = Kind {
    name: "ws",
    keys: KEYS,
    nested: &[("in an item of `messages`", script::KEYS)],
    outputs: &["connected", "sent", "received", "messages", "body", "duration_ms", "error"],
    compile,
};

const KEYS: &[Key] = keys! {
    "url": Text, "ws:// or wss://. The path and the query may be templates";
    "headers": Named(&Text), "Sent with the handshake";
    "subprotocols": OneOrMany(&Text), "Those to offer";
    "scope": Choice(&Form::names(&SCOPES)), "A connection for each run of the step, or one for each VU";
    "messages": OneOrMany(&TextOr(script::KEYS)), "What to send and to wait for, in order";
    ..TIMEOUT, ..SKIP_TLS_VERIFY, ..Tls::KEY,
};

const SCOPES: [(&str, bool); 2] = [("exchange", false), ("vu", true)];

const DIALECT: Dialect = Dialect {
    protocol: Protocol::Ws,
    scheme: Scheme { plain: ("ws", 80), secure: ("wss", 443) },
    alpn: &[],
    headers_key: "headers",
    insecure_key: "skipTLSVerify",
    connecting: names::WS_CONNECTING,
};

struct WebSocket {
    call: Call,
    is_kept: bool,
    script: Box<[Turn]>,
    /// How many messages the script sends.
    length: u64,
    sent: CounterId,
    received: CounterId,
}

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let mut call = Call::compile(with, &DIALECT, &["url", "headers", "subprotocols"], site)?;
    let offers = with.get("subprotocols").map_or(&[][..], Node::one_or_many);
    if !offers.is_empty() {
        let offers: Vec<_> = offers.iter().map(subprotocol).collect::<Result<_, _>>()?;
        call.headers.by_default(SEC_WEBSOCKET_PROTOCOL, &offers.join(", "));
    }
    let is_kept = with.read("scope", |scope| scope.choice("scope", &SCOPES))?;
    let items = with.get("messages").map_or(&[][..], Node::one_or_many);
    let script: Box<[_]> = items.iter().map(|it| Turn::compile(it, &mut site.readable)).collect::<Result<_, _>>()?;
    Ok(Arc::new(WebSocket {
        call,
        is_kept: is_kept.unwrap_or(site.as_real_clients),
        length: script.iter().map(Turn::messages).sum(),
        script,
        sent: site.registry.counter(site.owner, names::WS_SENT),
        received: site.registry.counter(site.owner, names::WS_RECEIVED),
    }))
}

/// It has the same characters as a header's name.
fn subprotocol(node: &Node) -> Result<&str, Problem> {
    let name = node.text()?;
    HeaderName::try_from(name)
        .map(|_| name)
        .map_err(|_| node.problem("a subprotocol is one word; list several in `[]`"))
}

impl WebSocket {
    fn only_listens(&self) -> bool {
        self.length == 0 && !self.script.is_empty()
    }

    /// Whether a VU can connect before its first iteration.
    fn has_fixed_handshake(&self) -> bool {
        self.call
            .headers
            .templates()
            .map(Template::varies)
            .chain([self.call.location.varies])
            .all(|it| it < Varies::Always)
    }
}

impl Action for WebSocket {
    fn role(&self) -> Role {
        if self.only_listens() { Role::Listens { kept: false } } else { Role::Sends }
    }

    fn listens_early(&self) -> Option<usize> {
        let steps_read = self.call.headers.templates().map(Template::steps_read);
        self.only_listens().then(|| steps_read.fold(self.call.location.steps_read, usize::max))
    }

    fn subject(&self) -> Option<String> {
        Some(self.call.location.shown.clone()).filter(|path| !path.is_empty())
    }

    fn path(&self) -> &str {
        &self.call.location.written
    }

    fn timing(&self) -> Option<(&'static str, HistogramId)> {
        self.call.timing()
    }

    fn on_worker(self: Arc<Self>, worker: &Rc<Worker>, locals: &mut Locals, wanted: Wanted) -> StepMaker {
        let vigil = Vigil::of(&self.call, worker, locals);
        Box::new(move || Box::new(Conversation::new(self.clone(), Caller(vigil.clone()), wanted)))
    }
}
