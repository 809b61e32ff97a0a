//! Plain HTTP, well and badly behaved.

use std::future::pending;
use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, LOCATION, SET_COOKIE};
use hyper::{Request, Response};
use serde_json::{Value, json};
use tonic::body::Body;

use super::Log;

pub async fn answer(request: Request<Incoming>, log: &Log) -> Response<Body> {
    let ((head, body), response) = (request.into_parts(), Response::builder());
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let whole = |text: String| Body::new(Full::new(Bytes::from(text)));
    let response = match head.uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
        ["ok"] => response.body(whole(r#"{"ok":true}"#.to_owned())),
        ["login"] => {
            response.body(whole(json!({ "access_token": "s3cret-token", "token_type": "Bearer" }).to_string()))
        }
        ["mirror"] => response.body(Body::new(Full::new(body))),
        ["echo", ..] => {
            let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
            let echo = json!({
                "request": format!("{} {} {:?}", head.method, head.uri.path_and_query().unwrap(), head.version),
                "headers": headers.collect::<Value>(),
                "body": String::from_utf8_lossy(&body),
            });
            log.echoed.lock().unwrap().push(echo.clone());
            let response =
                response.header(LOCATION, "/echo/next?a=%20").header(SET_COOKIE, "a").header(SET_COOKIE, "b");
            response.body(whole(echo.to_string()))
        }
        ["status", status] => {
            let quoted = head.headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()).unwrap_or("nobody");
            response.status(status).header(LOCATION, "/ok").body(whole(format!("no luck for {quoted}")))
        }
        ["after", ms] => {
            tokio::time::sleep(Duration::from_millis(ms.parse().unwrap())).await;
            response.body(Body::empty())
        }
        ["never"] => pending().await,
        ["last"] => response.header(CONNECTION, "close").body(Body::empty()),
        ["cut"] => {
            let end = async {
                tokio::time::sleep(Duration::from_millis(100)).await;
                Err(io::Error::other("cut"))
            };
            let frames = stream::iter([Ok(Frame::data(Bytes::from("half")))]).chain(stream::once(end));
            response.header(CONTENT_LENGTH, 8).body(Body::new(StreamBody::new(frames)))
        }
        ["endless"] => {
            let frames = stream::repeat(Bytes::from(vec![b'x'; 1 << 20])).map(|it| io::Result::Ok(Frame::data(it)));
            response.body(Body::new(StreamBody::new(frames)))
        }
        _ => response.status(404).body(Body::empty()),
    };
    response.unwrap()
}
