//! The sizes and rates that have been tried, the one under way last.

use perfscale_engine::model::Trial;
use perfscale_engine::model::units::{Unit, compact, grouped};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::app::App;
use crate::widgets::text::{figure, percent};
use crate::widgets::{Column, Grid, aside, panel, placeholder};

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, theme) = (app.shown(), app.theme());
    let inside = panel(frame, area, "Trials", aside("without the time to settle", theme), theme);
    let all: Vec<_> = snapshot
        .trials
        .iter()
        .map(|trial| (trial, false))
        .chain(snapshot.trial.iter().map(|trial| (trial, true)))
        .collect();
    if all.is_empty() {
        return placeholder(frame, inside, "Each size that is held for a few seconds is judged here.", theme);
    }
    let rates_differ = all.iter().any(|(trial, _)| trial.rate != all[0].0.rate);
    let row = |&(trial, is_current): &(&Trial, bool)| {
        let vus = if trial.vus > 0 { grouped(trial.vus.into()) } else { "-".to_owned() };
        let slope = match trial.backlog_slope.round() {
            0.0 => "0".to_owned(),
            slope => format!("{}{}", if slope > 0.0 { "+" } else { "-" }, compact(slope.abs())),
        };
        let result = if trial.passed { "✓ ok".fg(theme.good) } else { format!("✗ {}", trial.result).fg(theme.bad) };
        let rate = if rates_differ { figure(trial.rate, Unit::PerSecond) } else { String::new() };
        let vus = if is_current { format!("▶ {vus}").fg(theme.accent).bold() } else { vus.bold() };
        let [held, latency, busy] =
            [format!("{:.0}s", trial.held_s), figure(trial.latency_ms, Unit::Ms), percent(trial.busy)];
        [vus, rate.into(), held.into(), slope.into(), latency.into(), busy.into(), result].map(Line::from)
    };
    let columns = [
        Column::figures("VUs", 0),
        Column::figures(if rates_differ { "rate" } else { "" }, 2),
        Column::figures("held", 6),
        Column::figures("backlog/s", 5),
        Column::figures("latency", 3),
        Column::figures("busy", 4),
        Column::words("result", 1),
    ];
    let hidden = all.len().saturating_sub(inside.height.saturating_sub(1).max(1).into());
    Grid { columns, rows: all[hidden..].iter().map(row).collect() }.draw(frame, inside, theme);
}
