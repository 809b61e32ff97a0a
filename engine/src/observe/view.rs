//! An interval in the terms of the plan: metrics by name, gates, steps and failures.

use std::time::Duration;

use crate::metrics::{Figures, Interval, StepId};
use crate::model::text::{printable, shortened};
use crate::model::{FailureGroup, Flow, GateResult, Metric, Metrics, StepSummary, ledger_metric, names};
use crate::plan::{Duty, Plan, PlannedStep, Pool};
use crate::threshold::{Aggregate, Evidence, Gate, Selector};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) plan: &'a Plan,
    pub(super) figures: Figures<'a>,
    /// The ledger, and whether it is final. A part of the run has none.
    pub(super) flows: Option<(&'a [Flow], bool)>,
}

/// Every text from a file or from the network passes through here on its way out of the engine.
pub fn safe(plan: &Plan, text: &str) -> String {
    printable(&shortened(&plan.secrets.read().mask(text), 400))
}

fn all_steps(plan: &Plan) -> impl Iterator<Item = (&Pool, &PlannedStep)> {
    plan.pools.iter().flat_map(|pool| pool.steps.iter().map(move |step| (pool, step)))
}

/// With its scenario, where that says anything.
pub fn step_name(plan: &Plan, id: StepId) -> String {
    match all_steps(plan).find(|(_, step)| step.id == id) {
        Some((pool, step)) if plan.scenarios().len() > 1 || matches!(pool.duty, Duty::Before | Duty::After) => {
            format!("{} / {}", pool.name, step.label)
        }
        found => found.map(|(_, step)| step.label.clone()).unwrap_or_default(),
    }
}

impl<'a> View<'a> {
    /// Of an interval that was under load for all of its `length`.
    pub fn over(plan: &'a Plan, interval: &'a Interval, length: Duration) -> Self {
        Self {
            plan,
            figures: Figures { registry: &plan.registry, interval, under_load: (interval, length) },
            flows: None,
        }
    }

    pub fn metrics(self, scenario: Option<usize>) -> Metrics {
        let metrics = self.plan.registry.metrics(scenario).into_iter();
        let metric = |(name, kind): (&str, _)| match names::FROM_LEDGER.contains(&name) {
            true => Some((name.to_owned(), self.ledger_metric(name, scenario)?)),
            false => Some((name.to_owned(), self.figures.metric(name, kind, scenario))),
        };
        metrics.filter_map(metric).collect()
    }

    fn flows_of(self, scenario: Option<usize>) -> impl Iterator<Item = &'a Flow> {
        let flows = self.flows.into_iter().flat_map(|(flows, _)| flows);
        flows.filter(move |flow| scenario.is_none_or(|pool| self.plan.pools[pool].name == flow.scenario))
    }

    /// `None` when the run cannot know it.
    fn ledger_metric(self, name: &str, scenario: Option<usize>) -> Option<Metric> {
        let (_, is_final) = self.flows?;
        ledger_metric(name, self.flows_of(scenario), is_final, self.figures.under_load.1.as_secs_f64())
    }

    pub fn judge(self, gate: &Gate) -> GateResult {
        let result = self.weigh(gate);
        GateResult { expr: printable(&result.expr), message: result.message.map(|it| safe(self.plan, &it)), ..result }
    }

    /// Those of the scenarios.
    pub fn steps(self) -> Vec<StepSummary> {
        let steps = self.plan.scenarios().iter().flat_map(|pool| pool.steps.iter().map(move |step| (pool, step)));
        steps.map(|(pool, step)| self.step(pool, step)).collect()
    }

    pub(super) fn step(self, pool: &Pool, step: &PlannedStep) -> StepSummary {
        let [passed, failed, interrupted] =
            [step.passed, step.failed, step.interrupted].map(|it| self.figures.interval.count(it));
        StepSummary { scenario: pool.name.clone(), step: safe(self.plan, &step.label), passed, failed, interrupted }
    }

    /// The most frequent first.
    pub fn failures(self) -> Vec<FailureGroup> {
        let groups = all_steps(self.plan).flat_map(|(pool, step)| {
            self.figures.interval.failures_of(step.id).map(move |tally| FailureGroup {
                scenario: pool.name.clone(),
                step: safe(self.plan, &step.label),
                kind: tally.example.cause(),
                count: tally.count,
                example: safe(self.plan, tally.example.message()),
            })
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        groups
    }

    /// The step's commonest failure, in words.
    pub(super) fn why(self, step: &PlannedStep) -> Option<String> {
        Some(self.figures.interval.failures_of(step.id).max_by_key(|tally| tally.count)?.example.to_string())
    }

    /// What went wrong in `before` or `after`, in words.
    pub fn hook_failure(self, duty: Duty) -> Option<String> {
        let steps = &self.plan.pools[self.plan.hook(duty)].steps;
        steps.iter().find_map(|step| Some(format!("{} failed: {}", step_name(self.plan, step.id), self.why(step)?)))
    }
}

impl Evidence for View<'_> {
    fn figure(&self, Selector { metric, scenario, .. }: &Selector, aggregate: Aggregate) -> Option<f64> {
        match names::FROM_LEDGER.contains(metric) {
            true => aggregate.of(&self.ledger_metric(metric, *scenario)?),
            false => self.figures.aggregate(metric, *scenario, aggregate),
        }
    }

    fn unfinished(&self, scenario: Option<usize>) -> u64 {
        self.flows_of(scenario).map(|flow| flow.unfinished).sum()
    }
}
