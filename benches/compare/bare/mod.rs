//! Loops with no engine around them: what the machine and the libraries allow.
//!
//! Each VU sends numbered messages of 120 bytes on a subject of its own.

mod clients;

use core::fmt::NumBuffer;
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use bytes::{BufMut, Bytes, BytesMut};
use clients::{Client, JetStream, Kafka, Mqtt, Nats, RedisChannel, RedisStream};
use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use hdrhistogram::Histogram;
use memchr::memmem::Finder;
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::broadcast;

use crate::TIME;

/// As many as a VU may have unconfirmed.
const UNDER_WAY: usize = 1024;
/// How many a flood sends between two looks at the clock.
const BURST: usize = 64;

#[derive(Debug, Clone, Copy)]
pub enum Bare {
    /// Through a tokio broadcast channel, with a substring match and a latency sample.
    Memory,
    /// Connect, subscribe, publish, receive, disconnect.
    Cold,
    /// Round trips on one NATS connection for each thread.
    Shared,
    /// Publish, then wait for the message and for any acknowledgement, on a connection for each VU.
    RoundTrip(Via),
    /// Publish, and wait only for the oldest acknowledgement.
    Publish(Via),
}

#[derive(Debug, Clone, Copy)]
pub enum Via {
    Nats,
    JetStream,
    MqttQos0,
    MqttQos1,
    RedisChannel,
    RedisStream,
    Kafka,
}

/// What one VU did, from when it was connected.
struct Vu {
    subject: String,
    arena: BytesMut,
    sent: u64,
}

impl Bare {
    /// How many messages went through, and how many a second.
    pub fn run(self, url: &'static str, vus: usize, threads: usize) -> (u64, f64) {
        let on_thread = |first| {
            let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default()).unwrap();
            runtime.block_on(self.run_vus(url, (first..vus).step_by(threads)))
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|first| scope.spawn(move || on_thread(first))).collect();
            let vus = threads.into_iter().flat_map(|thread| thread.join().unwrap());
            vus.fold((0, 0.0), |all, vu| (all.0 + vu.0, all.1 + vu.1))
        })
    }

    async fn run_vus(self, url: &'static str, numbers: impl Iterator<Item = usize>) -> Vec<(u64, f64)> {
        let shared = if matches!(self, Self::Shared) { Some(Rc::new(Nats::connect(url, "").await)) } else { None };
        let start = |number| {
            let mut vu = Vu { subject: format!("own.{number}"), arena: BytesMut::with_capacity(1 << 16), sent: 0 };
            let shared = shared.as_ref().map(|shared| shared.on(&vu.subject));
            tokio::task::spawn_local(async move {
                let began = match (self, shared) {
                    (_, Some(shared)) => vu.round_trips(shared).await,
                    (Self::Publish(Via::Nats), _) => vu.feed(Nats::connect(url, &vu.subject).await).await,
                    (Self::RoundTrip(via) | Self::Publish(via), _) => match via {
                        Via::Nats => vu.on::<Nats>(self, url).await,
                        Via::JetStream => vu.on::<JetStream>(self, url).await,
                        Via::MqttQos0 => vu.on::<Mqtt<0>>(self, url).await,
                        Via::MqttQos1 => vu.on::<Mqtt<1>>(self, url).await,
                        Via::RedisChannel => vu.on::<RedisChannel>(self, url).await,
                        Via::RedisStream => vu.on::<RedisStream>(self, url).await,
                        Via::Kafka => vu.on::<Kafka>(self, url).await,
                    },
                    (Self::Cold, _) => vu.redial(url).await,
                    _ => vu.in_memory().await,
                };
                (vu.sent, vu.sent as f64 / began.elapsed().as_secs_f64())
            })
        };
        join_all(numbers.map(start)).await.into_iter().map(Result::unwrap).collect()
    }
}

/// Each loop gives the time at which it began.
impl Vu {
    fn payload(&mut self) -> Bytes {
        self.sent += 1;
        self.arena.reserve(160);
        self.arena.put_slice(b"n=");
        self.arena.put_slice(self.sent.format_into(&mut NumBuffer::new()).as_bytes());
        self.arena.put_bytes(b'.', 112);
        self.arena.split().freeze()
    }

    async fn in_memory(&mut self) -> Instant {
        let ((channel, mut receiver), wanted) = (broadcast::channel(1024), Finder::new("n="));
        let (began, mut times) = (Instant::now(), Histogram::<u64>::new_with_max(3_600_000_000_000, 3).unwrap());
        let until = began + TIME;
        while let Some(sent_at) = Some(Instant::now()).filter(|now| *now < until) {
            channel.send(self.payload()).unwrap();
            wanted.find(&receiver.recv().await.unwrap()).unwrap();
            times.saturating_record(sent_at.elapsed().as_nanos() as u64);
        }
        began
    }

    async fn redial(&mut self, url: &str) -> Instant {
        let began = Instant::now();
        while began.elapsed() < TIME {
            let client = Nats::dial(url, &self.subject, 4096).await;
            let mut messages = pin!(client.subscribe().await);
            client.publish(self.payload()).await.await;
            messages.next().await.unwrap();
        }
        began
    }

    async fn on<C: Client>(&mut self, bare: Bare, url: &str) -> Instant {
        let client = C::connect(url, &self.subject).await;
        if matches!(bare, Bare::Publish(_)) { self.flood(client).await } else { self.round_trips(client).await }
    }

    async fn round_trips(&mut self, client: impl Client) -> Instant {
        let (mut messages, began) = (pin!(client.subscribe().await), Instant::now());
        while began.elapsed() < TIME {
            join(client.publish(self.payload()).await, messages.next()).await.1.unwrap();
        }
        began
    }

    async fn feed(&mut self, mut client: Nats) -> Instant {
        let began = Instant::now();
        while began.elapsed() < TIME {
            for _ in 0..BURST {
                client.feed(self.payload()).await;
            }
        }
        began
    }

    async fn flood(&mut self, client: impl Client) -> Instant {
        let (mut acks, began) = (VecDeque::with_capacity(UNDER_WAY), Instant::now());
        while began.elapsed() < TIME {
            for _ in 0..BURST {
                if let Some(oldest) = (acks.len() == UNDER_WAY).then(|| acks.pop_front()).flatten() {
                    oldest.await;
                }
                acks.push_back(client.publish(self.payload()).await);
            }
        }
        for ack in acks {
            ack.await;
        }
        began
    }
}
