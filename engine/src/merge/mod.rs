//! Adds the summaries of a run's shards into the summary of the run, and judges that.

mod figures;
mod roll_call;
mod timeline;
mod whole;

use std::cmp::Reverse;
use std::time::SystemTime;

use indexmap::{IndexMap, IndexSet};
pub use roll_call::MergeError;
use whole::Whole;

use crate::model::units::Unit;
use crate::model::{
    Change, Ended, FailureGroup, Generator, Meta, Note, ShardRecord, StepSummary, Summary, Thresholds, total,
};
use crate::threshold::Evidence;

/// Shards whose loads start or end further apart than this share of the run were not under load together.
const NOTICEABLY_APART: f64 = 0.05;

/// One shard's summary, known to fit the others.
struct Piece<'a> {
    summary: &'a Summary,
    record: &'a ShardRecord,
    started_at: SystemTime,
    /// Seconds from the start of the first shard to its own.
    delay: f64,
}

impl Piece<'_> {
    /// When its measurement began and ended, in seconds from the start of the first shard.
    fn measured(&self) -> (f64, f64) {
        let from = self.delay + self.summary.meta.unmeasured_s;
        (from, from + self.summary.meta.duration_s)
    }

    fn tell(&self, text: &str) -> String {
        format!("shard {}: {text}", self.record.part.index())
    }
}

/// Takes each summary with the name that an error should call it by.
pub fn merge(shards: &[(String, Summary)]) -> Result<Summary, MergeError> {
    let pieces = roll_call::take(shards)?;
    let (first, whole) = (pieces[0].summary, Whole::of(&pieces)?);
    let (gates, steps) = (whole.gates(&pieces[0].record.gates)?, steps(&pieces));
    let ended = pieces.iter().map(|piece| piece.summary.meta.ended).max().unwrap_or(Ended::Completed);

    let mut faults = told(&pieces, |summary| summary.faults.clone()).map(|(_, fault)| fault).collect::<Vec<_>>();
    faults.extend(pieces.iter().filter_map(cut_short));
    if ended != Ended::Aborted {
        faults.extend(idle_steps(&pieces, &steps).chain(whole.unproven(&gates)));
    }
    let results = gates.iter().filter(|gate| whole.applies(gate)).map(|gate| whole.weigh(gate)).collect();
    let earliest = pieces.iter().min_by_key(|piece| piece.started_at).map_or(first, |piece| piece.summary);
    let targets: IndexSet<_> = pieces.iter().flat_map(|piece| piece.summary.meta.targets.clone()).collect();
    Ok(Summary {
        format: Summary::FORMAT,
        meta: Meta {
            perfscale_version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: earliest.meta.started_at.clone(),
            duration_s: whole.seconds,
            unmeasured_s: whole.from,
            ended,
            signal: None,
            targets: targets.into_iter().collect(),
            generator: generator(&pieces),
            shards: Some(pieces.len() as u32),
            ..first.meta.clone()
        },
        steps,
        errors: errors(&pieces),
        thresholds: Thresholds::new(results, !faults.is_empty()),
        faults,
        notes: notes(&pieces, whole.seconds),
        trials: Vec::new(),
        changes: changes(&pieces),
        search: None,
        verdict: None,
        timeline: timeline::join(&pieces, whole.has_shared_queue),
        shard: None,
        metrics: whole.metrics,
        scenarios: whole.scenarios,
        flows: whole.flows,
    })
}

fn steps(pieces: &[Piece<'_>]) -> Vec<StepSummary> {
    let step = |(index, step): (usize, &StepSummary)| {
        let sum = |count: fn(&StepSummary) -> u64| total(pieces.iter().map(|it| count(&it.summary.steps[index])));
        let [passed, failed, interrupted] = [sum(|it| it.passed), sum(|it| it.failed), sum(|it| it.interrupted)];
        StepSummary { passed, failed, interrupted, ..step.clone() }
    };
    pieces[0].summary.steps.iter().enumerate().map(step).collect()
}

/// Each in the words of the shard that tried it most.
fn idle_steps(pieces: &[Piece<'_>], steps: &[StepSummary]) -> impl Iterator<Item = String> {
    steps.iter().enumerate().filter(|(_, step)| step.passed == 0).filter_map(|(index, _)| {
        let told =
            pieces.iter().filter_map(|it| Some((&it.summary.steps[index], it.record.idle_steps[index].clone()?)));
        told.max_by_key(|(step, _)| (step.failed, step.interrupted)).map(|(_, fault)| fault)
    })
}

/// The run did not get the load that it asked for.
fn cut_short(piece: &Piece<'_>) -> Option<String> {
    let how = match piece.summary.meta.ended {
        Ended::Stopped => "it was stopped early",
        Ended::Interrupted => "it was interrupted",
        Ended::Completed | Ended::Aborted => return None,
    };
    Some(piece.tell(how))
}

/// The most frequent first.
fn errors(pieces: &[Piece<'_>]) -> Vec<FailureGroup> {
    let mut groups = IndexMap::new();
    for group in pieces.iter().flat_map(|piece| &piece.summary.errors) {
        let none = || FailureGroup { count: 0, ..group.clone() };
        let sum = groups.entry((&group.scenario, &group.step, group.kind)).or_insert_with(none);
        sum.count = total([sum.count, group.count]);
    }
    groups.sort_by_key(|_, group| Reverse(group.count));
    groups.into_values().collect()
}

fn generator(pieces: &[Piece<'_>]) -> Option<Generator> {
    let mut all = pieces.iter().filter_map(|piece| piece.summary.meta.generator);
    let busiest = all.clone().max_by(|one, other| one.busy.total_cmp(&other.busy))?;
    Some(Generator { bound: all.any(|generator| generator.bound), ..busiest })
}

fn changes(pieces: &[Piece<'_>]) -> Vec<Change> {
    let told = |piece: &Piece<'_>| {
        let change = |it: &Change| Change { at_s: it.at_s + piece.delay, text: piece.tell(&it.text) };
        piece.summary.changes.iter().map(change).collect::<Vec<_>>()
    };
    let mut changes: Vec<_> = pieces.iter().flat_map(told).collect();
    changes.sort_by(|one, other| one.at_s.total_cmp(&other.at_s));
    changes
}

/// What the shards say, each thing once and with who says it.
fn told<T: AsRef<str> + Eq + std::hash::Hash>(
    pieces: &[Piece<'_>],
    sayings: impl Fn(&Summary) -> Vec<T>,
) -> impl Iterator<Item = (T, String)> {
    let mut sayers = IndexMap::<_, Vec<_>>::new();
    for piece in pieces {
        sayings(piece.summary).into_iter().for_each(|saying| sayers.entry(saying).or_default().push(piece));
    }
    sayers.into_iter().map(move |(saying, sayers)| {
        let numbers = sayers.iter().map(|piece| piece.record.part.index().to_string());
        let text = match sayers[..] {
            [piece] => piece.tell(saying.as_ref()),
            _ if sayers.len() == pieces.len() => format!("each shard: {}", saying.as_ref()),
            _ => format!("each of shards {}: {}", Vec::from_iter(numbers).join(", "), saying.as_ref()),
        };
        (saying, text)
    })
}

fn notes(pieces: &[Piece<'_>], seconds: f64) -> Vec<Note> {
    let gap = |time: fn(&Piece<'_>) -> f64| {
        let times = pieces.iter().filter(|piece| piece.summary.meta.duration_s > 0.0).map(time);
        let gap = times.clone().fold(f64::MIN, f64::max) - times.fold(f64::MAX, f64::min);
        (gap > NOTICEABLY_APART * seconds).then(|| Unit::Ms.format(gap * 1e3))
    };
    let apart = match (gap(|piece| piece.delay), gap(|piece| piece.measured().1)) {
        (Some(gap), _) => Some(format!("the shards started up to {gap} apart: `--start-at` starts them together")),
        (_, Some(gap)) => {
            Some(format!("the shards' loads ended up to {gap} apart, and the rates are over the longest"))
        }
        _ => None,
    };
    let seeds: IndexSet<_> = pieces.iter().map(|piece| piece.summary.meta.seed).collect();
    let reseeded =
        (seeds.len() > 1).then(|| "the seed is shard 0's: `--seed` or `--run-id` gives them all one".to_owned());
    let of_shards = told(pieces, |summary| summary.notes.clone()).map(|(note, text)| Note { text, ..note });
    of_shards.chain(apart.into_iter().chain(reseeded).map(|text| Note { metric: None, text })).collect()
}
