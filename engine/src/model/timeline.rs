//! A whole run over time, in a bounded number of points.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// One second of the load, or in a long run several.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// When it ended, in time under load.
    pub at_s: f64,
    pub span_s: f64,
    /// Of all scenarios, at its end.
    pub vus: u64,
    /// The largest, at the end of any of its seconds. `None` in a run with no flow.
    pub backlog: Option<u64>,
    /// By counter.
    pub per_second: IndexMap<String, f64>,
    /// By histogram, for those with samples. Over several seconds, each is that of the worst.
    pub latency_ms: IndexMap<String, Percentiles>,
    pub failed_iterations: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Moment {
    /// The one that covers all of these, which follow one another.
    pub(crate) fn spanning(moments: &[Self]) -> Self {
        let mut all = moments.first().cloned().unwrap_or_default();
        moments.iter().skip(1).for_each(|next| all.extend(next));
        all
    }

    fn extend(&mut self, next: &Self) {
        let span_s = self.span_s + next.span_s;
        for (name, rate) in &mut self.per_second {
            *rate = (*rate * self.span_s + next.per_second.get(name).unwrap_or(&0.0) * next.span_s) / span_s;
        }
        self.note_worst(next);
        (self.at_s, self.span_s, self.vus, self.backlog) =
            (next.at_s, span_s, next.vus, self.backlog.max(next.backlog));
    }

    /// Takes in the failures of `other`, and those of its latencies that are worse.
    pub(crate) fn note_worst(&mut self, other: &Self) {
        for (name, other) in &other.latency_ms {
            let worst = self.latency_ms.entry(name.clone()).or_insert(*other);
            *worst = Percentiles {
                p50: worst.p50.max(other.p50),
                p95: worst.p95.max(other.p95),
                p99: worst.p99.max(other.p99),
            };
        }
        self.failed_iterations = self.failed_iterations.saturating_add(other.failed_iterations);
    }
}

/// When it is full, its moments are joined in pairs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Timeline {
    pub moments: Vec<Moment>,
    seconds: u64,
    halvings: u32,
}

impl Timeline {
    pub const MOST: usize = 300;

    pub fn add(&mut self, second: Moment) {
        let starts_moment = self.seconds.is_multiple_of(1 << self.halvings);
        self.seconds += 1;
        if let Some(last) = self.moments.last_mut().filter(|_| !starts_moment) {
            return last.extend(&second);
        }
        if self.moments.len() == Self::MOST {
            self.moments = self.moments.as_chunks::<2>().0.iter().map(|pair| Moment::spanning(pair)).collect();
            self.halvings += 1;
        }
        self.moments.push(second);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn it_stays_bounded_and_keeps_every_count_and_the_worst_time(counts in prop::collection::vec(0..1000_u32, 1..3000)) {
            let mut timeline = Timeline::default();
            for (second, count) in (1..).zip(&counts) {
                let (rate, time) = (f64::from(*count), Percentiles { p50: 0.0, p95: 0.0, p99: (*count).into() });
                let (per_second, latency_ms) = ([("n".to_owned(), rate)].into(), [("t".to_owned(), time)].into());
                timeline.add(Moment { at_s: second.into(), span_s: 1.0, per_second, latency_ms, ..Moment::default() });
            }
            let moments = &timeline.moments;
            prop_assert!((counts.len().min(150)..=300).contains(&moments.len()));
            prop_assert!(moments[..moments.len() - 1].iter().all(|moment| moment.span_s == moments[0].span_s));
            prop_assert_eq!(moments.last().map(|last| last.at_s), Some(counts.len() as f64));
            let total: f64 = moments.iter().map(|moment| moment.per_second["n"] * moment.span_s).sum();
            prop_assert_eq!(total.round(), f64::from(counts.iter().sum::<u32>()));
            let worst = moments.iter().map(|moment| moment.latency_ms["t"].p99).reduce(f64::max);
            prop_assert_eq!(worst, counts.iter().max().map(|count| f64::from(*count)));
        }
    }
}
