//! Numbers the iterations of a scenario, each number once, without its threads meeting on every iteration.
//!
//! `${seq}` and every random value follow from an iteration's ticket.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::model::Shard;

const BLOCK: u64 = 1024;

#[derive(Debug)]
pub enum Tickets {
    /// Handed to threads a block at a time: the next block's first, and how far on the one after starts.
    Endless(AtomicU64, u64),
    Counted(Lanes),
}

/// The tickets that one thread has in hand.
#[derive(Debug, Default)]
pub struct Block {
    next: Cell<u64>,
    end: Cell<u64>,
}

/// Ticket `t` is in lane `t % lanes`, and each VU has a lane, so that a seeded run repeats exactly.
#[derive(Debug)]
pub struct Lanes {
    total: u64,
    lanes: Box<[Lane]>,
    /// Once the pool changes size, lanes and VUs no longer pair up, and a VU whose lane is empty helps with the others.
    shared: AtomicBool,
    /// Every lane before this one is empty.
    first_open: AtomicU64,
}

/// How many rounds it has had.
#[derive(Debug)]
#[repr(align(64))]
struct Lane(AtomicU64);

impl Tickets {
    /// Of the run's blocks or lanes, those that `shard` has.
    pub fn new(total: Option<u64>, lanes: u32, shard: Shard) -> Self {
        let [first, stride] = [shard.index(), shard.count()].map(|blocks| u64::from(blocks) * BLOCK);
        let Some(total) = total else { return Self::Endless(first.into(), stride) };
        let lane = |number| Lane(if shard.has(number) { 0 } else { total }.into());
        let lanes = (0..total.min(lanes.into()).max(1)).map(lane).collect();
        Self::Counted(Lanes { total, lanes, shared: AtomicBool::new(false), first_open: AtomicU64::new(0) })
    }

    /// The next ticket for the VU numbered `vu`, from 1.
    #[inline]
    pub fn next(&self, vu: u32, block: &Block) -> Option<u64> {
        match self {
            Self::Counted(lanes) => lanes.take(u64::from(vu) - 1).or_else(|| lanes.help()),
            Self::Endless(issued, stride) => {
                if block.next == block.end {
                    block.next.set(issued.fetch_add(*stride, Relaxed));
                    block.end.set(block.next.get() + BLOCK);
                }
                Some(block.next.replace(block.next.get() + 1))
            }
        }
    }

    /// Whether every iteration has been started.
    pub fn are_spent(&self) -> bool {
        let Self::Counted(counted) = self else { return false };
        counted.lanes.iter().zip(0..).all(|(Lane(round), lane)| counted.ticket(round.load(Relaxed), lane).is_none())
    }

    /// `None` if they never run out.
    pub fn left(&self) -> Option<u64> {
        let Self::Counted(counted) = self else { return None };
        let next =
            counted.lanes.iter().zip(0..).filter_map(|(Lane(round), at)| counted.ticket(round.load(Relaxed), at));
        Some(next.map(|ticket| (counted.total - ticket).div_ceil(counted.lanes.len() as u64)).sum())
    }

    /// To be called before the pool changes size.
    pub fn share(&self) {
        if let Self::Counted(lanes) = self {
            lanes.shared.store(true, Relaxed);
        }
    }
}

impl Lanes {
    #[inline]
    fn take(&self, lane: u64) -> Option<u64> {
        self.ticket(self.lanes.get(lane as usize)?.0.fetch_add(1, Relaxed), lane)
    }

    #[inline]
    fn ticket(&self, round: u64, lane: u64) -> Option<u64> {
        Some(round.saturating_mul(self.lanes.len() as u64).saturating_add(lane)).filter(|ticket| *ticket < self.total)
    }

    fn help(&self) -> Option<u64> {
        if !self.shared.load(Relaxed) {
            return None;
        }
        (self.first_open.load(Relaxed)..self.lanes.len() as u64).find_map(|lane| {
            let ticket = self.take(lane);
            if ticket.is_none() {
                self.first_open.fetch_max(lane + 1, Relaxed);
            }
            ticket
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn one_vu_counts_without_gaps_and_threads_never_overlap() {
        let (tickets, block, other) = (Tickets::new(None, 1, Shard::WHOLE), Block::default(), Block::default());
        assert!((0..3 * BLOCK).all(|expected| tickets.next(1, &block) == Some(expected)));
        assert_eq!([tickets.next(2, &other), tickets.next(1, &block)], [Some(3 * BLOCK), Some(4 * BLOCK)]);
    }

    #[test]
    fn shards_never_overlap_either() {
        let first = |index| {
            let (tickets, block) = (Tickets::new(None, 1, Shard::new(index, 3).unwrap()), Block::default());
            (0..2 * BLOCK).filter_map(move |_| tickets.next(1, &block))
        };
        assert_eq!(std::collections::BTreeSet::from_iter((0..3).flat_map(first)).len() as u64, 6 * BLOCK);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_fixed_pool_splits_the_iterations_evenly(total in 1..200_u64, vus in 1..20_u32) {
            let (tickets, block) = (Tickets::new(Some(total), vus, Shard::WHOLE), Block::default());
            for vu in 1..=vus {
                let own: Vec<_> = std::iter::from_fn(|| tickets.next(vu, &block)).collect();
                prop_assert_eq!(own, (u64::from(vu) - 1..total).step_by(vus as usize).collect::<Vec<_>>());
            }
        }

        #[test]
        fn a_resized_pool_still_runs_each_once(total in 1..200_u64, vus in 1..20_u32, turns in prop::collection::vec(1..30_u32, 200)) {
            let (tickets, block) = (Tickets::new(Some(total), vus, Shard::WHOLE), Block::default());
            tickets.share();
            let mut taken: Vec<_> = turns.iter().filter_map(|vu| tickets.next(*vu, &block)).collect();
            taken.sort_unstable();
            prop_assert_eq!(taken, (0..total).collect::<Vec<_>>());
            prop_assert!(tickets.are_spent() && !Tickets::new(Some(total), vus, Shard::WHOLE).are_spent());
        }
    }
}
