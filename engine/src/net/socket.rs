//! Opens sockets to one server, with TLS if it is wanted.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::tls::{cause_of, is_hang_up};
use super::{Endpoint, Scheme, Tls};
use crate::model::{Cause, Failure};

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Debug)]
pub struct Server {
    pub endpoint: Endpoint,
    pub tls: Option<Tls>,
    pub scheme: Scheme,
    /// The address that answered last, so that a host name is not looked up for every connection.
    reachable: Mutex<Option<SocketAddr>>,
    has_greeted: AtomicBool,
}

impl Server {
    pub fn new(endpoint: Endpoint, tls: Option<Tls>, scheme: Scheme) -> Self {
        Self { endpoint, tls, scheme, reachable: Mutex::default(), has_greeted: false.into() }
    }

    pub fn label(&self) -> &str {
        &self.endpoint.label
    }

    /// From now on, its hanging up says nothing about our settings.
    pub fn note_greeting(&self) {
        self.has_greeted.store(true, Relaxed);
    }

    pub fn has_greeted(&self) -> bool {
        self.has_greeted.load(Relaxed)
    }

    /// `host:port`, without a port that HTTP implies.
    pub fn host_header(&self) -> &str {
        let authority = self.endpoint.authority();
        authority.strip_suffix(if self.endpoint.is_secure { ":443" } else { ":80" }).unwrap_or(authority)
    }

    /// Has `dial` try the host's addresses until one answers.
    pub async fn reach<T>(&self, dial: impl AsyncFn(SocketAddr) -> Result<T, Failure>) -> Result<T, Failure> {
        let reachable = *self.reachable.lock();
        if let Some(address) = reachable {
            return dial(address).await.inspect_err(|_| *self.reachable.lock() = None);
        }
        let addresses = tokio::net::lookup_host((self.endpoint.host.as_str(), self.endpoint.port)).await;
        let mut outcome = Err(Failure::new(Cause::Connect, format!("{} has no address", self.label())));
        for address in addresses.map_err(|error| Failure::dialling(self.label(), &error))? {
            outcome = dial(address).await.inspect(|_| *self.reachable.lock() = Some(address));
            if !outcome.as_ref().is_err_and(|failure| failure.cause() == Cause::Connect) {
                break;
            }
        }
        outcome
    }

    pub async fn open(&self) -> Result<Socket, Failure> {
        let connect = async |address| {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true).map(|()| socket)
        };
        let socket =
            self.reach(async |to| connect(to).await.map_err(|it| Failure::dialling(self.label(), &it))).await?;
        let Some(tls) = &self.tls else { return Ok(Either::Left(socket)) };
        let name = ServerName::try_from(self.endpoint.host.clone()).map_err(|error| self.explain(&error))?;
        match TlsConnector::from(tls.config.clone()).connect(name, socket).await {
            Ok(socket) => Ok(Either::Right(Box::new(socket))),
            Err(error) => Err(self.explain(&error)),
        }
    }

    /// Why a socket opened, yet the server did not greet us.
    pub fn explain(&self, error: &(dyn Error + 'static)) -> Failure {
        let (label, Scheme { plain, secure }) = (self.label(), self.scheme);
        let hung_up = |advice| Failure::new(Cause::Connect, format!("{label} hung up without a greeting: {advice}"));
        match (self.tls.as_ref().map(|tls| tls.blame(label, error)), cause_of::<io::Error>(error)) {
            (_, Some(error)) if is_hang_up(error) && self.has_greeted() => Failure::dialling(label, error),
            (Some(Some(failure)), _) => failure,
            (Some(None), Some(error)) if is_hang_up(error) => {
                hung_up(format!("if that port has no TLS, start `url` with `{}://` and leave out `tls`", plain.0))
            }
            (None, Some(error)) if is_hang_up(error) => {
                hung_up(format!("if that port has TLS, start `url` with `{}://`", secure.0))
            }
            (_, Some(error)) => Failure::dialling(label, error),
            _ => Failure::new(Cause::Connect, format!("cannot connect to {label}: {error}")),
        }
    }

    /// For a greeting that is not in the protocol, as a TLS alert is not.
    pub fn explain_nonsense(&self) -> Failure {
        self.explain(&io::Error::from(io::ErrorKind::UnexpectedEof))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_not_blamed_for_the_death_of_a_server_that_has_greeted_us() {
        let scheme = Scheme { plain: ("nats", 4222), secure: ("tls", 4222) };
        let server = Server::new(Endpoint::parse("a", scheme).unwrap(), None, scheme);
        let reset = io::Error::from(io::ErrorKind::ConnectionReset);
        assert!(server.explain(&reset).message().ends_with("start `url` with `tls://`"));
        server.note_greeting();
        assert_eq!(server.explain(&reset).message(), "cannot connect to nats://a:4222: connection reset");
    }
}
