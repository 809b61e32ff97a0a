//! Lays the shards' timelines over one another.

use std::collections::BTreeMap;

use super::Piece;
use crate::model::{Moment, Timeline};

/// With a shared queue, each shard's backlog is already nearly that of the run.
pub(super) fn join(pieces: &[Piece<'_>], has_shared_queue: bool) -> Vec<Moment> {
    let all = pieces.iter().flat_map(|piece| piece.summary.timeline.iter().map(|moment| (piece.delay, moment)));
    let end = all.clone().map(|(delay, moment)| delay + moment.at_s).fold(0.0, f64::max);
    let widest = all.map(|(_, moment)| moment.span_s.round()).fold(1.0, f64::max);
    let width = widest.max((end / Timeline::MOST as f64).ceil());

    let mut cells = BTreeMap::<u64, Moment>::new();
    for piece in pieces {
        let cell = |moment: &Moment| ((piece.delay + moment.at_s - moment.span_s / 2.0) / width) as u64;
        for moments in piece.summary.timeline.chunk_by(|one, next| cell(one) == cell(next)) {
            let (number, own) = (cell(&moments[0]), Moment::spanning(moments));
            let (from, until) = (number as f64 * width, (number as f64 * width + width).min(end));
            let sum = cells.entry(number).or_insert(Moment { at_s: until, span_s: until - from, ..Moment::default() });
            for (name, rate) in &own.per_second {
                // A shard's seconds are not exactly a cell's.
                let weight = Some(own.span_s / sum.span_s).filter(|weight| *weight < 0.95).unwrap_or(1.0);
                *sum.per_second.entry(name.clone()).or_default() += rate * weight;
            }
            sum.note_worst(&own);
            sum.vus = sum.vus.saturating_add(own.vus);
            let others = sum.backlog.unwrap_or(0);
            sum.backlog =
                own.backlog.map(|it| if has_shared_queue { it.max(others) } else { it.saturating_add(others) });
        }
    }
    cells.into_values().collect()
}
