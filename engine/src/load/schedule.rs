//! When each iteration of a paced scenario is due: a pure function of its number, so that lateness never adds up.

use std::time::Duration;

use super::{Share, Stages};
use crate::message::Time;

#[derive(Debug, Clone)]
pub enum Rate {
    /// Iterations a second.
    Steady(f64),
    Ramped(Stages),
}

impl Rate {
    pub fn at(&self, elapsed: Duration) -> f64 {
        match self {
            Self::Steady(rate) => *rate,
            Self::Ramped(stages) => stages.level_at(elapsed),
        }
    }

    fn count_by(&self, elapsed: Duration) -> f64 {
        match self {
            Self::Steady(rate) => rate * elapsed.as_secs_f64(),
            Self::Ramped(stages) => stages.area_by(elapsed),
        }
    }

    /// In seconds, which may be infinite.
    #[inline]
    fn time_of(&self, count: f64) -> f64 {
        match self {
            Self::Steady(rate) => count / rate,
            Self::Ramped(stages) => stages.seconds_to_cover(count),
        }
    }
}

/// A rate from one moment to another.
#[derive(Debug, Clone)]
pub struct Timetable {
    pub rate: Rate,
    /// The seed of the gaps, if they are drawn at random.
    pub poisson: Option<u64>,
    pub start: Time,
    pub until: Time,
    /// How many gaps after `start` the first iteration comes.
    pub phase: f64,
    /// How many VUs take turns.
    pub vus: u32,
}

/// The turns of one thread's VUs. Threads need not consult one another: together their schedules are the timetable.
#[derive(Debug)]
pub struct Schedule {
    timetable: Timetable,
    share: Share,
    seats: u64,
    random: Option<fastrand::Rng>,
    taken: u64,
    /// How many of the whole scenario's iterations come before the next of ours.
    position: f64,
    due: Time,
}

impl Schedule {
    pub fn new(timetable: Timetable, share: Share) -> Self {
        let seats = share.seats(timetable.vus) as u64;
        let random = timetable.poisson.map(|seed| fastrand::Rng::with_seed(seed ^ u64::from(share.number(0))).fork());
        let mut schedule =
            Self { position: timetable.phase, timetable, share, seats, random, taken: 0, due: Time::NEVER };
        if seats > 0 {
            schedule.find_next();
        }
        schedule
    }

    /// [`Time::NEVER`] once there are no more.
    #[inline]
    pub fn due(&self) -> Time {
        self.due
    }

    #[inline]
    pub fn advance(&mut self) {
        self.taken += 1;
        self.find_next();
    }

    #[inline]
    fn find_next(&mut self) {
        let Timetable { rate, start, until, phase, vus, .. } = &self.timetable;
        self.position = match &mut self.random {
            // Independent Poisson processes add up to one.
            Some(random) => self.position - (1.0 - random.f64()).ln() * f64::from(*vus) / self.seats as f64,
            None => {
                let (round, seat) = (self.taken / self.seats, self.taken % self.seats);
                (round * u64::from(*vus) + u64::from(self.share.number(seat as usize) - 1)) as f64 + phase
            }
        };
        let due = Time(start.0.saturating_add((rate.time_of(self.position) * 1e9).round() as u64));
        self.due = if due < *until { due } else { Time::NEVER };
    }

    /// How many iterations are due before `now` and not taken. With random gaps, how many that is on average.
    pub fn owed(&self, now: Time) -> u64 {
        if self.due >= now {
            return 0;
        }
        let Timetable { rate, start, until, phase, vus, .. } = &self.timetable;
        let (count, vus) = (rate.count_by(now.min(*until).since(*start)), u64::from(*vus));
        if self.random.is_some() {
            return 1 + ((count - self.position) * self.seats as f64 / vus as f64) as u64;
        }
        let all = (count - phase - 1e-6).ceil() as u64;
        (all / vus * self.seats + self.share.seats((all % vus) as u32) as u64).saturating_sub(self.taken)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::load::Stage;

    fn timetable(rate: Rate, seconds: u64, vus: u32) -> Timetable {
        Timetable { rate, poisson: None, start: Time(0), until: Time(seconds * 1_000_000_000), phase: 0.0, vus }
    }

    fn due_times(timetable: &Timetable, threads: usize) -> Vec<u64> {
        let mut times = Vec::new();
        for mut schedule in (0..threads).map(|offset| Schedule::new(timetable.clone(), Share::new(offset, threads))) {
            while schedule.due() != Time::NEVER {
                times.push(schedule.due().0);
                schedule.advance();
            }
        }
        times.sort_unstable();
        times
    }

    #[test]
    fn a_ramp_starts_as_many_as_the_area_under_it() {
        let stages =
            [(10, 100.0), (5, 100.0), (10, 0.0)].map(|(s, target)| Stage { duration: Duration::from_secs(s), target });
        let times = due_times(&Timetable { phase: 0.5, ..timetable(Rate::Ramped(Stages(stages.into())), 99, 3) }, 2);
        let by = |seconds: u64| times.partition_point(|time| *time < seconds * 1_000_000_000);
        assert_eq!([5, 10, 15, 20, 99].map(by), [125, 500, 1000, 1375, 1500]);
    }

    #[test]
    fn random_gaps_are_exponential() {
        let times = due_times(&Timetable { poisson: Some(1), ..timetable(Rate::Steady(1000.0), 100, 3) }, 2);
        let longer_than_mean = times.array_windows().filter(|&[earlier, later]| later - earlier > 1_000_000).count();
        assert!(times.len().abs_diff(100_000) < 1000, "{}", times.len());
        assert!((longer_than_mean as f64 / times.len() as f64 - (-1.0_f64).exp()).abs() < 0.01);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn threads_together_keep_an_even_pace(rate in 1..300_u64, vus in 1..20_u32, threads in 1..5_usize) {
            let times = due_times(&timetable(Rate::Steady(rate as f64), 3, vus), threads);
            prop_assert_eq!(times.len() as u64, 3 * rate);
            prop_assert!(times.iter().zip(0..).all(|(time, number)| time.abs_diff(number * 1_000_000_000 / rate) <= 1));
        }

        #[test]
        fn what_is_owed_is_what_would_be_taken(rate in 1..300_u32, vus in 1..9_u32, offset in 0..3_usize, now in 0..4000_u64) {
            let mut schedule = Schedule::new(timetable(Rate::Steady(rate.into()), 3, vus), Share::new(offset, 3));
            let now = Time(now * 1_000_000);
            for left in (0..=schedule.owed(now)).rev() {
                prop_assert_eq!((schedule.owed(now), schedule.due() < now), (left, left > 0));
                if left > 0 {
                    schedule.advance();
                }
            }
        }
    }
}
