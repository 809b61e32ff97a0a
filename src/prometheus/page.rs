//! A snapshot in Prometheus's text format, in its units and by its naming rules.

use std::fmt::{self, Display, Formatter};

use perfscale_engine::model::{Phase, PoolState, Reading, RunId, Snapshot, Total};

pub struct Page<'a>(pub &'a Snapshot);

/// Starts a family, and gives its whole name.
fn family(f: &mut Formatter<'_>, name: &str, kind: &str, help: &str) -> Result<String, fmt::Error> {
    let name = format!("perfscale_{name}");
    writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}").map(|()| name)
}

fn sample(f: &mut Formatter<'_>, name: &str, labels: &[(&str, &str)], value: impl Display) -> fmt::Result {
    let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let labels =
        labels.iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| format!("{key}=\"{}\"", quoted(text)));
    match Vec::from_iter(labels).join(",") {
        labels if labels.is_empty() => writeln!(f, "{name} {value}"),
        labels => writeln!(f, "{name}{{{labels}}} {value}"),
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Snapshot { info, phase, tasks, since_start, .. } = self.0;
        let shard = info.shard.map(|shard| shard.to_string()).unwrap_or_default();
        let about =
            [("test", &*info.title), ("run_id", info.run_id.as_ref().map_or("", RunId::as_str)), ("shard", &shard)];
        for (name, help, labels, value) in [
            ("run_info", "Which run this process is a part of.", &about[..], 1),
            ("under_load", "1 while the load runs.", &[], usize::from(*phase == Phase::Running)),
            ("tasks", "Tasks on the worker threads.", &[], *tasks),
        ] {
            let name = family(f, name, "gauge", help)?;
            sample(f, &name, labels, value)?;
        }
        self.gauge(f, "vus", "Virtual users.", |pool| Some(pool.vus.into()))?;
        self.gauge(f, "target_rate", "Iterations a second that are asked for.", |pool| pool.rate)?;
        self.gauge(f, "busy_ratio", "The share of their time that VUs work.", |pool| pool.busy)?;
        self.gauge(f, "backlog", "Messages waiting for consumers.", |pool| {
            Some(pool.consumers.as_ref()?.backlog as f64)
        })?;
        since_start.chunk_by(|one, next| one.metric == next.metric).try_for_each(|totals| self.metric(f, totals))
    }
}

impl Page<'_> {
    fn gauge(&self, f: &mut Formatter<'_>, name: &str, help: &str, read: fn(&PoolState) -> Option<f64>) -> fmt::Result {
        let name = family(f, name, "gauge", help)?;
        let mut known = self.0.pools.iter().filter_map(|pool| Some((&pool.name, read(pool)?)));
        known.try_for_each(|(pool, value)| sample(f, &name, &[("scenario", pool)], value))
    }

    /// `totals` are of one metric.
    fn metric(&self, f: &mut Formatter<'_>, totals: &[Total]) -> fmt::Result {
        let Total { metric, reading, .. } = &totals[0];
        let stem = metric.split('_').filter(|word| *word != "ms").collect::<Vec<_>>().join("_");
        let families: &[_] = match reading {
            Reading::Count(_) => &[("total", "counter", "The count of")],
            Reading::Share { .. } => {
                &[("total", "counter", "The failures in"), ("samples_total", "counter", "The samples of")]
            }
            Reading::Time(_) => &[("seconds_total", "counter", "The time in")],
            Reading::Times { .. } => &[("seconds", "histogram", "The samples of")],
        };
        for (index, (suffix, kind, help)) in families.iter().enumerate() {
            let name = family(f, &format!("{stem}_{suffix}"), kind, &format!("{help} {metric}, since the start."))?;
            for Total { pool, reading, .. } in totals {
                let scenario = ("scenario", pool.map_or("", |pool| &self.0.pools[pool].name));
                match reading {
                    Reading::Count(count) => sample(f, &name, &[scenario], count)?,
                    Reading::Share { failed, count } => sample(f, &name, &[scenario], [failed, count][index])?,
                    Reading::Time(time) => sample(f, &name, &[scenario], time.as_secs_f64())?,
                    Reading::Times { at_most, count, sum } => {
                        let bounds = Reading::BOUNDS.iter().map(|micros| (*micros as f64 / 1e6).to_string());
                        for (bound, within) in bounds.zip(at_most).chain([("+Inf".to_owned(), count)]) {
                            sample(f, &format!("{name}_bucket"), &[scenario, ("le", &bound)], within)?;
                        }
                        sample(f, &format!("{name}_sum"), &[scenario], sum.as_secs_f64())?;
                        sample(f, &format!("{name}_count"), &[scenario], count)?;
                    }
                }
            }
        }
        Ok(())
    }
}
