//! One shard's part of a scenario's load.

use std::time::Duration;

use super::{Load, Rate, Size, Stage, Stages, Tickets};
use crate::model::Shard;

/// Shards need not consult one another: together their parts are the whole.
#[derive(Debug, Clone, Default)]
pub struct Part {
    pub whole: Load,
    pub shard: Shard,
}

impl Part {
    pub fn load(&self) -> Load {
        let Self { whole, shard } = self;
        let size = match &whole.size {
            Size::Ramped(stages, _) => Size::Ramped(stages.clone(), *shard),
            // Every shard needs a VU to take its part of the rate.
            Size::Fixed(vus) if whole.rate.is_some() => {
                Size::Fixed(shard.part_of(vus.next_multiple_of(shard.count()).min(whole.max_vus)))
            }
            Size::Fixed(vus) => Size::Fixed(shard.part_of(*vus)),
        };
        let part_of = |rate: f64| if shard.index() < self.takers() { rate / f64::from(self.takers()) } else { 0.0 };
        let rate = whole.rate.as_ref().map(|rate| match rate {
            Rate::Steady(rate) => Rate::Steady(part_of(*rate)),
            Rate::Ramped(Stages(stages)) => {
                Rate::Ramped(Stages(stages.iter().map(|it| Stage { target: part_of(it.target), ..*it }).collect()))
            }
        });
        let iterations = self.tickets().left();
        Load { size, rate, iterations, max_vus: shard.part_of(whole.max_vus), ..*whole }
    }

    pub fn tickets(&self) -> Tickets {
        let first_vus = self.whole.size.at(Duration::ZERO);
        let is_even = self.shard != Shard::WHOLE && self.whole.rate.is_some();
        let lanes = if is_even || first_vus == 0 { self.takers() } else { first_vus };
        Tickets::new(self.whole.iterations, lanes, self.shard)
    }

    /// The `${vu}` of the VU that has this number in the shard. Both count from 1.
    pub fn vu(&self, number: u32) -> u32 {
        self.shard.nth(number - 1) + 1
    }

    /// Where its first paced iteration falls, in its own gaps, if the whole's falls after `gaps` of the whole's.
    pub fn stagger(&self, gaps: f64) -> f64 {
        (gaps + f64::from(self.shard.index())) / f64::from(self.takers())
    }

    /// How many of the shards ever have a VU.
    fn takers(&self) -> u32 {
        let most = match &self.whole.size {
            Size::Ramped(stages, _) => stages.peak() as u32,
            Size::Fixed(_) if self.whole.rate.is_some() => self.whole.max_vus,
            Size::Fixed(vus) => *vus,
        };
        most.clamp(1, self.shard.count())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::load::{Block, Schedule, Share, Timetable};
    use crate::message::Time;

    fn parts(whole: &Load, count: u32) -> impl Iterator<Item = Part> {
        (0..count).map(move |index| Part { whole: whole.clone(), shard: Shard::new(index, count).unwrap() })
    }

    /// Each ticket, with the `${vu}` that gets it.
    fn dealt(whole: &Load, count: u32) -> Vec<(u64, u32)> {
        let mut all = Vec::new();
        for part in parts(whole, count) {
            let (tickets, load, before) = (part.tickets(), part.load(), all.len());
            for vu in (1..=load.size.at(Duration::ZERO)).map(|number| part.vu(number)) {
                all.extend(std::iter::from_fn(|| Some((tickets.next(vu, &Block::default())?, vu))));
            }
            assert_eq!(load.iterations, Some((all.len() - before) as u64));
        }
        all.sort_unstable();
        all
    }

    fn due_times(whole: &Load, count: u32, gaps: f64) -> Vec<u64> {
        let mut times = Vec::new();
        for part in parts(whole, count) {
            let (load, until, phase) = (part.load(), Time(3_000_000_000), part.stagger(gaps));
            let (rate, vus) = (load.rate.unwrap(), load.size.at(Duration::ZERO));
            let mut schedule =
                Schedule::new(Timetable { rate, poisson: None, start: Time(0), until, phase, vus }, Share::new(0, 1));
            while schedule.due() != Time::NEVER {
                times.push(schedule.due().0);
                schedule.advance();
            }
        }
        times.sort_unstable();
        times
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_vu_runs_the_iterations_that_it_would_unsharded(total in 1..99_u64, vus in 1..12_u32, count in 2..7_u32) {
            let whole = Load { size: Size::Fixed(vus), iterations: Some(total), ..Load::default() };
            prop_assert_eq!(dealt(&whole, count), dealt(&whole, 1));
        }

        #[test]
        fn a_paced_pool_runs_each_iteration_once(total in 1..99_u64, vus in 1..9_u32, spare in 0..9_u32, count in 2..7_u32) {
            let (size, rate) = (Size::Fixed(vus), Some(Rate::Steady(1.0)));
            let whole = Load { size, rate, iterations: Some(total), max_vus: vus + spare, ..Load::default() };
            prop_assert!(dealt(&whole, count).into_iter().map(|(ticket, _)| ticket).eq(0..total));
        }

        #[test]
        fn shards_together_keep_the_pace(rate in 1..300_u32, ramps: bool, max_vus in 1..9_u32, count in 2..7_u32) {
            let ramp = Rate::Ramped(Stages(vec![Stage { duration: Duration::from_secs(2), target: rate.into() }]));
            let (rate, gaps) = if ramps { (ramp, 0.5) } else { (Rate::Steady(rate.into()), 0.0) };
            let whole = Load { rate: Some(rate), max_vus, ..Load::default() };
            let (together, alone) = (due_times(&whole, count, gaps), due_times(&whole, 1, gaps));
            prop_assert!(together.len() == alone.len() && together.iter().zip(alone).all(|(it, due)| it.abs_diff(due) <= 1));
        }

        #[test]
        fn shards_together_follow_the_stages(target in 1..50_u32, at in 0..1200_u64, count in 2..7_u32) {
            let stages = Stages(vec![Stage { duration: Duration::from_secs(1), target: target.into() }]);
            let (whole, at) = (Load { size: Size::Ramped(stages, Shard::WHOLE), ..Load::default() }, Duration::from_millis(at));
            prop_assert_eq!(parts(&whole, count).map(|part| part.load().size.at(at)).sum::<u32>(), whole.size.at(at));
        }
    }
}
