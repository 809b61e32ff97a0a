//! The summary, and what fails a run whatever its gates say.

use std::time::Duration;

use indexmap::IndexSet;

use super::view::{View, safe, step_name};
use super::{Aggregator, Measurement};
use crate::action::{Role, Target};
use crate::load::{Load, Rate};
use crate::message::Time;
use crate::metrics::Interval;
use crate::model::text::counted;
use crate::model::units::{Unit, grouped};
use crate::model::{
    Cause, Ended, Extent, GateStatus, Generator, Meta, Metric, Metrics, Moment, NEGLIGIBLE, Note, Pace, Pooling,
    ScenarioSummary, Shard, ShardRecord, Summary, TargetSummary, Thresholds, UnjudgedGate, Verdict,
};
use crate::plan::{Duty, Pool};
use crate::threshold::{Evidence, Gate};

/// What only the engine task knows about how a run ended.
#[derive(Debug, Clone)]
pub struct Conclusion {
    pub started_at: Time,
    pub ended: Ended,
    pub signal: Option<u8>,
    /// Why the run was aborted.
    pub fault: Option<String>,
    pub notes: Vec<String>,
}

impl Aggregator<'_> {
    pub fn summary(&mut self, conclusion: Conclusion) -> Summary {
        let Conclusion { started_at, ended, signal, fault, notes } = conclusion;
        let only_warmed_up = self.is_warming_up() && !self.now.elapsed.is_zero();
        if only_warmed_up {
            self.measurement = Measurement { from: self.now, ..Measurement::default() };
        }
        let (plan, flows) = (self.plan, self.ledger.flows(true));
        let measured_flows = self.ledger.measured(&flows);
        let view = self.measured(Some((&measured_flows, true)));
        let faults: Vec<_> =
            fault.into_iter().chain(self.faults(view, ended, only_warmed_up)).map(|it| safe(plan, &it)).collect();
        let scenarios = plan.scenarios().iter().enumerate().map(|(index, pool)| {
            let (vus, rate) = (self.pools[index].vus, self.pace(index));
            (pool.name.clone(), ScenarioSummary { vus, rate, metrics: view.exported(Some(index)) })
        });
        let results = plan.own_gates().iter().filter(|gate| view.applies(gate)).map(|gate| view.judge(gate)).collect();
        let mut thresholds = Thresholds::new(results, !faults.is_empty());
        if faults.is_empty() && plan.search.is_some() {
            thresholds.status = GateStatus::Pass;
        } else if faults.is_empty() && plan.identity.shard.is_some() {
            thresholds.status = GateStatus::Deferred;
        }
        let notes = notes.iter().map(|text| Note { metric: None, text: safe(plan, text) });
        let standing = self.coach.standing(false, None);
        let describe = |target: &dyn Target| TargetSummary {
            label: safe(plan, target.label()),
            version: target.version().map(|version| safe(plan, version)),
        };
        Summary {
            format: Summary::FORMAT,
            meta: Meta {
                perfscale_version: env!("CARGO_PKG_VERSION").to_owned(),
                started_at: started_at.rfc3339().to_string(),
                duration_s: self.measurement.length.as_secs_f64(),
                unmeasured_s: self.measurement.from.elapsed.as_secs_f64(),
                seed: plan.seed,
                ended,
                signal,
                title: self.info.title.clone(),
                targets: plan.targets.under_load().map(describe).collect::<IndexSet<_>>().into_iter().collect(),
                fingerprint: Some(plan.fingerprint()),
                generator: self.generator(view),
                run_id: plan.identity.shared.as_ref().map(|id| id.as_str().to_owned()),
                shards: None,
            },
            metrics: view.exported(None),
            scenarios: scenarios.collect(),
            steps: view.steps(),
            errors: view.failures(),
            thresholds,
            faults,
            notes: view.notes().into_iter().chain(self.lateness(view)).chain(notes).collect(),
            trials: self.coach.trials.clone(),
            changes: self.journal.changes.clone(),
            search: self.coach.search.clone(),
            verdict: standing
                .pool
                .filter(|_| plan.search.is_none() && standing.verdict != Verdict::WarmingUp)
                .map(|_| standing.to_string()),
            flows,
            timeline: self.whole_timeline(),
            shard: plan.identity.shard.map(|shard| self.record(shard, view, ended)),
        }
    }

    fn record(&self, part: Shard, view: View<'_>, ended: Ended) -> ShardRecord {
        let plan = self.plan;
        let unjudged = |Gate { selector, expression, severity, message, implied_by }: &Gate| UnjudgedGate {
            metric: selector.metric.to_owned(),
            scenario: selector.scenario.map(|index| plan.pools[index].name.clone()),
            expr: expression.written.replace(char::is_whitespace, " "),
            severity: *severity,
            message: message.as_ref().map(|message| safe(plan, message)),
            implied_by: implied_by.clone(),
        };
        let extent = |whole: &Load| Extent {
            duration_s: whole.duration.map(|it| it.as_secs_f64()),
            iterations: whole.iterations,
        };
        ShardRecord {
            part,
            start_at: plan.identity.start_at.map(|time| time.rfc3339().to_string()),
            extent: plan.scenarios().iter().map(|pool| extent(&pool.part.whole)).collect(),
            gates: plan.gates.iter().map(unjudged).collect(),
            ledger: (0..plan.flows.len()).map(|flow| self.ledger.entries(flow)).collect(),
            censuses: plan.flows.iter().map(|flow| flow.census().filter(|_| flow.pooling != Pooling::None)).collect(),
            idle_steps: view.idle_steps(ended, &self.ledger.lifetime).map(|it| Some(safe(plan, &it?))).collect(),
        }
    }

    /// With the last part of a second, unless that is too short to give true rates and there are whole ones. A
    /// search ends on a pause.
    fn whole_timeline(&self) -> Vec<Moment> {
        let mut timeline = self.timeline.clone();
        let shortest = if timeline.moments.is_empty() { Duration::ZERO } else { Duration::from_millis(200) };
        if let Some((rest, length)) =
            self.window.unfinished().filter(|(_, length)| *length > shortest && self.plan.search.is_none())
        {
            timeline.add(self.moment(&View::over(self.plan, rest, length).metrics(None), length));
        }
        timeline.moments
    }

    fn generator(&self, view: View<'_>) -> Option<Generator> {
        let Measurement { cpu, length, total, under_load, .. } = &self.measurement;
        let busy = (!length.is_zero()).then(|| cpu.div_duration_f64(*length).min(1.0))?;
        let was_late =
            |pool: &Pool| total.count(pool.pacing.late) as f64 > NEGLIGIBLE * total.count(pool.pacing.started) as f64;
        let ran_out = view.failures().iter().any(|group| group.kind == Cause::GeneratorLimit);
        let iterations: u64 = self.plan.scenarios().iter().map(|pool| under_load.count(pool.iterations)).sum();
        let cpu_ms = (iterations > 0).then(|| cpu.as_secs_f64() * 1e3 / iterations as f64);
        Some(Generator {
            busy,
            cpu_ms,
            bound: busy >= Generator::SATURATED || ran_out || self.plan.scenarios().iter().any(was_late),
        })
    }

    /// A search has its own result, and its trials are meant to fail.
    fn faults(&self, view: View<'_>, ended: Ended, only_warmed_up: bool) -> Vec<String> {
        let mut faults: Vec<_> = match (&self.plan.search, &self.coach.search) {
            _ if ended == Ended::Aborted => Vec::new(),
            (Some(_), Some(search)) => {
                search.answer.is_none().then(|| search.sentences().join(" ")).into_iter().collect()
            }
            (Some(_), None) => vec!["the search was stopped before it had an answer".to_owned()],
            _ if only_warmed_up => vec!["the load ended during the warm-up, so nothing was measured".to_owned()],
            _ if self.plan.identity.shard.is_some() => view.unsettled_steps().collect(),
            _ => view
                .idle_steps(ended, &self.ledger.lifetime)
                .flatten()
                .chain(view.unsettled_steps())
                .chain(view.unproven(&self.plan.gates))
                .collect(),
        };
        faults.extend(self.hook_failure(Duty::After));
        faults
    }

    fn pace(&self, index: usize) -> Option<Pace> {
        let (pool, now) = (&self.plan.pools[index], &self.pools[index]);
        let Measurement { total, under_load, length, is_draining, .. } = &self.measurement;
        // An iteration that came due under load may start just after it.
        let total = if *is_draining { under_load } else { total };
        let per_second = |count: u64| count as f64 / length.as_secs_f64();
        let (started, dropped) = (total.count(pool.pacing.started), total.count(pool.pacing.dropped));
        let target = match pool.load.rate.as_ref().filter(|_| !length.is_zero())? {
            Rate::Steady(_) if !now.was_repaced || self.plan.search.is_some() => now.rate?,
            _ => per_second(started + dropped),
        };
        Some(Pace { target, achieved: per_second(started) })
    }

    fn lateness(&self, view: View<'_>) -> impl Iterator<Item = Note> {
        self.plan.scenarios().iter().zip(&self.pools).filter_map(move |(pool, now)| {
            let interval = view.figures.interval;
            let late = Some(interval.count(pool.pacing.late)).filter(|late| *late > 0)?;
            let worst = Unit::Ms.format(interval.distribution(pool.pacing.lag)?.max()?);
            let cause = if now.vus >= pool.load.max_vus { "; all of `max_vus` were busy" } else { "" };
            let (name, late) = (&pool.name, counted(late, "iteration"));
            let text = format!("the generator was late for {late} of {name}, by up to {worst}, which is counted in their latency{cause}");
            Some(Note { metric: None, text })
        })
    }
}

impl View<'_> {
    /// The metrics, with their whole histograms.
    fn exported(self, scenario: Option<usize>) -> Metrics {
        let mut metrics = self.metrics(scenario);
        for (name, metric) in &mut metrics {
            if let Metric::Histogram(latency) = metric {
                *latency = self.figures.distribution(name, scenario).stored();
            }
        }
        metrics
    }

    /// For each step, its fault if it talks to a target and never once succeeded. A run that was stopped early is given
    /// the benefit of the doubt for those that had not failed yet.
    fn idle_steps(self, ended: Ended, lifetime: &Interval) -> impl Iterator<Item = Option<String>> {
        let steps = self.plan.scenarios().iter().flat_map(|pool| &pool.steps);
        steps.map(move |step| {
            let count = |counter| self.figures.interval.count(counter);
            let why = match (ended, self.why(step)) {
                _ if step.action.role() == Role::Local || count(step.passed) > 0 => return None,
                (Ended::Completed | Ended::Stopped, Some(why)) => why,
                (Ended::Completed, None) if count(step.interrupted) > 0 => {
                    "it was still waiting when the load ended".to_owned()
                }
                (Ended::Completed, None) if lifetime.count(step.passed) > 0 => {
                    "it ran only before the measurement began".to_owned()
                }
                (Ended::Completed, None) => "the load ended before it was reached".to_owned(),
                _ => return None,
            };
            Some(format!("{} never succeeded: {why}", step_name(self.plan, step.id)))
        })
    }

    /// Their `flush: none` publishes passed, on trust that the broker did not then honour.
    fn unsettled_steps(self) -> impl Iterator<Item = String> {
        let steps = self.plan.scenarios().iter().flat_map(|pool| &pool.steps);
        let unsettled = steps.filter(move |step| self.figures.interval.count(step.unsettled) > 0);
        unsettled
            .map(move |step| format!("{}: the broker never confirmed its last messages", step_name(self.plan, step.id)))
    }

    fn notes(self) -> Vec<Note> {
        let remarks = self.plan.registry.remarks().iter().filter_map(|remark| {
            let count = Some(self.figures.interval.count(remark.counter)).filter(|count| *count > 0)?;
            Some(Note { metric: Some(remark.metric.to_owned()), text: remark.text.replace("{}", &grouped(count)) })
        });
        let from_drivers = self.plan.targets.all().flat_map(|target| target.notes());
        remarks.chain(from_drivers.map(|text| Note { metric: None, text: safe(self.plan, &text) })).collect()
    }
}
