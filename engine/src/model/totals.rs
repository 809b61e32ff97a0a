//! Figures that only ever grow, for a monitor that looks now and then and works out the rest for itself.

use std::time::Duration;

/// One metric since the start, with the warm-up and whatever else was left unmeasured.
#[derive(Debug, Clone, PartialEq)]
pub struct Total {
    pub metric: &'static str,
    /// Its place among [`Snapshot::pools`](super::Snapshot::pools); `None` for a metric of the whole run.
    pub pool: Option<usize>,
    pub reading: Reading,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    Count(u64),
    Share {
        failed: u64,
        count: u64,
    },
    Time(Duration),
    /// `at_most` has how many samples were within each of [`Reading::BOUNDS`], to three figures.
    Times {
        at_most: Vec<u64>,
        count: u64,
        sum: Duration,
    },
}

impl Reading {
    /// In microseconds.
    pub const BOUNDS: [u64; 21] = [
        10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
        2_500_000, 5_000_000, 10_000_000, 25_000_000, 50_000_000,
    ];
}
