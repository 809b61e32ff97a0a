//! `--prometheus`: the latest snapshot over HTTP, from a thread that no VU runs on.

mod page;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use perfscale_engine::Remote;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::error::Error;

/// Clients that never finish must not use up the descriptors that the load needs.
const MOST_SCRAPES: usize = 32;
const LONGEST_SCRAPE: Duration = Duration::from_secs(5);

pub struct Monitor {
    runtime: Runtime,
    listener: TcpListener,
}

impl Monitor {
    pub fn bind(address: &str) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let bound = match address.rsplit_once(':') {
            Some((host, _)) if !host.is_empty() && !host.contains('/') => runtime.block_on(TcpListener::bind(address)),
            _ => Err(io::Error::other(
                "give a host and a port, such as 127.0.0.1:9464, or 0.0.0.0:9464 for every network",
            )),
        };
        Ok(Self {
            listener: bound.map_err(|source| Error::BadAddress { address: address.to_owned(), source })?,
            runtime,
        })
    }

    /// For as long as the process lasts.
    pub fn serve(self, run: Remote) -> io::Result<()> {
        let (Self { runtime, listener }, places) = (self, Arc::new(Semaphore::new(MOST_SCRAPES)));
        let listen = async move {
            while let Ok(place) = places.clone().acquire_owned().await {
                let Ok((socket, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let scrape = tokio::time::timeout(LONGEST_SCRAPE, answer(socket, run.clone()));
                tokio::spawn(async move { drop((scrape.await, place)) });
            }
        };
        std::thread::Builder::new().name("prometheus".to_owned()).spawn(move || runtime.block_on(listen)).map(drop)
    }
}

async fn answer(socket: TcpStream, run: Remote) -> hyper::Result<()> {
    let respond = |request: Request<Incoming>| {
        let (status, text) = match request.uri().path() {
            "/metrics" => (StatusCode::OK, page::Page(&run.clone().latest()).to_string()),
            _ => (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n".to_owned()),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
        std::future::ready(Ok::<_, Infallible>(response))
    };
    http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service_fn(respond)).await
}
