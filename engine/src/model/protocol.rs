//! The families of step that talk to a target, and the metrics that mean the same in each.

use std::ops::Index;

use super::names;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    PubSub,
    Http,
    Grpc,
    Ws,
}

impl Protocol {
    /// In the order in which their latencies say most about a run.
    pub const ALL: [Self; 4] = [Self::PubSub, Self::Http, Self::Grpc, Self::Ws];

    pub const fn latency(self) -> &'static str {
        [names::E2E, names::HTTP_DURATION, names::GRPC_DURATION, names::WS_RTT][self as usize]
    }

    /// The rate with one sample for each run of a step.
    pub const fn failed(self) -> &'static str {
        [names::FAILED, names::HTTP_FAILED, names::GRPC_FAILED, names::WS_FAILED][self as usize]
    }

    /// The rate with one sample for each millisecond of the load.
    pub const fn downtime(self) -> &'static str {
        [names::DOWNTIME, names::HTTP_DOWNTIME, names::GRPC_DOWNTIME, names::WS_DOWNTIME][self as usize]
    }

    pub fn is_downtime(metric: &str) -> bool {
        Self::ALL.iter().any(|protocol| protocol.downtime() == metric)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PerProtocol<T>([T; Protocol::ALL.len()]);

impl<T> PerProtocol<T> {
    pub fn new(make: impl FnMut(Protocol) -> T) -> Self {
        Self(Protocol::ALL.map(make))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<Protocol> for PerProtocol<T> {
    type Output = T;

    fn index(&self, protocol: Protocol) -> &T {
        &self.0[protocol as usize]
    }
}
