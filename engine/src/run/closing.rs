//! What follows the load: the drain, and the clean-up. A broker that is down cannot make either take long.

use std::time::Duration;

use super::engine::Engine;
use crate::action::{Ending, Then};
use crate::message::Time;
use crate::model::{Phase, Pooling, Protocol};
use crate::pool::{Chore, Order};

/// What consumers get for draining, if the producers have used up `graceful_stop`.
const SHORTEST_DRAIN: Duration = Duration::from_millis(300);
/// With a broker down, how long after `graceful_stop` the consumers are cut short, and the chores given up.
const LAST_DRAIN: Duration = Duration::from_millis(350);
const LAST_CHORE: Duration = Duration::from_millis(750);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Closing {
    /// When `graceful_stop` is over.
    due: Time,
    has_seen_outage: bool,
}

impl Engine<'_> {
    /// Consumers drain once nothing more can be sent to them: after the producers, and after consumers that publish.
    pub(super) async fn drain(&mut self) {
        let (plan, started, now) = (self.plan, self.load_started.take(), Time::now());
        (self.phase, self.closing.due) = (Phase::Stopping, now + plan.graceful_stop);
        let (mut draining, others): (Vec<_>, Vec<_>) =
            (0..plan.scenarios().len()).partition(|it| started.is_some() && plan.drains(&plan.pools[*it]));
        others.iter().for_each(|pool| self.end(*pool, now));
        self.collect(None).await;
        self.publish();
        self.outlast(&others).await;
        draining.sort_by_key(|pool| !plan.pools[*pool].sends());
        if let Some(started) =
            started.filter(|_| self.may_go_on() && plan.flows.iter().any(|flow| flow.pooling != Pooling::None))
        {
            self.linger(&draining, started).await;
        }
        for pools in draining.chunk_by(|first, second| !plan.pools[*first].sends() && !plan.pools[*second].sends()) {
            let at = Time::now();
            let cut_at = self.closing.due.max(at + SHORTEST_DRAIN.min(plan.graceful_stop));
            self.cut(pools, Ending::new(at, cut_at, Then::Drain));
            self.outlast(pools).await;
        }
        if plan.flows.iter().any(|flow| flow.intake.group.as_ref().is_some_and(|group| group.pulls)) {
            self.see_done(Chore::SeeOff, Self::last_moment).await;
            self.see_done(Chore::Survey, Self::last_moment).await;
            self.collect(None).await;
        }
        // A broker that fell silent late in the load is found out only now.
        self.aggregator.set_downtime(self.shared.time_down(Time::now()));
    }

    /// Nothing says when the other shards have stopped, so consumers stay for `graceful_stop` after the last message
    /// that could have been sent under load.
    async fn linger(&mut self, pools: &[usize], started: Time) {
        let grace = self.plan.graceful_stop;
        let latest = self.plan.duration().map_or(Time::NEVER, |duration| started + duration + grace);
        self.cut(pools, Ending::new(Time::now(), Time::NEVER, Then::Linger));
        let mut arrivals = self.aggregator.arrivals();
        while Time::now() < self.closing.due && self.may_go_on() && self.has_vus(pools) {
            self.wait(self.closing.due).await;
            if self.aggregator.arrivals() > arrivals {
                arrivals = self.aggregator.arrivals();
                self.closing.due = (Time::now() + grace).min(latest).max(self.closing.due);
            }
        }
        self.cut(pools, Ending::new(Time::now(), self.closing.due, Then::Linger));
    }

    pub(super) async fn clean_up(&mut self) {
        let untidy = match self.see_done(Chore::CleanUp, Self::last_moment).await {
            Some(failures) => failures.iter().map(ToString::to_string).collect(),
            None => vec!["it was not answering when the run ended".to_owned()],
        };
        let note = |why| format!("what this run made may still be on the broker: {why}");
        self.conclusion.notes.extend(untidy.iter().map(note));
    }

    async fn outlast(&mut self, pools: &[usize]) {
        let mut is_hopeless = false;
        while self.has_vus(pools) {
            if !is_hopeless && self.look_for_outage() {
                is_hopeless = true;
                self.cut(
                    pools,
                    Ending { is_hopeless, ..Ending::new(Time::now(), self.closing.due + LAST_DRAIN, Then::Stop) },
                );
            }
            self.wait(Time::NEVER).await;
        }
        self.look_for_outage();
    }

    fn look_for_outage(&mut self) -> bool {
        self.closing.has_seen_outage |=
            self.shared.downtimes[Protocol::PubSub].is_down() || self.aggregator.is_unconfirmed();
        self.closing.has_seen_outage
    }

    /// A broker that answers is given the time that it needs.
    fn last_moment(&self) -> Time {
        if self.closing.has_seen_outage { self.closing.due + LAST_CHORE } else { Time::NEVER }
    }

    fn has_vus(&self, pools: &[usize]) -> bool {
        pools.iter().any(|pool| self.pools[*pool].muster.alive > 0) && !self.is_broken
    }

    /// For a pool that is already ending, this can only hasten it.
    fn cut(&mut self, pools: &[usize], ending: Ending) {
        for &pool in pools {
            self.pools[pool].has_ended = true;
            self.workers.order(Order::End { pool, ending });
        }
    }
}
