//! Whether some summaries are the shards of one run, each of them once.

use std::collections::BTreeMap;

use super::Piece;
use crate::model::{Shard, Summary, limits};

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("there are no summaries")]
    Nothing,
    #[error("{0} is not from a run with `--shard`")]
    NoShard(String),
    #[error("{0} and {1} are both shard {2}")]
    Repeated(String, String, Shard),
    #[error("there is no summary of shard {0}")]
    Missing(String),
    #[error("{0} and {1} are not of one run: their {2} differ")]
    Unlike(String, String, &'static str),
    #[error("a summary has been altered: {0}")]
    Damaged(String),
}

/// Gives at least one piece, and all in order.
pub(super) fn take(shards: &[(String, Summary)]) -> Result<Vec<Piece<'_>>, MergeError> {
    let mut present = BTreeMap::<u32, (&String, Piece<'_>)>::new();
    for (name, summary) in shards {
        let piece = piece(name, summary)?;
        if let Some((first_name, first)) = present.values().next()
            && let Some(what) = difference(first, &piece)
        {
            return Err(MergeError::Unlike((*first_name).clone(), name.clone(), what));
        }
        let part = piece.record.part;
        if let Some((twin, _)) = present.insert(part.index(), (name, piece)) {
            return Err(MergeError::Repeated(twin.clone(), name.clone(), part));
        }
    }
    let (_, earliest) = present.values().min_by_key(|(_, piece)| piece.started_at).ok_or(MergeError::Nothing)?;
    let (count, start) = (earliest.record.part.count(), earliest.started_at);
    let missing = (0..count).filter(|index| !present.contains_key(index)).map(|index| format!("{index}/{count}"));
    if present.len() < count as usize {
        return Err(MergeError::Missing(Vec::from_iter(missing).join(", ")));
    }
    let delay = |piece: &Piece<'_>| piece.started_at.duration_since(start).unwrap_or_default().as_secs_f64();
    Ok(present.into_values().map(|(_, piece)| Piece { delay: delay(&piece), ..piece }).collect())
}

fn piece<'a>(name: &str, summary: &'a Summary) -> Result<Piece<'a>, MergeError> {
    let record = summary.shard.as_ref().ok_or_else(|| MergeError::NoShard(name.to_owned()))?;
    let is_time = |seconds: &f64| (0.0..=2.0 * limits::RUN.as_secs_f64()).contains(seconds);
    let is_whole = (record.ledger.len(), record.idle_steps.len()) == (summary.flows.len(), summary.steps.len())
        && record.censuses.len() == summary.flows.len()
        && [summary.meta.duration_s, summary.meta.unmeasured_s].iter().all(is_time);
    match humantime::parse_rfc3339(&summary.meta.started_at) {
        Ok(started_at) if is_whole => Ok(Piece { summary, record, started_at, delay: 0.0 }),
        _ => Err(MergeError::Damaged(format!("the times, steps or flows of {name} do not fit together"))),
    }
}

fn difference(one: &Piece<'_>, other: &Piece<'_>) -> Option<&'static str> {
    let shape = |Summary { steps, flows, scenarios, .. }: &Summary| (steps.len(), flows.len(), scenarios.len());
    let differences = [
        (one.record.part.count() != other.record.part.count(), "numbers of shards"),
        (one.summary.meta.run_id != other.summary.meta.run_id, "ids"),
        (one.record.start_at != other.record.start_at, "times to start"),
        (one.summary.meta.fingerprint != other.summary.meta.fingerprint, "steps or loads"),
        (shape(one.summary) != shape(other.summary), "steps"),
        (one.record.extent != other.record.extent, "durations or iterations"),
        (one.record.gates != other.record.gates, "gates"),
    ];
    differences.into_iter().find_map(|(differs, what)| differs.then_some(what))
}
