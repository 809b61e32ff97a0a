//! Changes to the load while it runs, whether a user asks for them or a search.

use std::time::Duration;

use super::engine::Engine;
use crate::load::{Rate, Timetable};
use crate::message::Time;
use crate::model::units::Unit;
use crate::model::{Command, Ended, EventKind, Phase, Repace, SearchTarget, Setting, Trial, limits, names};
use crate::plan::{Duty, usual_pool_search};
use crate::pool::{Mode, Order};
use crate::sizing::{Move, SearchPlan};

impl Engine<'_> {
    pub(super) fn obey(&mut self, command: Command) {
        let is_live =
            |pool: usize| self.pools[..self.plan.scenarios().len()].get(pool).is_some_and(|pool| !pool.has_ended);
        match command {
            Command::Stop => self.stop(Ended::Stopped),
            Command::Interrupt { signal } => {
                self.conclusion.signal.get_or_insert(signal);
                self.stop(Ended::Interrupted);
            }
            // `perfscale find` has the load to itself.
            _ if self.phase != Phase::Running || self.plan.search.is_some() => {}
            Command::Resize { pool, .. } | Command::Repace { pool, .. } | Command::FindPool { pool }
                if !is_live(pool) => {}
            Command::FindPool { pool } => self.find_pool(pool),
            by_hand => {
                if self.aggregator.coach.call_off_search() {
                    self.changed("the search was called off");
                    self.set_paused(false);
                }
                self.change(&by_hand);
            }
        }
    }

    fn change(&mut self, command: &Command) {
        match *command {
            Command::Resize { pool, change } => {
                let (from, to) = (self.pools[pool].vus(), change.apply(self.pools[pool].vus()));
                if from != to {
                    self.aggregator.coach.focus_on(pool);
                    self.set(pool, Setting::Vus(to));
                    self.changed(&format!("{}: {from} -> {to} VUs", self.plan.pools[pool].name));
                }
            }
            Command::Repace { pool, change } => self.repace(pool, change),
            Command::Pause(is_paused) if is_paused != self.is_paused => {
                self.set_paused(is_paused);
                self.changed(if is_paused { "producers paused" } else { "producers resumed" });
            }
            Command::MeasureAfresh => {
                self.aggregator.coach.close_trial();
                self.restart_metrics();
                self.changed("a fresh measurement: the metrics and gates leave out all before it");
            }
            _ => {}
        }
    }

    fn repace(&mut self, pool: usize, change: Repace) {
        let achieved = || self.snapshots.borrow().pools[pool].recent.get(names::ITERATIONS)?.headline();
        let from = self.pools[pool].rate.as_ref().map(|rate| rate.at(self.elapsed())).or_else(achieved).unwrap_or(0.0);
        let to = change.apply(from);
        self.set(pool, Setting::Rate(to));
        let [from, to] = [from, to].map(|rate| Unit::PerSecond.format(rate));
        self.changed(&format!("{}: {from} -> {to}", self.plan.pools[pool].name));
    }

    fn changed(&mut self, text: &str) {
        self.aggregator.event(EventKind::Change, text);
    }

    fn set(&mut self, pool: usize, setting: Setting) {
        match setting {
            Setting::Vus(size) => {
                self.pools[pool].follows_stages = false;
                self.resize(pool, size);
            }
            Setting::Rate(rate) => self.pools[pool].rate = Some(Rate::Steady(rate)),
        }
        if self.pools[pool].rate.is_some() {
            self.pace(pool, Time::now());
        }
    }

    fn set_paused(&mut self, is_paused: bool) {
        let now = Time::now();
        self.is_paused = is_paused;
        (0..self.plan.scenarios().len())
            .filter(|pool| self.plan.pools[*pool].duty == Duty::Producer)
            .for_each(|pool| self.pace(pool, now));
    }

    /// Tells a pool when to start its iterations from `at` on.
    pub(super) fn pace(&mut self, pool: usize, at: Time) {
        let (run, planned) = (&mut self.pools[pool], &self.plan.pools[pool]);
        let Some(load_started) = self.load_started.filter(|_| !run.has_ended) else { return };
        let mode = match run.rate.clone() {
            _ if self.is_paused && planned.duty == Duty::Producer => Mode::Paused,
            None => Mode::Free,
            Some(rate) => {
                // Starting half a gap in, a change neither adds an iteration nor loses one.
                let (start, phase) = match &rate {
                    Rate::Steady(_) => (at, planned.part.stagger(if at == load_started { 0.0 } else { 0.5 })),
                    Rate::Ramped(stages) => {
                        (load_started, stages.area_by(at.since(load_started)) + planned.part.stagger(0.5))
                    }
                };
                let until = planned.load.duration.map_or(Time::NEVER, |duration| load_started + duration);
                let place = u64::from(planned.part.shard.index()) << 40 | (pool as u64) << 20;
                let seed = self.plan.seed.rotate_left(32) ^ place ^ at.nanos_since(load_started);
                self.shared.tickets[pool].share();
                Mode::Paced(Timetable {
                    rate,
                    poisson: planned.load.poisson.then_some(seed),
                    start,
                    until,
                    phase,
                    vus: run.size.max(1),
                })
            }
        };
        run.was_repaced |= at != load_started;
        self.workers.order(Order::Pace { pool, mode, at });
    }

    fn restart_metrics(&mut self) {
        self.aggregator.expect_restart(self.elapsed());
        self.workers.order(Order::Restart(Time::now()));
    }

    fn elapsed(&self) -> Duration {
        self.load_started.map(|start| Time::now().since(start)).unwrap_or_default()
    }

    fn find_pool(&mut self, pool: usize) {
        let floods = self
            .plan
            .scenarios()
            .iter()
            .zip(&self.pools)
            .any(|(planned, run)| planned.duty == Duty::Producer && run.rate.is_none());
        let is_group = self.plan.flows.iter().any(|flow| flow.is_group_of(pool));
        match (is_group, floods) {
            _ if self.aggregator.coach.searcher().is_some() => {}
            _ if self.plan.identity.shard.is_some() => {
                self.aggregator.event(EventKind::Verdict, "a shard has only a part of the pool, so it cannot size it")
            }
            (false, _) => self.aggregator.event(EventKind::Verdict, "only a pool with `subscribe.group` can be sized"),
            (true, true) => {
                self.aggregator.event(EventKind::Verdict, "a pool is sized for a rate: give the producers one first")
            }
            (true, false) => {
                let usual = usual_pool_search(pool);
                self.changed(&format!("{}: a search for the smallest pool", self.plan.pools[pool].name));
                self.start_search(SearchPlan {
                    bound: usual.bound.max(f64::from(self.pools[pool].size) * 4.0).min(limits::VUS.into()),
                    ..usual
                });
                self.set_paused(true);
            }
        }
    }

    pub(super) fn start_search(&mut self, search: SearchPlan) {
        let pool = &self.pools[search.pool];
        let rate =
            pool.rate.as_ref().filter(|_| search.target == SearchTarget::Rate).map(|rate| rate.at(Duration::ZERO));
        let elapsed = self.elapsed();
        self.aggregator.coach.start_search(search, rate.unwrap_or(pool.size.max(1).into()), elapsed);
        self.searched_pool = search.pool;
    }

    /// Under `perfscale find`, the metrics are those of the last trial.
    pub(super) fn make(&mut self, wanted: Move) {
        let is_find = self.plan.search.is_some();
        match wanted {
            Move::Pause if is_find => {
                self.set_paused(true);
                self.aggregator.stop_the_clock();
            }
            Move::Pause => self.set_paused(true),
            Move::DiscardBacklog => self.workers.order(Order::DiscardBacklog),
            Move::Set(setting) => self.set(self.searched_pool, setting),
            Move::Resume | Move::Measure => {
                if is_find {
                    self.restart_metrics();
                }
                if wanted == Move::Resume {
                    self.set_paused(false);
                }
            }
            Move::Record(trial) => self.aggregator.event(EventKind::Verdict, &in_words(&trial)),
            Move::Finish(search) => {
                self.aggregator.event(EventKind::Verdict, &search.sentences().join(" "));
                if !is_find {
                    self.set_paused(false);
                }
            }
        }
    }
}

fn in_words(Trial { vus, rate, latency_ms, why, .. }: &Trial) -> String {
    let size = (*vus > 0).then(|| Setting::Vus(*vus).to_string());
    let setting: Vec<_> = size.into_iter().chain(rate.map(|rate| Setting::Rate(rate).to_string())).collect();
    let outcome = match (why, latency_ms) {
        (Some(why), _) => format!("failed: {why}"),
        (None, Some(ms)) => format!("passed, with {}", Unit::Ms.format(*ms)),
        (None, None) => "passed".to_owned(),
    };
    format!("{} {outcome}", setting.join(" at "))
}
