//! A real server of HTTP/1.1, HTTP/2, WebSocket and gRPC, all on one loopback port.

mod grpc;
mod web;
mod ws;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use grpc::{PROTO, descriptor_set};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, UPGRADE};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;

use crate::{Certificates, free_port};

/// Stops when dropped.
pub struct Service {
    pub address: SocketAddr,
    log: Arc<Log>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Log {
    connections: AtomicU64,
    /// Requests, and WebSocket messages.
    requests: AtomicU64,
    echoed: Mutex<Vec<Value>>,
}

impl Service {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// It wants a client certificate, and offers these protocols.
    pub fn with_tls(certificates: &Certificates, alpn: &[&str]) -> Self {
        let read = |name| CertificateDer::from_pem_file(certificates.path(name)).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(read("ca.pem")).unwrap();
        #[expect(deprecated, reason = "it is the provider that is built already")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(
                vec![read("server.pem")],
                PrivateKeyDer::from_pem_file(certificates.path("server.key")).unwrap(),
            )
            .unwrap();
        config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().into()).collect();
        Self::start_with(Some(Arc::new(config).into()))
    }

    fn start_with(tls: Option<TlsAcceptor>) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (address, log) = (SocketAddr::from(([127, 0, 0, 1], free_port())), Arc::<Log>::default());
        runtime.spawn(accept(runtime.block_on(TcpListener::bind(address)).unwrap(), tls, log.clone()));
        Self { address, log, _runtime: runtime }
    }

    pub fn connections(&self) -> u64 {
        self.log.connections.load(Relaxed)
    }

    pub fn requests(&self) -> u64 {
        self.log.requests.load(Relaxed)
    }

    /// What `/echo` has answered.
    pub fn echoed(&self) -> Vec<Value> {
        self.log.echoed.lock().unwrap().clone()
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, log: Arc<Log>) {
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).ok();
        log.connections.fetch_add(1, Relaxed);
        let (tls, log) = (tls.clone(), log.clone());
        tokio::spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(socket).await.ok()?, log).await,
                None => serve(socket, log).await,
            }
        });
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, log: Arc<Log>) -> Option<()> {
    let service = service_fn(move |request| route(request, log.clone()));
    auto::Builder::new(TokioExecutor::new()).serve_connection_with_upgrades(TokioIo::new(socket), service).await.ok()
}

async fn route(request: Request<Incoming>, log: Arc<Log>) -> Result<Response<Body>, Infallible> {
    if request.headers().contains_key(UPGRADE) && request.uri().path() == "/ws" {
        return Ok(ws::accept(request, log));
    }
    log.requests.fetch_add(1, Relaxed);
    Ok(match request.headers().get(CONTENT_TYPE) {
        Some(kind) if kind.as_bytes().starts_with(b"application/grpc") => grpc::answer(request).await,
        _ => web::answer(request, &log).await,
    })
}
