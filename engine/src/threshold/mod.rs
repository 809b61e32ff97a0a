//! Gates: limits on a run's metrics, which never pass by accident.

mod evidence;
mod expression;

pub use evidence::Evidence;
pub use expression::{Aggregate, Expression};

use crate::model::units::Unit;
use crate::model::{GateResult, Protocol, Severity, names};

/// One metric, of the whole run or of one scenario.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selector {
    pub metric: &'static str,
    pub scenario: Option<usize>,
    /// As it is shown: `pubsub_e2e_ms{scenario:consumers}`.
    pub label: String,
}

impl Selector {
    /// `scenario` is its place and its name.
    pub fn new(metric: &'static str, scenario: Option<(usize, &str)>) -> Self {
        let narrowed = scenario.map(|(_, name)| format!("{{scenario:{name}}}")).unwrap_or_default();
        Self { metric, scenario: scenario.map(|(index, _)| index), label: format!("{metric}{narrowed}") }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Gate {
    pub selector: Selector,
    pub expression: Expression,
    pub severity: Severity,
    pub message: Option<String>,
    pub implied_by: Option<String>,
}

impl Gate {
    pub fn judge(&self, actual: Option<f64>) -> GateResult {
        GateResult {
            metric: self.selector.label.clone(),
            expr: self.expression.written.clone(),
            actual,
            limit: self.expression.limit,
            unit: self.expression.unit,
            passed: actual.is_some_and(|actual| self.expression.holds_for(actual)),
            severity: self.severity,
            message: self.message.clone(),
            implied_by: self.implied_by.clone(),
        }
    }

    /// Whether it means anything for a part of the run: a limit on latency or on failures, but not on a count.
    pub fn judges_trials(&self) -> bool {
        matches!(self.expression.unit, Unit::Ms | Unit::Share) && self.selector.metric != names::UNDELIVERED
    }

    /// If it says "at most this much goes wrong", the metrics that it should therefore bind.
    fn kin(&self) -> Vec<&'static str> {
        let is_limit = self.expression.aggregate == Aggregate::Rate && self.expression.is_upper_limit();
        match self.selector.metric {
            _ if !is_limit => Vec::new(),
            names::E2E_FAILED | names::FAILED => vec![names::FAILED, names::DOWNTIME, names::UNDELIVERED],
            metric => Protocol::ALL.into_iter().filter(|it| it.failed() == metric).map(Protocol::downtime).collect(),
        }
    }

    /// A gate that only warns, or sets a lower limit, is no stand-in for one that fails the run.
    fn covers(&self, selector: &Selector, severity: Severity) -> bool {
        self.expression.aggregate == Aggregate::Rate
            && self.expression.is_upper_limit()
            && self.severity >= severity
            && self.selector.metric == selector.metric
            && self.selector.scenario == selector.scenario
    }
}

/// Ten healthy seconds outnumber fifty dead ones, so a limit on failures also binds the metrics that see what its own
/// cannot, unless the file limits those itself. `select` narrows a metric to a scenario, where the run has it.
pub fn with_implied(written: Vec<Gate>, select: impl Fn(&'static str, Option<usize>) -> Option<Selector>) -> Vec<Gate> {
    let mut implied: Vec<Gate> = Vec::new();
    for gate in &written {
        for selector in gate.kin().into_iter().filter_map(|metric| select(metric, gate.selector.scenario)) {
            let repeats = |other: &Gate| {
                other.selector == selector && other.expression == gate.expression && other.severity == gate.severity
            };
            if !written.iter().any(|other| other.covers(&selector, gate.severity)) && !implied.iter().any(repeats) {
                implied.push(Gate { selector, implied_by: Some(gate.selector.label.clone()), ..gate.clone() });
            }
        }
    }
    written.into_iter().chain(implied).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MetricKind;

    fn select(metric: &'static str, scenario: Option<usize>) -> Option<Selector> {
        (metric != names::UNDELIVERED).then(|| Selector { metric, scenario, label: metric.to_owned() })
    }

    fn gate(metric: &'static str, expression: &str) -> Gate {
        let expression = Expression::parse(expression, MetricKind::Rate).unwrap();
        Gate {
            selector: select(metric, None).unwrap(),
            expression,
            severity: Severity::Fail,
            message: None,
            implied_by: None,
        }
    }

    fn lines(written: Vec<Gate>) -> Vec<String> {
        let line = |gate: Gate| format!("{} {}", gate.selector.label, gate.expression.written);
        with_implied(written, select).into_iter().map(line).collect()
    }

    #[test]
    fn no_data_never_passes() {
        assert!(
            ["rate<1", "rate>=0", "rate!=1"].iter().all(|written| !gate(names::FAILED, written).judge(None).passed)
        );
    }

    #[test]
    fn a_limit_on_failures_binds_what_its_metric_cannot_see() {
        let all = lines(vec![gate(names::E2E_FAILED, "rate<1%")]);
        assert_eq!(all, ["pubsub_e2e_ms_failed rate<1%", "pubsub_failed rate<1%", "pubsub_downtime rate<1%"]);
        assert_eq!(lines(vec![gate(names::FAILED, "rate==0")]), ["pubsub_failed rate==0", "pubsub_downtime rate==0"]);
    }

    #[test]
    fn the_files_own_limit_wins_and_other_gates_imply_nothing() {
        assert_eq!(lines(vec![gate(names::FAILED, "rate<1%"), gate(names::DOWNTIME, "rate<50%")]).len(), 2);
        assert_eq!(lines(vec![gate(names::FAILED, "rate>1%"), gate(names::E2E_FAILED, "count<5")]).len(), 2);
        assert_eq!(lines(vec![gate(names::FAILED, "rate<1%"), gate(names::DOWNTIME, "count>0")]).len(), 3);
        let advisory = Gate { severity: Severity::Info, ..gate(names::DOWNTIME, "rate<0.1%") };
        assert_eq!(lines(vec![gate(names::FAILED, "rate<1%"), advisory]).len(), 3);
    }
}
