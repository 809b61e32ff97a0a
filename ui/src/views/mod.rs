//! Which panels are on the screen, and where. They follow the kind of run, and the room that there is.

mod detail;
mod overview;

use perfscale_engine::model::Snapshot;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::app::{App, Overlay, View};
use crate::ascii;
use crate::panels::{events, footer, header, overlays, verdict};
use crate::widgets::{Part, rows};

pub fn draw(frame: &mut Buffer, app: &App) {
    let area = frame.area;
    frame.set_style(area, Style::new().fg(app.theme().text).bg(app.theme().background));
    let body = match app.view {
        View::Overview => overview::draw,
        View::Detail => detail::draw,
        View::Events => events::all,
    };
    let parts = [
        Part::new(header::draw, 1, 1),
        Part::new(verdict::draw, 0, 1),
        Part::new(body, 3, 1).growing(1),
        Part::new(footer::draw, 2, 1),
    ];
    rows(frame, area, app, parts.map(Some));
    match &app.overlay {
        Some(Overlay::Help) => overlays::help(frame, app),
        Some(Overlay::Size(digits)) => overlays::size(frame, digits, app),
        None => {}
    }
    if app.look.is_ascii {
        ascii::degrade(frame);
    }
}

fn has_consumers(snapshot: &Snapshot) -> bool {
    snapshot.pools.iter().any(|pool| pool.consumers.is_some())
}

/// Whether there is room for two columns of panels.
fn is_roomy(area: Rect) -> bool {
    area.width >= 100 && area.height >= 24
}

/// The wider on the left.
fn two_columns(area: Rect) -> (Rect, Rect) {
    let right = (area.width / 12 * 5).clamp(48, 84).min(area.width);
    (Rect { width: area.width - right, ..area }, Rect { x: area.right() - right, width: right, ..area })
}

/// The height of a panel with a heading and this many rows.
fn table_height(rows: usize) -> u16 {
    rows.clamp(1, 200) as u16 + 3
}
