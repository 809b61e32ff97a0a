//! Says where a pool stands, and does not flicker.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::time::Duration;

use super::{Sample, Trend};
use crate::model::Verdict;

const WINDOW: Duration = Duration::from_secs(2);
/// At a low rate the window stretches this far, to have something in it.
const LONGEST_WINDOW: Duration = Duration::from_secs(10);
const ENOUGH_MESSAGES: u64 = 20;
/// How much of the window a change must have filled before it is judged.
const SHORTEST_WINDOW: Duration = Duration::from_millis(700);
/// How long a new verdict must persist before it replaces the old.
const PERSISTENCE: Duration = Duration::from_millis(700);

#[derive(Debug, Default)]
pub struct Judge {
    samples: VecDeque<Sample>,
    trend: Trend,
    verdict: Verdict,
    challenger: Option<(Verdict, Duration)>,
}

impl Judge {
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub fn trend(&self) -> &Trend {
        &self.trend
    }

    pub fn is_troubled(&self) -> bool {
        matches!(self.verdict, Verdict::FallingBehind { .. } | Verdict::Stuck)
    }

    /// Whether the latest trend still bears the trouble out.
    pub fn is_behind(&self) -> bool {
        self.is_troubled() && (self.trend.is_growing() || self.trend.is_standing())
    }

    /// `gates_hold` is `None` while the load since the last change has given too little to tell.
    pub fn observe(&mut self, sample: Sample, gates_hold: Option<bool>) {
        let setting = |sample: &Sample| (sample.vus, sample.rate);
        // A change starts the window afresh. But a ramp is all changes, and there the window just slides.
        let was_steady = self.samples.len() > 4
            && self.samples.iter().rev().take(4).all(|it| setting(it) == setting(&self.trend.latest));
        if was_steady && setting(&sample) != setting(&self.trend.latest) {
            self.samples.clear();
        }
        if self.verdict == Verdict::NoTraffic && sample.taken > self.trend.latest.taken {
            (self.verdict, self.challenger) = (Verdict::WarmingUp, None);
        }
        self.samples.push_back(sample);
        let is_enough = |from: &Sample| {
            let span = sample.at.saturating_sub(from.at);
            span >= LONGEST_WINDOW || (span >= WINDOW && sample.taken - from.taken >= ENOUGH_MESSAGES)
        };
        while self.samples.get(1).is_some_and(is_enough) {
            self.samples.pop_front();
        }
        let first = self.samples[0];
        if sample.at.saturating_sub(first.at) < SHORTEST_WINDOW {
            return;
        }
        let follows_change = setting(&first) == setting(&sample) && setting(&sample) != setting(&self.trend.latest);
        self.trend = Trend::between(&first, &sample);
        match self.assess(gates_hold) {
            // The old verdict was on another setting, and a slope like this is no chance.
            verdict @ (Verdict::Draining { .. } | Verdict::FallingBehind { .. }) if follows_change => {
                (self.verdict, self.challenger) = (verdict, None);
            }
            verdict => self.consider(verdict, sample.at),
        }
    }

    fn assess(&self, gates_hold: Option<bool>) -> Verdict {
        let (trend, latest) = (&self.trend, &self.trend.latest);
        let second_ago = self.samples.iter().find(|sample| sample.at + Duration::from_secs(1) >= latest.at);
        let just_now = Trend::between(second_ago.unwrap_or(latest), latest);
        let was_draining = matches!(self.verdict, Verdict::Draining { .. });
        let is_quiet =
            just_now.arrivals == 0.0 && latest.backlog == 0 && (trend.taken >= ENOUGH_MESSAGES || trend.taken == 0);
        if just_now.down_share > 0.5 {
            Verdict::BrokerDown
        } else if trend.is_late() || trend.is_starved() {
            Verdict::GeneratorBound
        } else if trend.is_growing() {
            Verdict::FallingBehind { per_second: trend.slope }
        } else if trend.is_shrinking() && (trend.is_standing() || was_draining) && !is_quiet {
            Verdict::Draining { left: Duration::from_secs_f64(latest.backlog as f64 / -trend.slope) }
        } else if trend.is_standing() {
            Verdict::Stuck
        } else if is_quiet {
            Verdict::NoTraffic
        } else {
            match (gates_hold, self.verdict) {
                (Some(true), _) => Verdict::KeepingUp,
                (Some(false), _) => Verdict::OverLimit,
                (None, Verdict::KeepingUp | Verdict::OverLimit | Verdict::Draining { .. }) => self.verdict,
                (None, _) => Verdict::WarmingUp,
            }
        }
    }

    fn consider(&mut self, verdict: Verdict, now: Duration) {
        let is_same = |other: &Verdict| discriminant(other) == discriminant(&verdict);
        let since = self.challenger.filter(|(challenger, _)| is_same(challenger)).map_or(now, |(_, since)| since);
        if is_same(&self.verdict) || now.saturating_sub(since) >= PERSISTENCE {
            (self.verdict, self.challenger) = (verdict, None);
        } else {
            self.challenger = Some((verdict, since));
        }
    }
}
