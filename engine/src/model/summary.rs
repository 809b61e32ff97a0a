//! The result of a run. Its JSON is a stored format: every later release must read what this one writes.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::text::printable;
use super::{Change, FailureGroup, Flow, GateStatus, Metrics, Moment, Search, ShardRecord, Thresholds, Trial};

/// All of its text is safe to print: secrets are masked and control characters escaped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub meta: Meta,
    pub metrics: Metrics,
    pub scenarios: IndexMap<String, ScenarioSummary>,
    pub steps: Vec<StepSummary>,
    pub errors: Vec<FailureGroup>,
    pub thresholds: Thresholds,
    /// What fails the run whatever its gates say, in words.
    pub faults: Vec<String>,
    pub notes: Vec<Note>,
    #[serde(default)]
    pub flows: Vec<Flow>,
    #[serde(default)]
    pub trials: Vec<Trial>,
    #[serde(default)]
    pub changes: Vec<Change>,
    /// The result of the last search.
    pub search: Option<Search>,
    /// Where the consumer pool stood when the load ended, in words.
    pub verdict: Option<String>,
    /// The whole load, measured or not.
    #[serde(default)]
    pub timeline: Vec<Moment>,
    /// `Some` if this is a part of a run, whose gates are left to [`merge`](crate::merge).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub perfscale_version: String,
    /// RFC 3339, in UTC.
    pub started_at: String,
    /// The time under load that the metrics cover, without the drain.
    pub duration_s: f64,
    /// The time under load before that: a warm-up, or what came before a fresh measurement.
    #[serde(default)]
    pub unmeasured_s: f64,
    pub seed: u64,
    pub ended: Ended,
    /// The signal that interrupted the run.
    pub signal: Option<u8>,
    /// The names of the test files.
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub targets: Vec<TargetSummary>,
    /// Equal for runs of the same workload, wherever it was pointed and however long it ran.
    pub fingerprint: Option<String>,
    pub generator: Option<Generator>,
    /// As given to `--run-id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// How many shards this was merged from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TargetSummary {
    /// Its URL, without credentials.
    pub label: String,
    /// As it describes itself, if it does.
    pub version: Option<String>,
}

impl fmt::Display for TargetSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)?;
        self.version.iter().try_for_each(|version| write!(f, " ({version})"))
    }
}

/// How hard perfscale itself was working.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Generator {
    /// The share of a core that its busiest thread used.
    pub busy: f64,
    /// That thread's CPU time for each iteration of the run. For one workload, it shows how fast the machine was.
    pub cpu_ms: Option<f64>,
    /// Whether it, rather than the target, may have set the figures.
    pub bound: bool,
}

impl Generator {
    /// From this `busy` up, it is `bound`.
    pub const SATURATED: f64 = 0.9;
}

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    Completed,
    /// Early, on request. The gates are judged as usual.
    Stopped,
    Interrupted,
    /// The test could not run, or could not go on.
    Aborted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScenarioSummary {
    /// The size of the pool when its load ended.
    pub vus: u32,
    /// `None` unless it was paced.
    pub rate: Option<Pace>,
    pub metrics: Metrics,
}

/// Iterations a second, averaged over the measured time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub target: f64,
    pub achieved: f64,
}

/// How the runs of one step ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepSummary {
    pub scenario: String,
    pub step: String,
    pub passed: u64,
    pub failed: u64,
    /// Cut short by the end of the load.
    pub interrupted: u64,
}

/// Something to know in order to read the figures rightly.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Note {
    pub metric: Option<String>,
    pub text: String,
}

impl AsRef<str> for Note {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("{0}")]
    Unreadable(String),
    #[error("not a perfscale summary: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the summary has format {0}, which needs a newer perfscale")]
    TooNew(u32),
}

impl Summary {
    pub const FORMAT: u32 = 1;

    /// Reads what `--summary-export` wrote, in this release or an earlier one.
    pub fn from_json(json: &str) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        match serde_json::from_str::<Header>(json)?.format {
            ..=Self::FORMAT => Ok(serde_json::from_value(made_printable(serde_json::from_str(json)?))?),
            newer => Err(FormatError::TooNew(newer)),
        }
    }

    /// Whether the run ended without a signal or a fault, and no `fail` gate was broken.
    pub fn passed(&self) -> bool {
        matches!(self.meta.ended, Ended::Completed | Ended::Stopped) && self.thresholds.status != GateStatus::Fail
    }
}

/// Ours already is, but a file may have been through other hands.
fn made_printable(json: Json) -> Json {
    match json {
        Json::String(text) => printable(&text).into(),
        Json::Array(items) => items.into_iter().map(made_printable).collect(),
        Json::Object(fields) => {
            fields.into_iter().map(|(key, value)| (printable(&key), made_printable(value))).collect()
        }
        other => other,
    }
}
