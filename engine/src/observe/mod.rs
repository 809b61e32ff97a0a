//! Turns the workers' reports into snapshots and the summary. Whatever it remembers is bounded.

mod coach;
mod conclusion;
mod journal;
mod ledger;
mod snapshot;
mod trial_gates;
mod view;
mod window;

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use coach::Coach;
pub use conclusion::Conclusion;
use journal::Journal;
use ledger::Ledger;
use view::View;
use window::Window;

use crate::metrics::{CounterId, Figures, Interval};
use crate::model::{
    EventKind, Flow, Latency, Member, Metric, Metrics, Moment, PerProtocol, Percentiles, Point, Protocol, RunInfo,
    Timeline, Verdict, names,
};
use crate::plan::{Duty, Plan};
use crate::pool::Report;
use crate::sizing::{Move, Sample};

pub struct Aggregator<'a> {
    plan: &'a Plan,
    info: Arc<RunInfo>,
    now: LoadTime,
    pools: Vec<PoolNow>,
    measurement: Measurement,
    /// When the next measurement starts, once that is decided.
    restart_at: Option<Duration>,
    window: Window,
    ledger: Ledger<'a>,
    members: Vec<(CounterId, Member)>,
    tasks: usize,
    journal: Journal,
    timeline: Timeline,
    pub coach: Coach<'a>,
    announced: Verdict,
}

/// What the metrics and the gates cover: the run since its warm-up, or since it was measured afresh.
#[derive(Default)]
struct Measurement {
    from: LoadTime,
    total: Interval,
    /// The counters as they stood after `length` under load.
    under_load: Interval,
    length: Duration,
    /// The CPU time of whichever worker was busiest at each report.
    cpu: Duration,
    /// Whether what is counted now is in no per-second figure.
    is_draining: bool,
}

/// How far the load has got.
#[derive(Debug, Clone, Copy, Default)]
pub struct LoadTime {
    pub elapsed: Duration,
    /// The part of it in which a target was down.
    pub(crate) down: PerProtocol<Duration>,
}

/// A scenario's pool as the engine task knows it.
#[derive(Debug, Clone, Copy, Default)]
pub struct PoolNow {
    pub vus: u32,
    /// Its target, if it is paced.
    pub rate: Option<f64>,
    pub fixed: (Option<u32>, Option<f64>),
    pub is_paused: bool,
    pub is_ready: bool,
    pub was_resized: bool,
    pub was_repaced: bool,
    pub overdue: Duration,
}

impl<'a> Aggregator<'a> {
    pub fn new(plan: &'a Plan, pools: Vec<PoolNow>) -> Self {
        let (now, measurement, window, members, journal, timeline, announced) = Default::default();
        let (info, restart_at) = (Arc::new(snapshot::info(plan)), plan.warmup);
        let (ledger, coach) = (Ledger::new(plan), Coach::new(plan));
        Self {
            plan,
            info,
            now,
            pools,
            measurement,
            restart_at,
            window,
            ledger,
            members,
            tasks: 0,
            journal,
            timeline,
            coach,
            announced,
        }
    }

    /// `load` is `None` for what happened before or after the load. Gives what a search wants done.
    pub fn absorb(&mut self, report: Report, load: Option<LoadTime>, pools: Vec<PoolNow>) -> Vec<Move> {
        let Report { unmeasured, leftovers, interval: latest, members, events, cpu, tasks, .. } = report;
        let earlier = self.now;
        (self.now, self.pools, self.members, self.tasks) = (load.unwrap_or(earlier), pools, members, tasks);
        let restarts = unmeasured.is_some();
        if let Some(unmeasured) = &unmeasured {
            self.ledger.start_afresh(unmeasured);
        }
        let mut interval = unmeasured.unwrap_or_default();
        interval.add(&leftovers);
        interval.add(&latest);
        for (step, tally) in interval.failures() {
            if !self.ledger.lifetime.has_failure(step, tally.example.cause()) {
                self.event(EventKind::Failure, &format!("{}: {}", view::step_name(self.plan, step), tally.example));
            }
        }
        events.iter().for_each(|event| self.event(EventKind::Log, event));
        self.ledger.lifetime.add(&interval);
        self.ledger.update(&latest, self.now.elapsed, &self.pools, load.is_some());

        if restarts {
            let elapsed = self.restart_at.take().unwrap_or(self.now.elapsed);
            self.measurement = Measurement { from: LoadTime { elapsed, ..self.now }, ..Measurement::default() };
        }
        self.measurement.total.add(&latest);
        let Some(load) = load else { return Vec::new() };
        if !self.measurement.is_draining {
            self.measurement.under_load = self.measurement.total.without_histograms();
            self.measurement.length = load.elapsed.saturating_sub(self.measurement.from.elapsed);
            self.measurement.cpu += cpu;
            self.set_downtime(load.down);
        }
        for &(protocol, downtime) in &self.plan.downtimes {
            let down = load.down[protocol].saturating_sub(earlier.down[protocol]);
            interval.set_share_of_time(downtime, load.elapsed.saturating_sub(earlier.elapsed), down);
        }
        self.chart(&interval);
        self.advise(&interval)
    }

    fn chart(&mut self, interval: &Interval) {
        if let Some((second, length)) = self.window.add(interval, self.now.elapsed) {
            let metrics = View::over(self.plan, second, length).metrics(None);
            self.journal.point(Point {
                at: self.now.elapsed,
                headlines: metrics.values().map(Metric::headline).collect(),
                vus: self.pools.iter().map(|pool| pool.vus).collect(),
                backlog: self.ledger.whole_backlog(),
                changes: 0,
            });
            self.timeline.add(self.moment(&metrics, length));
        }
    }

    /// The one that has just ended.
    fn moment(&self, metrics: &Metrics, length: Duration) -> Moment {
        let rate = |name: &&str| Some(((*name).to_owned(), metrics.get(*name)?.headline()?));
        let latency = |name: &&str| {
            let Latency { p50, p95, p99, .. } = *metrics.get(*name)?.latency()?;
            Some(((*name).to_owned(), Percentiles { p50: p50?, p95: p95?, p99: p99? }))
        };
        Moment {
            at_s: self.now.elapsed.as_secs_f64(),
            span_s: length.as_secs_f64(),
            vus: self.pools.iter().map(|pool| u64::from(pool.vus)).sum(),
            backlog: self.plan.flows.iter().any(|flow| flow.step == 0).then(|| self.ledger.whole_backlog()),
            per_second: names::THROUGHPUT.iter().filter_map(rate).collect(),
            latency_ms: names::LATENCY.iter().filter_map(latency).collect(),
            failed_iterations: metrics.get(names::ITERATIONS_FAILED).and_then(Metric::failed).unwrap_or(0),
        }
    }

    fn advise(&mut self, interval: &Interval) -> Vec<Move> {
        let is_warming_up = self.is_warming_up();
        let Self { plan, coach, ledger, pools, now, window, .. } = self;
        let moves =
            coach.observe(|flow| sample(plan, flow, ledger, pools, *now), interval, is_warming_up, || window.sum());
        let standing = coach.standing(is_warming_up, None);
        let is_news =
            discriminant(&standing.verdict) != discriminant(&std::mem::replace(&mut self.announced, standing.verdict));
        if is_news && standing.pool.is_some() && self.coach.searcher().is_none() {
            self.event(EventKind::Verdict, &standing.to_string());
        }
        moves
    }

    pub fn arrivals(&self) -> u64 {
        self.ledger.arrivals()
    }

    /// Whether a VU has left without the broker's word on its last messages.
    pub fn is_unconfirmed(&self) -> bool {
        self.plan
            .scenarios()
            .iter()
            .flat_map(|pool| &pool.steps)
            .any(|step| self.ledger.lifetime.count(step.unsettled) > 0)
    }

    pub fn is_warming_up(&self) -> bool {
        self.plan.warmup.is_some() && self.restart_at == self.plan.warmup
    }

    /// The workers have been told to start afresh at this time under load.
    pub fn expect_restart(&mut self, elapsed: Duration) {
        self.restart_at = Some(elapsed);
    }

    /// Leaves what follows out of the per-second figures, until the next restart.
    pub fn stop_the_clock(&mut self) {
        self.measurement.is_draining = true;
    }

    pub(crate) fn set_downtime(&mut self, down: PerProtocol<Duration>) {
        let Measurement { from, total, length, .. } = &mut self.measurement;
        for &(protocol, downtime) in &self.plan.downtimes {
            total.set_share_of_time(downtime, *length, down[protocol].saturating_sub(from.down[protocol]));
        }
    }

    pub fn event(&mut self, kind: EventKind, text: &str) {
        self.journal.event(self.now.elapsed, kind, view::safe(self.plan, text));
    }

    /// `flows` is the measured part of the ledger, and whether it is final.
    fn measured<'v>(&'v self, flows: Option<(&'v [Flow], bool)>) -> View<'v> {
        let Measurement { total, under_load, length, .. } = &self.measurement;
        let figures = Figures { registry: &self.plan.registry, interval: total, under_load: (under_load, *length) };
        View { plan: self.plan, figures, flows }
    }

    /// What went wrong in `before` or `after`, in words.
    pub fn hook_failure(&self, duty: Duty) -> Option<String> {
        View::over(self.plan, &self.ledger.lifetime, Duration::ZERO).hook_failure(duty)
    }
}

/// That of the pool that `flow` heads, or else of the whole run.
fn sample(plan: &Plan, flow: Option<usize>, ledger: &Ledger<'_>, pools: &[PoolNow], now: LoadTime) -> Sample {
    let count = |counter| ledger.lifetime.count(counter);
    let producers = || plan.scenarios().iter().zip(pools).filter(|(pool, _)| pool.duty == Duty::Producer);
    let of_run = Sample {
        at: now.elapsed,
        down: now.down[Protocol::PubSub],
        rate: producers()
            .filter_map(|(_, now)| if now.is_paused { Some(0.0) } else { now.rate })
            .reduce(|sum, rate| sum + rate),
        is_ready: pools.iter().all(|pool| pool.is_ready),
        started: producers().map(|(pool, _)| count(pool.pacing.started)).sum(),
        late: producers().map(|(pool, _)| count(pool.pacing.late)).sum(),
        overdue: producers().map(|(_, now)| now.overdue).max().unwrap_or_default(),
        has_no_spare_vus: producers().any(|(pool, now)| now.vus >= pool.load.max_vus),
        ..Sample::default()
    };
    let Some(index) = flow else {
        let steps = plan.scenarios().iter().flat_map(|pool| &pool.steps);
        let vus = pools.iter().filter(|pool| pool.rate.is_none()).map(|pool| pool.vus).sum();
        return Sample { vus, taken: steps.map(|step| count(step.passed) + count(step.failed)).sum(), ..of_run };
    };
    let (pool, counters) = (plan.flows[index].pool, &plan.flows[index].intake.counters);
    Sample {
        vus: pools[pool].vus,
        taken: ledger.both(counters.handled) + ledger.both(counters.rejected),
        dropped: ledger.both(counters.dropped),
        backlog: ledger.backlog(index),
        backlog_elsewhere: ledger.whole_backlog() - ledger.backlog(index),
        idle: ledger.idle(index),
        missing: ledger.balance(index).lost,
        busy: Duration::from_nanos(count(counters.busy)),
        ..of_run
    }
}
