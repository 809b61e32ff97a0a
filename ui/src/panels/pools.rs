//! Each pool's size, rate and busy share, and which one the keys resize.

use perfscale_engine::model::text::counted;
use perfscale_engine::model::units::{Unit, grouped};
use perfscale_engine::model::{PoolState, names};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::headline;
use crate::app::App;
use crate::widgets::text::{figure, first_fitting, percent};
use crate::widgets::{Column, Grid, lines, panel};

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let mut inside = panel(frame, area, "Pools", Line::default(), app.theme());
    let about = app.shown().pools.get(app.selected).into_iter().chain(&app.shown().pools).find_map(describe);
    if let Some(facts) = about.filter(|_| inside.height > 2) {
        inside.height -= 1;
        let text = first_fitting((0..facts.len()).map(|from| format!("  {}", facts[from..].join(" · "))), inside.width);
        lines(
            frame,
            Rect { y: inside.bottom(), height: 1, ..inside },
            [Span::styled(text, app.theme().quiet()).into()],
        );
    }
    let columns = [
        Column::names("  pool"),
        Column::figures("VUs", 0),
        Column::figures("rate", 1),
        Column::figures("busy", 2),
        Column::words("", 3),
    ];
    let rows =
        rows(app, inside.height.saturating_sub(1), |pool| [grouped(pool.vus.into()), rate(pool), percent(pool.busy)]);
    Grid { columns, rows }.draw(frame, inside, app.theme());
}

pub fn compact(frame: &mut Buffer, area: Rect, app: &App) {
    let inside = panel(frame, area, "Pools", Line::default(), app.theme());
    let columns = [
        Column::names(""),
        Column::figures("", 0),
        Column::figures("", 1),
        Column::figures("", 2),
        Column::words("", 3),
    ];
    let busy = |pool: &PoolState| pool.busy.map(|busy| percent(Some(busy)) + " busy").unwrap_or_default();
    let rows = rows(app, inside.height, |pool| [counted(pool.vus.into(), "VU"), rate(pool), busy(pool)]);
    Grid { columns, rows }.draw(frame, inside, app.theme());
}

/// Scrolled so that the selected pool is among the first `room`.
fn rows(app: &App, room: u16, figures: impl Fn(&PoolState) -> [String; 3]) -> Vec<[Line<'_>; 5]> {
    let (theme, hidden) = (app.theme(), (app.selected + 1).saturating_sub(room.max(1).into()));
    let row = |(index, pool): (usize, &PoolState)| {
        let ([vus, rate, busy], is_selected) = (figures(pool), index == app.selected);
        let name = if is_selected {
            format!("▶ {}", pool.name).fg(theme.accent).bold()
        } else {
            format!("  {}", pool.name).into()
        };
        let busy = if pool.busy > Some(0.97) { busy.fg(theme.bad) } else { busy.into() };
        let note = match pool.rate {
            _ if is_selected && app.can_steer() => "[-] [+]".fg(theme.accent).bold(),
            _ if app.shown().is_paused && !pool.consumer => "paused".fg(theme.warn),
            Some(_) => Span::styled("paced", theme.quiet()),
            None => Span::default(),
        };
        [name, vus.bold(), rate.into(), busy, note].map(Line::from)
    };
    app.shown().pools.iter().enumerate().skip(hidden).take(room.max(1).into()).map(row).collect()
}

fn rate(pool: &PoolState) -> String {
    let publishes = pool.recent.contains_key(names::BYTES_SENT);
    let metric = [names::RECEIVED, names::PUBLISHED][usize::from(!pool.consumer && publishes)];
    figure(headline(&pool.recent, metric).or_else(|| headline(&pool.recent, names::ITERATIONS)), Unit::PerSecond)
}

fn describe(pool: &PoolState) -> Option<Vec<String>> {
    let consumers = pool.consumers.as_ref()?;
    let group =
        consumers.group.as_ref().map_or_else(|| "each gets every message".to_owned(), |group| format!("group {group}"));
    let each = pool
        .busy
        .filter(|busy| *busy > 0.0 && consumers.taking > 0.0)
        .map(|busy| consumers.taking / busy / f64::from(pool.vus.max(1)));
    let facts = [
        Some(group),
        consumers.work.as_ref().map(|work| format!("work {work}")),
        each.map(|each| format!("{} each", figure(Some(each), Unit::PerSecond))),
    ];
    Some(facts.into_iter().flatten().collect())
}
