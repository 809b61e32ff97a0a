//! Whether one figure has got worse.

use std::fmt::{self, Display, Formatter};

use perfscale_engine::model::units::Unit;

pub struct Row {
    /// `latency`, `throughput`, `failure rate` or `capacity`.
    pub aspect: &'static str,
    pub name: String,
    pub unit: Unit,
    /// The old and the new. `None` is no data.
    pub values: [Option<f64>; 2],
    pub is_more_better: bool,
    /// A difference up to this is too small to matter. It is infinite for a figure from too few samples.
    pub floor: f64,
    /// How far apart chance alone could put the two.
    pub noise: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Same,
    TooSmall,
    TooFewSamples,
    WithinNoise,
    Better,
    Worse,
}

impl Row {
    pub fn finding(&self, tolerance: f64) -> Finding {
        let (old, new) = match self.values {
            [Some(old), Some(new)] => (old, new),
            // A figure must not pass by going missing.
            [Some(_), None] => return Finding::Worse,
            [None, _] => return Finding::Same,
        };
        let (difference, allowed) = ((new - old).abs(), tolerance * old);
        // 1.1 is a hair more than a tenth above 1.
        if difference <= allowed * (1.0 + 1e-9) {
            Finding::Same
        } else if self.floor.is_infinite() {
            Finding::TooFewSamples
        } else if difference <= self.floor {
            Finding::TooSmall
        } else if difference <= allowed + self.noise {
            Finding::WithinNoise
        } else if (new > old) == self.is_more_better {
            Finding::Better
        } else {
            Finding::Worse
        }
    }

    pub fn shown(&self) -> [String; 2] {
        self.values.map(|value| value.map_or_else(|| "no data".to_owned(), |value| self.unit.format(value)))
    }

    pub fn change(&self) -> String {
        match self.values {
            [Some(old), Some(new)] if old > 0.0 && new >= 10.0 * old => format!("{:.0}×", new / old),
            [Some(old), Some(new)] if old > 0.0 => format!("{:+.1}%", (new / old - 1.0) * 100.0),
            _ => String::new(),
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Same => "",
            Self::TooSmall => "too small to matter",
            Self::TooFewSamples => "too few samples to tell",
            Self::WithinNoise => "within noise",
            Self::Better => "✓ better",
            Self::Worse => "✗ worse",
        })
    }
}

/// The standard error of the mean of `series`. Going by the steps between neighbours keeps a ramp from passing for noise.
pub fn standard_error(series: &[f64]) -> f64 {
    let steps = series.array_windows().map(|[earlier, later]| (later - earlier).powi(2));
    let pairs = series.len().saturating_sub(1).max(1) as f64;
    (steps.sum::<f64>() / (2.0 * pairs) / series.len().max(1) as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn finding(old: f64, new: f64, is_more_better: bool, floor: f64, noise: f64) -> Finding {
        let (aspect, name, unit, values) = ("", String::new(), Unit::Ms, [Some(old), Some(new)]);
        Row { aspect, name, unit, values, is_more_better, floor, noise }.finding(0.1)
    }

    #[test]
    fn a_regression_clears_the_tolerance_the_floor_and_the_noise() {
        assert_eq!(finding(100.0, 110.0, false, 1.0, 0.0), Finding::Same);
        assert_eq!(finding(100.0, 110.1, false, 1.0, 0.0), Finding::Worse);
        assert_eq!(finding(100.0, 114.0, false, 1.0, 5.0), Finding::WithinNoise);
        assert_eq!(finding(0.2, 0.9, false, 1.0, 0.0), Finding::TooSmall);
        assert_eq!(finding(100.0, 89.0, true, 0.0, 0.0), Finding::Worse);
        assert_eq!(finding(100.0, 89.0, false, 0.0, 0.0), Finding::Better);
        assert_eq!(finding(0.0, 0.01, false, 0.001, 0.0), Finding::Worse);
    }

    #[test]
    fn a_ramp_is_no_noise() {
        let ramp: Vec<_> = (0..100).map(f64::from).collect();
        let jitter: Vec<_> = (0..100).map(|second| f64::from(second % 2 * 100)).collect();
        assert!(standard_error(&ramp) < 0.1 && standard_error(&jitter) > 5.0);
        assert_eq!([standard_error(&[]), standard_error(&[7.0])], [0.0; 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_figure_equals_itself_and_worse_never_mends(old in 0.0..1e3_f64, more in 0.0..1e3_f64, yet_more in 0.0..1e3, slack in 0.0..99.0) {
            prop_assert_eq!(finding(old, old, false, slack, slack), Finding::Same);
            let is_worse = |new| finding(old, new, false, slack, slack) == Finding::Worse;
            prop_assert!(!is_worse(old + more) || is_worse(old + more + yet_more));
            prop_assert!(!is_worse((old - more).max(0.0)));
        }
    }
}
