//! What was counted over some stretch of a run, and the figures that follow from it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CounterId, Distribution, HistogramId, RateId, Registry, StepId};
use crate::model::{Cause, Failure, Metric, MetricKind};
use crate::threshold::Aggregate;

#[derive(Debug, Clone, Default)]
pub struct Interval {
    pub(super) counters: Vec<u64>,
    pub(super) histograms: Vec<Distribution>,
    pub(super) failures: BTreeMap<(StepId, Cause), FailureTally>,
}

#[derive(Debug, Clone)]
pub struct FailureTally {
    pub count: u64,
    /// The example is from the lowest ticket, so that it does not depend on which thread was first.
    pub(super) ticket: u64,
    pub example: Failure,
}

impl FailureTally {
    pub(super) fn add_to(self, tallies: &mut BTreeMap<(StepId, Cause), Self>, step: StepId) {
        let key = (step, self.example.cause());
        match tallies.get_mut(&key) {
            Some(tally) if tally.ticket <= self.ticket => tally.count += self.count,
            Some(tally) => *tally = Self { count: tally.count + self.count, ..self },
            None => drop(tallies.insert(key, self)),
        }
    }
}

impl Interval {
    pub fn add(&mut self, other: &Self) {
        self.counters.resize(self.counters.len().max(other.counters.len()), 0);
        self.counters.iter_mut().zip(&other.counters).for_each(|(sum, count)| *sum += count);
        self.histograms.resize(self.histograms.len().max(other.histograms.len()), Distribution::default());
        self.histograms.iter_mut().zip(&other.histograms).for_each(|(sum, samples)| sum.add(samples));
        other.failures.iter().for_each(|((step, _), tally)| tally.clone().add_to(&mut self.failures, *step));
    }

    pub fn count(&self, counter: CounterId) -> u64 {
        self.counters.get(counter.0 as usize).copied().unwrap_or(0)
    }

    pub fn distribution(&self, histogram: HistogramId) -> Option<&Distribution> {
        self.histograms.get(histogram.0 as usize)
    }

    /// Replaces the samples of `rate` with one for each millisecond of `whole`, those in `part` having failed.
    pub fn set_share_of_time(&mut self, rate: RateId, whole: Duration, part: Duration) {
        let [count, failed] = [whole, part].map(|time| time.as_nanos().div_ceil(1_000_000) as u64);
        let at = rate.0 as usize;
        self.counters.resize(self.counters.len().max(at + 2), 0);
        self.counters[at..at + 2].copy_from_slice(&[count.saturating_sub(failed), failed.min(count)]);
    }

    pub fn without_histograms(&self) -> Self {
        Self { counters: self.counters.clone(), histograms: Vec::new(), failures: self.failures.clone() }
    }

    pub fn failures(&self) -> impl Iterator<Item = (StepId, &FailureTally)> {
        self.failures.iter().map(|((step, _), tally)| (*step, tally))
    }

    pub fn failures_of(&self, step: StepId) -> impl Iterator<Item = &FailureTally> {
        self.failures
            .range((step, Cause::Connect)..)
            .take_while(move |((of, _), _)| *of == step)
            .map(|(_, tally)| tally)
    }

    pub fn has_failure(&self, step: StepId, cause: Cause) -> bool {
        self.failures.contains_key(&(step, cause))
    }
}

/// An interval read by metric name.
#[derive(Debug, Clone, Copy)]
pub struct Figures<'a> {
    pub registry: &'a Registry,
    pub interval: &'a Interval,
    /// The part of `interval` that was under load, which alone gives per-second figures, and how long it was.
    pub under_load: (&'a Interval, Duration),
}

impl Figures<'_> {
    /// `scenario` is `None` for the whole run.
    pub fn metric(&self, name: &str, kind: MetricKind, scenario: Option<usize>) -> Metric {
        let sum = |interval: &Interval, offset| {
            self.slots(name, scenario).map(|slot| interval.count(CounterId(slot + offset))).sum::<u64>()
        };
        match kind {
            MetricKind::Histogram => Metric::Histogram(self.distribution(name, scenario).latency()),
            MetricKind::Counter => {
                let (loaded, time) = self.under_load;
                Metric::counter(sum(self.interval, 0), sum(loaded, 0) as f64, time.as_secs_f64())
            }
            MetricKind::Rate => {
                let failed = sum(self.interval, 1);
                Metric::share(failed, sum(self.interval, 0) + failed)
            }
        }
    }

    pub fn distribution(&self, name: &str, scenario: Option<usize>) -> Distribution {
        let mut sum = Distribution::default();
        let parts = self.slots(name, scenario).filter_map(|slot| self.interval.histograms.get(slot as usize));
        parts.for_each(|part| sum.add(part));
        sum
    }

    /// What a gate compares. `None` is "no data".
    pub fn aggregate(&self, name: &str, scenario: Option<usize>, aggregate: Aggregate) -> Option<f64> {
        let kind = self.registry.visible(scenario).find(|series| series.name == name)?.kind;
        match kind {
            MetricKind::Histogram => self.distribution(name, scenario).aggregate(aggregate),
            _ => aggregate.of(&self.metric(name, kind, scenario)),
        }
    }

    fn slots(&self, name: &str, scenario: Option<usize>) -> impl Iterator<Item = u32> {
        self.registry.visible(scenario).filter(move |series| series.name == name).map(|series| series.slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::{Owner, Recorder};

    #[test]
    fn scenarios_add_up_hooks_do_not_and_the_drain_is_in_no_rate() {
        let mut registry = Registry::default();
        let sent = [Owner::Scenario(0), Owner::Scenario(1), Owner::Hidden].map(|owner| registry.counter(owner, "sent"));
        let recorder = Recorder::new(&registry);
        sent.into_iter().zip([10, 30, 500]).for_each(|(counter, amount)| recorder.add(counter, amount));
        let loaded = recorder.take();
        recorder.add(sent[1], 2);
        let mut interval = recorder.take();
        interval.add(&loaded);

        let figures =
            Figures { registry: &registry, interval: &interval, under_load: (&loaded, Duration::from_secs(2)) };
        assert_eq!(figures.metric("sent", MetricKind::Counter, None), Metric::Counter { count: 42, rate: Some(20.0) });
        assert_eq!(figures.aggregate("sent", Some(0), Aggregate::Count), Some(10.0));
    }

    #[test]
    fn only_a_counter_has_a_count_without_samples() {
        let (mut registry, empty) = (Registry::default(), Interval::default());
        registry.counter(Owner::Run, "counter");
        registry.rate(Owner::Run, "rate");
        registry.histogram(Owner::Run, "histogram");
        let figures = Figures { registry: &registry, interval: &empty, under_load: (&empty, Duration::ZERO) };
        let counts = ["counter", "rate", "histogram"].map(|name| figures.aggregate(name, None, Aggregate::Count));
        assert_eq!(counts, [Some(0.0), None, None]);
    }

    #[test]
    fn the_example_of_a_failure_does_not_depend_on_the_order() {
        let recorder = Recorder::new(&Registry::default());
        let parts = [5, 2, 9].map(|ticket| {
            recorder.failure(StepId(0), ticket, Failure::new(Cause::Timeout, ticket.to_string()));
            recorder.take()
        });
        let mut sum = Interval::default();
        parts.iter().for_each(|part| sum.add(part));
        let (_, tally) = sum.failures().next().unwrap();
        assert_eq!((tally.count, tally.example.message()), (3, "2"));
    }
}
