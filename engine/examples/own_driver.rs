//! A program that registers a driver of its own: datagrams to a UDP echo server, which it also starts.
//!
//! `cargo run -p perfscale-engine --example own_driver`

#![allow(clippy::print_stdout, reason = "it is a program")]

use std::error::Error;
use std::net::SocketAddr;
use std::rc::Rc;

use perfscale_engine::driver::{
    Ack, Bytes, Cause, Connection, Driver, Failure, Health, Inbox, Lifetime, Message, Outgoing, Problem, Settings,
    Time, Usage,
};
use perfscale_engine::model::Summary;
use perfscale_engine::{Catalogue, Input, Options, Plan, Run};
use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

/// The driver has no headers, so the stamp goes in the payload.
const TEST: &str = "
vus: 4
iterations: 1000
steps:
  - use: std/pubsub@v1
    with: { driver: udp-echo, url: '${{ vars.url }}', scope: vu, subject: any, publish: 'ping ${stamp}', subscribe: }
thresholds: { pubsub_failed: rate<1% }
";

struct UdpEcho {
    server: SocketAddr,
    label: String,
}

impl Driver for UdpEcho {
    const NAME: &str = "udp-echo";
    type Subject = String;
    type Connection = Socket;

    fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        let parse = |text: &str| text.parse().map_err(|_| "`url` must be an address and a port".to_owned());
        let server = settings.with.require("url")?.parse("an address", parse)?;
        Ok(Self { server, label: format!("udp://{server}") })
    }

    fn label(&self) -> &str {
        &self.label
    }

    fn subject(&self, text: &str, _: Usage) -> Result<String, String> {
        Ok(text.to_owned())
    }

    async fn connect(&self, _: Lifetime) -> Result<Socket, Failure> {
        let open = async {
            let socket = UdpSocket::bind("127.0.0.1:0").await?;
            socket.connect(self.server).await.map(|()| socket)
        };
        let socket = open.await.map_err(|error| Failure::dialling(&self.label, &error))?;
        Ok(Socket { socket: socket.into(), health: Health::default() })
    }
}

struct Socket {
    socket: Rc<UdpSocket>,
    health: Health,
}

impl Connection for Socket {
    type Subject = String;
    type Subscription = AbortOnDropHandle<()>;

    async fn subscribe(&self, _: &String, _: Option<&str>, inbox: &Inbox) -> Result<Self::Subscription, Failure> {
        let (socket, health, inbox) = (self.socket.clone(), self.health.clone(), inbox.clone());
        Ok(AbortOnDropHandle::new(tokio::task::spawn_local(async move {
            let mut buffer = vec![0; 65_536];
            loop {
                match socket.recv(&mut buffer).await {
                    Ok(bytes) => inbox.push(Message::new(Bytes::copy_from_slice(&buffer[..bytes]), None, Time::now())),
                    Err(error) => return inbox.fail(health.lose("the echo server", error)),
                }
            }
        })))
    }

    async fn publish(&self, _: &String, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        let sent = self.socket.send(message.payload.as_slice()).await;
        sent.map(|_| None).map_err(|error| Failure::new(Cause::Disconnected, error.to_string()))
    }

    async fn confirm(&self, _: Option<(&String, Usage)>) -> Result<(), Failure> {
        self.health.check()
    }

    async fn lost(&self) -> Failure {
        self.health.lost().await
    }
}

fn start_echo_server() -> std::io::Result<SocketAddr> {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0")?;
    let address = socket.local_addr()?;
    std::thread::spawn(move || {
        let mut buffer = vec![0; 65_536];
        while socket.recv_from(&mut buffer).and_then(|(bytes, from)| socket.send_to(&buffer[..bytes], from)).is_ok() {}
    });
    Ok(address)
}

fn run() -> Result<Summary, Box<dyn Error>> {
    let input =
        Input { variables: vec![("url".to_owned(), start_echo_server()?.to_string())], ..Input::from_yaml(TEST) };
    let plan = Plan::load_with(&input, &Catalogue::default().with_driver::<UdpEcho>())?;
    Ok(Run::start(plan, Options::default())?.wait()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let summary = run()?;
    let e2e = summary.metrics["pubsub_e2e_ms"].latency().ok_or("no latency")?;
    println!("{} round trips, p95 {:.3} ms, passed: {}", e2e.count, e2e.p95.unwrap_or_default(), summary.passed());
    Ok(())
}

#[test]
fn every_round_trip_is_timed_by_its_stamp() {
    let summary = run().unwrap();
    assert_eq!((summary.metrics["pubsub_e2e_ms"].count(), summary.passed(), summary.notes.len()), (1000, true, 0));
}
