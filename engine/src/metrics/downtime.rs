//! For how long, in all, some VU could not reach its target.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::message::Time;

#[derive(Debug, Clone, Default)]
pub struct Downtime(Arc<Mutex<Outages>>);

#[derive(Debug, Default)]
struct Outages {
    open: usize,
    /// When the stretch of open outages began.
    since: Time,
    /// The time down before that stretch, and when it ended.
    past: Duration,
    past_until: Time,
    /// When the load ended.
    frozen_at: Option<Time>,
}

/// The target is down for as long as one of these exists.
#[derive(Debug)]
pub struct Outage(Downtime);

impl Downtime {
    /// `since` may be in the past, as silence is recognised only afterwards.
    pub fn begin(&self, since: Time) -> Outage {
        self.0.lock().begin(since);
        Outage(self.clone())
    }

    /// Only time from `now` on counts.
    pub fn start(&self, now: Time) {
        let mut outages = self.0.lock();
        *outages = Outages { open: outages.open, since: now, past_until: now, ..Outages::default() };
    }

    /// Only time up to `now` counts.
    pub fn stop(&self, now: Time) {
        self.0.lock().frozen_at = Some(now);
    }

    pub fn is_down(&self) -> bool {
        self.0.lock().open > 0
    }

    pub fn total(&self, now: Time) -> Duration {
        self.0.lock().total(now)
    }
}

impl Outages {
    fn begin(&mut self, since: Time) {
        let since = since.max(self.past_until);
        self.since = if self.open == 0 { since } else { self.since.min(since) };
        self.open += 1;
    }

    fn end(&mut self, now: Time) {
        if self.open == 1 {
            (self.past, self.past_until) = (self.total(now), now);
        }
        self.open -= 1;
    }

    fn total(&self, now: Time) -> Duration {
        let until = self.frozen_at.map_or(now, |end| end.min(now));
        self.past + if self.open > 0 { until.since(self.since) } else { Duration::ZERO }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        self.0.0.lock().end(Time::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_outages_count_once_and_only_under_load() {
        let mut outages = Outages { past_until: Time(100), ..Outages::default() };
        outages.begin(Time(90));
        outages.begin(Time(110));
        outages.end(Time(120));
        outages.end(Time(130));
        assert_eq!(outages.total(Time(500)).as_nanos(), 30);
        outages.begin(Time(125));
        assert_eq!(outages.total(Time(150)).as_nanos(), 50);
        outages.frozen_at = Some(Time(160));
        outages.end(Time(900));
        assert_eq!(outages.total(Time(1000)).as_nanos(), 60);
    }
}
