//! The headline figures: each over the recent window, with something about the whole run below it.

use perfscale_engine::model::units::{Unit, compact as short};
use perfscale_engine::model::{Cause, Metric, Snapshot, names};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

use super::charts::{latency_limit, leads_with_rate};
use super::{headline, window_name};
use crate::app::App;
use crate::theme::Theme;
use crate::widgets::text::{counts, figure, first_fitting, short_name};
use crate::widgets::{columns, lines, panel};

const MOST: usize = 6;
const CALLS: [(&str, &str); 4] = [
    ("Requests", names::HTTP_REQS),
    ("gRPC calls", names::GRPC_SENT),
    ("WS sent", names::WS_SENT),
    ("WS received", names::WS_RECEIVED),
];

/// Each text comes in wordings from the fullest to the shortest.
struct Tile {
    title: String,
    value: Vec<String>,
    colour: Color,
    below: Vec<String>,
}

impl Tile {
    fn lines(&self, room: u16, theme: &Theme) -> [Line<'static>; 2] {
        let (value, below) = (first_fitting(self.value.clone(), room), first_fitting(self.below.clone(), room));
        [value.fg(self.colour).bold().into(), Span::styled(below, theme.quiet()).into()]
    }
}

pub fn boxed(frame: &mut Buffer, area: Rect, app: &App) {
    let (tiles, theme) = (tiles(app), app.theme());
    for (index, (tile, area)) in tiles.iter().zip(columns(area, tiles.len())).enumerate() {
        let title =
            if index == 0 { format!("{}, {}", tile.title, window_name(app.shown())) } else { tile.title.clone() };
        let inside = panel(frame, area, &title, Line::default(), theme);
        lines(frame, inside, tile.lines(inside.width, theme));
    }
}

pub fn compact(frame: &mut Buffer, area: Rect, app: &App) {
    const NARROWEST: u16 = 11;
    let (mut tiles, theme) = (tiles(app), app.theme());
    if area.height < 5 {
        let figures = tiles
            .iter()
            .map(|tile| format!(" {} {} ", tile.title, tile.value.last().map_or("", String::as_str)))
            .collect::<Vec<_>>();
        return lines(
            frame,
            area,
            [first_fitting((1..=figures.len()).rev().map(|count| figures[..count].concat()), area.width).into()],
        );
    }
    let inside = panel(frame, area, &format!("Now, {}", window_name(app.shown())), Line::default(), theme);
    tiles.truncate((inside.width / NARROWEST).max(1).into());
    for (tile, area) in tiles.iter().zip(columns(inside, tiles.len())) {
        let title = Line::from(Span::styled(tile.title.as_str(), theme.quiet()));
        lines(frame, area, [title].into_iter().chain(tile.lines(area.width.saturating_sub(1), theme)));
    }
}

fn tiles(app: &App) -> Vec<Tile> {
    let (snapshot, theme) = (app.shown(), app.theme());
    let publishes = snapshot.total.contains_key(names::BYTES_SENT);
    let published = counter(snapshot, "Published", names::PUBLISHED, theme.published).filter(|_| publishes);
    let [first, second] = if leads_with_rate(snapshot) {
        [published, latency(snapshot, theme)]
    } else {
        [latency(snapshot, theme), published]
    };
    let received = counter(snapshot, "Received", names::RECEIVED, theme.received);
    let calls = CALLS.map(|(title, metric)| counter(snapshot, title, metric, theme.published));
    let mut tiles: Vec<_> = [first, second].into_iter().chain(calls).chain([received]).flatten().collect();
    if !publishes && !snapshot.total.contains_key(names::RECEIVED) {
        tiles.extend(counter(snapshot, "Iterations", names::ITERATIONS, theme.received));
    }
    let last: Vec<_> = backlog(snapshot, theme).into_iter().chain([failed(snapshot, theme)]).collect();
    tiles.truncate(MOST - last.len());
    tiles.into_iter().chain(last).collect()
}

fn counter(snapshot: &Snapshot, title: &str, metric: &str, colour: Color) -> Option<Tile> {
    let (total, rate) = (snapshot.total.get(metric)?.count(), headline(&snapshot.recent, metric));
    let value =
        rate.map_or_else(|| vec!["-".to_owned()], |rate| vec![Unit::PerSecond.format(rate), short(rate) + "/s"]);
    Some(Tile { title: title.to_owned(), value, colour, below: counts(total).map(|total| total + " total").into() })
}

fn latency(snapshot: &Snapshot, theme: &Theme) -> Option<Tile> {
    let metric = snapshot.info.latency?;
    let recent = snapshot.recent.get(metric).and_then(Metric::latency)?;
    let [p50, p95, p99] = [recent.p50, recent.p95, recent.p99].map(|ms| figure(ms, Unit::Ms));
    let limit = latency_limit(snapshot).filter(|limit| recent.p95 > Some(*limit)).map(|limit| Unit::Ms.format(limit));
    Some(Tile {
        title: format!("{} p95", short_name(metric)),
        colour: if limit.is_some() { theme.bad } else { theme.latency },
        value: match limit {
            _ if recent.count == 0 => vec!["no data".to_owned()],
            Some(limit) => vec![format!("{p95}  ✗ limit {limit}"), format!("{p95} ✗"), p95],
            None => vec![p95],
        },
        below: vec![format!("p50 {p50}  p99 {p99}"), format!("p99 {p99}")],
    })
}

fn backlog(snapshot: &Snapshot, theme: &Theme) -> Option<Tile> {
    let pools = snapshot
        .pools
        .iter()
        .filter_map(|pool| pool.consumers.as_ref())
        .map(|it| (it.backlog, it.peak_backlog, it.slope));
    let (backlog, peak, slope) = pools.reduce(|sum, pool| (sum.0 + pool.0, sum.1.max(pool.1), sum.2 + pool.2))?;
    let (arrow, trend, colour) = match slope {
        0.0 => ("→", "flat".to_owned(), theme.backlog),
        ..0.0 => ("↘", format!("-{}/s", short(-slope)), theme.backlog),
        _ => ("↗", format!("+{}/s", short(slope)), theme.bad),
    };
    let [full, brief] = counts(backlog);
    let gone = snapshot.flows.iter().filter_map(|flow| flow.lost).reduce(|sum, lost| sum + lost);
    let dropped: u64 = snapshot.flows.iter().map(|flow| flow.dropped).sum();
    let gone = if dropped > 0 {
        format!("dropped {}", short(dropped as f64))
    } else {
        format!("lost {}", gone.map_or("?".to_owned(), |it| short(it as f64)))
    };
    Some(Tile {
        title: "Backlog".to_owned(),
        value: vec![
            format!("{full}  {arrow} {trend}"),
            format!("{full} {arrow}{trend}"),
            format!("{brief} {arrow}{trend}"),
            format!("{brief} {arrow}"),
        ],
        colour,
        below: counts(peak).map(|peak| format!("peak {peak}  {gone}")).into_iter().chain([gone]).collect(),
    })
}

fn failed(snapshot: &Snapshot, theme: &Theme) -> Tile {
    let share = headline(&snapshot.recent, names::ITERATIONS_FAILED);
    let sum = |is_timeout: bool| {
        snapshot
            .failures
            .iter()
            .filter(|it| (it.kind == Cause::Timeout) == is_timeout)
            .map(|it| it.count as f64)
            .sum::<f64>()
            + 0.0
    };
    let (timeouts, others) = (sum(true), sum(false));
    Tile {
        title: "Failed".to_owned(),
        value: vec![figure(share, Unit::Share) + if share > Some(0.0) { " ✗" } else { "" }],
        colour: if share > Some(0.0) { theme.bad } else { theme.good },
        below: vec![
            format!("{} errors  {} timeouts", short(others), short(timeouts)),
            format!("{} total", short(others + timeouts)),
        ],
    }
}
