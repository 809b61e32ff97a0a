//! Each workload in turn with its bare loop or its peer.

use std::path::Path;
use std::process::Command;

use perfscale_engine::model::names::{ITERATIONS, PUBLISHED, RECEIVED};
use perfscale_testkit::{Kind, median};

use crate::bare::{Bare, Via};
use crate::run::{Figures, Ran, broker};
use crate::{ROUNDS, TIME};

pub struct Race {
    pub name: String,
    kind: Kind,
    test: String,
    flags: &'static str,
    counter: &'static str,
    rival: Rival,
    /// The least ratio that we aim at.
    pub aim: f64,
}

#[derive(Clone, Copy)]
enum Rival {
    /// With its VUs and threads.
    Loop(Bare, usize, usize),
    Go(&'static str),
}

const GUIDE: &str = include_str!("../../examples/roundtrip.yaml");
const PRODUCER: &str = include_str!("../../examples/producer.yaml");
const STAMPED: &str = "publish: 'n=${seq}${stamp}${pad(68)}'";
const UNSTAMPED: &str = "publish: 'n=${seq}${pad(112)}', stamp: false";

fn step(options: &str, keys: &str) -> String {
    format!("steps: [{{ use: pubsub, with: {{ AT({options}), subject: 'own.${{vu}}', {keys} }} }}]")
}

fn group(producers: u32, members: u32) -> String {
    format!(
        "scenarios:
  producers: {{ vus: {producers}, steps: [{{ use: pubsub, with: {{ AT(), subject: s, {STAMPED} }} }}] }}
  consumers: {{ vus: {members}, steps: [{{ use: pubsub, with: {{ AT(), subject: s, subscribe: {{ group: g }} }} }}] }}"
    )
}

#[rustfmt::skip]
pub fn all() -> Vec<Race> {
    use Kind::{Memory, Nats};
    use Rival::{Go, Loop};
    let race = |name: &str, kind, test: &str, flags, counter, rival, aim| {
        Race { name: name.to_owned(), kind, test: test.to_owned(), flags, counter, rival, aim }
    };
    let kept = step("", "scope: vu, publish: 'n=${seq}${pad(112)}', subscribe:");
    let shared = step("", &format!("scope: shared, {STAMPED}, subscribe:"));
    let flood = step("", &format!("scope: vu, flush: none, {UNSTAMPED}"));
    let mut races = vec![
        race("memory, round trip, 1 VU", Memory, GUIDE, "--vus=1", ITERATIONS, Loop(Bare::Memory, 1, 1), 0.62),
        race("memory, round trip, 16 VUs", Memory, GUIDE, "--vus=16", ITERATIONS, Loop(Bare::Memory, 2, 2), 0.5),
        race("memory, producer, 16 VUs", Memory, PRODUCER, "--vus=16", PUBLISHED, Loop(Bare::Memory, 2, 2), 0.8),
        race("memory, to a group of 8", Memory, &group(2, 8), "", RECEIVED, Loop(Bare::Memory, 1, 1), 0.5),
        race("NATS, round trip, 4 VUs", Nats, GUIDE, "--vus=4", ITERATIONS, Loop(Bare::Cold, 4, 2), 0.9),
        race("NATS, scope vu, 16 VUs", Nats, &kept, "--vus=16", RECEIVED, Loop(Bare::RoundTrip(Via::Nats), 16, 2), 0.9),
        race("NATS, scope shared, 256 VUs", Nats, &shared, "--vus=256", RECEIVED, Loop(Bare::Shared, 256, 2), 0.6),
        race("NATS, publish", Nats, &flood, "--vus=2", PUBLISHED, Loop(Bare::Publish(Via::Nats), 2, 2), 0.8),
        race("NATS, publish, against Go", Nats, &flood, "--vus=2", PUBLISHED, Go("flood"), 1.0),
        race("NATS, to a group, against Go", Nats, &group(1, 1), "", RECEIVED, Go("stream"), 0.8),
    ];
    for (name, kind, options, via) in [
        ("JetStream", Kind::JetStream, "storage: memory", Via::JetStream),
        ("MQTT QoS 0", Kind::Mqtt3, "", Via::MqttQos0),
        ("MQTT QoS 1", Kind::Mqtt3, "qos: 1", Via::MqttQos1),
        ("Redis pub/sub", Kind::RedisChannels, "", Via::RedisChannel),
        ("Redis Streams", Kind::RedisStreams, "", Via::RedisStream),
        ("Kafka", Kind::Kafka, "", Via::Kafka),
    ] {
        let publish = step(options, &format!("scope: vu, flush: none, {STAMPED}"));
        let round_trip = step(options, &format!("scope: vu, {STAMPED}, subscribe:"));
        races.extend([
            race(&format!("{name}, publish"), kind, &publish, "--vus=2", PUBLISHED, Loop(Bare::Publish(via), 2, 2), 0.8),
            race(&format!("{name}, round trip"), kind, &round_trip, "--vus=16", RECEIVED, Loop(Bare::RoundTrip(via), 16, 2), 0.8),
        ]);
    }
    races
}

impl Race {
    /// Our figures, the rival's, and the median of the rounds' ratios.
    pub fn hold(&self, folder: &Path) -> (Figures, Figures, f64) {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| (self.ours(folder), self.theirs())).collect();
        let ratio = median(rounds.iter().map(|(ours, theirs)| ours.rate / theirs.rate));
        (Figures::median(rounds.iter().map(|it| it.0)), Figures::median(rounds.iter().map(|it| it.1)), ratio)
    }

    fn ours(&self, folder: &Path) -> Figures {
        let run = |more: &str| Ran::test(&self.test, &format!("{} {more}", self.flags), &broker(self.kind), folder);
        let ran = if self.test.starts_with("scenarios") { Ran::without_loss(run) } else { run("") };
        ran.figures(self.counter)
    }

    fn theirs(&self) -> Figures {
        let (broker, this) = (broker(self.kind), std::env::current_exe().unwrap());
        match self.rival {
            Rival::Loop(..) => Figures::of_peer(Command::new(this).args(["--bare", &self.name, &broker.url])),
            Rival::Go(mode) => {
                let mut go = Command::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("natsgo"));
                Figures::of_peer(go.args([mode, &broker.url, &TIME.as_secs().to_string()]))
            }
        }
    }

    /// What the process that [`theirs`](Self::theirs) starts does.
    pub fn run_bare(&self, url: &'static str) {
        if let Rival::Loop(bare, vus, threads) = self.rival {
            let (count, rate) = bare.run(url, vus, threads);
            println!("{count} {rate}");
        }
    }
}
