//! A summary as tables of plain text, for the formats that have tables.

use perfscale_engine::model::units::{Unit, grouped};
use perfscale_engine::model::{Flow, Metric, Metrics, Search, Summary};

use super::outcome::{heading, is_search, mark, remark, step_name};
use super::{sizing, text};

pub struct Table {
    pub title: &'static str,
    /// Each with whether it holds figures, which align to the right. With none, the rows are a list.
    pub columns: Vec<(&'static str, bool)>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A column of figures has `>` before its name.
    fn new<const N: usize>(
        title: &'static str,
        columns: [&'static str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Self {
        let columns = columns.into_iter().map(|name| (name.trim_start_matches('>'), name.starts_with('>')));
        Self { title, columns: columns.collect(), rows: rows.map(Vec::from).collect() }
    }

    fn list(title: &'static str, items: impl Iterator<Item = String>) -> Self {
        Self { title, columns: Vec::new(), rows: items.map(|item| vec![item]).collect() }
    }
}

/// What was run, against what, and when.
pub fn facts(summary: &Summary) -> Vec<String> {
    let (meta, targets) = (&summary.meta, summary.meta.targets.iter().map(ToString::to_string));
    let started = format!("{} UTC", meta.started_at.split('.').next().unwrap_or_default().replace('T', " "));
    [heading(summary)].into_iter().chain(targets).chain([started]).collect()
}

/// Those that say why the run passed or failed. None is empty.
pub fn findings(summary: &Summary) -> Vec<Table> {
    let gates = summary.thresholds.results.iter().map(|gate| {
        let remark = remark(gate).collect::<Vec<_>>().join(" ");
        [mark(gate).to_owned(), format!("{} {}", gate.metric, gate.expr), gate.actual_text(), remark]
    });
    let failures = summary.errors.iter().map(|group| {
        let step = step_name(summary, &group.scenario, &group.step);
        [grouped(group.count), group.kind.to_string(), step, group.example.clone()]
    });
    let found = summary.search.iter().filter(|_| !is_search(summary)).flat_map(Search::sentences);
    let notes = summary.notes.iter().map(|note| match &note.metric {
        Some(metric) => format!("{metric}: {}", note.text),
        None => note.text.clone(),
    });
    let bound = summary.meta.generator.filter(|generator| generator.bound);
    let bound = bound.map(|_| "perfscale itself was at its limit, so the target may be able to do more".to_owned());
    without_empty([
        Table::new(
            if is_search(summary) { "Gates, in the last trial" } else { "Gates" },
            ["", "gate", ">actual", ""],
            gates,
        ),
        Table::new("Failures", [">count", "cause", "step", "example"], failures),
        Table::list("The pool", summary.verdict.iter().cloned().chain(found)),
        Table::list("Notes", notes.chain(bound)),
    ])
}

/// None is empty.
pub fn figures(summary: &Summary) -> Vec<Table> {
    let scenarios = summary.scenarios.iter().map(|(name, scenario)| {
        let [target, achieved] = [scenario.rate.map(|it| it.target), scenario.rate.map(|it| it.achieved)];
        [name.clone(), grouped(scenario.vus.into()), figure(target, Unit::PerSecond), figure(achieved, Unit::PerSecond)]
    });
    let is_plain = summary.scenarios.len() == 1 && summary.scenarios.values().all(|scenario| scenario.rate.is_none());
    let steps = summary.steps.iter().map(|step| {
        let [passed, failed, interrupted] = [step.passed, step.failed, step.interrupted].map(grouped);
        [step_name(summary, &step.scenario, &step.step), passed, failed, interrupted]
    });
    let trial_columns = sizing::TRIAL_COLUMNS.into_iter().map(|name| (name, name != "result")).collect();
    let trials = sizing::trial_cells(&summary.trials).map(Vec::from).collect();
    let ledger =
        ["flow", ">expected", ">handled", ">rejected", ">dropped", ">unfinished", ">lost", ">duplicates", ">foreign"];
    without_empty([
        latency(summary),
        Table { title: "Trials", columns: trial_columns, rows: trials },
        Table::new("Ledger", ledger, summary.flows.iter().map(flow)),
        counts(&summary.metrics),
        Table::new("Scenarios", ["scenario", ">VUs", ">target", ">achieved"], scenarios.filter(|_| !is_plain)),
        Table::new("Steps", ["step", ">passed", ">failed", ">interrupted"], steps),
        Table::list("Changed by hand", summary.changes.iter().map(sizing::change)),
    ])
}

/// A scenario has a row of its own where it shares a histogram with others.
fn latency(summary: &Summary) -> Table {
    let of_scenarios = |name: &String| {
        let own =
            summary.scenarios.iter().filter_map(|(scenario, it)| Some((scenario, it.metrics.get(name)?.latency()?)));
        let own: Vec<_> = own.map(|(scenario, latency)| (format!("{name}{{scenario:{scenario}}}"), latency)).collect();
        if own.len() > 1 { own } else { Vec::new() }
    };
    let whole = summary.metrics.iter().filter_map(|(name, metric)| Some((name, metric.latency()?)));
    let rows = whole.flat_map(|(name, latency)| [(name.clone(), latency)].into_iter().chain(of_scenarios(name)));
    let rows = rows.map(|(name, it)| {
        let [avg, p50, p90, p95, p99, max] =
            [it.avg, it.p50, it.p90, it.p95, it.p99, it.max].map(|ms| figure(ms, Unit::Ms));
        [name, avg, p50, p90, p95, p99, max, grouped(it.count)]
    });
    Table::new("Latency", ["metric", ">avg", ">p(50)", ">p(90)", ">p(95)", ">p(99)", ">max", ">count"], rows)
}

fn counts(metrics: &Metrics) -> Table {
    let rows = metrics.iter().filter_map(|(name, metric)| {
        let [total, rate] = match *metric {
            Metric::Histogram(_) => return None,
            Metric::Counter { count, rate } => [grouped(count), figure(rate.filter(|_| count > 0), Unit::PerSecond)],
            Metric::Rate { rate, .. } => {
                [text::failed_part(name, metric).unwrap_or_default(), figure(rate, Unit::Share)]
            }
        };
        Some([name.clone(), total, rate])
    });
    Table::new("Counts and rates", ["metric", ">total", ">rate"], rows)
}

fn flow(flow: &Flow) -> [String; 9] {
    let known = |count: Option<u64>| count.map_or_else(|| "unknown".to_owned(), grouped);
    let [handled, rejected, dropped, unfinished] =
        [flow.handled, flow.rejected, flow.dropped, flow.unfinished].map(grouped);
    let [expected, lost, duplicates, foreign] = [flow.expected, flow.lost, flow.duplicates, flow.foreign].map(known);
    [sizing::flow_name(flow), expected, handled, rejected, dropped, unfinished, lost, duplicates, foreign]
}

pub fn figure(value: Option<f64>, unit: Unit) -> String {
    value.map_or_else(|| "-".to_owned(), |value| unit.format(value))
}

fn without_empty<const N: usize>(tables: [Table; N]) -> Vec<Table> {
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}
