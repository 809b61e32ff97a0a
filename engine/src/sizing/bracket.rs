//! Which setting to try next: it closes in on the border between those that pass and those that fail.

use crate::model::{SearchTarget, Setting};

/// A rate is found to within this factor.
const RESOLUTION: f64 = 1.05;
const LOWEST_RATE: f64 = 0.1;

#[derive(Debug)]
pub struct Bracket {
    target: SearchTarget,
    bound: f64,
    /// Each setting with whether its latest trial passed.
    tried: Vec<(f64, bool)>,
    /// The setting at which the pool would be busy all the time.
    pub saturation: Option<f64>,
}

impl Bracket {
    pub fn new(target: SearchTarget, bound: f64) -> Self {
        Self { target, bound, tried: Vec::new(), saturation: None }
    }

    pub fn setting(&self, value: f64) -> Setting {
        match self.target {
            SearchTarget::Pool => Setting::Vus(value as u32),
            SearchTarget::Rate => Setting::Rate(value),
        }
    }

    pub fn note(&mut self, value: f64, passed: bool) {
        self.tried.retain(|(tried, _)| *tried != value);
        self.tried.push((value, passed));
    }

    /// Larger is harder: a smaller pool, or a higher rate.
    fn hardness(&self, value: f64) -> f64 {
        if self.target == SearchTarget::Pool { -value } else { value }
    }

    /// The easiest setting that failed.
    pub fn failed(&self) -> Option<f64> {
        let failures = self.tried.iter().filter(|(_, passed)| !passed).map(|(value, _)| *value);
        failures.min_by(|a, b| self.hardness(*a).total_cmp(&self.hardness(*b)))
    }

    /// The hardest setting that passed, and is easier than every failure.
    pub fn passed(&self) -> Option<f64> {
        let border = self.failed().map_or(f64::INFINITY, |failed| self.hardness(failed));
        let passes = self.tried.iter().map(|(value, _)| *value).filter(|value| self.hardness(*value) < border);
        passes.max_by(|a, b| self.hardness(*a).total_cmp(&self.hardness(*b)))
    }

    /// `None` when the border is found, or a bound is reached.
    pub fn next(&self) -> Option<f64> {
        match self.target {
            SearchTarget::Pool => self.next_size(),
            SearchTarget::Rate => self.next_rate(),
        }
    }

    /// Upward from break-even in growing steps, as answers lie near it; then by halves.
    fn next_size(&self) -> Option<f64> {
        let (failed, passed) = (self.failed().unwrap_or(0.0), self.passed());
        let highest = passed.map_or(self.bound, |passed| passed - 1.0);
        let estimate = self.saturation.map_or(0.0, |saturation| (saturation * 1.01).floor());
        let floor = failed.max(estimate);
        let galloped = floor + (failed - estimate).max(estimate / 16.0).max(1.0).floor();
        let next = match passed {
            // The estimate was too high.
            Some(passed) if passed <= estimate => (failed + passed) / 2.0,
            Some(passed) => galloped.min((floor + passed) / 2.0),
            None => galloped,
        };
        (failed < highest).then(|| next.floor().clamp(failed + 1.0, highest))
    }

    fn next_rate(&self) -> Option<f64> {
        let ceiling =
            self.saturation.map(rounded).filter(|ceiling| self.passed().is_none_or(|passed| *ceiling > passed));
        let next = match (self.passed(), self.failed()) {
            (Some(passed), Some(failed)) if failed / passed <= RESOLUTION => return None,
            (Some(passed), failed) => match failed.into_iter().chain(ceiling).reduce(f64::min) {
                Some(above) if above / passed <= RESOLUTION => above,
                Some(above) => (passed.max(above * 0.6) * above).sqrt(),
                None => passed * 4.0,
            },
            (None, failed) => {
                let below = failed?.min(ceiling.unwrap_or(f64::INFINITY));
                below * if ceiling.is_some_and(|ceiling| below > ceiling * 0.5) { 0.75 } else { 0.25 }
            }
        };
        Some(rounded(next).min(self.bound))
            .filter(|next| *next >= LOWEST_RATE && self.tried.iter().all(|(it, _)| it != next))
    }
}

/// To three significant figures.
fn rounded(rate: f64) -> f64 {
    format!("{rate:.2e}").parse().unwrap_or(rate)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn close_in(mut bracket: Bracket, first: f64, passes: impl Fn(f64) -> bool) -> (Option<f64>, Option<f64>, usize) {
        let mut next = Some(first);
        while let Some(value) = next {
            bracket.note(value, passes(value));
            next = bracket.next();
        }
        (bracket.passed(), bracket.failed(), bracket.tried.len())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_finds_the_smallest_pool_whatever_the_estimate(answer in 1..1200_u32, first in 1..1000_u32, guess in prop::option::of(0.1..1500.0)) {
            let bracket = Bracket { saturation: guess, ..Bracket::new(SearchTarget::Pool, 1000.0) };
            let (passed, failed, trials) = close_in(bracket, first.into(), |size| size >= answer.into());
            prop_assert_eq!(passed, Some(f64::from(answer)).filter(|answer| *answer <= 1000.0));
            prop_assert_eq!(failed, Some(f64::from(answer - 1).min(1000.0)).filter(|failed| *failed > 0.0));
            prop_assert!(trials <= 24, "{trials} trials");
        }

        #[test]
        fn it_finds_the_highest_rate_within_five_percent(answer in 1.0..1e6_f64, first in 1..10_000_u32, guess in prop::option::of(0.3..9.0_f64)) {
            let bracket = Bracket { saturation: guess.map(|guess| guess * answer), ..Bracket::new(SearchTarget::Rate, 1e9) };
            let (passed, failed, trials) = close_in(bracket, first.into(), |rate| rate <= answer);
            prop_assert!(passed.unwrap() <= answer && failed.unwrap() <= passed.unwrap() * RESOLUTION);
            prop_assert!(trials <= 24, "{trials} trials");
        }
    }
}
