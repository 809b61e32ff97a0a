//! The summary as one page that has no script and fetches nothing.

use maud::{DOCTYPE, Html, html};
use perfscale_engine::model::units::{Unit, compact, grouped};
use perfscale_engine::model::{Latency, Metric, Moment, Percentiles, Summary, names};

use super::chart::{self, Chart, Series};
use super::outcome::{Outcome, Word, title};
use super::tables::{self, Table, figure};

const STYLE: &str = include_str!("report.css");

pub fn render(summary: &Summary) -> Html {
    let Outcome { word, reasons } = Outcome::of(summary);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // Or a browser would ask for one.
                link rel="icon" href="data:,";
                title { (word) ": " (title(summary)) }
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body {
                header class=(if word == Word::Deferred { "warn" } else if summary.passed() { "good" } else { "bad" }) {
                    h1 { span.badge { (word) } " " (title(summary)) }
                    @for reason in reasons { p.reason { (reason) } }
                    p.quiet { (tables::facts(summary).join(" · ")) }
                }
                .tiles { (tiles(summary)) }
                @for it in tables::findings(summary) { (table(&it)) }
                .charts { (charts(summary)) }
                @for it in tables::figures(summary) { (table(&it)) }
                footer.quiet {
                    "perfscale " (summary.meta.perfscale_version)
                    @if let Some(fingerprint) = &summary.meta.fingerprint { " · workload " (fingerprint) }
                }
            }
        }
    }
}

fn latencies(summary: &Summary) -> impl Iterator<Item = (&'static str, &Latency)> {
    names::LATENCY.into_iter().filter_map(|name| Some((name, summary.metrics.get(name)?.latency()?)))
}

/// Iterations only where nothing else was counted.
fn counters(summary: &Summary) -> Vec<(&'static str, &Metric)> {
    let all = names::THROUGHPUT.into_iter().filter_map(|name| Some((name, summary.metrics.get(name)?)));
    let mut counters: Vec<_> = all.filter(|(name, metric)| metric.count() > 0 || *name == names::ITERATIONS).collect();
    counters.truncate(counters.len().saturating_sub(1).max(1));
    counters
}

fn tiles(summary: &Summary) -> Html {
    let tile = |title: &str, value: String, below: String| html! { div { p.quiet { (title) } p.value { (value) } p.quiet { (below) } } };
    html! {
        @for (name, it) in latencies(summary).take(1) {
            (tile(&format!("{name} p(95)"), figure(it.p95, Unit::Ms), format!("p(50) {} · p(99) {}", figure(it.p50, Unit::Ms), figure(it.p99, Unit::Ms))))
        }
        @for (name, metric) in counters(summary).into_iter().take(3) {
            (tile(name, figure(metric.headline(), Unit::PerSecond), format!("{} in all", grouped(metric.count()))))
        }
        @if let Some(Metric::Rate { count, failed, rate }) = summary.metrics.get(names::ITERATIONS_FAILED) {
            (tile(names::ITERATIONS_FAILED, figure(*rate, Unit::Share), format!("{} of {}", grouped(*failed), grouped(*count))))
        }
    }
}

fn charts(summary: &Summary) -> Html {
    let series = |name: &str, value: &dyn Fn(&Moment) -> Option<f64>| Series {
        name: name.to_owned(),
        values: summary.timeline.iter().map(value).collect(),
    };
    let over_time = |title: &str, is_log, label, series| Chart { title, is_log, label, series }.over_time(summary);
    let latency = |name: &str| {
        let line =
            |label, pick: fn(&Percentiles) -> f64| series(label, &|moment| moment.latency_ms.get(name).map(pick));
        let lines = [line("p(50)", |it| it.p50), line("p(95)", |it| it.p95), line("p(99)", |it| it.p99)];
        over_time(name, true, (|ms| Unit::Ms.format(ms)) as fn(f64) -> String, lines.into())
    };
    let rates = counters(summary).into_iter().map(|(name, _)| series(name, &|it| it.per_second.get(name).copied()));
    let has_failures = summary.timeline.iter().any(|moment| moment.failed_iterations > 0);
    let vus_vary = summary.timeline.array_windows().any(|[earlier, later]| earlier.vus != later.vus);
    html! {
        @for (name, it) in latencies(summary).filter(|(name, _)| *name != names::CONSUME) {
            (latency(name))
            @if let Some(spread) = it.spread() { (chart::distribution(name, &spread)) }
        }
        (over_time("Throughput, a second", false, compact, rates.collect()))
        (over_time("Backlog", false, compact, vec![series("", &|it| Some(it.backlog? as f64))]))
        @if vus_vary { (over_time("VUs", false, compact, vec![series("", &|it| Some(it.vus as f64))])) }
        @if has_failures {
            (over_time("Failed iterations, a second", false, compact, vec![series("", &|it| Some(it.failed_iterations as f64 / it.span_s))]))
        }
    }
}

fn table(Table { title, columns, rows }: &Table) -> Html {
    let tone = |cell: &str| match cell.chars().next() {
        Some('✓') => Some("good"),
        Some('✗') => Some("bad"),
        _ => (cell == "! warn").then_some("warn"),
    };
    html! {
        section {
            h2 { (title) }
            @if columns.is_empty() {
                ul { @for item in rows.iter().flatten() { li { (item) } } }
            } @else {
                table {
                    tr { @for (name, is_figures) in columns { th.figure[*is_figures] { (name) } } }
                    @for row in rows {
                        tr { @for (cell, (_, is_figures)) in row.iter().zip(columns) {
                            td class=[is_figures.then_some("figure").or(tone(cell))] { (cell) }
                        } }
                    }
                }
            }
        }
    }
}
