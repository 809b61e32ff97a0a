//! The counters behind the ledger. They are no metrics: a warm-up or a fresh measurement leaves them alone.

use super::{CounterId, HistogramId, Interval, Owner, Recorder, Registry};

/// One count for this run's messages, and one for any others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Split {
    pub ours: CounterId,
    pub others: CounterId,
}

impl Split {
    fn new(registry: &mut Registry) -> Self {
        Self { ours: registry.tally(), others: registry.tally() }
    }

    pub fn both(self, interval: &Interval) -> u64 {
        interval.count(self.ours) + interval.count(self.others)
    }

    #[inline]
    pub fn of(self, is_ours: bool) -> CounterId {
        if is_ours { self.ours } else { self.others }
    }
}

/// Of a subscribe-only step with kept subscriptions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FlowCounters {
    pub handled: Split,
    pub rejected: Split,
    pub dropped: Split,
    pub unfinished: Split,
    /// Thrown away between the trials of a search.
    pub discarded: Split,
    /// Not a count but a level, set afresh in each report: the messages in the members' inboxes and hands.
    pub backlog: CounterId,
    /// Levels too: the messages that wait on the broker, and the members that it gives none.
    pub pending: CounterId,
    pub idle: CounterId,
    /// Given to the group before, and now only acknowledged.
    pub duplicates: CounterId,
    /// Nanoseconds spent handling messages, the later steps of the iteration included.
    pub busy: CounterId,
    /// The simulated work alone.
    pub work: HistogramId,
    /// `pubsub_msgs_dropped`.
    dropped_metric: CounterId,
}

impl FlowCounters {
    pub fn new(registry: &mut Registry, dropped_metric: CounterId) -> Self {
        let [handled, rejected, dropped, unfinished, discarded] = [(); 5].map(|()| Split::new(registry));
        let work = registry.histogram(Owner::Hidden, "work");
        Self {
            handled,
            rejected,
            dropped,
            unfinished,
            discarded,
            backlog: registry.tally(),
            pending: registry.tally(),
            idle: registry.tally(),
            duplicates: registry.tally(),
            busy: registry.tally(),
            work,
            dropped_metric,
        }
    }

    pub fn count_dropped(&self, is_ours: bool, count: u64, recorder: &Recorder) {
        recorder.add(self.dropped.of(is_ours), count);
        recorder.add(self.dropped_metric, count);
    }
}

/// Of a step that publishes. The two differ by what was refused, and by what was never confirmed.
#[derive(Debug, Clone, Copy)]
pub struct SentCounters {
    pub queued: CounterId,
    pub published: CounterId,
}
