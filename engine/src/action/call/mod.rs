//! The steps that call a server: HTTP, gRPC and WebSocket, and what they have in common.

mod caller;
mod connection;
pub mod grpc;
mod headers;
pub mod http;
mod location;
mod requester;
pub mod ws;

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use headers::Headers;
use location::Location;

use super::{Site, Target};
use crate::metrics::{HistogramId, Owner, RateId};
use crate::model::Protocol;
use crate::net::{Scheme, Server, Tls};
use crate::spec::{Fields, Form, Key, Node, Problem, Value, scalar};
use crate::template::Dynamic;

const TIMEOUT: Key = Key::new("timeout", Form::Number, "In milliseconds (10000)");
const SKIP_TLS_VERIFY: Key = Key::new("skipTLSVerify", Form::Flag, "Accept any certificate");
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);

/// How the protocols differ in what they share.
struct Dialect {
    protocol: Protocol,
    scheme: Scheme,
    /// What it offers in a TLS handshake.
    alpn: &'static [&'static str],
    headers_key: &'static str,
    insecure_key: &'static str,
    connecting: &'static str,
}

/// A server as one of the run's targets.
struct Host(Server);

impl Target for Host {
    fn label(&self) -> &str {
        self.0.label()
    }
}

/// The settings and metrics that every such step has.
struct Call {
    protocol: Protocol,
    /// The host's, among the run's targets.
    number: usize,
    host: Arc<Host>,
    location: Location,
    headers: Headers,
    timeout: Dynamic<Duration>,
    failed: RateId,
    connecting: HistogramId,
    latency: HistogramId,
    /// Whether `latency` is this step's alone.
    has_own_latency: bool,
}

impl Call {
    /// Steps share a VU's connection if they agree on the host, on TLS, and on the keys in `handshake`.
    fn compile(with: Fields<'_>, dialect: &Dialect, handshake: &[&str], site: &mut Site<'_>) -> Result<Self, Problem> {
        let (url, tls) = (with.require("url")?, with.get("tls"));
        let (endpoint, location) = Location::compile(url, dialect.scheme, tls.is_some(), &mut site.readable)?;
        let headers = Headers::compile(with.get(dialect.headers_key), &endpoint, site)?;
        let is_insecure = with.read(dialect.insecure_key, Node::boolean)? == Some(true);

        let folder = tls.map(|tls| site.files.folder(tls));
        let identity = Node { value: Value::text(&format!("{} {is_insecure} {folder:?}", endpoint.label)), ..*url };
        let settings = [Some(&identity), tls].into_iter().chain(handshake.iter().map(|key| with.get(key)));
        let (number, host) = site.targets.get_or_make(site.owner, settings.map(|it| it.cloned()).collect(), || {
            // The scheme alone decides, so that one file serves a plain server and a secure one.
            let tls = endpoint.is_secure.then(|| Tls::new(tls, is_insecure, site.files)).transpose()?;
            Ok(Host(Server::new(endpoint, tls.map(|tls| tls.offering(dialect.alpn)), dialect.scheme)))
        })?;
        tls.map(|tls| tls.fields(Tls::KEYS)).transpose()?;

        let timeout = with.read("timeout", |it| Dynamic::compile(it, &mut site.readable, scalar::timeout))?;
        let (protocol, registry) = (dialect.protocol, &mut *site.registry);
        if site.owner != Owner::Hidden {
            registry.rate(Owner::Run, protocol.downtime());
        }
        let (latency, has_own_latency) = registry.histogram_part(site.owner, protocol.latency());
        Ok(Self {
            protocol,
            number,
            host,
            location,
            headers,
            timeout: timeout.unwrap_or(Dynamic::Fixed(USUAL_TIMEOUT)),
            failed: registry.rate(site.owner, protocol.failed()),
            connecting: registry.histogram(site.owner, dialect.connecting),
            latency,
            has_own_latency,
        })
    }

    fn server(&self) -> &Server {
        &self.host.0
    }

    fn timing(&self) -> Option<(&'static str, HistogramId)> {
        self.has_own_latency.then_some((self.protocol.latency(), self.latency))
    }
}

/// It may be broken into lines.
fn from_base64(text: &[u8]) -> Result<Bytes, String> {
    let digits: Vec<_> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    BASE64_STANDARD.decode(digits).map(Bytes::from).map_err(|error| format!("this is not base64: {error}"))
}
