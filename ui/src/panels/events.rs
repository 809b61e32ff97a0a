//! What has happened, the newest first.

use perfscale_engine::model::units::clock;
use perfscale_engine::model::{Event, EventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use crate::app::App;
use crate::theme::Theme;
use crate::widgets::{aside, lines, panel, placeholder};

const NONE_YET: &str = "Changes to the load, verdicts, first failures and log lines appear here.";

fn line<'a>(event: &'a Event, theme: &Theme) -> Line<'a> {
    let colour = match event.kind {
        EventKind::Failure => theme.bad,
        EventKind::Change => theme.accent,
        EventKind::Log | EventKind::Verdict => theme.text,
    };
    Line::from(vec![Span::styled(clock(event.at) + "  ", theme.quiet()), event.text.as_str().fg(colour)])
}

pub fn latest(frame: &mut Buffer, area: Rect, app: &App) {
    let (events, theme) = (&app.shown().events, app.theme());
    let inside = panel(frame, area, "Events", Line::default(), theme);
    if events.is_empty() {
        placeholder(frame, inside, NONE_YET, theme);
    }
    lines(frame, inside, events.iter().rev().map(|event| line(event, theme)));
}

/// In full, from where the user has scrolled to.
pub fn all(frame: &mut Buffer, area: Rect, app: &App) {
    let (events, theme) = (&app.shown().events, app.theme());
    let note = if app.scroll > 0 { format!("{} newer above", app.scroll) } else { "the newest first".to_owned() };
    let inside = panel(frame, area, "Events", aside(note, theme), theme);
    if events.is_empty() {
        placeholder(frame, inside, NONE_YET, theme);
    }
    let shown = events.iter().rev().skip(app.scroll).take(inside.height.into()).map(|event| line(event, theme));
    Paragraph::new(shown.collect::<Vec<_>>()).wrap(Wrap { trim: false }).render(inside, frame);
}
