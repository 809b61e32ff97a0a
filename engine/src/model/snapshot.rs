//! The state of a run in progress. A `watch` channel skips values, so each snapshot is complete.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Ended, FailureGroup, Flow, GateResult, Latency, Metrics, RunId, Search, SearchTarget, Shard, Standing, StepSummary,
    Total, Trial,
};

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub info: Arc<RunInfo>,
    pub phase: Phase,
    /// Time under load.
    pub elapsed: Duration,
    /// How much of the load is done, from 0 to 1.
    pub progress: f64,
    pub total: Metrics,
    /// The same metrics, over the last `window` under load.
    pub recent: Metrics,
    pub window: Duration,
    /// By metric, and then by pool.
    pub since_start: Vec<Total>,
    /// How many the worker threads have: VUs, and what serves their connections.
    pub tasks: usize,
    pub standing: Standing,
    pub is_paused: bool,
    /// When the metrics were last started afresh, by the end of the warm-up or on request.
    pub measured_from: Duration,
    pub pools: Vec<PoolState>,
    pub flows: Vec<Flow>,
    /// Oldest first.
    pub trials: Vec<Trial>,
    /// The trial under way, once it has settled.
    pub trial: Option<Trial>,
    /// What the search under way is doing, in words.
    pub searching: Option<String>,
    /// The result of the last search.
    pub search: Option<Search>,
    pub steps: Vec<StepSummary>,
    /// For each of `steps`, over the recent window.
    pub step_figures: Vec<StepFigures>,
    /// Of [`RunInfo::latency`], over the recent window.
    pub spread: Option<Spread>,
    /// Whether paced iterations have lately started noticeably late.
    pub is_generator_late: bool,
    pub gates: Vec<LiveGate>,
    /// The most frequent first.
    pub failures: Vec<FailureGroup>,
    /// One point a second, oldest first. Old points are forgotten.
    pub history: Vec<Arc<Point>>,
    /// Oldest first. Old events are forgotten.
    pub events: Vec<Arc<Event>>,
}

/// What does not change during a run.
#[derive(Debug, Clone, Default)]
pub struct RunInfo {
    /// The names of the test files.
    pub title: String,
    /// The brokers and servers under test, without credentials.
    pub targets: Vec<String>,
    pub subjects: Vec<String>,
    /// The histogram that says most about this run.
    pub latency: Option<&'static str>,
    /// `None` when only `iterations` ends the load.
    pub duration: Option<Duration>,
    /// What the run searches for, if it is a search.
    pub search: Option<SearchTarget>,
    pub shard: Option<Shard>,
    pub run_id: Option<RunId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// `before` is running, or connections are being opened.
    #[default]
    Starting,
    Running,
    /// The load has ended; work under way is finishing, then `after` runs.
    Stopping,
    Finished {
        ended: Ended,
        passed: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub struct PoolState {
    pub name: String,
    pub vus: u32,
    /// Whether its first step only subscribes.
    pub consumer: bool,
    /// The pool's own part of [`Snapshot::recent`].
    pub recent: Metrics,
    /// Its target, in iterations a second, if it is paced.
    pub rate: Option<f64>,
    /// The size and the rate that would start a run where this pool is now; `None` where it follows a ramp.
    pub fixed: (Option<u32>, Option<f64>),
    /// The share of the recent window that its VUs spent working, where that is measured.
    pub busy: Option<f64>,
    /// `None` unless its first step keeps a subscription.
    pub consumers: Option<Consumers>,
}

#[derive(Debug, Clone, Default)]
pub struct Consumers {
    pub group: Option<String>,
    /// The simulated work, in words.
    pub work: Option<String>,
    pub backlog: u64,
    pub peak_backlog: u64,
    /// Messages a second: how fast the backlog grows, and how fast messages are taken from it.
    pub slope: f64,
    pub taking: f64,
    /// By number. In a large pool, only those with the longest queues.
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Member {
    pub vu: u32,
    pub queue: u64,
    /// Over the last second or two.
    pub busy: f64,
    /// Whether the broker has no partition for it.
    pub is_idle: bool,
}

#[derive(Debug, Clone, Default)]
pub struct StepFigures {
    /// Runs a second.
    pub rate: Option<f64>,
    /// Its part of a histogram, with that metric's name.
    pub latency: Option<(&'static str, Latency)>,
}

/// The shape of a histogram, in milliseconds.
#[derive(Debug, Clone, Default)]
pub struct Spread {
    /// Counts in even steps of a logarithmic scale from `from` to `to`. The last has the few samples beyond.
    pub buckets: Vec<u64>,
    pub from: f64,
    pub to: f64,
    /// Each percent, with its time.
    pub percentiles: Vec<(f64, f64)>,
}

#[derive(Debug, Clone)]
pub struct LiveGate {
    /// What decides the exit code.
    pub whole_run: GateResult,
    /// `None` for a gate on a count, which says nothing about a window.
    pub recent: Option<GateResult>,
}

#[derive(Debug, Clone, Default)]
pub struct Point {
    /// The end of the second that it covers, in time under load.
    pub at: Duration,
    /// In the order of [`Snapshot::recent`].
    pub headlines: Vec<Option<f64>>,
    /// In the order of [`Snapshot::pools`].
    pub vus: Vec<u32>,
    /// Of all flows together.
    pub backlog: u64,
    /// How many changes were made to the load in this second.
    pub changes: u32,
}

#[derive(Debug, Clone)]
pub struct Event {
    /// From 0, so that a reader can tell which events are new to it.
    pub number: u64,
    pub at: Duration,
    pub kind: EventKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// From `std/log@v1`.
    Log,
    /// The first time that a step failed for some cause.
    Failure,
    /// The load was changed by hand.
    Change,
    /// A new verdict, or a search's progress.
    Verdict,
}
