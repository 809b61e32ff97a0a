//! Latency, rates, backlog and pool size, over one time axis.

use std::time::Duration;

use perfscale_engine::model::units::{Unit, clock, compact as short, grouped};
use perfscale_engine::model::{Snapshot, names};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use crate::app::App;
use crate::widgets::text::short_name;
use crate::widgets::{GUTTER, Plot, Scale, Timeline, aside, panel};

/// A limit this many times above every sample would only flatten the chart.
const FAR_LIMIT: f64 = 25.0;

/// A run that awaits no answer is about how much gets sent.
pub fn leads_with_rate(snapshot: &Snapshot) -> bool {
    matches!(snapshot.info.latency, None | Some(names::PUBLISH))
}

/// The limit of a gate on the p95 that the chart draws.
pub fn latency_limit(snapshot: &Snapshot) -> Option<f64> {
    let on_p95 = |expr: &str| expr.replace([' ', '(', ')'], "").starts_with("p95<");
    let gates = snapshot.gates.iter().map(|gate| &gate.whole_run);
    let own = gates.filter(|gate| gate.metric.split('{').next() == snapshot.info.latency && on_p95(&gate.expr));
    own.map(|gate| gate.limit).reduce(f64::min)
}

pub fn latency(frame: &mut Buffer, area: Rect, app: &App) {
    let inside = latency_panel(frame, area, app);
    plot_latency(frame, inside, app);
}

fn latency_panel(frame: &mut Buffer, area: Rect, app: &App) -> Rect {
    let (snapshot, theme) = (app.shown(), app.theme());
    let mut legend = aside("log scale", theme);
    legend.extend(latency_limit(snapshot).map(|limit| format!("  limit {}", Unit::Ms.format(limit)).fg(theme.warn)));
    panel(frame, area, &format!("{} p95", short_name(snapshot.info.latency.unwrap_or_default())), legend, theme)
}

fn plot_latency(frame: &mut Buffer, inside: Rect, app: &App) {
    let timeline = Timeline::new(app, inside);
    let p95 = timeline.peaks_of(app.shown().info.latency.unwrap_or_default());
    let is_near =
        |limit: &f64| p95.iter().flatten().copied().reduce(f64::max).is_none_or(|worst| worst * FAR_LIMIT > *limit);
    let limit = latency_limit(app.shown()).filter(is_near);
    let scale = Scale::log(p95.iter().flatten().copied().chain(limit));
    Plot { scale, label: |ms| Unit::Ms.format(ms), bars: (&p95, app.theme().latency), line: None, limit }.draw(
        frame,
        &timeline,
        app.theme(),
    );
}

pub fn rates(frame: &mut Buffer, area: Rect, app: &App) {
    let inside = rates_panel(frame, area, app);
    plot_rates(frame, inside, app);
}

fn rates_panel(frame: &mut Buffer, area: Rect, app: &App) -> Rect {
    let (has, theme) = (|metric| app.shown().total.contains_key(metric), app.theme());
    let legend = Line::from(vec!["▁ published".fg(theme.published), "  ▆ received".fg(theme.received)]);
    let title = match (has(names::BYTES_SENT), has(names::RECEIVED)) {
        (true, true) => return panel(frame, area, "Messages a second", legend, theme),
        (true, false) => "Published a second",
        (false, true) => "Received a second",
        (false, false) => "Iterations a second",
    };
    panel(frame, area, title, Line::default(), theme)
}

fn plot_rates(frame: &mut Buffer, inside: Rect, app: &App) {
    let (timeline, theme, has) =
        (Timeline::new(app, inside), app.theme(), |metric| app.shown().total.contains_key(metric));
    let published = has(names::BYTES_SENT).then(|| timeline.peaks_of(names::PUBLISHED));
    let (bars, line) = match published {
        line if has(names::RECEIVED) => (timeline.peaks_of(names::RECEIVED), line),
        published => (published.unwrap_or_else(|| timeline.peaks_of(names::ITERATIONS)), None),
    };
    let scale = Scale::linear(bars.iter().chain(line.iter().flatten()).flatten().copied());
    let line = line.as_deref().map(|line| (line, theme.published));
    Plot { scale, label: short, bars: (&bars, theme.received), line, limit: None }.draw(frame, &timeline, theme);
}

pub fn backlog(frame: &mut Buffer, area: Rect, app: &App) {
    let inside = panel(frame, area, "Backlog", Line::default(), app.theme());
    plot_backlog(frame, inside, short, app);
}

fn plot_backlog(frame: &mut Buffer, inside: Rect, label: fn(f64) -> String, app: &App) {
    let (timeline, theme) = (Timeline::new(app, inside), app.theme());
    let backlog = timeline.peaks(|point| Some(point.backlog as f64));
    let scale = Scale::linear(backlog.iter().flatten().copied());
    Plot { scale, label, bars: (&backlog, theme.backlog), line: None, limit: None }.draw(frame, &timeline, theme);
}

/// The size of the selected pool, above the time axis.
pub fn sizes(frame: &mut Buffer, area: Rect, app: &App) {
    let (theme, name) = (app.theme(), app.shown().pools.get(app.selected).map_or("", |pool| &pool.name));
    let title = if app.shown().pools.len() > 1 { format!("VUs of {name}") } else { "VUs".to_owned() };
    let mut rows = panel(frame, area, &title, Line::default(), theme).rows();
    let Some(timeline) = rows.next().map(|row| Timeline::new(app, row)) else { return };
    let sizes: Vec<_> = timeline.columns().map(|points| points.last()?.vus.get(app.selected).copied()).collect();
    let (mut x, mut free_from) = (timeline.area.x, 0);
    for stretch in sizes.chunk_by(|first, second| first == second) {
        if let Some(size) = stretch[0] {
            let (label, from) = (format!("┃{}", grouped(size.into())), x.max(free_from));
            let end = x + stretch.len() as u16;
            frame.set_string(
                from.min(end - 1),
                timeline.area.y,
                "━".repeat(end.saturating_sub(from).into()),
                theme.accent,
            );
            let width = label.chars().count() as u16;
            if x >= free_from && x + width <= timeline.area.right() {
                frame.set_span(x, timeline.area.y, &label.fg(theme.text).bold(), width);
                free_from = x + width;
            }
        }
        x += stretch.len() as u16;
    }
    rows.next().inspect(|row| axis(frame, *row, app));
}

/// The clock of the run, as in the header and the events.
fn axis(frame: &mut Buffer, row: Rect, app: &App) {
    let timeline = Timeline::new(app, row);
    let (span, area) = (&timeline.span, timeline.area);
    let is_roomy = |step: &u64| timeline.column_of(span.start + *step as f64) >= 10.0;
    let Some(step) = [5, 10, 15, 30, 60, 120, 300, 600].into_iter().find(is_roomy) else { return };
    for seconds in ((span.start as u64).next_multiple_of(step)..=span.end as u64).step_by(step as usize) {
        let label = Span::styled(clock(Duration::from_secs(seconds)), app.theme().quiet());
        let (width, x) = (label.width() as u16, area.x + timeline.column_of(seconds as f64) as u16);
        frame.set_span(x.saturating_sub(width / 2).min(area.right() - width).max(area.x), row.y, &label, width);
    }
}

/// The one chart that a small terminal has room for, with the backlog and the time axis under it.
pub fn compact(frame: &mut Buffer, area: Rect, app: &App) {
    let snapshot = app.shown();
    let mut inside =
        if leads_with_rate(snapshot) { rates_panel(frame, area, app) } else { latency_panel(frame, area, app) };
    let mut take_row = || {
        inside.height = inside.height.saturating_sub(1);
        Rect { y: inside.bottom(), height: 1, ..inside }
    };
    axis(frame, take_row(), app);
    if !snapshot.flows.is_empty() && area.height >= 8 && area.width > 2 * GUTTER {
        plot_backlog(frame, take_row(), |_| "backlog".to_owned(), app);
    }
    if leads_with_rate(snapshot) { plot_rates(frame, inside, app) } else { plot_latency(frame, inside, app) }
}
