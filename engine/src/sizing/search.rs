//! Runs trials one after another until it has the smallest pool, or the highest rate, that passes.
//!
//! Trials are independent: the producers pause, the backlog is cleared, and only then does the setting change.

use std::time::Duration;

use super::bracket::Bracket;
use super::{Gates, Reading, Recording, Sample, Trend};
use crate::metrics::Interval;
use crate::model::text::counted;
use crate::model::{Search, SearchTarget, Setting, Trial, TrialResult};

/// Past this, what is left of a backlog is thrown away, and what has not arrived is lost.
const LONGEST_CLEARING: Duration = Duration::from_millis(1500);
const LONGEST_RESIZE: Duration = Duration::from_secs(10);
/// How near its limit a percentile must be, after one trial's time, for more time to be worth it.
const CLOSE_CALL: f64 = 0.25;
/// In a pool that is less busy than this, nothing waits for a consumer.
const IDLE: f64 = 0.02;
const FEW_SAMPLES: u64 = 100;
/// With fewer samples than this, a close call gets longer still.
const MANY_SAMPLES: u64 = 10_000;

#[derive(Debug, Clone, Copy)]
pub struct SearchPlan {
    pub target: SearchTarget,
    /// The pool whose size or rate is searched.
    pub pool: usize,
    pub trial: Duration,
    /// The largest size or rate to try.
    pub bound: f64,
}

/// What the search wants done.
#[derive(Debug, Clone, PartialEq)]
pub enum Move {
    Pause,
    DiscardBacklog,
    Set(Setting),
    Resume,
    /// A trial has settled, and its measurement starts.
    Measure,
    Record(Trial),
    /// Its `scenario` is left for the caller to fill in.
    Finish(Search),
}

#[derive(Debug)]
enum State {
    /// Waiting for the backlog to go, after the trial given.
    Clearing(Option<Box<(Trial, Reading)>>),
    /// Waiting for the pool to reach its size.
    Resizing,
    Settling(Recording),
    Measuring(Recording),
}

#[derive(Debug)]
pub struct Searcher {
    plan: SearchPlan,
    bracket: Bracket,
    state: State,
    since: Duration,
    value: f64,
    /// Once the border is found, how long the trial was that is being confirmed.
    confirming: Option<Duration>,
    is_retry: bool,
    missing_before: u64,
    trials: Vec<(f64, Trial)>,
}

impl Searcher {
    /// The producers must be paused. `first` is the setting to start from.
    pub fn new(plan: SearchPlan, first: f64, now: Duration) -> Self {
        let (bracket, value) = (Bracket::new(plan.target, plan.bound), first.min(plan.bound));
        let state = State::Clearing(None);
        Self {
            plan,
            bracket,
            state,
            since: now,
            value,
            confirming: None,
            is_retry: false,
            missing_before: 0,
            trials: Vec::new(),
        }
    }

    pub fn plan(&self) -> &SearchPlan {
        &self.plan
    }

    /// What it is doing, in words.
    pub fn activity(&self) -> String {
        let setting = self.bracket.setting(self.value);
        match self.state {
            State::Clearing(_) => "clearing the backlog".to_owned(),
            _ if self.confirming.is_some() => format!("confirming {setting}"),
            _ => format!("trying {setting}"),
        }
    }

    /// The trial under way, as it stands.
    pub fn recording(&self) -> Option<&Recording> {
        if let State::Measuring(recording) = &self.state { Some(recording) } else { None }
    }

    /// `interval` is what was counted since the last sample.
    pub fn advance(&mut self, sample: Sample, interval: &Interval, gates: &impl Gates) -> Vec<Move> {
        let waited = sample.at.saturating_sub(self.since);
        let (next, moves) = match &mut self.state {
            State::Clearing(ended) => {
                let is_clear = sample.backlog + sample.backlog_elsewhere == 0
                    && sample.missing.is_none_or(|missing| missing <= self.missing_before);
                if !is_clear && waited < LONGEST_CLEARING {
                    return Vec::new();
                }
                let ended = ended.take();
                (State::Resizing, self.move_on(ended.map(|ended| *ended), &sample))
            }
            State::Resizing if sample.is_ready || waited >= LONGEST_RESIZE => {
                (State::Settling(Recording::new(sample)), vec![Move::Resume])
            }
            State::Resizing => return Vec::new(),
            State::Settling(recording) => {
                recording.add(sample, interval);
                match recording.trend() {
                    _ if waited < self.plan.trial / 5 => return Vec::new(),
                    trend if is_overwhelmed(&trend) => {
                        let recording = recording.clone();
                        self.end_trial(&recording, recording.read(gates))
                    }
                    _ => (State::Measuring(Recording::new(sample)), vec![Move::Measure]),
                }
            }
            State::Measuring(recording) => {
                recording.add(sample, interval);
                let (recording, reading) = (recording.clone(), recording.read(gates));
                if !self.has_seen_enough(&recording, &reading) {
                    return Vec::new();
                }
                self.end_trial(&recording, reading)
            }
        };
        (self.state, self.since) = (next, sample.at);
        moves
    }

    fn has_seen_enough(&self, recording: &Recording, reading: &Reading) -> bool {
        let trials = recording.length().div_duration_f64(self.plan.trial) + 0.01;
        let is_hopeless = reading.samples >= FEW_SAMPLES && reading.strain.is_some_and(|strain| strain > 2.5);
        if is_overwhelmed(&recording.trend()) || (is_hopeless && trials >= 0.3) {
            return true;
        }
        let least = self.confirming.map_or(1.0, |first| (first.div_duration_f64(self.plan.trial) + 0.5).max(2.0));
        let most = 3.0 + f64::from(reading.samples < MANY_SAMPLES) + f64::from(self.confirming.is_some());
        let is_close = reading.strain.is_some_and(|strain| (strain - 1.0).abs() < CLOSE_CALL / trials.sqrt());
        let Trend { started, taken, .. } = recording.trend();
        let is_thin = taken < FEW_SAMPLES && (taken > 0 || started == 0);
        trials >= least && (trials >= most || !(is_close || is_thin))
    }

    fn end_trial(&mut self, recording: &Recording, reading: Reading) -> (State, Vec<Move>) {
        let (trend, mut trial) = (recording.trend(), recording.trial(&reading));
        let saturation = match self.plan.target {
            SearchTarget::Pool => trend.break_even,
            SearchTarget::Rate => trend.load().filter(|load| *load > 0.0).map(|load| self.value / load),
        };
        if trial.result != TrialResult::Late {
            self.bracket.saturation = self.bracket.saturation.or(saturation);
        }
        // A hiccup of this machine is no reason to fail a setting.
        if trial.result == TrialResult::Slow && trend.late_share > 0.005 && !self.is_retry {
            (trial.result, trial.why) = (TrialResult::Late, Some("the generator stalled".to_owned()));
        }
        (State::Clearing(Some(Box::new((trial, reading)))), vec![Move::Pause])
    }

    /// Takes in the trial that has ended, if any, and picks the next.
    fn move_on(&mut self, ended: Option<(Trial, Reading)>, sample: &Sample) -> Vec<Move> {
        let mut moves = Vec::from_iter((sample.backlog + sample.backlog_elsewhere > 0).then_some(Move::DiscardBacklog));
        let missing = sample.missing.unwrap_or(0);
        let lost = missing.saturating_sub(std::mem::replace(&mut self.missing_before, missing));
        if let Some((mut trial, reading)) = ended {
            if lost > 0 && trial.passed {
                let why = format!("{} never arrived", counted(lost, "message"));
                (trial.passed, trial.result, trial.why) = (false, TrialResult::Lost, Some(why));
            }
            moves.push(Move::Record(trial.clone()));
            if let Err(limit) = self.pick_next(trial, &reading, sample) {
                let search = self.result(limit);
                moves.extend(search.answer.map(Move::Set));
                moves.push(Move::Finish(search));
                return moves;
            }
        }
        moves.push(Move::Set(self.bracket.setting(self.value)));
        moves
    }

    /// An error ends the search, with what the limit is if something stands in its way.
    fn pick_next(&mut self, trial: Trial, reading: &Reading, sample: &Sample) -> Result<(), Option<String>> {
        let is_accident = matches!(trial.result, TrialResult::Late | TrialResult::Down | TrialResult::Lost);
        self.is_retry = is_accident && !self.is_retry;
        if self.is_retry {
            return Ok(());
        }
        let (passed, result, is_idle) = (trial.passed, trial.result, trial.busy.is_some_and(|busy| busy < IDLE));
        self.bracket.note(self.value, passed);
        self.trials.push((self.value, trial));
        if passed && self.confirming.is_some() {
            return Err(self.obstacle());
        }
        if let Some(gate) = reading.handler_too_slow.as_ref().filter(|_| self.bracket.passed().is_none()) {
            return Err(Some(format!("the handler, which is slower than the gate: with no waiting, {gate}")));
        }
        let needs_other_pool = self.plan.target == SearchTarget::Pool && self.bracket.passed().is_none();
        if let Some(pool) = reading.other_pool_behind.as_ref().filter(|_| needs_other_pool) {
            return Err(Some(format!("another pool, {pool}, which needs more consumers first")));
        }
        if needs_other_pool && sample.idle > 0 && !is_accident {
            return Err(Some(format!(
                "the partition count, which leaves {} of {} members idle",
                sample.idle, sample.vus
            )));
        }
        if result == TrialResult::Empty {
            return Err(Some("`--trial`, which is too short for this rate".to_owned()));
        }
        if !passed && is_idle && !is_accident && self.bracket.passed().is_none() {
            return Err(self.obstacle());
        }
        // No size mends a generator or a broker, and no rate a broker that is down.
        if result == TrialResult::Down || (is_accident && self.plan.target == SearchTarget::Pool) {
            self.bracket = Bracket::new(self.plan.target, self.plan.bound);
            self.bracket.note(self.value, false);
            return Err(self.obstacle());
        }
        self.confirming = None;
        self.value = match (self.bracket.next(), self.bracket.passed()) {
            (Some(next), _) => next,
            (None, Some(passed)) => {
                self.confirming = self.trial_at(passed).map(|trial| Duration::from_secs_f64(trial.held_s));
                passed
            }
            (None, None) => return Err(self.obstacle()),
        };
        Ok(())
    }

    fn trial_at(&self, value: f64) -> Option<&Trial> {
        self.trials.iter().rfind(|(tried, _)| *tried == value).map(|(_, trial)| trial)
    }

    /// What keeps the answer from being better, unless that is just the pool.
    fn obstacle(&self) -> Option<String> {
        let failed = self.bracket.failed().and_then(|failed| self.trial_at(failed));
        let at_bound = format!("`--max`, which is {}", self.bracket.setting(self.plan.bound));
        match (failed.map(|trial| (trial.result, trial.why.as_deref())), self.bracket.passed(), self.plan.target) {
            (Some((TrialResult::Late, Some(why))), ..) if why.contains("generator") => Some("the generator".to_owned()),
            (Some((TrialResult::Late | TrialResult::Down | TrialResult::Lost, _)), ..) => Some("the broker".to_owned()),
            (Some((TrialResult::Behind | TrialResult::Stuck, _)), None, SearchTarget::Pool) => Some(at_bound),
            (Some(_), None, SearchTarget::Pool) if failed.and_then(|trial| trial.busy) >= Some(IDLE) => Some(at_bound),
            (Some(_), None, _) => Some("not the pool: the test fails even when it is idle".to_owned()),
            (None, _, SearchTarget::Rate) => Some(at_bound),
            _ => None,
        }
    }

    fn result(&self, limit: Option<String>) -> Search {
        let (answer, neighbour) = (self.bracket.passed(), self.bracket.failed());
        Search {
            target: self.plan.target,
            scenario: String::new(),
            answer: answer.map(|answer| self.bracket.setting(answer)),
            neighbour: neighbour.map(|neighbour| self.bracket.setting(neighbour)),
            neighbour_why: neighbour.and_then(|neighbour| self.trial_at(neighbour)?.why.clone()),
            with_spare: answer.filter(|_| self.plan.target == SearchTarget::Pool).map(|answer| answer as u32 + 1),
            limit,
        }
    }
}

/// Whether going on could only make the backlog longer.
fn is_overwhelmed(trend: &Trend) -> bool {
    let is_overloaded =
        trend.is_growing() && trend.taken >= FEW_SAMPLES && trend.load().is_some_and(|load| load > 1.05);
    trend.seconds >= 0.9 && (is_overloaded || trend.dropped > 0 || trend.latest.overdue > Duration::from_millis(500))
}
