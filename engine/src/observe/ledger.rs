//! Accounts for every message of each flow, warm-up included.

use std::collections::VecDeque;
use std::time::Duration;

use super::PoolNow;
use super::view::safe;
use crate::action::pubsub::Source;
use crate::metrics::{Interval, Split};
use crate::model::{Entries, Flow, Pooling, Sent, Settled};
use crate::plan::{Plan, PlannedFlow};

/// How long a message must have been missing before a live ledger calls it lost.
const OVERDUE: Duration = Duration::from_secs(2);
/// About as long as a message may be on its way at any moment.
const IN_FLIGHT: f64 = 0.02;

pub struct Ledger<'a> {
    plan: &'a Plan,
    /// Every counter since the run began.
    pub lifetime: Interval,
    accounts: Vec<Account>,
}

#[derive(Default, Clone)]
struct Account {
    /// With `pending`, which is the part that waits on the broker.
    backlog: u64,
    pending: u64,
    idle: u32,
    has_members: bool,
    peak_backlog: u64,
    /// How many subscribers get each message, if that has never changed.
    copies: Option<u64>,
    /// By its census, unless that can be read only with the other shards'.
    repeats: Option<u64>,
    /// Recent moments, with how many messages were expected and how many were missing.
    recent: VecDeque<(Duration, u64, u64)>,
    settled: Settled,
}

impl<'a> Ledger<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, lifetime: Interval::default(), accounts: vec![Account::default(); plan.flows.len()] }
    }

    /// `latest` must be the end of a report, which has the backlogs.
    pub fn update(&mut self, latest: &Interval, now: Duration, pools: &[PoolNow], is_under_load: bool) {
        for (index, flow) in self.plan.flows.iter().enumerate() {
            let (account, pool) = (&mut self.accounts[index], &pools[flow.pool]);
            account.pending = latest.count(flow.intake.counters.pending);
            account.backlog = latest.count(flow.intake.counters.backlog) + account.pending;
            if is_under_load {
                account.idle = latest.count(flow.intake.counters.idle) as u32;
            }
            account.has_members |= pool.vus > 0;
            account.peak_backlog = account.peak_backlog.max(account.backlog);
            account.copies =
                if flow.intake.group.is_some() { Some(1) } else { (!pool.was_resized).then_some(pool.vus.into()) };
            let own_copies = account.copies.filter(|_| flow.pooling == Pooling::None);
            account.repeats = own_copies.and_then(|copies| Some(flow.census()?.repeats(copies)));
            let Flow { expected, lost, .. } = self.balance(index);
            let Account { recent, settled, .. } = &mut self.accounts[index];
            // What turns up after all must not excuse a later loss.
            settled.lost = settled.lost.min(lost.unwrap_or(0));
            recent.push_back((now, expected.unwrap_or(0), lost.unwrap_or(0)));
            while recent.get(1).is_some_and(|(at, ..)| *at + OVERDUE <= now) || recent.len() > 64 {
                recent.pop_front();
            }
        }
    }

    pub fn backlog(&self, flow: usize) -> u64 {
        self.accounts[flow].backlog
    }

    pub fn idle(&self, flow: usize) -> u32 {
        self.accounts[flow].idle
    }

    pub fn whole_backlog(&self) -> u64 {
        self.accounts.iter().map(|account| account.backlog).sum()
    }

    /// `pending` is what came before the new measurement, and is not in `lifetime` yet.
    pub fn start_afresh(&mut self, pending: &Interval) {
        for (flow, account) in self.plan.flows.iter().zip(&mut self.accounts) {
            let (counters, count) =
                (&flow.intake.counters, |split| own(flow, split, &self.lifetime) + own(flow, split, pending));
            let taken = count(counters.handled) + count(counters.rejected);
            account.settled = Settled { taken, dropped: count(counters.dropped), lost: account.long_missing() };
        }
    }

    /// The part of `flows` that metrics and gates go by.
    pub fn measured(&self, flows: &[Flow]) -> Vec<Flow> {
        flows.iter().enumerate().map(|(index, flow)| self.entries(index).measured(flow)).collect()
    }

    /// How many messages have come for the flows, handled or not.
    pub fn arrivals(&self) -> u64 {
        let taken = |flow: &PlannedFlow| {
            let counters = &flow.intake.counters;
            [counters.handled, counters.rejected, counters.dropped].map(|split| own(flow, split, &self.lifetime))
        };
        self.plan.flows.iter().flat_map(taken).sum::<u64>() + self.whole_backlog()
    }

    pub fn peak_backlog(&self, flow: usize) -> u64 {
        self.accounts[flow].peak_backlog
    }

    pub fn both(&self, split: Split) -> u64 {
        split.both(&self.lifetime)
    }

    pub fn balance(&self, index: usize) -> Flow {
        self.entries(index).balance()
    }

    pub fn entries(&self, index: usize) -> Entries {
        let (flow, account) = (&self.plan.flows[index], &self.accounts[index]);
        let (counters, count) = (&flow.intake.counters, |counter| self.lifetime.count(counter));
        let splits = [counters.handled, counters.rejected, counters.dropped, counters.unfinished, counters.discarded];
        let [handled, rejected, dropped, unfinished, discarded] = splits.map(|split| own(flow, split, &self.lifetime));
        let sent = |senders: &Vec<Source>| Sent {
            queued: senders.iter().map(|sender| count(sender.counters.queued)).sum(),
            published: senders.iter().map(|sender| count(sender.counters.published)).sum(),
        };
        let entries = Entries {
            pooling: flow.pooling,
            sent: flow.senders.as_ref().map(sent),
            copies: account.copies,
            knows_its_losses: flow.knows_its_own || flow.intake.is_in_process,
            has_members: account.has_members,
            handled,
            rejected,
            dropped,
            held: unfinished + account.backlog - account.pending,
            discarded,
            pending: flow.intake.group.as_ref().is_some_and(|group| group.pulls).then_some(account.pending),
            redelivered: count(counters.duplicates),
            foreign: flow.knows_its_own.then(|| splits.iter().map(|split| count(split.others)).sum()),
            idle_members: account.idle,
            settled: account.settled,
        };
        entries.less_repeats(account.repeats)
    }

    /// After the drain the figures are final. Before, messages on their way are neither lost nor duplicates.
    pub fn flows(&self, is_final: bool) -> Vec<Flow> {
        let flow = |(index, planned): (usize, &PlannedFlow)| {
            let (pool, mut flow) = (&self.plan.pools[planned.pool], self.balance(index));
            if !is_final {
                flow.lost = flow.lost.map(|_| self.accounts[index].long_missing());
                let redelivered = self.lifetime.count(planned.intake.counters.duplicates);
                flow.handled += flow.duplicates.take().unwrap_or(0).saturating_sub(redelivered);
            }
            Flow {
                scenario: pool.name.clone(),
                step: safe(self.plan, &pool.steps[planned.step].label),
                subject: safe(self.plan, &planned.intake.subject),
                group: planned.intake.group.as_ref().map(|group| safe(self.plan, &group.name)),
                ..flow
            }
        };
        self.plan.flows.iter().enumerate().map(flow).collect()
    }
}

/// Those that this run sent, if the flow can tell; or else all.
fn own(flow: &PlannedFlow, split: Split, interval: &Interval) -> u64 {
    if flow.knows_its_own { interval.count(split.ours) } else { split.both(interval) }
}

impl Account {
    fn long_missing(&self) -> u64 {
        let (Some((from, earlier, _)), Some((until, later, _))) = (self.recent.front(), self.recent.back()) else {
            return 0;
        };
        let rate = later.saturating_sub(*earlier) as f64 / until.saturating_sub(*from).as_secs_f64().max(0.1);
        let least = self.recent.iter().map(|(_, _, missing)| *missing).min().unwrap_or(0);
        if least as f64 > rate * IN_FLIGHT + 1.0 { least } else { 0 }
    }
}
