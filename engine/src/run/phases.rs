//! A run from start to end: `before`, connect, load, drain, `after`.

use std::time::Duration;

use tokio::sync::oneshot::error::TryRecvError;

use super::engine::{Engine, TICK};
use crate::message::Time;
use crate::model::{EventKind, Failure, Phase, Summary, units};
use crate::plan::Duty;
use crate::pool::{Chore, Order};

/// Longer than it takes a member to hear that its group is starting over.
const CALM: Duration = Duration::from_secs(1);
/// A group that other processes keep joining may never be calm.
const LONGEST_SETTLING: Duration = Duration::from_mins(1);
/// How often a pool that follows stages is resized.
const RAMP_STEP: Duration = Duration::from_millis(10);

impl Engine<'_> {
    pub async fn conduct(mut self) -> Summary {
        // It is never abandoned, or it might make something after the clean-up had looked.
        let failures = self.see_done(Chore::SetUp, |_| Time::NEVER).await;
        failures.iter().flatten().for_each(|failure| self.abort(failure.to_string()));
        if self.may_go_on() {
            self.hook(Duty::Before).await;
        }
        if let Some(failure) = self.aggregator.hook_failure(Duty::Before) {
            self.abort(failure);
        }
        self.probe().await;
        self.connect().await;
        self.settle().await;
        self.await_the_others().await;
        self.load().await;
        self.drain().await;
        self.hook(Duty::After).await;
        self.clean_up().await;

        let summary = self.aggregator.summary(self.conclusion.clone());
        self.phase = Phase::Finished { ended: summary.meta.ended, passed: summary.passed() };
        tracing::info!(ended = ?summary.meta.ended, passed = summary.passed(), faults = ?summary.faults, "run finished");
        self.publish();
        summary
    }

    async fn hook(&mut self, duty: Duty) {
        let (pool, stops) = (self.plan.hook(duty), self.stops);
        if self.plan.pools[pool].steps.is_empty() {
            return;
        }
        self.workers.order(Order::Start { pool });
        self.workers.order(Order::Resize { pool, size: 1 });
        self.collect(None).await;
        while self.pools[pool].muster.alive > 0 && !self.is_broken {
            self.wait(Time::NEVER).await;
            if self.stops > stops {
                self.end(pool, Time::now());
            }
        }
    }

    async fn probe(&mut self) {
        if self.may_go_on() {
            let until = |engine: &Self| if engine.may_go_on() { Time::NEVER } else { Time(0) };
            self.see_done(Chore::Probe, until)
                .await
                .iter()
                .flatten()
                .for_each(|failure| self.abort(failure.to_string()));
        }
    }

    /// Gives what went wrong, or `None` if it gave up waiting.
    pub(super) async fn see_done(&mut self, chore: Chore, gives_up_at: fn(&Self) -> Time) -> Option<Vec<Failure>> {
        let mut failures = Vec::new();
        for mut doing in self.workers.start_on(chore) {
            failures.extend(loop {
                match doing.try_recv() {
                    Err(TryRecvError::Empty) if Time::now() >= gives_up_at(self) => return None,
                    Err(TryRecvError::Empty) => self.wait(gives_up_at(self)).await,
                    done => break done.unwrap_or_default(),
                }
            });
        }
        Some(failures)
    }

    /// Has the first VUs open what they keep.
    async fn connect(&mut self) {
        if !self.may_go_on() {
            return;
        }
        let scenarios = 0..self.plan.scenarios().len();
        scenarios.clone().for_each(|pool| self.workers.order(Order::Resize { pool, size: self.pools[pool].size }));
        self.collect(None).await;
        while self.may_go_on() {
            let mut musters = self.pools[scenarios.clone()].iter().map(|pool| &pool.muster);
            match musters.clone().find_map(|muster| muster.unprepared.as_ref()) {
                Some(failure) => self.abort(failure.to_string()),
                None if musters.all(|muster| muster.preparing == 0) => return,
                None => self.wait(Time::NEVER).await,
            }
        }
    }

    /// One member's joining can make a group start over. That is our doing, and must not be in the load's latency.
    async fn settle(&mut self) {
        let gives_up_at = Time::now() + LONGEST_SETTLING;
        while self.may_go_on() && Time::now() < (self.unsettled_at + CALM).min(gives_up_at) {
            self.wait(Time::NEVER).await;
        }
    }

    /// Starting late would make up for lost time in a burst, and miss what the others had sent.
    async fn await_the_others(&mut self) {
        let Some(start) = self.plan.identity.start_at.filter(|_| self.may_go_on()) else { return };
        if Time::now() > start {
            let late = units::duration(Time::now().since(start));
            return self.abort(format!("it was ready only {late} after `--start-at`: allow more time to connect"));
        }
        self.aggregator.event(EventKind::Verdict, &format!("ready, and waiting for {}", start.rfc3339()));
        self.publish();
        while self.may_go_on() && Time::now() < start {
            self.wait(start).await;
        }
    }

    async fn load(&mut self) {
        if !self.may_go_on() {
            return;
        }
        let start = self.plan.identity.start_at.unwrap_or_else(Time::now);
        self.shared.downtimes.iter().for_each(|downtime| downtime.start(start));
        (self.phase, self.load_started, self.next_tick) = (Phase::Running, Some(start), start + TICK);
        self.conclusion.started_at = start;
        self.is_paused = self.plan.search.is_some();
        self.plan.search.inspect(|search| self.start_search(*search));
        self.plan.warmup.inspect(|warmup| self.workers.order(Order::Restart(start + *warmup)));
        for pool in 0..self.plan.scenarios().len() {
            self.pace(pool, start);
            self.workers.order(Order::Start { pool });
        }
        tracing::info!(seed = self.plan.seed, "load started");
        self.publish();

        let end = loop {
            match self.steer(start, Time::now()) {
                Steer::LookAgainAt(time) => self.wait(time).await,
                Steer::EndedAt(end) => break end,
            }
        };
        for (index, _) in self.plan.scenarios().iter().enumerate().filter(|(_, pool)| !self.plan.drains(pool)) {
            self.end(index, end);
        }
        if self.aggregator.coach.call_off_search() && self.plan.search.is_none() {
            self.aggregator.event(EventKind::Change, "the load ended before the search had an answer");
        }
        self.shared.downtimes.iter().for_each(|downtime| downtime.stop(end));
        self.collect(Some(end)).await;
        self.aggregator.coach.close_trial();
        tracing::info!("load ended");
    }

    /// Resizes the pools that follow stages, and ends those whose time is up.
    fn steer(&mut self, start: Time, now: Time) -> Steer {
        let (mut look_again, mut last_end, mut is_over) = (Time::NEVER, start, true);
        let mut due_to_end = Vec::new();
        for (index, pool) in self.plan.scenarios().iter().enumerate() {
            let due = pool.load.duration.map_or(Time::NEVER, |duration| start + duration);
            let (run, size) = (&self.pools[index], pool.load.size.at(now.min(due).since(start)));
            let is_ramping = run.follows_stages && !run.has_ended;
            let is_done = run.muster.alive == 0 && self.shared.tickets[index].are_spent();
            let ended_at = if is_done { Some(run.muster.emptied_at) } else { (now >= due).then_some(now) };
            if is_ramping && size != run.size {
                self.resize(index, size);
            }
            match ended_at {
                Some(_) => due_to_end.push(index),
                None => look_again = look_again.min(due).min(if is_ramping { now + RAMP_STEP } else { due }),
            }
            if self.plan.leads(pool) {
                is_over &= ended_at.is_some();
                last_end = last_end.max(ended_at.unwrap_or(start));
            }
        }
        if is_over || !self.may_go_on() || (self.plan.search.is_some() && self.aggregator.coach.search.is_some()) {
            return Steer::EndedAt(if is_over { last_end } else { now });
        }
        due_to_end.into_iter().for_each(|pool| self.end(pool, now));
        Steer::LookAgainAt(look_again)
    }
}

enum Steer {
    LookAgainAt(Time),
    EndedAt(Time),
}
