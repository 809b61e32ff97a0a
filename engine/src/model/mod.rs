//! Plain data that crosses the crate's edge, and how its figures and text are written.

mod census;
mod command;
mod diagnostic;
mod entries;
mod failure;
mod gate;
mod metric;
mod protocol;
mod secrets;
mod shard;
mod sizing;
mod snapshot;
mod summary;
pub mod text;
mod timeline;
mod totals;
pub mod units;

pub(crate) use census::{Bins, Census};
pub use command::{Command, Repace, Resize};
pub use diagnostic::{Diagnostic, LoadError, Location};
pub(crate) use entries::{Entries, Pooling, Sent, Settled, ledger_metric, total};
pub use failure::{Cause, Failure, FailureGroup};
pub use gate::{GateResult, GateStatus, Severity, Thresholds};
pub use metric::{Latency, Metric, MetricKind, Metrics, names};
pub(crate) use protocol::PerProtocol;
pub use protocol::Protocol;
pub(crate) use secrets::Secrets;
pub(crate) use shard::{Extent, UnjudgedGate};
pub use shard::{FleetError, RunId, Shard, ShardRecord};
pub use sizing::{Change, Flow, Search, SearchTarget, Setting, Standing, Trial, TrialResult, Verdict};
pub use snapshot::{
    Consumers, Event, EventKind, LiveGate, Member, Phase, Point, PoolState, RunInfo, Snapshot, Spread, StepFigures,
};
pub use summary::{
    Ended, FormatError, Generator, Meta, Note, Pace, ScenarioSummary, StepSummary, Summary, TargetSummary,
};
pub(crate) use timeline::Timeline;
pub use timeline::{Moment, Percentiles};
pub use totals::{Reading, Total};

/// A share of a run's samples that is too small to change its story.
pub(crate) const NEGLIGIBLE: f64 = 0.01;

/// What a test file may ask for.
pub mod limits {
    use std::time::Duration;

    pub const FILE_BYTES: usize = 16 << 20;
    pub const MESSAGE_BYTES: usize = 64 << 20;
    pub const VUS: u32 = 1_000_000;
    pub const SHARDS: u32 = 1000;
    /// Iterations a second.
    pub const RATE: f64 = 1e9;
    pub const RUN: Duration = Duration::from_secs(30 * 24 * 3600);
}
