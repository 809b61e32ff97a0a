//! Judges one pool size and rate on what was recorded while they were held.

use std::time::Duration;

use super::{Sample, Trend};
use crate::metrics::Interval;
use crate::model::units::{Unit, grouped};
use crate::model::{Trial, TrialResult};

/// The test's latency and failure gates, applied to an interval of some length.
pub trait Gates {
    fn read(&self, interval: &Interval, length: Duration) -> Reading;
}

#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// What the first latency gate measures, or else p95.
    pub latency_ms: Option<f64>,
    pub samples: u64,
    /// The largest of the latency gates' actual values, as a multiple of its limit.
    pub strain: Option<f64>,
    /// The first gate that does not hold, in words.
    pub broken: Option<(TrialResult, String)>,
    /// Whether the only gates that do not hold are those with no data.
    pub lacks_data: bool,
    /// A latency gate that the simulated work breaks all by itself, in words.
    pub handler_too_slow: Option<String>,
    /// The name of another pool that cannot keep up. What waits in it is in no latency figure yet.
    pub other_pool_behind: Option<String>,
}

/// What has happened since some moment.
#[derive(Debug, Clone)]
pub struct Recording {
    from: Sample,
    latest: Sample,
    interval: Interval,
}

impl Recording {
    pub fn new(from: Sample) -> Self {
        Self { from, latest: from, interval: Interval::default() }
    }

    pub fn add(&mut self, sample: Sample, interval: &Interval) {
        self.latest = sample;
        self.interval.add(interval);
    }

    pub fn length(&self) -> Duration {
        self.latest.at.saturating_sub(self.from.at)
    }

    pub fn trend(&self) -> Trend {
        Trend::between(&self.from, &self.latest)
    }

    pub fn read(&self, gates: &impl Gates) -> Reading {
        gates.read(&self.interval, self.length())
    }

    /// Its `scenario` is left for the caller to fill in.
    pub fn trial(&self, reading: &Reading) -> Trial {
        let trend = self.trend();
        let (result, why) = flaw(&trend, reading).map_or((TrialResult::Ok, None), |(result, why)| (result, Some(why)));
        Trial {
            scenario: String::new(),
            vus: self.latest.vus,
            rate: self.latest.rate,
            held_s: trend.seconds,
            backlog_slope: trend.slope,
            latency_ms: reading.latency_ms,
            busy: trend.busy,
            passed: result == TrialResult::Ok,
            result,
            why,
        }
    }
}

fn flaw(trend: &Trend, reading: &Reading) -> Option<(TrialResult, String)> {
    let (result, why) = if trend.down_share > 0.0 {
        (TrialResult::Down, "the broker was down".to_owned())
    } else if trend.is_late() || trend.is_starved() {
        let who = if trend.latest.has_no_spare_vus {
            "every VU was waiting for its target"
        } else {
            "the generator was the limit"
        };
        (TrialResult::Late, format!("the rate was not met: {who}"))
    } else if trend.is_growing() {
        (TrialResult::Behind, format!("the backlog grew by {}", Unit::PerSecond.format(trend.slope)))
    } else if trend.is_standing() && trend.load().is_none_or(|load| load > 0.97) {
        (TrialResult::Stuck, format!("a backlog of {} stood", grouped(trend.latest.backlog)))
    } else if let Some(pool) = &reading.other_pool_behind {
        (TrialResult::Behind, format!("the pool {pool} did not keep up"))
    } else if trend.started == 0 && trend.taken == 0 && trend.latest.rate.is_some() {
        (TrialResult::Empty, "no message was due".to_owned())
    } else if reading.broken.is_some() {
        return reading.broken.clone();
    } else if trend.load().is_some_and(|load| load > 0.995) {
        // Such a backlog grows without bound, but too slowly for one trial to show.
        (TrialResult::Behind, "the pool had no capacity to spare".to_owned())
    } else if trend.taken == 0 {
        (TrialResult::Failing, "no message got through".to_owned())
    } else {
        return None;
    };
    Some((result, why))
}
