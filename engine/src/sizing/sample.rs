//! One pool at one moment, and what changed between two such moments.

use std::time::Duration;

/// Its counts are since the load began.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub at: Duration,
    pub vus: u32,
    /// The producers' target, if they are paced.
    pub rate: Option<f64>,
    /// Whether every VU that should be there is, and has subscribed.
    pub is_ready: bool,
    /// Messages that reached the pool and are done with; in a run with no consumer pool, steps that passed.
    pub taken: u64,
    pub dropped: u64,
    pub backlog: u64,
    /// That of the run's other pools.
    pub backlog_elsewhere: u64,
    /// Published to the pool but not seen by it, if that can be known.
    pub missing: Option<u64>,
    pub busy: Duration,
    /// Members for which the broker has no partition.
    pub idle: u32,
    /// Paced iterations: all that were started, and those that were noticeably late.
    pub started: u64,
    pub late: u64,
    /// How late the next paced iteration is now.
    pub overdue: Duration,
    /// Whether the producers have all the VUs that they may have.
    pub has_no_spare_vus: bool,
    pub down: Duration,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Trend {
    pub seconds: f64,
    pub started: u64,
    pub taken: u64,
    pub dropped: u64,
    /// Messages a second.
    pub arrivals: f64,
    /// Arrivals less what was taken: how fast the backlog grows, or would if it had room.
    pub slope: f64,
    pub busy: Option<f64>,
    /// Arrival rate × handling time: the size of a pool that would be busy all the time.
    pub break_even: Option<f64>,
    pub late_share: f64,
    pub down_share: f64,
    pub latest: Sample,
}

impl Trend {
    pub fn between(from: &Sample, latest: &Sample) -> Self {
        let seconds = latest.at.saturating_sub(from.at).as_secs_f64().max(1e-9);
        let (taken, dropped) = (latest.taken - from.taken, latest.dropped - from.dropped);
        let slope = (latest.backlog as f64 - from.backlog as f64 + dropped as f64) / seconds;
        let (arrivals, busy) = ((taken as f64 / seconds + slope).max(0.0), (latest.busy - from.busy).as_secs_f64());
        Self {
            seconds,
            started: latest.started - from.started,
            taken,
            dropped,
            arrivals,
            slope,
            busy: (busy > 0.0).then(|| (busy / seconds / f64::from(latest.vus.max(1))).min(1.0)),
            break_even: (busy > 0.0 && taken > 0).then(|| arrivals * busy / taken as f64),
            late_share: (latest.late - from.late) as f64 / (latest.started - from.started).max(1) as f64,
            down_share: latest.down.saturating_sub(from.down).as_secs_f64() / seconds,
            latest: *latest,
        }
    }

    /// Above 1, the pool cannot keep up however long it is given.
    pub fn load(&self) -> Option<f64> {
        self.break_even.map(|break_even| break_even / f64::from(self.latest.vus.max(1)))
    }

    /// The slope that chance alone can give: a queue wanders by about the square root of what passes through it.
    fn noise(&self) -> f64 {
        (2.5 * (self.arrivals * self.seconds).sqrt() / self.seconds).max(0.02 * self.arrivals)
    }

    pub fn is_growing(&self) -> bool {
        let is_overloaded = self.slope > 0.0 && self.load().is_some_and(|load| load > 1.01) && self.is_standing();
        self.dropped > 0
            || is_overloaded
            || (self.slope > self.noise() && self.latest.backlog > 2 * u64::from(self.latest.vus))
    }

    pub fn is_shrinking(&self) -> bool {
        self.slope < -self.noise()
    }

    /// Whether the backlog is more than the queues that a busy but sufficient pool has.
    pub fn is_standing(&self) -> bool {
        self.latest.backlog as f64 > (15.0 * f64::from(self.latest.vus)).max(0.1 * self.arrivals)
    }

    /// Whether the producers are failing to keep to their rate.
    pub fn is_late(&self) -> bool {
        self.late_share > 0.5 || self.latest.overdue > Duration::from_millis(250)
    }

    /// Whether messages pile up although the members have time for them, because our own threads do not.
    pub fn is_starved(&self) -> bool {
        self.is_growing() && self.taken > 0 && self.load().is_none_or(|load| load < 0.5)
    }
}
