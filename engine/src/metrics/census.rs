//! One step's side of a [`Census`](crate::model::Census), as all the threads count it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::message::Stamp;
use crate::model::Bins;

/// Costs nothing unless the plan opens it.
#[derive(Debug, Default)]
pub struct CensusTaker(OnceLock<Box<[AtomicU32]>>);

impl CensusTaker {
    pub fn open(&self) {
        self.0.get_or_init(|| (0..Bins::COUNT).map(|_| AtomicU32::new(0)).collect());
    }

    pub fn is_open(&self) -> bool {
        self.0.get().is_some()
    }

    #[inline]
    pub fn count(&self, stamp: &Stamp) {
        self.0.get().map(|bins| bins[bin_of(stamp)].fetch_add(1, Relaxed));
    }

    pub(crate) fn read(&self) -> Bins {
        Bins::new(|bin| self.0.get().map_or(0, |bins| bins[bin].load(Relaxed).into()))
    }
}

/// The same on every machine. Multiplying by the golden ratio keeps a sender's consecutive messages far apart.
fn bin_of(stamp: &Stamp) -> usize {
    let number = stamp.seq.wrapping_add(u64::from(stamp.sender.vu) << 32);
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - Bins::COUNT.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Census;

    fn bins(numbers: impl Iterator<Item = u64>) -> Bins {
        let taker = CensusTaker::default();
        taker.open();
        numbers.for_each(|seq| taker.count(&Stamp { seq, ..Stamp::default() }));
        taker.read()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn repeats_are_found_whatever_is_lost(arrivals in prop::collection::vec(0..4_u64, 0..1000), copies in 1..3_u64) {
            let numbers = || 0..arrivals.len() as u64;
            let handled = numbers().flat_map(|seq| (0..arrivals[seq as usize]).map(move |_| seq));
            let shards = [0, 1].map(|shard| Census {
                sent: bins(numbers().filter(|seq| seq % 2 == shard)),
                handled: bins(handled.clone().skip(shard as usize).step_by(2)),
            });
            let stored: Vec<Census> = serde_json::from_str(&serde_json::to_string(&shards).unwrap()).unwrap();
            let repeats: u64 = arrivals.iter().map(|times| times.saturating_sub(copies)).sum();
            prop_assert_eq!(Census::join(stored.iter()).repeats(copies), repeats);
        }
    }
}
