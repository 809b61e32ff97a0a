//! Real brokers and servers on free loopback ports, and clients that share no code with perfscale.

#![allow(clippy::unwrap_used, reason = "a test's scaffolding may panic")]

mod broker;
mod certificates;
mod cost;
mod kafka_door;
mod nats;
mod outsider;
mod proxy;
mod server;
mod service;
mod witness;

use std::time::{Duration, Instant};

pub use broker::{Broker, Kind};
pub use certificates::Certificates;
pub use cost::{Cost, memory};
pub use kafka_door::refuse_kafka_logins;
pub use nats::NatsServer;
pub use outsider::{Outsider, mosquitto, redis_cli};
pub use proxy::{Fault, Proxy};
#[cfg(feature = "kafka")]
pub use rdkafka;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
pub use server::{Server, free_port, program};
pub use service::{PROTO, Service, descriptor_set};
pub use witness::{Seen, Witness};

/// Waits for `condition` to give something. The limit is there to end a test that hangs, not to time anything.
#[track_caller]
pub fn eventually<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_mins(1), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Signals a process that the caller started.
pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
