//! Adds the shards' metrics. Percentiles come from the sum of the histograms, never from one another.

use super::MergeError;
use crate::metrics::Distribution;
use crate::model::{Metric, Metrics, Protocol, names, total};

/// One shard's metrics, and the seconds that its rates are over.
pub type Measured<'a> = (&'a Metrics, f64);

/// With rates over `seconds`, and without the ledger's metrics, which do not add.
pub fn add(shards: &[Measured<'_>], seconds: f64) -> Result<Metrics, MergeError> {
    let all = shards.iter().take(1).flat_map(|(metrics, _)| metrics.keys());
    let added = all.filter(|name| !names::FROM_LEDGER.contains(&name.as_str())).map(|name| {
        let damaged = || MergeError::Damaged(format!("the shards' figures for `{name}` cannot be added"));
        Ok((name.clone(), add_one(name, shards, seconds).ok_or_else(damaged)?))
    });
    added.collect()
}

fn add_one(name: &str, shards: &[Measured<'_>], seconds: f64) -> Option<Metric> {
    let parts: Vec<_> = shards.iter().map(|(metrics, over)| Some((metrics.get(name)?, over))).collect::<Option<_>>()?;
    let counts = parts.iter().map(|(metric, _)| metric.count());
    Some(match parts.first()?.0 {
        Metric::Counter { .. } => {
            let under_load = parts.iter().map(|(metric, over)| metric.headline().unwrap_or(0.0) * *over).sum();
            Metric::counter(total(counts), under_load, seconds)
        }
        Metric::Rate { .. } => {
            let failed = parts.iter().map(|(metric, _)| metric.failed()).collect::<Option<Vec<_>>>()?;
            match Protocol::is_downtime(name) {
                // Its samples are moments, which the shards have in common.
                true => Metric::share(failed.into_iter().max()?, counts.max()?),
                false => Metric::share(total(failed), total(counts)),
            }
        }
        Metric::Histogram(_) => {
            let mut sum = Distribution::default();
            for (metric, _) in parts {
                sum.add(&Distribution::decode(metric.latency()?)?);
            }
            Metric::Histogram(sum.stored())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(samples: impl Iterator<Item = u64>) -> Metrics {
        let mut distribution = Distribution::default();
        samples.for_each(|ms| distribution.record(ms * 1_000_000, 1));
        [(names::E2E.to_owned(), Metric::Histogram(distribution.stored()))].into()
    }

    #[test]
    fn percentiles_are_those_of_all_the_samples() {
        let (fast, slow, idle) = (times(1..=990), times(5001..=5010), times(0..0));
        let merged = add(&[(&slow, 1.0), (&idle, 0.0), (&fast, 1.0)], 1.0).unwrap();
        let [merged, together] = [merged, times((1..=990).chain(5001..=5010))]
            .map(|metrics| Distribution::decode(metrics[0].latency().unwrap()).unwrap().latency());
        assert_eq!((merged.p99.map(f64::round), &merged), (Some(990.0), &together));
    }

    #[test]
    fn a_rate_is_over_the_whole_time_and_downtime_is_the_worst() {
        let shard = |count, seconds, down| -> Metrics {
            let (done, down) =
                (Metric::counter(count, count as f64, seconds), Metric::share(down, seconds as u64 * 1000));
            [(names::ITERATIONS.to_owned(), done), (names::DOWNTIME.to_owned(), down)].into()
        };
        let merged = add(&[(&shard(100, 1.0, 500), 1.0), (&shard(100, 4.0, 400), 4.0)], 4.0).unwrap();
        assert_eq!(merged, shard(200, 4.0, 500));
    }
}
