//! Which metrics a run has, and where in an interval each one is counted.

use crate::model::{MetricKind, names};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CounterId(pub(super) u32);

/// Two counters side by side: samples that passed, then samples that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RateId(pub(super) u32);

impl RateId {
    #[inline]
    pub fn counter(self, failed: bool) -> CounterId {
        CounterId(self.0 + u32::from(failed))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HistogramId(pub(super) u32);

/// A step's number among all of the run's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Run,
    Scenario(usize),
    /// Never reported: `before`, `after`, and what a step cannot emit.
    Hidden,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Series {
    pub name: &'static str,
    pub kind: MetricKind,
    pub owner: Owner,
    pub slot: u32,
}

/// A count that the summary puts in words, if it is not zero.
#[derive(Debug, Clone, Copy)]
pub struct Remark {
    pub metric: &'static str,
    /// With `{}` where the count goes.
    pub text: &'static str,
    pub counter: CounterId,
}

#[derive(Debug, Default)]
pub struct Registry {
    series: Vec<Series>,
    remarks: Vec<Remark>,
    parts: usize,
    pub(super) counters: u32,
    pub(super) histograms: u32,
}

impl Registry {
    pub fn counter(&mut self, owner: Owner, name: &'static str) -> CounterId {
        CounterId(self.register(owner, name, MetricKind::Counter))
    }

    pub fn rate(&mut self, owner: Owner, name: &'static str) -> RateId {
        RateId(self.register(owner, name, MetricKind::Rate))
    }

    pub fn histogram(&mut self, owner: Owner, name: &'static str) -> HistogramId {
        HistogramId(self.register(owner, name, MetricKind::Histogram))
    }

    /// A part of a metric that can also be read alone. Each costs memory in every interval, so only a few get one.
    pub fn histogram_part(&mut self, owner: Owner, name: &'static str) -> (HistogramId, bool) {
        const MOST_PARTS: usize = 32;
        let whole = self.histogram(owner, name);
        if owner == Owner::Hidden || self.parts == MOST_PARTS {
            return (whole, false);
        }
        let (kind, slot) = (MetricKind::Histogram, self.allocate(MetricKind::Histogram));
        self.parts += 1;
        self.series.push(Series { name, kind, owner, slot });
        (HistogramId(slot), true)
    }

    /// A counter that is no metric.
    pub fn tally(&mut self) -> CounterId {
        CounterId(self.allocate(MetricKind::Counter))
    }

    pub fn remark(&mut self, owner: Owner, metric: &'static str, text: &'static str) -> CounterId {
        if owner == Owner::Hidden {
            return self.tally();
        }
        self.remarks.iter().find(|remark| remark.text == text).map(|remark| remark.counter).unwrap_or_else(|| {
            let counter = self.tally();
            self.remarks.push(Remark { metric, text, counter });
            counter
        })
    }

    fn register(&mut self, owner: Owner, name: &'static str, kind: MetricKind) -> u32 {
        debug_assert!(names::kind(name).is_none_or(|known| known == kind), "{name}");
        let known = self.series.iter().find(|series| series.name == name && series.owner == owner);
        known.map(|series| series.slot).unwrap_or_else(|| {
            let slot = self.allocate(kind);
            self.series.push(Series { name, kind, owner, slot });
            slot
        })
    }

    fn allocate(&mut self, kind: MetricKind) -> u32 {
        let (used, width) = match kind {
            MetricKind::Counter => (&mut self.counters, 1),
            MetricKind::Rate => (&mut self.counters, 2),
            MetricKind::Histogram => (&mut self.histograms, 1),
        };
        std::mem::replace(used, *used + width)
    }

    pub fn has(&self, name: &str) -> bool {
        self.visible(None).any(|series| series.name == name)
    }

    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// The metrics of one scenario or of the whole run, in the order they are shown.
    pub fn metrics(&self, scenario: Option<usize>) -> Vec<(&'static str, MetricKind)> {
        let mut metrics: Vec<_> = self.visible(scenario).map(|series| (series.name, series.kind)).collect();
        metrics.sort_by_key(|(name, _)| (names::ALL.iter().position(|known| known == name), *name));
        metrics.dedup();
        metrics
    }

    pub(super) fn visible(&self, scenario: Option<usize>) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(move |series| match scenario {
            Some(scenario) => series.owner == Owner::Scenario(scenario),
            None => series.owner != Owner::Hidden,
        })
    }
}
