//! The binary, driven as users drive it.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod compare;
mod dashboard;
mod docs;
mod drivers;
mod faults;
#[cfg(any(feature = "jetstream", feature = "kafka", feature = "mqtt", feature = "redis"))]
mod footprint;
mod grpc;
mod headless;
mod http;
mod lint;
mod nats;
mod outages;
mod panic;
mod pipeline;
mod prometheus;
mod pty;
mod reports;
mod security;
mod shards;
mod sizing;
mod support;
mod ws;
