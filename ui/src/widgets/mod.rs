//! What the panels are made of.

mod grid;
mod plot;
mod stack;
pub mod text;
mod timeline;

pub use grid::{Column, Grid};
pub use plot::{Plot, Scale};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget, Wrap};
pub use stack::{Part, columns, rows};
pub use timeline::{GUTTER, Timeline};

use crate::theme::Theme;

/// Draws a panel's frame, and gives the room inside it. The `aside` is left out if it would crowd the title.
pub fn panel(frame: &mut Buffer, area: Rect, title: &str, aside: Line<'_>, theme: &Theme) -> Rect {
    let title = text::clipped(Line::from(format!(" {title} ").fg(theme.text).bold()), area.width.saturating_sub(2));
    let has_room = aside.width() > 0 && title.width() + aside.width() + 5 <= area.width.into();
    let mut block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme.border)
        .title(title)
        .padding(Padding::horizontal(1));
    if has_room {
        block = block
            .title(Line::from_iter([" ".into()].into_iter().chain(aside.spans).chain([" ".into()])).right_aligned());
    }
    let inside = block.inner(area);
    block.render(area, frame);
    inside
}

/// Text beside a panel's title.
pub fn aside(text: impl Into<String>, theme: &Theme) -> Line<'static> {
    ratatui::text::Span::styled(text.into(), theme.quiet()).into()
}

/// What stands in a panel that has nothing to show yet.
pub fn placeholder(frame: &mut Buffer, area: Rect, text: &str, theme: &Theme) {
    Paragraph::new(text).style(theme.quiet()).wrap(Wrap { trim: true }).render(area, frame);
}

/// One line after another from the top, each clipped.
pub fn lines<'a>(frame: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
    area.rows().zip(lines).for_each(|(row, line)| text::clipped(line, row.width).render(row, frame));
}
