//! The summary as text: metrics, failures, gates, verdict.

use std::fmt::{self, Display, Formatter};

use perfscale_engine::model::text::counted;
use perfscale_engine::model::units::Unit;
use perfscale_engine::model::{GateResult, Latency, Metric, Metrics, Note, Protocol, Search, StepSummary, Summary};

use super::outcome::{Outcome, heading, is_search, mark, remark, step_name};
use super::sizing;

pub struct Text<'a>(pub &'a Summary);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let summary = self.0;
        if summary.meta.duration_s + summary.meta.unmeasured_s > 0.0 {
            writeln!(f, "perfscale: {}\n", heading(summary))?;
            metrics(f, &summary.metrics, &summary.notes)?;
            self.scenarios(f)?;
            section(f, "ledger", summary.flows.iter().map(sizing::flow))?;
            self.failures(f)?;
            section(
                f,
                "notes",
                summary.notes.iter().filter(|note| note.metric.is_none()).map(|note| note.text.clone()),
            )?;
            section(f, "changed by hand", summary.changes.iter().map(sizing::change))?;
            section(f, "trials", sizing::trials(&summary.trials))?;
            section(
                f,
                "pool",
                summary
                    .verdict
                    .iter()
                    .cloned()
                    .chain(summary.search.iter().filter(|_| !is_search(summary)).flat_map(Search::sentences)),
            )?;
            self.gates(f)?;
            writeln!(f)?;
        }
        self.verdict(f)
    }
}

impl Text<'_> {
    fn scenarios(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_alone = self.0.scenarios.len() == 1;
        for (name, scenario) in self.0.scenarios.iter().filter(|(_, scenario)| !is_alone || scenario.rate.is_some()) {
            let rate = |rate| plain(&Unit::PerSecond.format(rate));
            let pace =
                scenario.rate.map(|pace| format!(", target {}, achieved {}", rate(pace.target), rate(pace.achieved)));
            writeln!(f, "\nscenario {name}: {}{}", counted(scenario.vus.into(), "VU"), pace.unwrap_or_default())?;
            let is_telling = |(_, metric): &(&String, &Metric)| match metric {
                _ if is_alone => false,
                Metric::Rate { failed, .. } => *failed > 0,
                other => other.count() > 0,
            };
            let telling =
                scenario.metrics.iter().filter(is_telling).map(|(name, metric)| (name.clone(), metric.clone()));
            metrics(f, &telling.collect(), &[])?;
        }
        Ok(())
    }

    fn failures(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = |scenario, step| step_name(self.0, scenario, step);
        let failures = self.0.errors.iter().map(|group| {
            format!(
                "{} × {} in {}\n      {}",
                group.count,
                group.kind,
                name(&group.scenario, &group.step),
                group.example
            )
        });
        section(f, "failures", failures)?;
        // The waits of a consumer pool are always cut short, and the ledger has what that left.
        let is_flow = |step: &StepSummary| {
            self.0.steps.iter().find(|first| first.scenario == step.scenario) == Some(step)
                && self.0.flows.iter().any(|flow| (&flow.scenario, &flow.step) == (&step.scenario, &step.step))
        };
        let cut_short = self.0.steps.iter().filter(|step| step.interrupted > 0 && !is_flow(step));
        let title = "interrupted by the end of the load";
        section(f, title, cut_short.map(|step| format!("{} × {}", step.interrupted, name(&step.scenario, &step.step))))
    }

    fn gates(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let gates = &self.0.thresholds.results;
        let title = |gate: &GateResult| format!("{} {}", gate.metric, gate.expr);
        let width = gates.iter().map(|gate| title(gate).chars().count()).max().unwrap_or(0);
        let lines = gates.iter().map(|gate| {
            let line = format!("{}  {:width$}  actual {}", mark(gate), title(gate), plain(&gate.actual_text()));
            [line].into_iter().chain(remark(gate)).collect::<Vec<_>>().join("  ")
        });
        section(f, "gates", lines)
    }

    fn verdict(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Outcome { word, reasons } = Outcome::of(self.0);
        let lead = format!("{word}: ");
        writeln!(f, "{lead}{}", reasons.join(&format!("\n{:1$}", "", lead.len())))
    }
}

fn section(f: &mut Formatter<'_>, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}")?;
        }
        writeln!(f, "  {line}")?;
    }
    Ok(())
}

fn metrics(f: &mut Formatter<'_>, metrics: &Metrics, notes: &[Note]) -> fmt::Result {
    let width = metrics.keys().map(|name| name.len() + 3).max().unwrap_or(0).max(24);
    for (name, metric) in metrics {
        writeln!(f, "  {name:.<width$}: {}", plain(&values(name, metric)))?;
        for note in notes.iter().filter(|note| note.metric.as_ref() == Some(name)) {
            writeln!(f, "  {:width$}  {}", "", note.text)?;
        }
    }
    Ok(())
}

/// What a rate is the share of, in words.
pub fn failed_part(name: &str, rate: &Metric) -> Option<String> {
    let Metric::Rate { count, failed, .. } = *rate else { return None };
    match Protocol::is_downtime(name) {
        // Its samples are milliseconds.
        true => (failed > 0).then(|| format!("{} down", Unit::Ms.format(failed as f64))),
        false => Some(format!("{failed} out of {count}")),
    }
}

fn values(name: &str, metric: &Metric) -> String {
    match *metric {
        Metric::Counter { count, rate: Some(rate) } if count > 0 => {
            format!("{count}  {}", Unit::PerSecond.format(rate))
        }
        Metric::Counter { count, .. } => count.to_string(),
        Metric::Rate { rate: None, .. } | Metric::Histogram(Latency { count: 0, .. }) => "no data".to_owned(),
        Metric::Rate { rate: Some(rate), .. } => {
            [Unit::Share.format(rate)].into_iter().chain(failed_part(name, metric)).collect::<Vec<_>>().join("  ")
        }
        Metric::Histogram(Latency { count, avg, min, max, p50, p90, p95, p99, .. }) => {
            let times = [
                ("avg", avg),
                ("p(50)", p50),
                ("p(90)", p90),
                ("p(95)", p95),
                ("p(99)", p99),
                ("min", min),
                ("max", max),
            ];
            let times = times.iter().filter_map(|(label, ms)| Some(format!("{label}={} ", Unit::Ms.format((*ms)?))));
            format!("{}count={count}", times.collect::<String>())
        }
    }
}

/// Without thousands separators, for the scripts that read these lines.
fn plain(figures: &str) -> String {
    figures.replace(',', "")
}
