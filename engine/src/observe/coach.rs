//! Keeps the verdict and the trials, and runs a search if there is one.

use std::time::Duration;

use super::trial_gates::TrialGates;
use crate::metrics::Interval;
use crate::model::{Search, SearchTarget, Standing, Trial, Verdict};
use crate::plan::Plan;
use crate::sizing::{Gates, Judge, Move, Reading, Recording, Sample, SearchPlan, Searcher, Trend};

/// After a change, what happens for this long is in no trial.
const SETTLING: Duration = Duration::from_secs(1);
const SHORTEST_TRIAL: Duration = Duration::from_millis(1400);
/// How much a recording must have before the verdict goes by it, and how much before the recent window takes over.
const TELLING: std::ops::Range<Duration> = Duration::from_millis(450)..Duration::from_secs(5);
const MOST_TRIALS: usize = 200;

pub struct Coach<'a> {
    plan: &'a Plan,
    /// One for each flow that heads a scenario, by its index in the plan; or one for the run, if there is none.
    judges: Vec<(Option<usize>, Judge)>,
    /// The judge whose pool the trials are about.
    focus: usize,
    setting: (u32, Option<f64>),
    changed_at: Duration,
    /// Since when the recording has been too short to judge the gates by.
    blind_since: Duration,
    recording: Option<Recording>,
    broken_gate: Option<String>,
    pub trials: Vec<Trial>,
    searcher: Option<Searcher>,
    pub search: Option<Search>,
}

impl<'a> Coach<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let mut flows: Vec<_> = (0..plan.flows.len()).filter(|flow| plan.flows[*flow].step == 0).map(Some).collect();
        flows.sort_by_key(|flow| flow.is_none_or(|flow| plan.flows[flow].intake.group.is_none()));
        flows.resize(flows.len().max(1), None);
        let judges = flows.into_iter().map(|flow| (flow, Judge::default())).collect();
        let (setting, changed_at, blind_since, recording, broken_gate, trials, searcher, search) = Default::default();
        Self {
            plan,
            judges,
            focus: 0,
            setting,
            changed_at,
            blind_since,
            recording,
            broken_gate,
            trials,
            searcher,
            search,
        }
    }

    fn pool_of(&self, judge: usize) -> Option<usize> {
        self.judges[judge].0.map(|flow| self.plan.flows[flow].pool)
    }

    fn gates(&self) -> TrialGates<'a> {
        let other = (0..self.judges.len()).find(|judge| *judge != self.focus && self.judges[*judge].1.is_behind());
        TrialGates::new(self.plan, self.judges[self.focus].0, other.and_then(|judge| self.pool_of(judge)))
    }

    pub fn focus_on(&mut self, pool: usize) {
        if let Some(judge) =
            (0..self.judges.len()).find(|judge| *judge != self.focus && self.pool_of(*judge) == Some(pool))
        {
            self.close_trial();
            self.focus = judge;
        }
    }

    /// `sample` gives that of a flow, or of the run. `window` is the last few seconds.
    pub fn observe(
        &mut self,
        sample: impl Fn(Option<usize>) -> Sample,
        interval: &Interval,
        is_warming_up: bool,
        window: impl FnOnce() -> (Interval, Duration),
    ) -> Vec<Move> {
        let (now, gates) = (sample(self.judges[self.focus].0), self.gates());
        self.record(now, interval, is_warming_up);
        let reading = match self.recording.as_ref().filter(|recording| recording.length() >= TELLING.start) {
            Some(recording) if TELLING.contains(&recording.length()) => Some(recording.read(&gates)),
            None if now.at.saturating_sub(self.blind_since) < 3 * SETTLING => None,
            _ => Some(window()).map(|(window, length)| gates.read(&window, length)),
        };
        // A gate with no data is not yet broken: at a low rate, a window may well be empty.
        let broken = reading.map(|Reading { broken, lacks_data, .. }| broken.filter(|_| !lacks_data));
        self.broken_gate = broken.clone().flatten().map(|(_, gate)| gate).or(self.broken_gate.take());
        self.judges
            .iter_mut()
            .for_each(|(flow, judge)| judge.observe(sample(*flow), broken.as_ref().map(Option::is_none)));

        let mut moves =
            self.searcher.as_mut().map(|searcher| searcher.advance(now, interval, &gates)).unwrap_or_default();
        for wanted in &mut moves {
            match wanted {
                Move::Record(trial) => self.keep(trial.clone()),
                Move::Finish(search) => {
                    search.scenario =
                        self.searcher.take().map(|it| self.plan.pools[it.plan().pool].name.clone()).unwrap_or_default();
                    self.search = Some(search.clone());
                }
                _ => {}
            }
        }
        moves
    }

    /// Keeps up the recording of the present setting, which starts once that has settled.
    fn record(&mut self, now: Sample, interval: &Interval, is_warming_up: bool) {
        if self.setting != (now.vus, now.rate) {
            self.close_trial();
            (self.setting, self.changed_at) = ((now.vus, now.rate), now.at);
        }
        let judge = &self.judges[self.focus].1;
        let is_draining = judge.trend().is_shrinking()
            && (judge.trend().is_standing() || matches!(judge.verdict(), Verdict::Draining { .. }));
        if is_draining || self.recording.as_ref().is_some_and(|recording| recording.length() >= TELLING.start) {
            self.blind_since = now.at;
        }
        match &mut self.recording {
            _ if is_draining || is_warming_up || now.at < self.changed_at + SETTLING => self.recording = None,
            Some(recording) => recording.add(now, interval),
            None => self.recording = Some(Recording::new(now)),
        }
    }

    /// The trial under way, if it has anything to show.
    pub fn trial(&self) -> Option<Trial> {
        let recording = match &self.searcher {
            Some(searcher) => searcher.recording(),
            None => {
                self.recording.as_ref().filter(|_| self.pool_of(self.focus).is_some() && self.setting.1 != Some(0.0))
            }
        };
        let recording = recording.filter(|recording| recording.length() >= TELLING.start)?;
        Some(self.named(recording.trial(&recording.read(&self.gates()))))
    }

    pub fn close_trial(&mut self) {
        if let Some(trial) =
            self.trial().filter(|trial| self.searcher.is_none() && trial.held_s >= SHORTEST_TRIAL.as_secs_f64())
        {
            self.keep(trial);
        }
        self.recording = None;
    }

    fn named(&self, trial: Trial) -> Trial {
        let pool = self.pool_of(self.focus).or(self.searcher.as_ref().map(|searcher| searcher.plan().pool));
        Trial { scenario: pool.map(|pool| self.plan.pools[pool].name.clone()).unwrap_or_default(), ..trial }
    }

    fn keep(&mut self, trial: Trial) {
        self.trials.drain(..self.trials.len().saturating_sub(MOST_TRIALS - 1));
        self.trials.push(self.named(trial));
    }

    pub fn start_search(&mut self, plan: SearchPlan, first: f64, now: Duration) {
        if plan.target == SearchTarget::Pool {
            self.focus_on(plan.pool);
        }
        self.close_trial();
        (self.searcher, self.search) = (Some(Searcher::new(plan, first, now)), None);
    }

    /// Gives whether there was a search.
    pub fn call_off_search(&mut self) -> bool {
        self.recording.take_if(|_| self.searcher.is_some());
        self.searcher.take().is_some()
    }

    pub fn searcher(&self) -> Option<&Searcher> {
        self.searcher.as_ref()
    }

    pub fn trend(&self, flow: usize) -> Option<&Trend> {
        self.judges.iter().find(|(own, _)| *own == Some(flow)).map(|(_, judge)| judge.trend())
    }

    /// That of the pool in focus, unless another's backlog is in trouble.
    pub fn standing(&self, is_warming_up: bool, current: Option<&Trial>) -> Standing {
        let current = current.filter(|trial| trial.held_s >= TELLING.end.as_secs_f64());
        let is_troubled = |judge: &usize| self.judges[*judge].1.is_troubled();
        let shown = [self.focus].into_iter().chain(0..self.judges.len()).find(is_troubled).unwrap_or(self.focus);
        let (flow, judge) = &self.judges[shown];
        let (trend, pool) = (judge.trend(), self.pool_of(shown));
        let verdict =
            if is_warming_up && judge.verdict() != Verdict::BrokerDown { Verdict::WarmingUp } else { judge.verdict() };
        let more_would_help =
            flow.is_some_and(|flow| self.plan.flows[flow].intake.group.is_some()) && verdict != Verdict::GeneratorBound;
        let is_comparable = |trial: &&Trial| {
            trial.rate == self.setting.1 && pool.is_some_and(|pool| self.plan.pools[pool].name == trial.scenario)
        };
        Standing {
            verdict,
            pool,
            name: pool.filter(|_| self.judges.len() > 1).map(|pool| self.plan.pools[pool].name.clone()),
            vus: trend.latest.vus,
            idle: trend.latest.idle,
            backlog: trend.latest.backlog,
            busy: trend.busy,
            break_even: trend.break_even.filter(|_| more_would_help && trend.latest.idle == 0),
            smallest_passed: self
                .trials
                .iter()
                .chain(current)
                .filter(is_comparable)
                .filter(|trial| trial.passed)
                .map(|trial| trial.vus)
                .min(),
            broken_gate: self.broken_gate.clone().filter(|_| verdict == Verdict::OverLimit),
        }
    }
}
