//! The engine task's state, and the one place where it waits: for a tick, for news from the workers, or for a command.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::closing::Closing;
use crate::action::{Ending, Then};
use crate::load::{Rate, Size};
use crate::message::Time;
use crate::model::{Command, Ended, Phase, Snapshot};
use crate::observe::{Aggregator, Conclusion, LoadTime, PoolNow};
use crate::plan::{Duty, Plan, Pool};
use crate::pool::{Muster, Order, Shared, Workers};

pub const TICK: Duration = Duration::from_millis(250);

pub struct Engine<'a> {
    pub(super) shared: &'a Shared,
    pub(super) plan: &'a Plan,
    pub(super) workers: &'a Workers,
    pub(super) aggregator: Aggregator<'a>,
    pub(super) pools: Vec<PoolRun>,
    pub(super) phase: Phase,
    pub(super) is_paused: bool,
    pub(super) searched_pool: usize,
    /// `Some` while the load runs.
    pub(super) load_started: Option<Time>,
    pub(super) next_tick: Time,
    pub(super) closing: Closing,
    pub(super) conclusion: Conclusion,
    /// How many times the run has been told to end.
    pub(super) stops: u32,
    /// Whether VUs can no longer be counted on to end when told to.
    pub(super) is_broken: bool,
    /// When a broker was last seen dealing out a group's partitions.
    pub(super) unsettled_at: Time,
    /// Whether anyone still holds the run.
    is_watched: bool,
    commands: mpsc::Receiver<Command>,
    pub(super) snapshots: watch::Sender<Arc<Snapshot>>,
}

#[derive(Debug, Default)]
pub(super) struct PoolRun {
    /// What it was last told to be.
    pub size: u32,
    pub rate: Option<Rate>,
    pub follows_stages: bool,
    pub was_resized: bool,
    pub was_repaced: bool,
    pub has_ended: bool,
    pub muster: Muster,
}

impl PoolRun {
    fn new(pool: &Pool) -> Self {
        Self {
            size: pool.load.size.at(Duration::ZERO),
            rate: pool.load.rate.clone(),
            follows_stages: matches!(pool.load.size, Size::Ramped(..)),
            ..Self::default()
        }
    }

    /// With the VUs that a paced pool has hired.
    pub fn vus(&self) -> u32 {
        if self.rate.is_some() { self.size.max(self.muster.seated) } else { self.size }
    }

    fn now(&self, elapsed: Duration, is_paused: bool) -> PoolNow {
        PoolNow {
            vus: self.vus(),
            rate: self.rate.as_ref().map(|rate| rate.at(elapsed)),
            fixed: (
                (!self.follows_stages).then_some(self.size),
                if let Some(Rate::Steady(rate)) = self.rate { Some(rate) } else { None },
            ),
            is_paused,
            is_ready: self.muster.preparing == 0 && self.muster.alive == self.vus(),
            was_resized: self.was_resized || self.vus() != self.size,
            was_repaced: self.was_repaced,
            overdue: self.muster.overdue,
        }
    }
}

fn first_aggregator(plan: &Plan) -> Aggregator<'_> {
    Aggregator::new(plan, plan.scenarios().iter().map(|pool| PoolRun::new(pool).now(Duration::ZERO, false)).collect())
}

pub fn first_snapshot(plan: &Plan) -> Snapshot {
    first_aggregator(plan).snapshot(Phase::Starting)
}

impl<'a> Engine<'a> {
    pub fn new(
        shared: &'a Shared,
        workers: &'a Workers,
        commands: mpsc::Receiver<Command>,
        snapshots: watch::Sender<Arc<Snapshot>>,
    ) -> Self {
        let (plan, now) = (&shared.plan, Time::now());
        Self {
            shared,
            plan,
            workers,
            aggregator: first_aggregator(plan),
            pools: plan.pools.iter().map(PoolRun::new).collect(),
            is_paused: false,
            searched_pool: 0,
            phase: Phase::Starting,
            load_started: None,
            next_tick: now + TICK,
            closing: Closing::default(),
            conclusion: Conclusion {
                started_at: now,
                ended: Ended::Completed,
                signal: None,
                fault: None,
                notes: Vec::new(),
            },
            stops: 0,
            is_broken: false,
            unsettled_at: Time(0),
            is_watched: true,
            commands,
            snapshots,
        }
    }

    /// Waits for something to happen, but not past `limit`, and brings the engine's knowledge up to date.
    pub(super) async fn wait(&mut self, limit: Time) {
        let is_worth_showing = tokio::select! {
            command = self.commands.recv(), if self.is_watched => {
                self.is_watched = command.is_some();
                self.obey(command.unwrap_or(Command::Stop));
                true
            }
            () = self.shared.news.notified() => false,
            () = tokio::time::sleep_until(limit.min(self.next_tick).instant()) => {
                if limit <= self.next_tick {
                    return;
                }
                let now = Time::now();
                while self.next_tick <= now {
                    self.next_tick = self.next_tick + TICK;
                }
                true
            }
        };
        self.collect(None).await;
        if is_worth_showing {
            self.publish();
        }
    }

    /// Takes the workers' reports, as of `at` if the load ended then.
    pub(super) async fn collect(&mut self, at: Option<Time>) {
        let now = at.unwrap_or_else(Time::now);
        let Ok(mut report) = self.workers.report(now).await else { return self.break_down("a worker thread died") };
        self.pools.iter_mut().zip(report.pools.drain(..)).for_each(|(pool, muster)| pool.muster = muster);
        let load =
            self.load_started.map(|start| LoadTime { elapsed: now.since(start), down: self.shared.time_down(now) });
        let elapsed = load.map_or(Duration::MAX, |load| load.elapsed);
        let pools = self.plan.scenarios().iter().zip(&self.pools);
        let pools = pools.map(|(pool, run)| run.now(elapsed, self.is_paused && pool.duty == Duty::Producer));
        let pools = pools.map(|now| PoolNow { is_ready: now.is_ready && !report.is_unsettled, ..now }).collect();
        if report.is_unsettled {
            self.unsettled_at = now;
        }
        self.aggregator.absorb(report, load, pools).into_iter().for_each(|wanted| self.make(wanted));
        let panic = self.shared.panic.lock().take();
        if let Some(panic) = panic {
            self.break_down(&panic);
        }
    }

    pub(super) fn publish(&self) {
        self.snapshots.send_replace(Arc::new(self.aggregator.snapshot(self.phase)));
    }

    pub(super) fn stop(&mut self, ended: Ended) {
        // Asking to stop a load that has run its course leaves it complete, and only hurries the drain.
        let is_over = self.phase == Phase::Stopping;
        self.stops += 1 + u32::from(is_over && ended == Ended::Stopped);
        self.conclusion.ended = match (self.conclusion.ended, ended) {
            (Ended::Completed, Ended::Stopped) if is_over => Ended::Completed,
            (Ended::Aborted | Ended::Interrupted, _) => self.conclusion.ended,
            _ => ended,
        };
        if self.stops > 1 {
            let now = Time::now();
            let ending = Ending::new(now, now, Then::Stop);
            (0..self.pools.len()).for_each(|pool| self.workers.order(Order::End { pool, ending }));
        }
    }

    pub(super) fn resize(&mut self, pool: usize, size: u32) {
        self.pools[pool].was_resized |= size != self.pools[pool].vus();
        (self.pools[pool].size, self.pools[pool].muster.seated) = (size, size);
        self.shared.tickets[pool].share();
        self.workers.order(Order::Resize { pool, size });
    }

    /// Gives it `graceful_stop` from `at`.
    pub(super) fn end(&mut self, pool: usize, at: Time) {
        let ending = Ending::new(at, at + self.plan.graceful_stop, Then::Stop);
        if !std::mem::replace(&mut self.pools[pool].has_ended, true) {
            self.workers.order(Order::End { pool, ending });
        }
    }

    pub(super) fn abort(&mut self, fault: String) {
        self.conclusion.ended = Ended::Aborted;
        self.conclusion.fault.get_or_insert(fault);
    }

    fn break_down(&mut self, why: &str) {
        self.is_broken = true;
        self.abort(format!("internal error: {why}"));
    }

    /// Whether nothing has told the load to end, or not to start.
    pub(super) fn may_go_on(&self) -> bool {
        self.conclusion.ended == Ended::Completed
    }
}
