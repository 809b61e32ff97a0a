//! The test's latency and failure gates, applied to a part of the run.

use std::time::Duration;

use super::view::View;
use crate::metrics::Interval;
use crate::model::units::Unit;
use crate::model::{GateResult, Severity, TrialResult, names};
use crate::plan::Plan;
use crate::sizing::{Gates, Reading};
use crate::threshold::{Aggregate, Gate};

const MOST_UNGATED_FAILURES: f64 = 0.05;

pub struct TrialGates<'a> {
    plan: &'a Plan,
    flow: Option<usize>,
    other_pool_behind: Option<usize>,
}

impl<'a> TrialGates<'a> {
    pub fn new(plan: &'a Plan, flow: Option<usize>, other_pool_behind: Option<usize>) -> Self {
        Self { plan, flow, other_pool_behind }
    }

    /// No message is handled sooner than its work allows, so a gate that the work breaks cannot be met.
    fn broken_by_work(&self, gate: &Gate, interval: &Interval) -> Option<String> {
        let flow = &self.plan.flows[self.flow?];
        let is_about_it = [names::E2E, names::CONSUME].contains(&gate.selector.metric)
            && gate.selector.scenario.map_or(self.plan.flows.len() == 1, |pool| pool == flow.pool);
        let work = interval.distribution(flow.intake.counters.work).filter(|work| is_about_it && work.count() >= 20)?;
        let actual = work.aggregate(gate.expression.aggregate)?;
        // Drawn times wander, so it takes a clear miss.
        let margin = if work.min() == work.max() { 1.0 } else { 1.0 + 3.0 / (work.count() as f64).sqrt() };
        (gate.expression.is_upper_limit() && !gate.expression.holds_for(actual / margin))
            .then(|| in_words(&gate.judge(Some(actual))))
    }
}

impl Gates for TrialGates<'_> {
    fn read(&self, interval: &Interval, length: Duration) -> Reading {
        let view = View::over(self.plan, interval, length);
        let gates = self.plan.gates.iter().filter(|gate| gate.judges_trials() && gate.severity == Severity::Fail);
        let results: Vec<_> = gates.map(|gate| (gate, view.judge(gate))).collect();
        let on_latency = || results.iter().filter(|(_, result)| result.unit == Unit::Ms);
        let limits = on_latency().filter(|(gate, _)| gate.expression.is_upper_limit());
        let latency = |aggregate| view.figures.aggregate(self.plan.latency()?, None, aggregate);
        // With no gate on failures, a load that mostly fails would otherwise be said to keep up.
        let gates_failures = results.iter().any(|(_, result)| result.unit == Unit::Share);
        let failed = view.figures.aggregate(names::ITERATIONS_FAILED, None, Aggregate::Rate);
        let ungated_failures = failed.filter(|share| *share > MOST_UNGATED_FAILURES && !gates_failures);
        Reading {
            latency_ms: on_latency()
                .next()
                .map_or_else(|| latency(Aggregate::Percentile(95.0)), |(_, result)| result.actual),
            samples: latency(Aggregate::Count).unwrap_or(0.0) as u64,
            strain: limits.filter_map(|(_, result)| Some(result.actual? / result.limit)).reduce(f64::max),
            broken: results
                .iter()
                .filter(|(_, result)| !result.passed)
                .min_by_key(|(_, result)| result.actual.is_none())
                .map(|(_, result)| {
                    (if result.unit == Unit::Ms { TrialResult::Slow } else { TrialResult::Failing }, in_words(result))
                })
                .or(ungated_failures.map(|share| {
                    (TrialResult::Failing, format!("{} of iterations failed", Unit::Share.format(share)))
                })),
            lacks_data: ungated_failures.is_none()
                && results.iter().all(|(_, result)| result.passed || result.actual.is_none()),
            handler_too_slow: on_latency().find_map(|(gate, _)| self.broken_by_work(gate, interval)),
            other_pool_behind: self.other_pool_behind.map(|pool| self.plan.pools[pool].name.clone()),
        }
    }
}

fn in_words(result: &GateResult) -> String {
    format!("{} {} was {}", result.metric, result.expr, result.actual_text())
}
