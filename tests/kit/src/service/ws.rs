//! A WebSocket that echoes, unless a message tells it to do otherwise.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tonic::body::Body;

use super::Log;

/// It takes the last subprotocol on offer, and greets a client that says who it is.
pub fn accept(request: Request<Incoming>, log: Arc<Log>) -> Response<Body> {
    let mut response = create_response_with_body(&request, Body::empty).unwrap();
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
    if let Some(offers) = header(SEC_WEBSOCKET_PROTOCOL) {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, offers.rsplit(", ").next().unwrap().parse().unwrap());
    }
    let greeting = header(AUTHORIZATION).map(|name| format!(r#"{{"hello":"{name}"}}"#));
    tokio::spawn(converse(request, greeting, log));
    response
}

async fn converse(request: Request<Incoming>, greeting: Option<String>, log: Arc<Log>) -> Option<()> {
    let (socket, config) = (hyper::upgrade::on(request).await.ok()?, WebSocketConfig::default().read_buffer_size(4096));
    let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(socket), Role::Server, Some(config)).await;
    if let Some(greeting) = greeting {
        socket.send(greeting.into()).await.ok()?;
    }
    loop {
        let message = socket.next().await?.ok()?;
        log.requests.fetch_add((message.is_text() || message.is_binary()).into(), Relaxed);
        let reply = match message.to_text().unwrap_or_default().split_once(':') {
            _ if message.is_pong() => "pong".into(),
            _ if message.is_close() => continue,
            Some(("ping", _)) => Message::Ping("".into()),
            Some(("vanish", _)) => return None,
            Some(("bytes", count)) => vec![0; count.parse().unwrap()].into(),
            Some(("close", code)) => {
                Message::Close(Some(CloseFrame { code: code.parse::<u16>().unwrap().into(), reason: "as told".into() }))
            }
            Some(("after", ms)) => {
                tokio::time::sleep(Duration::from_millis(ms.parse().unwrap())).await;
                message
            }
            _ => message,
        };
        socket.send(reply).await.ok()?;
    }
}
