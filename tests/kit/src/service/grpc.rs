//! `shop.Orders`, with reflection. Its messages are written out here, so that they check the client's encoding.

use std::future::pending;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{Request, Response};
use prost::Message;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;
use tonic_reflection::server::Builder;
use tower::{ServiceExt, service_fn};

pub const PROTO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/proto/shop/orders.proto");

static SCHEMA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    protox::compile([PROTO], [concat!(env!("CARGO_MANIFEST_DIR"), "/proto")]).unwrap().encode_to_vec()
});

pub fn descriptor_set() -> &'static [u8] {
    &SCHEMA
}

#[derive(Clone, PartialEq, Message)]
struct Order {
    #[prost(string, tag = "1")]
    order_id: String,
    #[prost(uint32, tag = "2")]
    quantity: u32,
    #[prost(message, tag = "3")]
    total: Option<Money>,
    #[prost(string, tag = "4")]
    note: String,
}

#[derive(Clone, PartialEq, Message)]
struct Money {
    #[prost(int64, tag = "1")]
    cents: i64,
}

/// The metadata `reflection` picks the only version of it that there is, and `fault` breaks the response.
pub async fn answer(request: Request<Incoming>) -> Response<Body> {
    let metadata = |name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
    let (version, fault) = (metadata("reflection").unwrap_or("v1".to_owned()), metadata("fault"));
    let mut server = Grpc::new(ProstCodec::<Order, Order>::default());
    let mirror = || Builder::configure().register_encoded_file_descriptor_set(&SCHEMA);
    let response = match (request.uri().path(), version.as_str()) {
        ("/shop.Orders/Place", _) => server.unary(service_fn(place), request).await,
        ("/shop.Orders/Watch", _) => {
            let watch = async |request: tonic::Request<Order>| {
                let (order, count) = (request.get_ref().clone(), request.get_ref().quantity as usize);
                Ok(tonic::Response::new(stream::repeat(Ok(order)).take(count)))
            };
            server.server_streaming(service_fn(watch), request).await
        }
        (_, "v1") => return mirror().build_v1().unwrap().oneshot(request).await.unwrap(),
        (_, "v1alpha") => return mirror().build_v1alpha().unwrap().oneshot(request).await.unwrap(),
        _ => return Status::unimplemented("").into_http(),
    };
    let Some(fault) = fault else { return response };
    let (head, body) = response.into_parts();
    let start = body.collect().await.unwrap().to_bytes().slice(..if fault == "no-status" { 5 } else { 3 });
    let end = async move {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if fault == "reset" { Err(Status::aborted("")) } else { Ok(Frame::data(Bytes::new())) }
    };
    Response::from_parts(
        head,
        Body::new(StreamBody::new(stream::iter([Ok(Frame::data(start))]).chain(stream::once(end)))),
    )
}

async fn place(request: tonic::Request<Order>) -> Result<tonic::Response<Order>, Status> {
    let who = request.metadata().get("authorization").map_or("nobody", |it| it.to_str().unwrap()).to_owned();
    let order = request.into_inner();
    match order.note.split_once(':') {
        Some(("status", code)) => Err(Status::new(Code::from_i32(code.parse().unwrap()), format!("no luck for {who}"))),
        Some(("bytes", count)) => Ok(Order { note: "x".repeat(count.parse().unwrap()), ..order }.into()),
        Some(("never", _)) => pending().await,
        _ => Ok(order.into()),
    }
}
