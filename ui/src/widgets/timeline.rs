//! The time axis that all charts share: which seconds of the run fall in which column.

use std::ops::Range;

use perfscale_engine::model::{Point, Snapshot};
use ratatui::layout::Rect;

use crate::app::App;

/// The width of a chart's labels and axis.
pub const GUTTER: u16 = 8;

pub struct Timeline<'a> {
    snapshot: &'a Snapshot,
    /// In seconds under load.
    pub span: Range<f64>,
    /// The room to the right of the gutter.
    pub area: Rect,
}

impl<'a> Timeline<'a> {
    /// A young run gets a shorter axis, so that it fills the chart sooner.
    pub fn new(app: &'a App, inside: Rect) -> Self {
        let (snapshot, gutter) = (app.shown(), GUTTER.min(inside.width));
        let (now, window) =
            (snapshot.history.last().map_or(0.0, |point| point.at.as_secs() as f64), app.window().as_secs_f64());
        let length = [15.0, 30.0, 45.0, 60.0, 120.0, 300.0, 600.0]
            .into_iter()
            .find(|length| *length >= now)
            .map_or(window, |it| window.min(it));
        let end = now.max(length);
        Self {
            snapshot,
            span: end - length..end,
            area: Rect { x: inside.x + gutter, width: inside.width - gutter, ..inside },
        }
    }

    pub fn column_of(&self, seconds: f64) -> f64 {
        (seconds - self.span.start) / (self.span.end - self.span.start) * f64::from(self.area.width)
    }

    /// For each column, the points of the history that it shows.
    pub fn columns(&self) -> impl Iterator<Item = &'a [std::sync::Arc<Point>]> {
        let (history, width) = (&self.snapshot.history, f64::from(self.area.width));
        let (start, step) = (self.span.start, (self.span.end - self.span.start) / width);
        let ending_by = move |seconds: f64| history.partition_point(|point| point.at.as_secs() as f64 <= seconds);
        (0..self.area.width).map(move |column| {
            let middle = start + (f64::from(column) + 0.5) * step;
            let (from, until) = if step <= 1.0 {
                (middle.floor(), middle.floor() + 1.0)
            } else {
                (middle - step / 2.0, middle + step / 2.0)
            };
            &history[ending_by(from)..ending_by(until)]
        })
    }

    /// The worst of each column; `None` where there is no data.
    pub fn peaks(&self, value: impl Fn(&Point) -> Option<f64>) -> Vec<Option<f64>> {
        self.columns().map(|points| points.iter().filter_map(|point| value(point)).reduce(f64::max)).collect()
    }

    pub fn peaks_of(&self, metric: &str) -> Vec<Option<f64>> {
        let index = self.snapshot.recent.get_index_of(metric);
        self.peaks(|point| *point.headlines.get(index?)?)
    }

    /// The columns at which the load was changed.
    pub fn changes(&self) -> impl Iterator<Item = u16> {
        let changed = self.snapshot.history.iter().filter(|point| point.changes > 0);
        let columns = changed.map(|point| self.column_of(point.at.as_secs() as f64 - 1.0).round());
        columns.filter(|column| (0.0..f64::from(self.area.width)).contains(column)).map(|column| column as u16)
    }
}
