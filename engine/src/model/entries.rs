//! The counts behind a flow's ledger, and how they balance: in one process, or over the shards of a run.

use serde::{Deserialize, Serialize};

use super::{Flow, Metric, names};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub pooling: Pooling,
    /// `None` if the plan cannot tell which messages the flow should get.
    pub sent: Option<Sent>,
    /// How many subscribers get each message, if that has never changed.
    pub copies: Option<u64>,
    /// Without stamps, another publisher's messages could make up for lost ones.
    pub knows_its_losses: bool,
    pub has_members: bool,
    pub handled: u64,
    pub rejected: u64,
    pub dropped: u64,
    /// In the members' hands and inboxes, now or when they gave up.
    pub held: u64,
    /// Thrown away between the trials of a search.
    pub discarded: u64,
    /// On the broker, for a group that pulls.
    pub pending: Option<u64>,
    pub redelivered: u64,
    pub foreign: Option<u64>,
    pub idle_members: u32,
    pub settled: Settled,
}

/// Whose messages a shard's subscribers get.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pooling {
    /// Its own.
    #[default]
    None,
    /// Some of every shard's.
    Group,
    /// All of every shard's.
    FanOut,
}

/// The two differ by what was refused, and by what was never confirmed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub queued: u64,
    pub published: u64,
}

/// The messages whose fate was known when the measurement began.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Settled {
    pub taken: u64,
    pub dropped: u64,
    pub lost: u64,
}

/// Counts that come from a file may be anything.
pub(crate) fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

impl Entries {
    /// What should have arrived: each message, once for each subscriber.
    fn owed(&self) -> Option<Sent> {
        let (Sent { queued, published }, copies) =
            self.sent.zip(self.copies).filter(|_| self.pooling == Pooling::None)?;
        Some(Sent { queued: queued.saturating_mul(copies), published: published.saturating_mul(copies) })
    }

    /// With the `repeats` that a census has found taken out of those handled.
    pub fn less_repeats(self, repeats: Option<u64>) -> Self {
        let repeats = repeats.unwrap_or(0).min(self.handled);
        Self { handled: self.handled - repeats, redelivered: self.redelivered.saturating_add(repeats), ..self }
    }

    /// The flow's figures, with whatever is neither handled nor queued as `lost`.
    pub fn balance(&self) -> Flow {
        let Self { handled, rejected, dropped, held, discarded, foreign, idle_members, .. } = *self;
        let (owed, seen) = (self.owed(), total([handled, rejected, dropped, held, discarded]));
        let exact = owed.filter(|_| self.knows_its_losses);
        // The broker's count has others' messages too, and may be a moment old.
        let pending = self.pending.unwrap_or(0).min(exact.map_or(u64::MAX, |it| it.published.saturating_sub(seen)));
        let seen = seen.saturating_add(pending);
        // A message whose confirmation never came was published after all, if it arrived.
        let expected = exact.map(|Sent { queued, published }| seen.clamp(published, queued.max(published)));
        let excess = expected.map(|expected| seen.saturating_sub(expected).min(handled));
        Flow {
            expected: expected.or(owed.map(|owed| owed.published)),
            handled: handled - excess.unwrap_or(0),
            rejected,
            dropped,
            unfinished: total([held, discarded, pending]),
            lost: expected.map(|expected| expected.saturating_sub(seen)),
            duplicates: excess.map(|excess| excess.saturating_add(self.redelivered)),
            idle_members,
            foreign,
            ..Flow::default()
        }
    }

    /// The part of `flow` that metrics and gates go by: without what was settled before the measurement, and without
    /// what a search threw away.
    pub fn measured(&self, flow: &Flow) -> Flow {
        let Settled { taken, dropped, lost } = self.settled;
        Flow {
            expected: flow.expected.map(|all| all.saturating_sub(total([taken, dropped, lost, self.discarded]))),
            dropped: flow.dropped.saturating_sub(dropped),
            unfinished: flow.unfinished.saturating_sub(self.discarded),
            lost: flow.lost.map(|all| all.saturating_sub(lost)),
            ..flow.clone()
        }
    }

    /// Those of a whole run. Unless its shards ran `in_step`, messages may have been sent while nobody was listening.
    pub fn join(shards: &[Self], in_step: bool) -> Self {
        let (first, all) = (shards.first().copied().unwrap_or_default(), shards.iter());
        let sum = |count: fn(&Self) -> u64| total(all.clone().map(count));
        let known =
            |count: &dyn Fn(&Self) -> Option<u64>| all.clone().map(count).collect::<Option<Vec<_>>>().map(total);
        let sent = |shard: &Self| if first.pooling == Pooling::None { shard.owed() } else { shard.sent };
        let (queued, published) = (known(&|it| Some(sent(it)?.queued)), known(&|it| Some(sent(it)?.published)));
        Self {
            pooling: Pooling::None,
            sent: queued.zip(published).map(|(queued, published)| Sent { queued, published }),
            copies: match first.pooling {
                Pooling::None => Some(1),
                Pooling::Group => (in_step || all.clone().all(|shard| shard.has_members)).then_some(1),
                Pooling::FanOut => known(&|it| it.copies).filter(|_| in_step),
            },
            knows_its_losses: first.knows_its_losses,
            has_members: true,
            handled: sum(|it| it.handled),
            rejected: sum(|it| it.rejected),
            dropped: sum(|it| it.dropped),
            held: sum(|it| it.held),
            discarded: sum(|it| it.discarded),
            // They all read one queue, which at the end only shrinks.
            pending: all.clone().filter(|shard| shard.has_members).filter_map(|shard| shard.pending).min(),
            redelivered: sum(|it| it.redelivered),
            foreign: known(&|it| it.foreign),
            idle_members: all.clone().fold(0, |idle, shard| shard.idle_members.saturating_add(idle)),
            settled: Settled {
                taken: sum(|it| it.settled.taken),
                dropped: sum(|it| it.settled.dropped),
                lost: sum(|it| it.settled.lost),
            },
        }
    }
}

/// One of the two metrics that come from the ledger, over the flows whose losses are known; `None` if there are none.
pub(crate) fn ledger_metric<'f>(
    name: &str,
    flows: impl Iterator<Item = &'f Flow>,
    is_final: bool,
    seconds: f64,
) -> Option<Metric> {
    let known = flows.filter_map(|flow| {
        Some([flow.expected?, flow.lost?, total([flow.dropped, if is_final { flow.unfinished } else { 0 }])])
    });
    let [expected, lost, given_up] = known.reduce(|sum, flow| [0, 1, 2].map(|at| total([sum[at], flow[at]])))?;
    Some(match name {
        names::LOST => Metric::counter(lost, lost as f64, seconds),
        _ => Metric::share(total([lost, given_up]).min(expected), expected),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shard(pooling: Pooling, published: u64, copies: u64, handled: u64) -> Entries {
        let (sent, copies) = (Some(Sent { queued: published, published }), Some(copies));
        Entries { pooling, sent, copies, handled, knows_its_losses: true, has_members: true, ..Entries::default() }
    }

    fn joined(shards: &[Entries], in_step: bool) -> (Option<u64>, u64, Option<u64>) {
        let Flow { expected, unfinished, lost, .. } = Entries::join(shards, in_step).balance();
        (expected, unfinished, lost)
    }

    #[test]
    fn what_one_shard_sent_and_another_handled_is_not_lost() {
        let group = [shard(Pooling::Group, 100, 1, 10), shard(Pooling::Group, 20, 1, 107)];
        assert_eq!((group[0].balance().lost, joined(&group, true)), (None, (Some(120), 0, Some(3))));
        let fan_out = [shard(Pooling::FanOut, 100, 2, 240), shard(Pooling::FanOut, 20, 1, 119)];
        assert_eq!(joined(&fan_out, true), (Some(360), 0, Some(1)));
        let apart = [shard(Pooling::None, 100, 2, 200), shard(Pooling::None, 20, 1, 20)];
        assert_eq!(joined(&apart, false), (Some(220), 0, Some(0)));
    }

    #[test]
    fn a_shared_queue_counts_once_and_nothing_is_lost_for_want_of_a_listener() {
        let waiting = |pending| Entries { pending: Some(pending), ..shard(Pooling::Group, 50, 1, 30) };
        let memberless = Entries { has_members: false, pending: Some(0), ..shard(Pooling::Group, 0, 1, 0) };
        assert_eq!(joined(&[waiting(35), waiting(30), memberless], true), (Some(100), 30, Some(10)));
        assert_eq!(joined(&[waiting(35), memberless], false).2, None);
        assert_eq!(joined(&[shard(Pooling::FanOut, 10, 1, 5); 2], false).2, None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_expected_message_is_accounted_for_once(shards in prop::collection::vec(prop::array::uniform6(0..50_u64), 1..4)) {
            let entries = |[published, handled, rejected, dropped, held, pending]: [u64; 6]| Entries {
                rejected, dropped, held, pending: Some(pending),
                ..shard(Pooling::Group, published + rejected + dropped + held, 1, handled)
            };
            let flow = Entries::join(&shards.into_iter().map(entries).collect::<Vec<_>>(), true).balance();
            let parts = [flow.handled, flow.rejected, flow.dropped, flow.unfinished, flow.lost.unwrap()];
            prop_assert_eq!(flow.expected, Some(total(parts)));
        }
    }
}
