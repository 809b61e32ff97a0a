//! Text that fits. A name may be cut; a figure is rewritten shorter, or left out whole.

use perfscale_engine::model::units::{Unit, compact, grouped};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

pub fn width(text: &str) -> usize {
    Span::raw(text).width()
}

/// `line`, ending in an ellipsis if it is wider than `room`.
pub fn clipped(line: Line<'_>, room: u16) -> Line<'_> {
    if line.width() <= room.into() {
        return line;
    }
    let (mut spans, mut left) = (Vec::new(), usize::from(room));
    for grapheme in line.styled_graphemes(Style::new()) {
        let Some(rest @ 1..) = left.checked_sub(width(grapheme.symbol)) else {
            spans.extend((left > 0).then(|| Span::styled("…", grapheme.style)));
            break;
        };
        spans.push(Span::styled(grapheme.symbol.to_owned(), grapheme.style));
        left = rest;
    }
    Line { spans, ..line }
}

/// The first of the wordings that fits, or nothing.
pub fn first_fitting(wordings: impl IntoIterator<Item = String>, room: u16) -> String {
    wordings.into_iter().find(|wording| width(wording) <= room.into()).unwrap_or_default()
}

/// A count in full and in short.
pub fn counts(count: u64) -> [String; 2] {
    [grouped(count), compact(count as f64)]
}

/// In full while that is short.
pub fn count(count: u64) -> String {
    if count < 10_000_000 { grouped(count) } else { compact(count as f64) }
}

pub fn figure(value: Option<f64>, unit: Unit) -> String {
    match (value, unit) {
        (None, _) => "-".to_owned(),
        (Some(large @ 1e7..), Unit::PerSecond) => compact(large) + "/s",
        (Some(value), Unit::Count) => count(value as u64),
        (Some(value), _) => unit.format(value),
    }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or_else(|| "-".to_owned(), |share| format!("{:.0}%", share * 100.0))
}

/// A bar that fills `share` of `room` cells. It is not full height, so that bars on successive lines stay apart.
pub fn bar(share: f64, room: usize) -> String {
    "▆".repeat((share.clamp(0.0, 1.0) * room as f64).round() as usize)
}

/// A metric's name without what all of them share.
pub fn short_name(metric: &str) -> String {
    metric
        .trim_start_matches("pubsub_")
        .trim_start_matches("msgs_")
        .replace("_req_duration", "")
        .replace("_req_", "_")
        .replace("_msg_", "_")
        .replace("_msgs_", "_")
        .replace("_ms", "")
        .replace("scenario:", "")
        .replace('_', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_counts_cells_not_characters() {
        let clip = |room| clipped(Line::from("ab注文キュー"), room).to_string();
        assert_eq!([0, 1, 4, 5, 12].map(clip), ["", "…", "ab…", "ab注…", "ab注文キュー"]);
    }
}
