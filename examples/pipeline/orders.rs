//! A small order service: `POST /orders` answers at once, and publishes an event to NATS 20 ms later.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_nats::Client;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub type Trouble = Box<dyn Error + Send + Sync>;

const TIME_TO_FULFIL: Duration = Duration::from_millis(20);

struct Shop {
    nats: Client,
    orders: AtomicU64,
}

pub async fn serve(listener: TcpListener, nats_url: &str) -> Result<(), Trouble> {
    let shop = Arc::new(Shop { nats: async_nats::connect(nats_url).await?, orders: AtomicU64::new(1) });
    loop {
        let ((socket, _), shop) = (listener.accept().await?, shop.clone());
        socket.set_nodelay(true)?;
        let service = service_fn(move |request| place(shop.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn place(shop: Arc<Shop>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Trouble> {
    let Ok(order) = serde_json::from_slice::<Value>(&request.into_body().collect().await?.to_bytes()) else {
        return Ok(Response::builder().status(400).body("an order is JSON".into())?);
    };
    let id = format!("ord-{}", shop.orders.fetch_add(1, Relaxed));
    // Copying the stamp into the event is all that a service must do to be timed.
    let event = json!({ "id": id, "sku": order["sku"], "trace": order["trace"] });
    tokio::spawn(async move {
        tokio::time::sleep(TIME_TO_FULFIL).await;
        shop.nats.publish("orders.created", event.to_string().into()).await
    });
    Ok(Response::builder().status(201).body(json!({ "id": id }).to_string().into())?)
}
