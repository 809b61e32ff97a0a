//! What is drawn over the view: the help, and the prompt for a size.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use crate::app::App;
use crate::keys::BINDINGS;
use crate::widgets::{aside, lines, panel};

const FIGURES: [(&str, &str); 8] = [
    ("e2e", "From published to handled, simulated work included"),
    ("p95", "95 messages in 100 were this fast. A gap is a second with no data"),
    ("backlog", "Messages waiting at the consumers; lost ones are not in it"),
    ("busy", "The share of their time that VUs spend working"),
    ("failed", "The share of iterations in which a step failed"),
    ("trial", "A size and rate, judged on the time that they were held"),
    ("gates", "Limits from the test. Only the whole run sets the exit code"),
    ("generator", "Late if perfscale itself cannot keep to the rate"),
];

/// Clears a box in the middle of the screen, and gives the room inside it.
fn window(frame: &mut Buffer, (width, height): (u16, u16), title: &str, note: &str, app: &App) -> Rect {
    let (screen, theme) = (frame.area, app.theme());
    let (width, height) = (width.min(screen.width), height.min(screen.height));
    let area = Rect { x: (screen.width - width) / 2, y: (screen.height - height) / 2, width, height };
    Clear.render(area, frame);
    frame.set_style(area, Style::new().fg(theme.text).bg(theme.background));
    panel(frame, area, title, aside(note, theme), &crate::theme::Theme { border: theme.accent, ..theme.clone() })
}

pub fn help(frame: &mut Buffer, app: &App) {
    let has_room = usize::from(frame.area.height) >= BINDINGS.len() + FIGURES.len() + 3;
    let keys = BINDINGS.iter().map(|binding| {
        Line::from(vec![format!("{:>9}  ", binding.label).fg(app.theme().accent).bold(), binding.help.into()])
    });
    let figures = FIGURES.map(|(name, meaning)| Line::from(vec![format!("{name:>9}  ").bold(), Span::raw(meaning)]));
    let all: Vec<_> = keys.chain(has_room.then(Line::default)).chain(figures).collect();
    let inside = window(frame, (80, all.len() as u16 + 2), "Help", "esc closes", app);
    lines(frame, inside, all);
}

pub fn size(frame: &mut Buffer, digits: &str, app: &App) {
    let name = app.shown().pools.get(app.selected).map_or("", |pool| &pool.name);
    let inside = window(frame, (46, 4), &format!("Size of {name}"), "", app);
    let typed = Line::from(vec!["VUs: ".into(), digits.bold(), " ".reversed()]);
    lines(frame, inside, [typed, Span::styled("enter sets it; esc leaves it", app.theme().quiet()).into()]);
}
