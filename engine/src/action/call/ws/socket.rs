//! An open WebSocket. A task reads it all the time, so that pings are answered and arrivals timed while its VU does
//! other things.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::task::coop::consume_budget;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error, Message as Frame};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use tokio_util::task::AbortOnDropHandle;

use super::WebSocket;
use crate::action::Worker;
use crate::action::call::connection::too_large;
use crate::action::call::http::refusal;
use crate::action::call::location::unusable;
use crate::message::{Inbox, Message, Time};
use crate::model::text::preview;
use crate::model::{Cause, Failure, limits};
use crate::net::{self, Server};
use crate::template::Context;

type Stream = WebSocketStream<net::Socket>;

/// Hangs up when dropped.
pub struct Socket {
    sink: SplitSink<Stream, Frame>,
    pub inbox: Inbox,
    end: Rc<OnceCell<End>>,
    reader: AbortOnDropHandle<()>,
}

/// How the server ended the connection.
#[derive(Clone)]
pub struct End {
    /// For whoever still wanted something from it.
    pub failure: Failure,
    pub is_orderly: bool,
}

impl Socket {
    pub async fn open(step: &Arc<WebSocket>, context: &mut Context, worker: &Rc<Worker>) -> Result<Self, Failure> {
        let (call, server, started) = (&step.call, step.call.server(), Time::now());
        context.sent_at = started;
        let (path, (headers, sensitive)) = (call.location.render(context)?, call.headers.render(context)?);
        let mut request = format!("ws://{}{path}", server.host_header()).into_client_request().map_err(unusable)?;
        request.headers_mut().extend(headers);
        let most = Some(limits::MESSAGE_BYTES);
        // The client clears its whole read buffer for each read.
        let config = WebSocketConfig::default().read_buffer_size(4096).max_message_size(most).max_frame_size(most);
        let (sink, frames) = match client_async_with_config(request, server.open().await?, Some(config)).await {
            Ok((stream, _)) => stream.split(),
            Err(Error::Http(answer)) => {
                let why = refusal(answer.status(), &sensitive.mask(&preview(answer.body().as_deref().unwrap_or(&[]))));
                return Err(Failure::new(Cause::Status, format!("no upgrade to WebSocket: {why}")));
            }
            Err(Error::Io(error)) => return Err(server.explain(&error)),
            Err(Error::Protocol(ProtocolError::HandshakeIncomplete | ProtocolError::HttparseError(_))) => {
                return Err(server.explain_nonsense());
            }
            Err(error) => return Err(explain(&error, server)),
        };
        server.note_greeting();
        worker.recorder.time(call.connecting, Time::now().nanos_since(started));
        let (inbox, end) = (Inbox::new(None, true, worker.inboxes.clone()), Rc::<OnceCell<End>>::default());
        let reader = worker.spawn(read(frames, step.clone(), inbox.clone(), end.clone(), worker.clone()));
        Ok(Self { sink, inbox, end, reader: AbortOnDropHandle::new(reader) })
    }

    pub fn end(&self) -> Option<&End> {
        self.end.get()
    }

    /// Unless it is to be `flushed`, it may wait in a buffer for the next.
    pub async fn send(&mut self, frame: Frame, flushed: bool, server: &Server) -> Result<(), Failure> {
        let sent = if flushed { self.sink.send(frame).await } else { self.sink.feed(frame).await };
        sent.map_err(|error| self.end().map_or_else(|| explain(&error, server), |end| end.failure.clone()))
    }

    /// Returns when the server has agreed, and so has read all that was sent.
    pub async fn close(&mut self) {
        if self.sink.close().await.is_ok() {
            (&mut self.reader).await.ok();
        }
    }
}

async fn read(
    mut frames: SplitStream<Stream>,
    step: Arc<WebSocket>,
    inbox: Inbox,
    end: Rc<OnceCell<End>>,
    worker: Rc<Worker>,
) {
    let server = step.call.server();
    let ended = loop {
        match frames.next().await.unwrap_or(Err(Error::ConnectionClosed)) {
            Ok(frame @ (Frame::Text(_) | Frame::Binary(_))) => {
                let now = Time::now();
                worker.recorder_for(now, now).add(step.received, 1);
                inbox.push(Message::new(frame.into_data(), None, now));
            }
            Ok(Frame::Close(why)) => {
                let is_orderly = why.as_ref().is_none_or(|why| matches!(why.code, CloseCode::Normal | CloseCode::Away));
                let why = why.map(|why| format!(" with {} {}", why.code, why.reason)).unwrap_or_default();
                let what = format!("{} closed the connection{why}", server.label());
                break End { failure: Failure::new(Cause::Disconnected, what.trim_end()), is_orderly };
            }
            Ok(_) => {}
            Err(error) => break End { failure: explain(&error, server), is_orderly: false },
        }
        consume_budget().await;
    };
    inbox.fail(end.get_or_init(|| ended).failure.clone());
}

#[cold]
fn explain(error: &Error, server: &Server) -> Failure {
    match error {
        Error::Capacity(CapacityError::MessageTooLong { .. }) => too_large(server),
        Error::Io(_)
        | Error::ConnectionClosed
        | Error::AlreadyClosed
        | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake | ProtocolError::SendAfterClosing) => {
            Failure::new(Cause::Disconnected, format!("the connection to {} was lost: {error}", server.label()))
        }
        _ => Failure::new(Cause::Protocol, format!("{} broke the protocol: {error}", server.label())),
    }
}
