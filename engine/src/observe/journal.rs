//! The recent past: a point for each second, and events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Change, Event, EventKind, Point};

const MOST_POINTS: usize = 1800;
const MOST_CHANGES: usize = 10_000;
const MOST_EVENTS: usize = 500;

#[derive(Default)]
pub struct Journal {
    points: VecDeque<Arc<Point>>,
    events: VecDeque<Arc<Event>>,
    /// Unlike events, these go in the summary.
    pub changes: Vec<Change>,
    uncharted_changes: u32,
}

impl Journal {
    pub fn point(&mut self, point: Point) {
        push_within(
            MOST_POINTS,
            &mut self.points,
            Point { changes: std::mem::take(&mut self.uncharted_changes), ..point },
        );
    }

    pub fn event(&mut self, at: Duration, kind: EventKind, text: String) {
        tracing::info!("{text}");
        if kind == EventKind::Change {
            self.uncharted_changes += 1;
            self.changes.extend(
                (self.changes.len() < MOST_CHANGES).then(|| Change { at_s: at.as_secs_f64(), text: text.clone() }),
            );
        }
        let number = self.events.back().map_or(0, |last| last.number + 1);
        push_within(MOST_EVENTS, &mut self.events, Event { number, at, kind, text });
    }

    pub fn points(&self) -> Vec<Arc<Point>> {
        self.points.iter().cloned().collect()
    }

    pub fn events(&self) -> Vec<Arc<Event>> {
        self.events.iter().cloned().collect()
    }
}

fn push_within<T>(most: usize, items: &mut VecDeque<Arc<T>>, item: T) {
    if items.len() == most {
        items.pop_front();
    }
    items.push_back(Arc::new(item));
}
