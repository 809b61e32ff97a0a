//! Where the VUs of one thread count: no lock, no atomic, no name.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::interval::FailureTally;
use super::{CounterId, Distribution, HistogramId, Interval, RateId, Registry, StepId};
use crate::message::Time;
use crate::model::{Cause, Failure};

/// For one interval, so that a flood of events cannot take memory.
const MOST_EVENTS: usize = 128;
const FILED_AT_ONCE: usize = 32;

#[derive(Debug)]
pub struct Recorder {
    counters: Box<[Cell<u64>]>,
    histograms: Box<[Times]>,
    failures: RefCell<BTreeMap<(StepId, Cause), FailureTally>>,
    events: RefCell<Vec<String>>,
    /// When the metrics are next to start afresh, and when they last did.
    restart_at: Cell<Time>,
    restarted_at: Cell<Time>,
    before_restart: RefCell<Option<Interval>>,
}

/// A histogram's counts are seldom in the cache, so it is given many times at once, and the waits for memory overlap.
#[derive(Debug, Default)]
struct Times {
    unfiled: [Cell<u64>; FILED_AT_ONCE],
    in_use: Cell<usize>,
    filed: RefCell<Distribution>,
}

impl Times {
    #[inline(always)]
    fn record(&self, nanos: u64) {
        if self.in_use.get() >= FILED_AT_ONCE {
            self.file();
        }
        self.unfiled[self.in_use.get()].set(nanos);
        self.in_use.update(|in_use| in_use + 1);
    }

    /// The messages of a batch share their time, which is filed once for all of them.
    #[cold]
    fn file(&self) {
        let mut filed = self.filed.borrow_mut();
        for same in self.unfiled[..self.in_use.take()].chunk_by(Cell::eq) {
            filed.record(same[0].get(), same.len() as u64);
        }
    }

    fn take(&self) -> Distribution {
        self.file();
        self.filed.take()
    }
}

impl Recorder {
    pub fn new(registry: &Registry) -> Self {
        Self {
            counters: (0..registry.counters).map(|_| Cell::default()).collect(),
            histograms: (0..registry.histograms).map(|_| Times::default()).collect(),
            failures: RefCell::default(),
            events: RefCell::default(),
            restart_at: Cell::new(Time::NEVER),
            restarted_at: Cell::default(),
            before_restart: RefCell::default(),
        }
    }

    #[inline]
    pub fn add(&self, counter: CounterId, amount: u64) {
        self.add_all([(counter, amount)]);
    }

    /// Quicker than one at a time, as each store would have the way to the counters read again.
    #[inline(always)]
    pub fn add_all<const N: usize>(&self, amounts: [(CounterId, u64); N]) {
        let counters = &*self.counters;
        for (counter, amount) in amounts {
            counters[counter.0 as usize].update(|count| count + amount);
        }
    }

    #[inline]
    pub fn sample(&self, rate: RateId, failed: bool) {
        self.add(rate.counter(failed), 1);
    }

    #[inline(always)]
    pub fn time(&self, histogram: HistogramId, nanos: u64) {
        self.histograms[histogram.0 as usize].record(nanos);
    }

    /// `ticket` is that of the iteration that failed.
    pub fn failure(&self, step: StepId, ticket: u64, example: Failure) {
        FailureTally { count: 1, ticket, example }.add_to(&mut self.failures.borrow_mut(), step);
    }

    pub fn event(&self, text: String) {
        let mut events = self.events.borrow_mut();
        if events.len() < MOST_EVENTS {
            events.push(text);
        }
    }

    pub fn restart_at(&self, time: Time) {
        self.restart_at.set(time);
    }

    /// Called with each reading of the clock that a message is counted by, so that the cut between what is measured
    /// and what is not falls at the same moment on every thread.
    #[inline]
    pub fn mind_the_time(&self, now: Time) {
        if now >= self.restart_at.get() {
            self.restart();
        }
    }

    #[cold]
    fn restart(&self) {
        self.restarted_at.set(self.restart_at.replace(Time::NEVER));
        self.before_restart.borrow_mut().get_or_insert_default().add(&self.take());
    }

    /// Whether a message stamped at this time is in the metrics.
    #[inline]
    pub fn measures(&self, sent_at: Time) -> bool {
        sent_at >= self.restarted_at.get()
    }

    /// What [`take`](Self::take) leaves out, if the metrics have started afresh since the last call.
    pub fn take_unmeasured(&self) -> Option<Interval> {
        self.before_restart.take()
    }

    /// Everything since the last call.
    pub fn take(&self) -> Interval {
        Interval {
            counters: self.counters.iter().map(Cell::take).collect(),
            histograms: self.histograms.iter().map(Times::take).collect(),
            failures: self.failures.take(),
        }
    }

    pub fn take_events(&self) -> Vec<String> {
        self.events.take()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn repeated_times_all_count_in_their_own_interval(
            intervals in prop::collection::vec(prop::collection::vec(0..3u64, 0..5 * FILED_AT_ONCE), 1..4),
        ) {
            let times = Times::default();
            for samples in intervals {
                let mut one_by_one = Distribution::default();
                for nanos in samples {
                    times.record(nanos);
                    one_by_one.record(nanos, 1);
                }
                prop_assert_eq!(times.take().latency(), one_by_one.latency());
            }
        }
    }
}
