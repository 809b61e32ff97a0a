//! One HTTP/1.1 or HTTP/2 connection, and what its errors mean.

use std::error::Error;
use std::io::{self, ErrorKind::ConnectionReset};

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{Entry, HOST, HeaderValue};
use hyper::http::uri::{Authority, Scheme};
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

use super::location::unusable;
use crate::model::{Cause, Failure};
use crate::net::{Server, Tls, cause_of};

pub trait Payload: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static {}
impl<B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static> Payload for B {}

/// Closes when dropped.
pub struct Connection<B> {
    sender: Sender<B>,
    host: HeaderValue,
    pub has_answered: bool,
    /// Whether it turned out to have closed while it was idle, so that the last request certainly never reached
    /// the application.
    pub was_stale: bool,
    _task: AbortOnDropHandle<()>,
}

enum Sender<B> {
    One(http1::SendRequest<B>),
    Two(http2::SendRequest<B>),
}

#[derive(Clone)]
struct ThisThread;

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for ThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

impl<B: Payload> Connection<B> {
    /// It speaks HTTP/2 if it must, or if the server chooses that in the TLS handshake.
    pub async fn open(server: &Server, needs_http2: bool) -> Result<Self, Failure> {
        let socket = server.open().await?;
        let chose_http2 = matches!(&socket, Either::Right(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2"));
        let (socket, explain) = (TokioIo::new(socket), |error| server.explain(&error));
        // What goes wrong in a task also fails the request that it was serving.
        let (sender, task) = if needs_http2 || chose_http2 {
            let (sender, connection) = http2::handshake(ThisThread, socket).await.map_err(explain)?;
            (Sender::Two(sender), spawn_local(async { drop(connection.await) }))
        } else {
            let (sender, connection) = http1::handshake(socket).await.map_err(explain)?;
            (Sender::One(sender), spawn_local(async { drop(connection.await) }))
        };
        let host = HeaderValue::from_str(server.host_header()).map_err(unusable)?;
        Ok(Self { sender, host, has_answered: false, was_stale: false, _task: AbortOnDropHandle::new(task) })
    }

    /// The request's URI is only a path.
    pub async fn send(&mut self, mut request: Request<B>, server: &Server) -> Result<Response<Incoming>, Failure> {
        let response = match &mut self.sender {
            Sender::One(sender) => {
                request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
                // If it has closed, that shows in the request coming back.
                sender.ready().await.ok();
                sender.try_send_request(request).await
            }
            Sender::Two(sender) => {
                make_absolute(&mut request, &self.host, server)?;
                sender.try_send_request(request).await
            }
        };
        if response.is_ok() && !std::mem::replace(&mut self.has_answered, true) {
            server.note_greeting();
        }
        response.map_err(|mut error| {
            let (is_unsent, error) = (error.take_message().is_some(), error.into_error());
            // Of the open streams, only those that the server will never process get its GOAWAY as an error.
            let is_declined = cause_of::<h2::Error>(&error).is_some_and(|error| {
                error.is_remote() && error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)
            });
            self.was_stale = self.has_answered && (is_unsent || is_declined);
            self.explain(&error, server)
        })
    }

    #[cold]
    fn explain(&self, error: &hyper::Error, server: &Server) -> Failure {
        let label = server.label();
        // The client may have lost the alert, or kept only its words.
        let blame = |tls: &Tls| tls.blame(label, error).or_else(|| tls.blame(label, &io::Error::from(ConnectionReset)));
        let is_nonsense = error.is_parse() || cause_of::<h2::Error>(error).is_some_and(h2::Error::is_library);
        let tls = server.tls.as_ref().filter(|_| !server.has_greeted() && !is_nonsense).and_then(blame);
        tls.unwrap_or_else(|| match &self.sender {
            _ if error.is_parse() && error.to_string().contains("too large") => {
                Failure::new(Cause::TooLarge, format!("{label} sent over 100 headers, or over 400 KiB of them"))
            }
            sender if is_nonsense => {
                let version = if matches!(sender, Sender::One(_)) { "HTTP/1.1" } else { "HTTP/2" };
                let why = format!("{label} did not answer in {version} ({}): check the scheme in `url`", root(error));
                Failure::new(Cause::Protocol, why)
            }
            _ => {
                let advice = match (self.has_answered, &server.tls) {
                    (true, _) => "; it may have thought the kept connection idle".to_owned(),
                    (false, None) if !server.has_greeted() => {
                        format!("; if that port has TLS, start `url` with `{}://`", server.scheme.secure.0)
                    }
                    (false, _) => String::new(),
                };
                Failure::new(
                    Cause::Disconnected,
                    format!("{label} hung up without an answer ({}){advice}", root(error)),
                )
            }
        })
    }
}

/// HTTP/2 has the host in the URI, and in no header.
fn make_absolute<B>(request: &mut Request<B>, usual_host: &HeaderValue, server: &Server) -> Result<(), Failure> {
    let given = if let Entry::Occupied(host) = request.headers_mut().entry(HOST) { Some(host.remove()) } else { None };
    let mut parts = std::mem::take(request.uri_mut()).into_parts();
    parts.scheme = Some(if server.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP });
    parts.authority = Some(Authority::try_from(given.as_ref().unwrap_or(usual_host).as_bytes()).map_err(unusable)?);
    *request.uri_mut() = Uri::from_parts(parts).map_err(unusable)?;
    Ok(())
}

/// For an error that came after the response had begun.
#[cold]
pub fn cut_short(error: &(dyn Error + 'static), server: &Server) -> Failure {
    let is_malformed = |kind| matches!(kind, io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput);
    let (cause, what) = match cause_of::<io::Error>(error) {
        Some(error) if is_malformed(error.kind()) => (Cause::Protocol, "is malformed"),
        _ => (Cause::Truncated, "was cut short"),
    };
    Failure::new(cause, format!("the response from {} {what}: {}", server.label(), root(error)))
}

#[cold]
pub fn too_large(server: &Server) -> Failure {
    Failure::new(Cause::TooLarge, format!("the response from {} is over the limit of 64 MiB", server.label()))
}

fn root<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root)
}
