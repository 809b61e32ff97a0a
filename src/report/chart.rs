//! The charts of the HTML report, as SVG that takes its colours from the page.

use std::ops::Range;
use std::time::Duration;

use maud::{Html, html};
use perfscale_engine::model::units::{Unit, clock, compact};
use perfscale_engine::model::{Spread, Summary};

/// Where the data is drawn, within the view box. Up is toward 0.
const ACROSS: Range<f64> = 52.0..500.0;
const UP: Range<f64> = 186.0..16.0;

pub struct Series {
    pub name: String,
    /// One for each moment of the timeline.
    pub values: Vec<Option<f64>>,
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub is_log: bool,
    pub label: fn(f64) -> String,
    pub series: Vec<Series>,
}

struct Axis {
    values: Range<f64>,
    pixels: Range<f64>,
    is_log: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    fn new(values: Range<f64>, pixels: Range<f64>, is_log: bool, ticks: Vec<f64>, label: fn(f64) -> String) -> Self {
        Self { values, pixels, is_log, ticks: ticks.into_iter().map(|tick| (tick, label(tick))).collect() }
    }

    /// From 0 to a round number.
    fn linear(most: f64, label: fn(f64) -> String) -> Self {
        let step = round_numbers(1.0..most.max(1.0) * 10.0).find(|step| step * 5.0 >= most).unwrap_or(1.0);
        let ticks: Vec<_> =
            (0..=(most / step).ceil().clamp(1.0, 5.0) as u8).map(|tick| f64::from(tick) * step).collect();
        Self::new(0.0..ticks.last().copied().unwrap_or(step), UP, false, ticks, label)
    }

    fn log(values: Range<f64>, pixels: Range<f64>, label: fn(f64) -> String) -> Self {
        let mut ticks: Vec<_> = round_numbers(values.clone()).collect();
        if ticks.len() > 7 {
            ticks.retain(|tick| (tick.log10() - tick.log10().round()).abs() < 0.01);
        }
        if ticks.len() < 2 {
            ticks = vec![values.start, values.end];
        }
        Self::new(values, pixels, true, ticks, label)
    }

    fn time(seconds: f64) -> Self {
        let steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 432_000].map(f64::from);
        let step = steps.into_iter().find(|step| step * 7.0 >= seconds).unwrap_or(seconds);
        let ticks = (0..=7).map(|tick| f64::from(tick) * step).filter(|tick| *tick <= seconds.max(1.0)).collect();
        Self::new(0.0..seconds.max(1.0), ACROSS, false, ticks, |at| clock(Duration::from_secs(at as u64)))
    }

    /// To a tenth of a pixel.
    fn place(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_log { value.max(1e-9).ln() } else { value };
        let (Range { start, end }, pixels) = (self.values.clone(), &self.pixels);
        let share = (scaled(value) - scaled(start)) / (scaled(end) - scaled(start));
        ((pixels.start + share.clamp(0.0, 1.0) * (pixels.end - pixels.start)) * 10.0).round() / 10.0
    }
}

/// 1, 2 and 5 times the powers of ten.
fn round_numbers(range: Range<f64>) -> impl Iterator<Item = f64> {
    let all = (-6..20).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    all.filter(move |number| (range.start..=range.end).contains(number))
}

impl Chart<'_> {
    /// Nothing, if it has no value. Time that was not measured is shaded.
    pub fn over_time(&self, Summary { timeline, meta, .. }: &Summary) -> Html {
        let values = || self.series.iter().flat_map(|series| series.values.iter().flatten().copied());
        let Some((least, most)) = values().reduce(f64::min).zip(values().reduce(f64::max)) else { return html! {} };
        let across = Axis::time(timeline.last().map_or(0.0, |last| last.at_s));
        let up = match self.is_log {
            true => Axis::log(least.max(1e-6) / 1.5..most.max(1e-6) * 1.5, UP, self.label),
            false => Axis::linear(most, self.label),
        };
        // A gap in the values is a gap in the line, and a lone value is a dot.
        let path = |Series { values, .. }: &Series| {
            let points = timeline.iter().zip(values).enumerate().filter_map(|(index, (moment, value))| {
                let (x, y) = (across.place(moment.at_s - moment.span_s / 2.0), up.place((*value)?));
                let goes_on = values[..index].last().is_some_and(Option::is_some);
                let has_next = values.get(index + 1).is_some_and(Option::is_some);
                Some(match (goes_on, has_next) {
                    (true, _) => format!("L{x} {y}"),
                    (false, true) => format!("M{x} {y}"),
                    (false, false) => format!("M{x} {y}m-2 0h4"),
                })
            });
            points.collect::<String>()
        };
        let legend = html! {
            @for (index, series) in self.series.iter().enumerate().filter(|(_, it)| !it.name.is_empty()) {
                span class={ "key s" (index % 5) } { (series.name) }
            }
        };
        frame(
            self.title,
            legend,
            &across,
            &up,
            html! {
                @if meta.unmeasured_s > 0.0 {
                    rect.unmeasured x=(ACROSS.start) y=(UP.end) width=(across.place(meta.unmeasured_s) - ACROSS.start) height=(UP.start - UP.end) {
                        title { "Not in the metrics" }
                    }
                }
                @for (index, series) in self.series.iter().enumerate() { path class={ "line s" (index % 5) } d=(path(series)) {} }
            },
        )
    }
}

pub fn distribution(metric: &str, Spread { buckets, from, to, percentiles }: &Spread) -> Html {
    let across = Axis::log(*from..*to, ACROSS, |ms| Unit::Ms.format(ms));
    let bars: Vec<_> = buckets.chunks(2).map(|pair| pair.iter().map(|count| *count as f64).sum::<f64>()).collect();
    let (up, width) = (
        Axis::linear(bars.iter().copied().fold(0.0, f64::max), compact),
        (ACROSS.end - ACROSS.start) / bars.len() as f64,
    );
    let marks = || percentiles.iter().filter(|(percent, _)| [50.0, 95.0, 99.0].contains(percent)).enumerate();
    let legend = html! { @for (index, (percent, ms)) in marks() { span class={ "key s" (index) } { "p(" (percent) ") " (Unit::Ms.format(*ms)) } } };
    frame(
        &format!("{metric}, samples"),
        legend,
        &across,
        &up,
        html! {
            @for (index, count) in bars.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                @let top = up.place(*count).min(UP.start - 1.0);
                path.bar d=(format!("M{:.1} {}V{top}h{:.1}V{}", ACROSS.start + index as f64 * width, UP.start, width - 1.0, UP.start)) {}
            }
            @for (index, (_, ms)) in marks() { path class={ "line mark s" (index) } d=(format!("M{} {}V{}", across.place(*ms), UP.start, UP.end)) {} }
        },
    )
}

fn frame(title: &str, legend: Html, across: &Axis, up: &Axis, data: Html) -> Html {
    html! {
        figure {
            figcaption { h2 { (title) } (legend) }
            svg viewBox="0 0 520 210" role="img" aria-label=(title) {
                @for (tick, label) in &up.ticks {
                    path.grid d=(format!("M{} {}H{}", ACROSS.start, up.place(*tick), ACROSS.end)) {}
                    text x=(ACROSS.start - 6.0) y=(up.place(*tick)) dy="4" text-anchor="end" { (label) }
                }
                @for (tick, label) in &across.ticks {
                    text x=(across.place(*tick)) y=(UP.start + 17.0) text-anchor="middle" { (label) }
                }
                (data)
            }
        }
    }
}
