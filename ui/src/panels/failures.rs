//! Failures by step and cause, the most frequent first.

use perfscale_engine::model::FailureGroup;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::step_name;
use crate::app::App;
use crate::widgets::text::count;
use crate::widgets::{aside, lines, panel, placeholder};

fn frame_for(frame: &mut Buffer, area: Rect, lines_each: u16, app: &App) -> Rect {
    let hidden = app.shown().failures.len().saturating_sub(area.height.saturating_sub(2).div_ceil(lines_each).into());
    let note = if hidden > 0 { aside(format!("{hidden} more"), app.theme()) } else { Line::default() };
    panel(frame, area, "Failures", note, app.theme())
}

fn cause(group: &FailureGroup, app: &App) -> Span<'static> {
    format!("{} × {}  ", count(group.count), group.kind).fg(app.theme().bad).bold()
}

/// A line each.
pub fn brief(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, inside) = (app.shown(), frame_for(frame, area, 1, app));
    let step = |group: &FailureGroup| {
        Span::styled(format!("  in {}", step_name(snapshot, &group.scenario, &group.step)), app.theme().quiet())
    };
    lines(
        frame,
        inside,
        snapshot
            .failures
            .iter()
            .map(|group| Line::from(vec![cause(group, app), group.example.as_str().into(), step(group)])),
    );
}

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, inside) = (app.shown(), frame_for(frame, area, 2, app));
    if snapshot.failures.is_empty() {
        return placeholder(frame, inside, "None.", app.theme());
    }
    let both = snapshot.failures.iter().flat_map(|group| {
        let step = step_name(snapshot, &group.scenario, &group.step);
        [
            Line::from(vec![cause(group, app), step.into()]),
            Span::styled(format!("  {}", group.example), app.theme().quiet()).into(),
        ]
    });
    lines(frame, inside, both);
}
