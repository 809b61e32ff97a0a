//! The words that every format uses for a run as a whole, and for its gates.

use std::fmt::{self, Display, Formatter};

use perfscale_engine::model::text::counted;
use perfscale_engine::model::units::Unit;
use perfscale_engine::model::{Ended, GateResult, GateStatus, Search, Severity, Summary};

pub struct Outcome {
    pub word: Word,
    pub reasons: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Word {
    Passed,
    Found,
    Deferred,
    Failed,
    Incomplete,
    Aborted,
}

impl Display for Word {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

impl Outcome {
    pub fn of(summary: &Summary) -> Self {
        let Summary { meta, thresholds, faults, .. } = summary;
        let (all, held) = (thresholds.results.len(), thresholds.results.iter().filter(|gate| gate.passed).count());
        let failed = thresholds.violations.iter().filter(|gate| gate.fails_the_run()).count();
        let gates = match (all, failed) {
            (0, _) if summary.shard.is_some() => "a shard leaves its gates to `perfscale merge`".to_owned(),
            (0, _) => "no gates were set".to_owned(),
            (_, 0) => format!("{held} of {} held", counted(all as u64, "gate")),
            _ => format!("{failed} of {} failed", counted(all as u64, "gate")),
        };
        let reasons = faults.iter().cloned().chain((failed > 0 || faults.is_empty()).then_some(gates));
        let (word, reasons) = match (meta.ended, meta.signal) {
            (Ended::Aborted, _) => (Word::Aborted, faults.clone()),
            (Ended::Interrupted, signal) => {
                let by = signal.map(|signal| format!(" by signal {signal}")).unwrap_or_default();
                (Word::Incomplete, [format!("interrupted{by}")].into_iter().chain(reasons).collect())
            }
            _ if is_search(summary) && faults.is_empty() => {
                (Word::Found, summary.search.iter().flat_map(Search::sentences).collect())
            }
            _ if is_search(summary) => (Word::Failed, faults.clone()),
            (ended, _) => {
                let early = (ended == Ended::Stopped).then(|| "stopped early".to_owned());
                let word = match thresholds.status {
                    GateStatus::Pass | GateStatus::Warn => Word::Passed,
                    GateStatus::Deferred => Word::Deferred,
                    GateStatus::Fail => Word::Failed,
                };
                (word, reasons.chain(early).collect())
            }
        };
        Self { word, reasons }
    }
}

/// Whether the run was `perfscale find`. A search from the dashboard is among the changes made by hand.
pub fn is_search(summary: &Summary) -> bool {
    summary.search.is_some() && summary.changes.is_empty()
}

pub fn title(summary: &Summary) -> &str {
    if summary.meta.title.is_empty() { "perfscale" } else { &summary.meta.title }
}

pub fn heading(summary: &Summary) -> String {
    let Summary { meta, scenarios, .. } = summary;
    let vus = counted(scenarios.values().map(|scenario| u64::from(scenario.vus)).sum(), "VU");
    let [time, before] = [meta.duration_s, meta.unmeasured_s].map(|seconds| Unit::Ms.format(seconds * 1e3));
    let span = match meta.unmeasured_s {
        _ if is_search(summary) => format!("the last trial's {time}"),
        0.0 => format!("{time} under load"),
        _ => format!("{time} measured, after {before} that was not"),
    };
    let part = match (&summary.shard, meta.shards) {
        (Some(shard), _) => format!("shard {}, ", shard.part),
        (None, Some(shards)) => format!("{}, ", counted(shards.into(), "shard")),
        (None, None) => String::new(),
    };
    format!("{part}{vus}, {span}, seed {}", meta.seed)
}

/// With its scenario, where that says anything.
pub fn step_name(summary: &Summary, scenario: &str, step: &str) -> String {
    let is_only = summary.scenarios.len() == 1 && summary.scenarios.contains_key(scenario);
    if is_only { step.to_owned() } else { format!("{scenario} / {step}") }
}

pub fn mark(gate: &GateResult) -> &'static str {
    match (gate.passed, gate.severity) {
        (true, _) => "✓ pass",
        (false, Severity::Fail) => "✗ FAIL",
        (false, Severity::Warn) => "! warn",
        (false, Severity::Info) => "i info",
    }
}

/// Where a gate came from, and what its author says about its not holding.
pub fn remark(gate: &GateResult) -> impl Iterator<Item = String> {
    let origin = gate.implied_by.as_ref().map(|metric| format!("(implied by the gate on {metric})"));
    origin.into_iter().chain(gate.message.clone().filter(|_| !gate.passed))
}
