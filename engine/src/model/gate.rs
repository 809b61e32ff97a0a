//! How the gates were judged.

use serde::{Deserialize, Serialize};

use super::units::Unit;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warn,
    #[default]
    Fail,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    /// With its `{scenario:…}`, if it has one.
    pub metric: String,
    pub expr: String,
    /// `None` is "no data", which never passes.
    pub actual: Option<f64>,
    pub limit: f64,
    pub unit: Unit,
    pub passed: bool,
    pub severity: Severity,
    pub message: Option<String>,
    /// The metric whose gate this one was derived from.
    pub implied_by: Option<String>,
}

impl GateResult {
    pub fn actual_text(&self) -> String {
        self.actual.map_or_else(|| "no data".to_owned(), |actual| self.unit.format_beside(actual, self.limit))
    }

    pub fn fails_the_run(&self) -> bool {
        !self.passed && self.severity == Severity::Fail
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    Pass,
    Warn,
    Fail,
    /// A shard leaves its gates to the merge.
    Deferred,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    /// `fail` also when no gate was broken but the run has [faults](super::Summary::faults).
    pub status: GateStatus,
    pub results: Vec<GateResult>,
    pub violations: Vec<GateResult>,
}

impl Thresholds {
    pub(crate) fn new(results: Vec<GateResult>, faulty: bool) -> Self {
        let violations: Vec<_> = results.iter().filter(|result| !result.passed).cloned().collect();
        let status = match violations.iter().map(|violation| violation.severity).max() {
            _ if faulty => GateStatus::Fail,
            Some(Severity::Fail) => GateStatus::Fail,
            Some(Severity::Warn) => GateStatus::Warn,
            Some(Severity::Info) | None => GateStatus::Pass,
        };
        Self { status, results, violations }
    }
}
