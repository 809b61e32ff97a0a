//! A metric's figures over some span of a run.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The names of the built-in metrics.
pub mod names {
    macro_rules! metrics {
        ($($constant:ident: $kind:ident = $name:literal,)*) => {
            $(pub const $constant: &str = $name;)*
            /// In the order they are shown.
            pub const ALL: &[&str] = &[$($name),*];

            pub fn kind(name: &str) -> Option<super::MetricKind> {
                match name {
                    $($name => Some(super::MetricKind::$kind),)*
                    _ => None,
                }
            }
        };
    }

    metrics! {
        E2E: Histogram = "pubsub_e2e_ms",
        CONSUME: Histogram = "pubsub_consume_ms",
        CONNECT: Histogram = "pubsub_connect_ms",
        PUBLISH: Histogram = "pubsub_publish_ms",
        PUBLISHED: Counter = "pubsub_msgs_published",
        RECEIVED: Counter = "pubsub_msgs_received",
        REJECTED: Counter = "pubsub_msgs_rejected",
        DROPPED: Counter = "pubsub_msgs_dropped",
        LOST: Counter = "pubsub_msgs_lost",
        BYTES_SENT: Counter = "pubsub_bytes_sent",
        BYTES_RECEIVED: Counter = "pubsub_bytes_received",
        E2E_FAILED: Rate = "pubsub_e2e_ms_failed",
        FAILED: Rate = "pubsub_failed",
        DOWNTIME: Rate = "pubsub_downtime",
        UNDELIVERED: Rate = "pubsub_undelivered",
        ERRORS: Counter = "pubsub_errors",
        RECONNECTS: Counter = "pubsub_reconnects",
        HTTP_DURATION: Histogram = "http_req_duration",
        HTTP_CONNECTING: Histogram = "http_req_connecting",
        HTTP_REQS: Counter = "http_reqs",
        HTTP_FAILED: Rate = "http_req_failed",
        HTTP_DOWNTIME: Rate = "http_downtime",
        GRPC_DURATION: Histogram = "grpc_req_duration",
        GRPC_CONNECTING: Histogram = "grpc_req_connecting",
        GRPC_SENT: Counter = "grpc_msgs_sent",
        GRPC_RECEIVED: Counter = "grpc_msgs_received",
        GRPC_FAILED: Rate = "grpc_req_failed",
        GRPC_DOWNTIME: Rate = "grpc_downtime",
        WS_RTT: Histogram = "ws_msg_rtt",
        WS_CONNECTING: Histogram = "ws_connecting",
        WS_SENT: Counter = "ws_msgs_sent",
        WS_RECEIVED: Counter = "ws_msgs_received",
        WS_FAILED: Rate = "ws_msg_failed",
        WS_DOWNTIME: Rate = "ws_downtime",
        CHECKS_FAILED: Rate = "checks_failed",
        ITERATIONS: Counter = "iterations",
        ITERATIONS_FAILED: Rate = "iterations_failed",
        DROPPED_ITERATIONS: Counter = "dropped_iterations",
        SCHEDULE_LAG: Histogram = "schedule_lag_ms",
    }

    /// These are not counted, but follow from the ledger.
    pub const FROM_LEDGER: [&str; 2] = [LOST, UNDELIVERED];
    /// The counters that say how much got done.
    pub const THROUGHPUT: [&str; 8] =
        [PUBLISHED, RECEIVED, HTTP_REQS, GRPC_SENT, GRPC_RECEIVED, WS_SENT, WS_RECEIVED, ITERATIONS];
    /// The histograms that say how long a target took.
    pub const LATENCY: [&str; 6] = [E2E, HTTP_DURATION, GRPC_DURATION, WS_RTT, PUBLISH, CONSUME];
}

/// By name, in the order they are shown.
pub type Metrics = IndexMap<String, Metric>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MetricKind {
    Counter,
    Rate,
    Histogram,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Metric {
    /// `rate` is per second under load: what was counted in the drain is in `count` alone.
    Counter {
        count: u64,
        rate: Option<f64>,
    },
    /// `failed` of `count` samples went wrong.
    Rate {
        count: u64,
        failed: u64,
        rate: Option<f64>,
    },
    Histogram(Latency),
}

/// In milliseconds; `None` when there is no sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub count: u64,
    pub avg: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    /// The samples in nanoseconds, as base64 of HdrHistogram V2+deflate. Summaries have it; snapshots do not.
    pub hdr: Option<String>,
}

impl Metric {
    /// `under_load` of `count` came in those `seconds`.
    pub(crate) fn counter(count: u64, under_load: f64, seconds: f64) -> Self {
        Self::Counter { count, rate: (seconds > 0.0).then(|| under_load / seconds) }
    }

    pub(crate) fn share(failed: u64, count: u64) -> Self {
        Self::Rate { count, failed, rate: (count > 0).then(|| failed as f64 / count as f64) }
    }

    /// Of a rate.
    pub fn failed(&self) -> Option<u64> {
        if let Self::Rate { failed, .. } = self { Some(*failed) } else { None }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Counter { count, .. } | Self::Rate { count, .. } | Self::Histogram(Latency { count, .. }) => *count,
        }
    }

    /// The one figure that a chart draws: per second, the share that failed, or p95.
    pub fn headline(&self) -> Option<f64> {
        match self {
            Self::Counter { rate, .. } | Self::Rate { rate, .. } => *rate,
            Self::Histogram(latency) => latency.p95,
        }
    }

    pub fn latency(&self) -> Option<&Latency> {
        match self {
            Self::Histogram(latency) => Some(latency),
            _ => None,
        }
    }
}
