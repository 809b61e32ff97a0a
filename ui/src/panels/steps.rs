//! Each step's rate, percentiles and failures.

use perfscale_engine::model::units::Unit;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{step_name, window_name};
use crate::app::App;
use crate::widgets::text::{count, figure, short_name};
use crate::widgets::{Column, Grid, aside, panel};

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, theme) = (app.shown(), app.theme());
    let hidden = snapshot.steps.len().saturating_sub(area.height.saturating_sub(3).into());
    let note =
        if hidden > 0 { format!("{hidden} more below") } else { format!("rates and times: {}", window_name(snapshot)) };
    let inside = panel(frame, area, "Steps", aside(note, theme), theme);
    let rows = snapshot.steps.iter().zip(&snapshot.step_figures).take(inside.height.into()).map(|(step, figures)| {
        let (metric, latency) = figures.latency.clone().unwrap_or_default();
        let [p50, p95, p99, max] =
            [latency.p50, latency.p95, latency.p99, latency.max].map(|ms| figure(ms, Unit::Ms).into());
        let failed = if step.failed > 0 { count(step.failed).fg(theme.bad) } else { "0".into() };
        let [name, rate, passed] = [
            step_name(snapshot, &step.scenario, &step.step),
            figure(figures.rate, Unit::PerSecond),
            count(step.passed),
        ];
        [name.into(), rate.into(), short_name(metric).into(), p50, p95, p99, max, passed.into(), failed].map(Line::from)
    });
    let columns = [
        Column::names("step"),
        Column::figures("rate", 0),
        Column::figures("timed", 7),
        Column::figures("p50", 4),
        Column::figures("p95", 1),
        Column::figures("p99", 3),
        Column::figures("max", 6),
        Column::figures("passed", 5),
        Column::figures("failed", 2),
    ];
    Grid { columns, rows: rows.collect() }.draw(frame, inside, theme);
}
