//! A table whose figures are never cut: the one column of names shrinks, and then whole columns give way.

use ratatui::buffer::Buffer;
use ratatui::layout::{Alignment, Constraint, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, Widget};

use super::text::{clipped, width};
use crate::theme::Theme;

const GAP: usize = 2;
/// How narrow names may get before a column gives way to them.
const SHORTEST_NAME: usize = 14;

#[derive(Clone, Copy)]
pub struct Column<'a> {
    title: &'a str,
    alignment: Alignment,
    /// The lowest is the last to give way. The column of names has none.
    rank: Option<u8>,
}

impl<'a> Column<'a> {
    pub fn names(title: &'a str) -> Self {
        Self { title, alignment: Alignment::Left, rank: None }
    }

    pub fn figures(title: &'a str, rank: u8) -> Self {
        Self { title, alignment: Alignment::Right, rank: Some(rank) }
    }

    pub fn words(title: &'a str, rank: u8) -> Self {
        Self { title, alignment: Alignment::Left, rank: Some(rank) }
    }
}

pub struct Grid<'a, const N: usize> {
    pub columns: [Column<'a>; N],
    pub rows: Vec<[Line<'a>; N]>,
}

impl<const N: usize> Grid<'_, N> {
    /// The heading is left out if it would take the place of the only row.
    pub fn draw(self, frame: &mut Buffer, area: Rect, theme: &Theme) {
        let has_heading = area.height > 1 && self.columns.iter().any(|column| !column.title.is_empty());
        let widths = self.widths(area.width.into());
        let row = |cells: [Line<'_>; N]| {
            let shown = cells.into_iter().zip(self.columns).zip(widths).filter(|(_, width)| *width > 0);
            shown
                .map(|((cell, column), width)| owned(clipped(cell, width as u16)).alignment(column.alignment))
                .collect::<Row<'_>>()
        };
        let heading = row(self.columns.map(|column| column.title.into())).style(theme.quiet());
        let constraints = widths.iter().filter(|width| **width > 0).map(|width| Constraint::Length(*width as u16));
        let table =
            Table::new(self.rows.into_iter().take(area.height.into()).map(row), constraints).column_spacing(GAP as u16);
        if has_heading { table.header(heading) } else { table }.render(area, frame);
    }

    /// 0 for a column that gives way.
    fn widths(&self, room: usize) -> [usize; N] {
        let widest = |index: usize| {
            self.rows.iter().map(|row| row[index].width()).fold(width(self.columns[index].title), usize::max)
        };
        let mut widths: [usize; N] = std::array::from_fn(widest);
        let names = self.columns.iter().position(|column| column.rank.is_none());
        names.inspect(|names| widths[*names] = widths[*names].clamp(1, SHORTEST_NAME.min(room).max(1)));
        let used = |widths: &[usize; N]| {
            widths.iter().filter(|width| **width > 0).map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
        };
        while used(&widths) > room {
            let Some(weakest) = (0..N).filter(|index| widths[*index] > 0).max_by_key(|index| self.columns[*index].rank)
            else {
                break;
            };
            widths[weakest] = 0;
        }
        let spare = room.saturating_sub(used(&widths));
        match names.filter(|names| widths[*names] > 0) {
            Some(names) => widths[names] += spare,
            None => {
                let shown = widths.iter().filter(|width| **width > 0).count().max(1);
                widths.iter_mut().filter(|width| **width > 0).for_each(|width| *width += spare / shown);
            }
        }
        widths
    }
}

fn owned(line: Line<'_>) -> Line<'static> {
    let spans = line.spans.into_iter().map(|span| ratatui::text::Span::styled(span.content.into_owned(), span.style));
    Line::from_iter(spans).style(line.style)
}
