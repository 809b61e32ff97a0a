//! One call with encoded messages, through tonic, and what its statuses mean.

use std::error::Error;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::LocalBoxFuture;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Response};
use tonic::body::Body;
use tonic::client::{Grpc, GrpcService};
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::{Code, Extensions, Request, Status};

use crate::action::call::connection::{Connection, cut_short, too_large};
use crate::model::{Cause, Failure, limits};
use crate::net::{Server, cause_of};
use crate::spec::scalar;

/// In the order of their numbers.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

pub struct Outgoing {
    pub path: PathAndQuery,
    pub metadata: HeaderMap,
    pub request: Bytes,
    /// Whether the caller keeps the messages, which then count together toward the limit on size.
    pub is_kept: bool,
}

pub struct Reply {
    /// The server's own, never one that stands for a broken connection.
    pub status: Status,
    pub count: u64,
}

pub async fn call(
    connection: &mut Connection<Body>,
    server: &Server,
    Outgoing { path, metadata, request, is_kept }: Outgoing,
    mut take: impl FnMut(Bytes),
) -> Result<Reply, Failure> {
    let mut client = Grpc::new(Channel(Some(connection), server)).max_decoding_message_size(limits::MESSAGE_BYTES);
    let request = Request::from_parts(MetadataMap::from_headers(metadata), Extensions::new(), request);
    let (mut count, mut kept_bytes) = (0, 0);
    let status = match client.server_streaming(request, path, Encoded).await.map(tonic::Response::into_inner) {
        Err(status) => status,
        Ok(mut messages) => loop {
            match messages.message().await {
                Ok(Some(message)) => {
                    count += 1;
                    kept_bytes += usize::from(is_kept) * (message.len() + size_of::<Bytes>());
                    if count > 1 && kept_bytes > limits::MESSAGE_BYTES {
                        return Err(too_large(server));
                    }
                    take(message);
                }
                Ok(None) => break Status::ok(""),
                Err(status) => break status,
            }
        },
    };
    breakdown(&status, server).map_or(Ok(Reply { status, count }), Err)
}

/// The client gives its own troubles as statuses too, and some can be told from the server's only by their words.
fn breakdown(status: &Status, server: &Server) -> Option<Failure> {
    let starts = |words| status.message().starts_with(words);
    if let Some(source) = status.source() {
        Some(cause_of::<Failure>(source).cloned().unwrap_or_else(|| cut_short(source, server)))
    } else if starts("Error, decoded message length too large") && status.message().contains(" 67108864 ") {
        Some(too_large(server))
    } else if starts("Unexpected EOF decoding stream") || starts("protocol error: missing grpc-status") {
        Some(Failure::new(Cause::Truncated, format!("the response from {} ended with no status", server.label())))
    } else if starts("protocol error: received") || starts("grpc-status header missing") {
        let why = format!("{} did not answer in gRPC: {}", server.label(), status.message());
        Some(Failure::new(Cause::Protocol, why))
    } else {
        None
    }
}

#[cold]
pub fn unexpected(code: Code, message: &str, expected: Code) -> Failure {
    let name = |code: Code| format!("{} {}", code as usize, CODES[code as usize]);
    let wanted = if expected == Code::Ok { String::new() } else { format!(", not {}", name(expected)) };
    let cause = if code == Code::Unimplemented { Cause::UnknownMethod } else { Cause::Status };
    Failure::new(cause, format!("status {}{wanted}: {message}", name(code)).trim_end_matches(": "))
}

/// By number or by name.
pub fn parse_code(text: &[u8]) -> Result<Code, String> {
    let text = String::from_utf8_lossy(text);
    let by_name = CODES.iter().position(|name| name.eq_ignore_ascii_case(&text)).map(|code| code as u64);
    let code = by_name.or_else(|| scalar::integer(&text, 0..=16).ok()).map(|code| Code::from_i32(code as i32));
    code.ok_or_else(|| format!("`{text}` is no gRPC status: give 0 to 16, or a name such as `NOT_FOUND`"))
}

/// Lends a connection to the client for one call.
struct Channel<'a>(Option<&'a mut Connection<Body>>, &'a Server);

impl<'a> GrpcService<Body> for Channel<'a> {
    type ResponseBody = Incoming;
    type Error = Failure;
    type Future = LocalBoxFuture<'a, Result<Response<Incoming>, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: hyper::Request<Body>) -> Self::Future {
        let (connection, server) = (self.0.take().expect("each client makes one call"), self.1);
        Box::pin(async move {
            let response = connection.send(request, server).await?;
            if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
            {
                return Ok(response);
            }
            let why = format!("{} did not answer in gRPC, but with HTTP status {}", server.label(), response.status());
            Err(Failure::new(Cause::Protocol, why))
        })
    }
}

/// Passes messages through, so that a constant request is encoded once and an unread response never decoded.
#[derive(Clone, Copy)]
struct Encoded;

/// Both buffers are made for each call, and grow as needed.
fn small_buffers() -> BufferSettings {
    BufferSettings::new(512, 32 << 10)
}

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        small_buffers()
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        small_buffers()
    }
}
