//! A chart over time: bars, with a labelled scale, a line, a limit and the marks of changes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::widgets::{Sparkline, Widget};

use super::{GUTTER, Timeline};
use crate::theme::Theme;

#[derive(Debug, Clone, Copy)]
pub enum Scale {
    Linear { top: f64 },
    Log { bottom: f64, top: f64 },
}

/// 1, 2, 5, 10 and so on, through every size that a chart can need.
fn round_values() -> impl DoubleEndedIterator<Item = f64> {
    (-7..19).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10_f64.powi(power)))
}

impl Scale {
    pub fn linear(values: impl Iterator<Item = f64>) -> Self {
        Self::Linear { top: values.fold(0.0, f64::max).max(1.0) * 1.02 }
    }

    pub fn log(values: impl Iterator<Item = f64> + Clone) -> Self {
        let (lowest, highest) = (values.clone().reduce(f64::min).unwrap_or(1.0).max(1e-6), values.fold(1e-6, f64::max));
        let bottom = round_values().rfind(|value| *value <= lowest / 2.0).unwrap_or(lowest / 2.0);
        Self::Log {
            bottom,
            top: round_values().find(|value| *value >= (highest * 1.2).max(bottom * 9.0)).unwrap_or(highest * 2.0),
        }
    }

    /// From 0 at the bottom to 1 at the top.
    pub fn place(self, value: f64) -> f64 {
        match self {
            Self::Linear { top } => value / top,
            Self::Log { bottom, top } => (value.max(bottom) / bottom).ln() / (top / bottom).ln(),
        }
    }

    /// Widened so that `value` falls between two of `rows`, where a line can be drawn exactly.
    fn aligned(self, value: f64, rows: u16) -> Self {
        let rows = f64::from(rows);
        let place = self.place(value) * rows;
        let below = place.round().clamp(1.0, (rows - 1.0).max(1.0));
        match self {
            Self::Linear { .. } if place >= 1.0 && rows > 1.0 => {
                Self::Linear { top: value * rows / place.floor().min(rows - 1.0) }
            }
            Self::Log { bottom, .. } if below <= place => {
                Self::Log { bottom, top: bottom * (value / bottom).powf(rows / below) }
            }
            Self::Log { top, .. } if rows > 1.0 => {
                Self::Log { bottom: value / (top / value).powf(below / (rows - below)), top }
            }
            unchanged => unchanged,
        }
    }

    /// The values worth a label, the most wanted first.
    fn ticks(self) -> Vec<f64> {
        match self {
            Self::Linear { top } => {
                let step = round_values().find(|step| step * 5.0 >= top).unwrap_or(top);
                let multiples = (1..=(top / step) as u32).rev().map(|multiple| f64::from(multiple) * step);
                multiples.clone().take(1).chain([0.0]).chain(multiples).collect()
            }
            Self::Log { bottom, top } => {
                let mut ticks: Vec<_> =
                    round_values().enumerate().filter(|(_, value)| (bottom..=top).contains(value)).collect();
                ticks.sort_by_key(|(index, _)| index % 3 != 0);
                ticks.into_iter().map(|(_, value)| value).collect()
            }
        }
    }
}

pub struct Plot<'a> {
    pub scale: Scale,
    pub label: fn(f64) -> String,
    pub bars: (&'a [Option<f64>], Color),
    pub line: Option<(&'a [Option<f64>], Color)>,
    /// What rises above it is drawn as bad.
    pub limit: Option<f64>,
}

impl Plot<'_> {
    pub fn draw(mut self, frame: &mut Buffer, timeline: &Timeline<'_>, theme: &Theme) {
        let area = timeline.area;
        if area.is_empty() {
            return;
        }
        let line_peak = self.line.and_then(|(values, _)| values.iter().flatten().copied().reduce(f64::max));
        self.scale = self.limit.or(line_peak).map_or(self.scale, |value| self.scale.aligned(value, area.height));
        let (eighths, (values, colour)) = (u64::from(area.height) * 8, self.bars);
        let heights = values
            .iter()
            .map(|value| value.map(|value| ((self.scale.place(value) * eighths as f64).round() as u64).max(1)));
        Sparkline::default().data(heights).max(eighths).style(colour).render(area, frame);

        let limit_row = self.limit.and_then(|limit| self.row(limit, area));
        limit_row.inspect(|y| frame.set_style(Rect { height: y + 1 - area.y, ..area }, theme.bad));
        let mut behind = |x: u16, y: u16, symbol: &str, style: Style| {
            if let Some(cell) = frame.cell_mut((x, y)).filter(|cell| cell.symbol() == " ") {
                cell.set_symbol(symbol).set_style(style);
            }
        };
        if let Some(y) = limit_row {
            (area.left()..area.right()).for_each(|x| behind(x, y, "_", theme.warn.into()));
        }
        for column in timeline.changes() {
            (area.top()..area.bottom()).for_each(|y| behind(area.x + column, y, "┊", theme.quiet()));
        }
        self.draw_line(frame, area);
        self.draw_scale(frame, area, theme);
    }

    /// To the nearest half row. Where it crosses a bar, the bar becomes its background.
    fn draw_line(&self, frame: &mut Buffer, area: Rect) {
        let Some((values, colour)) = self.line else { return };
        for (x, value) in (area.left()..).zip(values).filter_map(|(x, value)| Some((x, (*value)?))) {
            let halves =
                ((self.scale.place(value) * f64::from(area.height) * 2.0).round() as u16).min(area.height * 2 - 1);
            let cell = &mut frame[(x, area.bottom() - 1 - halves / 2)];
            if matches!(cell.symbol(), "▄" | "▅" | "▆" | "▇" | "█") {
                cell.bg = cell.fg;
            }
            cell.set_symbol(["▁", "━"][usize::from(halves % 2)]).set_fg(colour);
        }
    }

    fn row(&self, value: f64, area: Rect) -> Option<u16> {
        let place = Some(self.scale.place(value)).filter(|place| (0.0..=1.0 + 1e-9).contains(place))?;
        Some(area.bottom() - 1 - ((place * f64::from(area.height) + 1e-6) as u16).min(area.height - 1))
    }

    /// A label keeps a row clear on each side of it.
    fn draw_scale(&self, frame: &mut Buffer, area: Rect, theme: &Theme) {
        let (left, room, mut labelled) = (area.x - GUTTER, usize::from(GUTTER - 1), Vec::<u16>::new());
        (area.top()..area.bottom()).for_each(|y| frame.set_string(area.x - 1, y, "│", theme.border));
        let ticks = self.scale.ticks().into_iter().map(|tick| (tick, theme.quiet()));
        for (value, style) in self.limit.map(|limit| (limit, theme.warn.into())).into_iter().chain(ticks) {
            let is_clear = |y: &u16| labelled.iter().all(|other| other.abs_diff(*y) > 1);
            let label = (self.label)(value);
            if let Some(y) = self.row(value, area).filter(is_clear).filter(|_| label.chars().count() <= room) {
                frame.set_string(left, y, format!("{label:>room$}"), style);
                frame.set_string(area.x - 1, y, "┤", theme.border);
                labelled.push(y);
            }
        }
    }
}
