//! Which figures of two runs are compared, and how much of a difference in each means nothing.

use perfscale_engine::model::units::Unit;
use perfscale_engine::model::{Latency, Metric, Metrics, Moment, Percentiles, SearchTarget, Setting, Summary, names};

use super::judge::{Row, standard_error};

/// How many standard errors chance is allowed.
const SIGMAS: f64 = 3.0;
/// An unsteady run must not excuse just anything: its noise counts for at most this share of the old figure.
const MOST_NOISE: f64 = 0.25;
const LEAST_FAILURES: f64 = 0.001;

struct Percentile {
    name: &'static str,
    of_run: fn(&Latency) -> Option<f64>,
    of_moment: fn(&Percentiles) -> f64,
    /// In milliseconds. One slow turn of the scheduler moves a tail by this much.
    floor: f64,
    /// With fewer, it is set by a handful of samples.
    least_samples: u64,
}

const PERCENTILES: [Percentile; 3] = [
    Percentile { name: "p(50)", of_run: |it| it.p50, of_moment: |it| it.p50, floor: 1.0, least_samples: 1 },
    Percentile { name: "p(95)", of_run: |it| it.p95, of_moment: |it| it.p95, floor: 2.0, least_samples: 40 },
    Percentile { name: "p(99)", of_run: |it| it.p99, of_moment: |it| it.p99, floor: 5.0, least_samples: 400 },
];

/// One metric of both runs, as a whole or in one scenario.
struct Pair<'a> {
    runs: [&'a Summary; 2],
    metric: &'a str,
    label: String,
    values: [Option<&'a Metric>; 2],
    is_whole: bool,
}

/// A scenario has rows of its own where others share its metric, and could hide it.
pub fn rows(runs @ [old, new]: [&Summary; 2]) -> Vec<Row> {
    if old.search.is_some() {
        return Vec::from_iter(answers(runs));
    }
    let mut rows = Vec::new();
    for metric in old.metrics.keys() {
        let pair = |label, metrics: [Option<_>; 2], is_whole| {
            let values = metrics.map(|metrics: Option<&Metrics>| metrics?.get(metric));
            Pair { runs, metric, label, values, is_whole }.rows()
        };
        let has_it = |metrics: &Metrics| metrics.get(metric).is_some_and(|it| it.count() > 0);
        let scenarios: Vec<_> = old.scenarios.iter().filter(|(_, scenario)| has_it(&scenario.metrics)).collect();
        rows.extend(pair(metric.clone(), [Some(&old.metrics), Some(&new.metrics)], true));
        for (name, scenario) in scenarios.iter().filter(|_| scenarios.len() > 1) {
            let metrics = [Some(&scenario.metrics), new.scenarios.get(*name).map(|it| &it.metrics)];
            rows.extend(pair(format!("{metric}{{scenario:{name}}}"), metrics, false));
        }
    }
    rows.sort_by_key(|row| (row.unit == Unit::Share, row.unit != Unit::Ms));
    rows
}

/// The metrics of a search are only those of its last trial.
fn answers(runs: [&Summary; 2]) -> Option<Row> {
    let (name, unit, is_more_better) = match runs[0].search.as_ref()?.target {
        SearchTarget::Pool => ("the smallest pool", Unit::Count, false),
        SearchTarget::Rate => ("the highest rate", Unit::PerSecond, true),
    };
    let values = runs.map(|run| match run.search.as_ref()?.answer? {
        Setting::Vus(vus) => Some(vus.into()),
        Setting::Rate(rate) => Some(rate),
    });
    Some(Row { aspect: "capacity", name: name.to_owned(), unit, values, is_more_better, floor: 0.0, noise: 0.0 })
}

impl Pair<'_> {
    fn rows(&self) -> Vec<Row> {
        match self.values[0] {
            Some(Metric::Histogram(_)) if names::LATENCY.contains(&self.metric) => {
                PERCENTILES.iter().filter_map(|percentile| self.latency(percentile)).collect()
            }
            Some(Metric::Counter { count: 1.., .. }) if names::THROUGHPUT.contains(&self.metric) => {
                vec![self.throughput()]
            }
            Some(Metric::Rate { .. }) => Vec::from_iter(self.failures()),
            _ => Vec::new(),
        }
    }

    fn latency(&self, percentile: &Percentile) -> Option<Row> {
        let values = self.values.map(|metric| (percentile.of_run)(metric?.latency()?));
        let has_enough = self.values.iter().flatten().all(|metric| metric.count() >= percentile.least_samples);
        if values == [None; 2] {
            return None;
        }
        let noise = self.noise(|moment| moment.latency_ms.get(self.metric).map(percentile.of_moment));
        Some(Row {
            aspect: "latency",
            name: format!("{} {}", self.label, percentile.name),
            unit: Unit::Ms,
            values,
            is_more_better: false,
            floor: if has_enough { percentile.floor } else { f64::INFINITY },
            noise: noise.min(MOST_NOISE * values[0].unwrap_or(0.0)),
        })
    }

    fn throughput(&self) -> Row {
        let values = self.values.map(|metric| metric?.headline());
        let (old, count) = (values[0].unwrap_or(0.0), self.values[0].map_or(1, Metric::count) as f64);
        let share_of_whole = old / self.runs[0].metrics[self.metric].headline().unwrap_or(old);
        let unsteadiness = share_of_whole * self.noise(|moment| moment.per_second.get(self.metric).copied());
        Row {
            aspect: "throughput",
            name: self.label.clone(),
            unit: Unit::PerSecond,
            values,
            is_more_better: true,
            floor: 0.0,
            // A small count wanders by its square root.
            noise: unsteadiness
                .max(SIGMAS * old / count.sqrt())
                .max(self.machine_drift(values) * old)
                .min(MOST_NOISE * old),
        }
    }

    /// perfscale does the same work in each run. So far as that took it longer, a lower rate is the machine's doing.
    fn machine_drift(&self, [old_rate, new_rate]: [Option<f64>; 2]) -> f64 {
        let [Some(old), Some(new)] = self.runs.map(|run| run.meta.generator?.cpu_ms) else { return 0.0 };
        if (new > old) == (new_rate < old_rate) { (1.0 - old / new).abs() } else { 0.0 }
    }

    /// Of those that are 0 in both runs, only the one that sums up the rest is shown.
    fn failures(&self) -> Option<Row> {
        let values = self.values.map(|metric| metric?.headline());
        let is_headline = self.is_whole && self.metric == names::ITERATIONS_FAILED;
        let old = values[0].filter(|old| is_headline || [Some(*old); 2] != [values[1], Some(0.0)])?;
        let scarcity: f64 = self.values.iter().flatten().map(|metric| 1.0 / metric.count().max(1) as f64).sum();
        Some(Row {
            aspect: "failure rate",
            name: self.label.clone(),
            unit: Unit::Share,
            values,
            is_more_better: false,
            // Where no message was lost before, one is too many.
            floor: if self.metric == names::UNDELIVERED { 0.0 } else { LEAST_FAILURES },
            noise: SIGMAS * (old * (1.0 - old) * scarcity).sqrt(),
        })
    }

    /// From how much the figure varied from second to second, while each run was measured.
    fn noise(&self, figure: impl Fn(&Moment) -> Option<f64>) -> f64 {
        let [old, new] = self.runs.map(|run| {
            let measured =
                run.timeline.iter().filter(|moment| moment.at_s - moment.span_s / 2.0 > run.meta.unmeasured_s);
            let series: Vec<_> = measured.filter_map(&figure).collect();
            // A few points may agree by chance. This widens the margin about as Student's t does.
            standard_error(&series) * (1.0 + 4.0 / series.len().max(1) as f64)
        });
        SIGMAS * old.hypot(new)
    }
}
