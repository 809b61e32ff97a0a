//! The shape of the latency, and its percentiles.

use perfscale_engine::model::Spread;
use perfscale_engine::model::units::Unit;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Sparkline, Widget};

use super::window_name;
use crate::app::App;
use crate::theme::Theme;
use crate::widgets::{aside, lines, panel, placeholder};

const LADDER_WIDTH: u16 = 14;

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, theme) = (app.shown(), app.theme());
    let inside =
        panel(frame, area, "Latency spread", aside(format!("{}, log scale", window_name(snapshot)), theme), theme);
    let Some(spread) = snapshot.spread.as_ref().filter(|_| inside.width >= LADDER_WIDTH) else {
        return placeholder(frame, inside, "No data.", theme);
    };
    let ladder = Rect { x: inside.right() - LADDER_WIDTH, width: LADDER_WIDTH, ..inside };
    lines(frame, ladder, percentiles(spread, ladder.height.into(), theme));
    let shape = Rect { width: inside.width - LADDER_WIDTH, height: inside.height.saturating_sub(1), ..inside };
    if shape.width >= 16 && shape.height > 0 {
        Sparkline::default()
            .data(heights(spread, shape))
            .max(u64::from(shape.height) * 8)
            .style(theme.latency)
            .render(shape, frame);
        let (axis, ends) =
            (Rect { y: shape.bottom(), height: 1, ..shape }, [spread.from, spread.to].map(|ms| Unit::Ms.format(ms)));
        Line::from(Span::styled(&ends[0], theme.quiet())).render(axis, frame);
        Line::from(Span::styled(&ends[1], theme.quiet())).right_aligned().render(axis, frame);
    }
}

/// Where there is no room for all, the best known stay.
fn percentiles(spread: &Spread, room: usize, theme: &Theme) -> impl Iterator<Item = Line<'static>> {
    let wanted = &[95.0, 50.0, 99.0, 100.0, 90.0, 99.9, 75.0][..room.min(7)];
    spread.percentiles.iter().filter(|(percent, _)| wanted.contains(percent)).map(|(percent, ms)| {
        let name = if *percent == 100.0 { "max".to_owned() } else { format!("p{percent}") };
        Line::from(vec![
            Span::styled(format!("{name:>6}"), theme.quiet()),
            format!("{:>8}", Unit::Ms.format(*ms)).bold(),
        ])
    })
}

/// In eighths of a cell. A column with any sample in it shows.
fn heights(spread: &Spread, area: Rect) -> Vec<u64> {
    let (buckets, width) = (spread.buckets.len(), usize::from(area.width));
    let density = |column: usize| {
        let from = column * buckets / width;
        let own = spread.buckets.get(from..((column + 1) * buckets / width).max(from + 1)).unwrap_or_default();
        own.iter().sum::<u64>() as f64 / own.len().max(1) as f64
    };
    let tallest = (0..width).map(density).fold(f64::MIN_POSITIVE, f64::max);
    (0..width).map(|column| (density(column) / tallest * f64::from(area.height) * 8.0).ceil() as u64).collect()
}
