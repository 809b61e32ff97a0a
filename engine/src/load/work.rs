//! The simulated cost of handling one message.

use std::fmt;
use std::time::Duration;

use crate::model::{limits, units};
use crate::spec::{Key, Node, Problem, keys};

/// How many standard deviations above the median the 99th percentile of a normal distribution lies.
const Z_99: f64 = 2.326_347_874;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    Fixed(Duration),
    Uniform { min: Duration, max: Duration },
    Exponential { mean: Duration },
    LogNormal { p50: Duration, p99: Duration },
}

impl Work {
    pub const KEYS: &[Key] = keys! {
        "min": Duration, "With `max`: uniform";
        "max": Duration, "With `min`: uniform";
        "mean": Duration, "Exponential";
        "p50": Duration, "With `p99`: log-normal";
        "p99": Duration, "With `p50`: log-normal";
    };

    pub fn read(node: &Node) -> Result<Self, Problem> {
        if node.entries().is_err() {
            return time(node).map(Self::Fixed);
        }
        let fields = node.fields(Self::KEYS)?;
        let [min, max, mean, p50, p99] = std::array::from_fn(|index| fields.read(Self::KEYS[index].name, time));
        match (min?, max?, mean?, p50?, p99?) {
            (Some(min), Some(max), None, None, None) if min <= max => Ok(Self::Uniform { min, max }),
            (None, None, Some(mean), None, None) => Ok(Self::Exponential { mean }),
            (None, None, None, Some(p50), Some(p99)) if p50 <= p99 && !p50.is_zero() => {
                Ok(Self::LogNormal { p50, p99 })
            }
            _ => Err(node
                .problem("this is no distribution of times")
                .hint("give `{min: 2ms, max: 8ms}`, `{mean: 5ms}` or `{p50: 5ms, p99: 40ms}`, the smaller first")),
        }
    }

    #[inline]
    pub fn draw(self, random: &mut fastrand::Rng) -> Duration {
        let mut exponential = || -(1.0 - random.f64()).ln();
        let seconds = match self {
            Self::Fixed(time) => return time,
            Self::Uniform { min, max } => min.as_secs_f64() + (max - min).as_secs_f64() * random.f64(),
            Self::Exponential { mean } => mean.as_secs_f64() * exponential(),
            Self::LogNormal { p50, p99 } => {
                // Box and Muller's transform.
                let normal = (2.0 * exponential()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
                p50.as_secs_f64() * p99.div_duration_f64(p50).powf(normal / Z_99)
            }
        };
        Duration::from_secs_f64(seconds.min(limits::RUN.as_secs_f64()))
    }
}

/// A bare `5` would be five seconds, where nearly everyone means milliseconds.
fn time(node: &Node) -> Result<Duration, Problem> {
    match node.text()?.trim().parse::<f64>() {
        Ok(bare) if bare != 0.0 => {
            Err(node.problem("this time needs a unit").hint(format!("write `{bare}ms` or `{bare}s`")))
        }
        _ => node.duration(),
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = units::duration;
        match *self {
            Self::Fixed(fixed) => f.write_str(&time(fixed)),
            Self::Uniform { min, max } => write!(f, "{} to {}", time(min), time(max)),
            Self::Exponential { mean } => write!(f, "mean {}", time(mean)),
            Self::LogNormal { p50, p99 } => write!(f, "p50 {}, p99 {}", time(p50), time(p99)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distribution_has_the_percentiles_that_it_was_given() {
        let ms = Duration::from_millis;
        for (work, expected) in [
            (Work::Uniform { min: ms(2), max: ms(8) }, [5.0, 7.94]),
            (Work::Exponential { mean: ms(10) }, [6.93, 46.05]),
            (Work::LogNormal { p50: ms(5), p99: ms(40) }, [5.0, 40.0]),
        ] {
            let mut random = fastrand::Rng::with_seed(1);
            let mut drawn: Vec<_> = (0..200_000).map(|_| work.draw(&mut random)).collect();
            drawn.sort_unstable();
            for (rank, expected) in [100_000, 198_000].into_iter().zip(expected) {
                assert!((drawn[rank].as_secs_f64() * 1e3 / expected - 1.0).abs() < 0.02, "{work}: {:?}", drawn[rank]);
            }
        }
    }
}
