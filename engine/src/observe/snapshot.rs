//! What a run in progress looks like.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexSet;

use super::Aggregator;
use super::view::{View, safe};
use crate::metrics::Interval;
use crate::model::{
    Consumers, LiveGate, Metric, MetricKind, Phase, PoolState, Protocol, Reading, RunInfo, Snapshot, StepFigures,
    Total, names,
};
use crate::plan::{Duty, Plan, PlannedStep};
use crate::threshold::{Aggregate, Evidence};

pub(super) fn info(plan: &Plan) -> RunInfo {
    let mut subjects: Vec<_> =
        plan.scenarios().iter().flat_map(|pool| &pool.steps).filter_map(|step| step.action.subject()).collect();
    let mut seen = HashSet::new();
    subjects.retain(|subject| seen.insert(subject.to_string()));
    RunInfo {
        subjects: subjects.iter().take(8).map(|subject| safe(plan, subject)).collect(),
        latency: plan.latency().or(Some(names::PUBLISH).filter(|name| plan.registry.has(name))),
        title: safe(plan, &plan.title),
        targets: IndexSet::<_>::from_iter(plan.targets.under_load().map(|it| safe(plan, it.label())))
            .into_iter()
            .collect(),
        duration: plan.duration(),
        search: plan.search.map(|search| search.target),
        shard: plan.identity.shard,
        run_id: plan.identity.shared.clone(),
    }
}

fn figures(step: &PlannedStep, window: &Interval, length: Duration) -> StepFigures {
    let runs = window.count(step.passed) + window.count(step.failed);
    StepFigures {
        rate: (!length.is_zero()).then(|| runs as f64 / length.as_secs_f64()),
        latency: step.action.timing().and_then(|(name, id)| Some((name, window.distribution(id)?.latency()))),
    }
}

impl Aggregator<'_> {
    pub fn snapshot(&self, phase: Phase) -> Snapshot {
        let is_final = matches!(phase, Phase::Finished { .. });
        let ((window, length), flows) = (self.window.sum(), self.ledger.flows(is_final));
        let measured_flows = self.ledger.measured(&flows);
        let (measured, recent) =
            (self.measured(Some((&measured_flows, is_final))), View::over(self.plan, &window, length));
        let gates = self.plan.own_gates().iter().filter(|gate| measured.applies(gate)).map(|gate| {
            let has_window =
                gate.expression.aggregate != Aggregate::Count && gate.selector.metric != names::UNDELIVERED;
            LiveGate { whole_run: measured.judge(gate), recent: has_window.then(|| recent.judge(gate)) }
        });
        let trial = self.coach.trial();
        Snapshot {
            info: self.info.clone(),
            phase,
            elapsed: self.now.elapsed,
            progress: self.progress(),
            total: measured.metrics(None),
            recent: recent.metrics(None),
            window: length,
            since_start: self.since_start(),
            tasks: self.tasks,
            standing: self.coach.standing(self.is_warming_up(), trial.as_ref()),
            is_paused: self.pools.iter().any(|pool| pool.is_paused),
            measured_from: self.measurement.from.elapsed,
            pools: (0..self.pools.len()).map(|pool| self.pool(pool, recent, &window, length)).collect(),
            trials: self.coach.trials.clone(),
            trial,
            searching: self.coach.searcher().map(|searcher| searcher.activity()),
            search: self.coach.search.clone(),
            steps: measured.steps(),
            step_figures: self
                .plan
                .scenarios()
                .iter()
                .flat_map(|pool| &pool.steps)
                .map(|step| figures(step, &window, length))
                .collect(),
            spread: self.info.latency.and_then(|name| recent.figures.distribution(name, None).spread()),
            is_generator_late: self.plan.scenarios().iter().any(|pool| window.count(pool.pacing.late) > 0),
            gates: gates.collect(),
            failures: measured.failures(),
            history: self.journal.points(),
            events: self.journal.events(),
            flows,
        }
    }

    fn since_start(&self) -> Vec<Total> {
        let figures = View::over(self.plan, &self.ledger.lifetime, Duration::ZERO).figures;
        let total = |pool, (metric, kind)| {
            let reading = match kind {
                MetricKind::Histogram => figures.distribution(metric, pool).reading(),
                _ => match figures.metric(metric, kind, pool) {
                    Metric::Rate { failed, count, .. } => Reading::Share { failed, count },
                    counter => Reading::Count(counter.count()),
                },
            };
            Total { metric, pool, reading }
        };
        let of_pools = (0..self.pools.len()).map(Some).flat_map(|pool| {
            let counted =
                self.plan.registry.metrics(pool).into_iter().filter(|(it, _)| !names::FROM_LEDGER.contains(it));
            counted.map(move |metric| total(pool, metric))
        });
        let downtime = |&(protocol, _): &(Protocol, _)| Total {
            metric: protocol.downtime(),
            pool: None,
            reading: Reading::Time(self.now.down[protocol]),
        };
        let mut totals: Vec<_> = of_pools.chain(self.plan.downtimes.iter().map(downtime)).collect();
        totals.sort_by_key(|total| total.metric);
        totals
    }

    fn pool(&self, index: usize, recent: View<'_>, window: &Interval, length: Duration) -> PoolState {
        let (pool, now) = (&self.plan.pools[index], &self.pools[index]);
        let flow = self.plan.flows.iter().position(|flow| (flow.pool, flow.step) == (index, 0));
        let paced_busy =
            window.count(pool.pacing.busy) as f64 / length.as_nanos().max(1) as f64 / f64::from(now.vus.max(1));
        PoolState {
            name: pool.name.clone(),
            vus: now.vus,
            consumer: pool.duty == Duty::Consumer,
            recent: recent.metrics(Some(index)),
            rate: now.rate,
            fixed: now.fixed,
            busy: flow.map_or(now.rate.map(|_| paced_busy.min(1.0)), |flow| self.coach.trend(flow)?.busy),
            consumers: flow.map(|flow| self.consumers(flow)),
        }
    }

    fn consumers(&self, flow: usize) -> Consumers {
        let (intake, trend) = (&self.plan.flows[flow].intake, self.coach.trend(flow).copied().unwrap_or_default());
        let own = self.members.iter().filter(|(backlog, _)| *backlog == intake.counters.backlog);
        let mut members: Vec<_> = own.map(|(_, member)| *member).collect();
        members.sort_by_key(|member| member.vu);
        Consumers {
            group: intake.group.as_ref().map(|group| safe(self.plan, &group.name)),
            work: intake.work.map(|work| work.to_string()),
            backlog: self.ledger.backlog(flow),
            peak_backlog: self.ledger.peak_backlog(flow),
            slope: if (trend.is_growing() || trend.is_shrinking()) && self.ledger.backlog(flow) > 0 {
                trend.slope
            } else {
                0.0
            },
            taking: trend.taken as f64 / trend.seconds.max(1e-9),
            members,
        }
    }

    /// That of the scenario that is furthest from its end.
    fn progress(&self) -> f64 {
        let shares = self.plan.scenarios().iter().filter(|pool| self.plan.leads(pool)).map(|pool| {
            let by_time = pool.load.duration.map_or(0.0, |duration| self.now.elapsed.div_duration_f64(duration));
            let done = self.ledger.lifetime.count(pool.iterations) as f64;
            by_time.max(pool.load.iterations.map_or(0.0, |all| if all == 0 { 1.0 } else { done / all as f64 }))
        });
        shares.fold(1.0, f64::min)
    }
}
