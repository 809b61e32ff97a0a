//! Times in nanoseconds, to three significant figures, with exact minimum, maximum and mean.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};

use crate::model::{Latency, Reading, Spread};
use crate::threshold::Aggregate;

/// Allocates nothing until it has a sample.
#[derive(Debug, Clone, Default)]
pub struct Distribution(Option<Box<Samples>>);

#[derive(Debug, Clone)]
struct Samples {
    histogram: Histogram<u64>,
    min: u64,
    max: u64,
    sum: u128,
}

impl Default for Samples {
    #[cold]
    fn default() -> Self {
        let histogram = Histogram::new(3).expect("three significant figures are allowed");
        Self { histogram, min: u64::MAX, max: 0, sum: 0 }
    }
}

impl Latency {
    /// The shape of its [histogram](Self::hdr), if it has one.
    pub fn spread(&self) -> Option<Spread> {
        Distribution::decode(self)?.spread()
    }
}

const GROWS: &str = "an auto-resizing histogram holds any value up to LONGEST";
const LONGEST: u64 = 1 << 62;

impl Distribution {
    #[inline]
    pub fn record(&mut self, nanos: u64, count: u64) {
        let (samples, nanos) = (self.0.get_or_insert_default(), nanos.min(LONGEST));
        samples.histogram.record_n(nanos, count).expect(GROWS);
        samples.min = samples.min.min(nanos);
        samples.max = samples.max.max(nanos);
        samples.sum += u128::from(nanos) * u128::from(count);
    }

    pub fn add(&mut self, other: &Self) {
        let (Some(samples), Some(other)) = (&mut self.0, &other.0) else {
            return self.0 = self.0.take().or_else(|| other.0.clone());
        };
        samples.histogram.add(&other.histogram).expect(GROWS);
        samples.min = samples.min.min(other.min);
        samples.max = samples.max.max(other.max);
        samples.sum += other.sum;
    }

    pub fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, |samples| samples.histogram.len())
    }

    /// In milliseconds, as are the other figures: the smallest time that `percent` of the samples do not exceed.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        // A hair lower, or rounding could turn the 7th of 100 into the 8th.
        let quantile = percent / 100.0 * (1.0 - 1e-14);
        self.in_ms(|samples| samples.histogram.value_at_quantile(quantile).clamp(samples.min, samples.max) as f64)
    }

    pub fn avg(&self) -> Option<f64> {
        self.in_ms(|samples| samples.sum as f64 / samples.histogram.len() as f64)
    }

    pub fn min(&self) -> Option<f64> {
        self.in_ms(|samples| samples.min as f64)
    }

    pub fn max(&self) -> Option<f64> {
        self.in_ms(|samples| samples.max as f64)
    }

    pub fn aggregate(&self, aggregate: Aggregate) -> Option<f64> {
        match aggregate {
            Aggregate::Percentile(percent) => self.percentile(percent),
            Aggregate::Avg => self.avg(),
            Aggregate::Min => self.min(),
            Aggregate::Max => self.max(),
            Aggregate::Count | Aggregate::Rate => self.0.is_some().then(|| self.count() as f64),
        }
    }

    fn in_ms(&self, nanos: impl FnOnce(&Samples) -> f64) -> Option<f64> {
        self.0.as_deref().map(|samples| nanos(samples) / 1e6)
    }

    pub fn latency(&self) -> Latency {
        let [p50, p90, p95, p99] = [50.0, 90.0, 95.0, 99.0].map(|percent| self.percentile(percent));
        Latency {
            count: self.count(),
            avg: self.avg(),
            min: self.min(),
            max: self.max(),
            p50,
            p90,
            p95,
            p99,
            hdr: None,
        }
    }

    pub fn reading(&self) -> Reading {
        let (mut from, mut so_far) = (0, 0);
        let up_to = |micros: u64| {
            if let Some(Samples { histogram, .. }) = self.0.as_deref().filter(|it| from <= it.max) {
                so_far += histogram.count_between(from, micros * 1000);
                from = histogram.next_non_equivalent(micros * 1000);
            }
            so_far
        };
        let sum = Duration::from_secs_f64(self.0.as_ref().map_or(0.0, |samples| samples.sum as f64 / 1e9).min(1e18));
        Reading::Times { at_most: Reading::BOUNDS.map(up_to).into(), count: self.count(), sum }
    }

    pub fn spread(&self) -> Option<Spread> {
        const BUCKETS: usize = 120;
        let (from, to) = (self.min()?.max(1e-6), self.percentile(99.9)?);
        let (to, mut buckets) = (to.max(from * 1.01), vec![0; BUCKETS]);
        for step in self.0.as_ref()?.histogram.iter_recorded() {
            let place = (step.value_iterated_to() as f64 / 1e6 / from).ln() / (to / from).ln();
            buckets[((place * BUCKETS as f64) as usize).min(BUCKETS - 1)] += step.count_at_value();
        }
        let ladder =
            [50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 100.0].into_iter().filter_map(|it| Some((it, self.percentile(it)?)));
        Some(Spread { from, to, buckets, percentiles: ladder.collect() })
    }

    /// `None` if it has lost its histogram, or that does not fit its figures.
    pub fn decode(latency: &Latency) -> Option<Self> {
        if latency.count == 0 {
            return Some(Self::default());
        }
        let bytes = BASE64_STANDARD.decode(latency.hdr.as_ref()?).ok()?;
        let stored: Histogram<u64> = Deserializer::new().deserialize(&mut &*bytes).ok()?;
        let nanos = |ms: f64| (ms * 1e6).round() as u64;
        let (min, max) = (nanos(latency.min?), nanos(latency.max?));
        let sum = (latency.avg?.clamp(0.0, LONGEST as f64 / 1e6) * 1e6 * latency.count as f64).round() as u128;
        // Unlike ours, a stored histogram does not grow.
        let mut samples = Samples { min, max, sum, ..Samples::default() };
        let fits =
            min <= max && stored.len() == latency.count && latency.count < 1 << 53 && stored.max() / 2 <= LONGEST;
        (fits && samples.histogram.add(stored).is_ok()).then(|| Self(Some(Box::new(samples))))
    }

    /// Its figures, with its samples as base64 of HdrHistogram's V2+deflate form.
    pub fn stored(&self) -> Latency {
        let encode = |samples: &Samples| {
            let mut bytes = Vec::new();
            V2DeflateSerializer::new().serialize(&samples.histogram, &mut bytes).ok()?;
            Some(BASE64_STANDARD.encode(bytes))
        };
        Latency { hdr: self.0.as_deref().and_then(encode), ..self.latency() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(samples: &[u64]) -> Distribution {
        let mut distribution = Distribution::default();
        samples.iter().for_each(|sample| distribution.record(*sample, 1));
        distribution
    }

    fn samples() -> impl Strategy<Value = Vec<u64>> {
        prop::collection::vec((any::<u64>(), 20..64).prop_map(|(bits, shift)| bits >> shift), 1..120)
    }

    #[test]
    fn no_samples_give_no_figures_and_absurd_ones_no_panic() {
        assert_eq!(of(&[]).latency(), Latency::default());
        let mut absurd = of(&[1]);
        absurd.add(&of(&[u64::MAX]));
        assert_eq!(absurd.count(), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn percentiles_are_right_to_three_figures(mut samples in samples(), percent in 1..=100_usize) {
            let reported = of(&samples).percentile(percent as f64).unwrap() * 1e6;
            samples.sort_unstable();
            let exact = samples[(samples.len() * percent).div_ceil(100) - 1] as f64;
            prop_assert!((reported - exact).abs() <= exact * 0.001, "{reported} for {exact}");
        }

        #[test]
        fn a_reading_counts_the_samples_within_each_bound(samples in samples()) {
            let Reading::Times { at_most, .. } = of(&samples).reading() else { panic!() };
            let within = |nanos: u64| samples.iter().filter(|sample| **sample <= nanos).count() as u64;
            for (count, micros) in at_most.into_iter().zip(Reading::BOUNDS) {
                prop_assert!((within(micros * 1000)..=within(micros * 1001)).contains(&count));
            }
        }

        #[test]
        fn adding_is_the_same_as_recording_together(first in samples(), second in samples()) {
            let mut sum = Distribution::default();
            [&second, &vec![], &first].into_iter().for_each(|part| sum.add(&of(part)));
            let all = [first, second].concat();
            prop_assert_eq!(sum.latency(), of(&all).latency());
            prop_assert_eq!(sum.max(), all.iter().max().map(|max| *max as f64 / 1e6));
        }
    }
}
