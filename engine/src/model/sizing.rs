//! What a run has to say about the size of a consumer pool.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::text::counted;
use super::units::{Unit, grouped};

/// A break-even this little above a whole number is that number.
const MEASURING_ERROR: f64 = 0.01;

/// The ledger of one subscribe-only step with kept subscriptions. `None` is what the run cannot know.
///
/// `expected = handled + rejected + dropped + unfinished + lost`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub scenario: String,
    pub step: String,
    pub subject: String,
    pub group: Option<String>,
    pub expected: Option<u64>,
    pub handled: u64,
    pub rejected: u64,
    /// Did not fit in an inbox, or was still held by a member that had to leave.
    pub dropped: u64,
    /// Still queued: now, in a snapshot; when the drain ended, in a summary.
    pub unfinished: u64,
    /// In a snapshot, what has been missing for two seconds.
    pub lost: Option<u64>,
    pub duplicates: Option<u64>,
    /// Not sent by this run, and in none of the other figures.
    pub foreign: Option<u64>,
    /// Members for which the broker had no partition: now, in a snapshot; when the load ended, in a summary.
    #[serde(default)]
    pub idle_members: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Verdict {
    #[default]
    WarmingUp,
    KeepingUp,
    /// No backlog builds, but a gate does not hold.
    OverLimit,
    FallingBehind {
        per_second: f64,
    },
    /// The rates match, but a backlog stands.
    Stuck,
    Draining {
        left: Duration,
    },
    NoTraffic,
    BrokerDown,
    GeneratorBound,
}

impl Verdict {
    pub fn title(self) -> &'static str {
        match self {
            Self::WarmingUp => "warming up",
            Self::KeepingUp => "keeping up",
            Self::OverLimit => "over the limit",
            Self::FallingBehind { .. } => "falling behind",
            Self::Stuck => "stuck",
            Self::Draining { .. } => "draining",
            Self::NoTraffic => "no traffic",
            Self::BrokerDown => "broker down",
            Self::GeneratorBound => "generator-bound",
        }
    }
}

/// The verdict, with what supports it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Standing {
    pub verdict: Verdict,
    /// The consumer pool that it is about, by its index.
    pub pool: Option<usize>,
    /// Its name, where there are several.
    pub name: Option<String>,
    pub vus: u32,
    /// Members for which the broker has no partition. While there are any, more would not help.
    pub idle: u32,
    pub backlog: u64,
    pub busy: Option<f64>,
    /// Arrival rate × handling time. Withheld when the generator is the limit, or more members would not help.
    pub break_even: Option<f64>,
    /// The smallest size whose trial passed at the present rate.
    pub smallest_passed: Option<u32>,
    /// The gate that does not hold, in words.
    pub broken_gate: Option<String>,
}

impl Standing {
    /// The size that leaves 30% of the pool's capacity spare.
    pub fn advice(&self) -> Option<u32> {
        self.break_even.map(|break_even| (break_even / 0.7).ceil().max(1.0) as u32)
    }

    /// What follows the verdict's title, in sentences: the most telling first.
    pub fn details(&self) -> Vec<String> {
        let place = self.name.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let pool = self.pool.map(|_| {
            let busy = self.busy.map(|busy| format!(", {:.0}% busy", busy * 100.0)).unwrap_or_default();
            format!("{}{place}{busy}.", counted(self.vus.into(), "consumer"))
        });
        let remedy = self.break_even.zip(self.advice()).map(|(break_even, advice)| {
            let break_even = counted((break_even / (1.0 + MEASURING_ERROR)).ceil().max(1.0) as u64, "consumer");
            format!("Break-even is {break_even}; try {}.", advice.max(self.vus + 1))
        });
        let idle = (self.idle > 0).then(|| format!("{} of {} are idle for want of a partition.", self.idle, self.vus));
        let (remedy, backlog) = (idle.clone().or(remedy), grouped(self.backlog));
        let sentences = match self.verdict {
            Verdict::WarmingUp => vec![],
            Verdict::KeepingUp => vec![
                pool,
                idle,
                self.smallest_passed.map(|size| format!("Smallest size that passed: {size}.")),
                self.advice().map(|size| format!("For 30% spare capacity: {size}.")),
            ],
            Verdict::OverLimit => vec![self.broken_gate.as_ref().map(|gate| format!("{gate}.")), remedy],
            Verdict::FallingBehind { per_second } => {
                vec![Some(format!("by {}{place}.", Unit::PerSecond.format(per_second).replace("/s", " msg/s"))), remedy]
            }
            Verdict::Stuck => vec![Some(format!("A backlog of {backlog} stands{place}.")), remedy],
            Verdict::Draining { left } => vec![Some(format!("{backlog} to go, about {} s.", left.as_secs() + 1)), pool],
            Verdict::NoTraffic => vec![Some("No message is getting through.".to_owned())],
            Verdict::BrokerDown => vec![Some("Redialling every 100 ms.".to_owned())],
            Verdict::GeneratorBound => {
                vec![Some("perfscale cannot keep to the rate, so this sizes nothing.".to_owned())]
            }
        };
        sentences.into_iter().flatten().collect()
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = self.details().join(" ");
        let joint = if details.is_empty() {
            ""
        } else if details.starts_with("by ") {
            " "
        } else {
            ": "
        };
        write!(f, "{}{joint}{details}", self.verdict.title())
    }
}

/// One pool size and rate, held long enough to settle. Its figures leave out the time spent settling.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub scenario: String,
    pub vus: u32,
    /// The producers' target, in iterations a second.
    pub rate: Option<f64>,
    pub held_s: f64,
    /// In messages a second.
    pub backlog_slope: f64,
    /// What the first latency gate measures, or else p95.
    pub latency_ms: Option<f64>,
    pub busy: Option<f64>,
    pub passed: bool,
    pub result: TrialResult,
    /// Why it failed, in words.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialResult {
    #[default]
    Ok,
    Behind,
    Stuck,
    /// A latency gate did not hold.
    Slow,
    /// A failure gate did not hold.
    Failing,
    Lost,
    /// The rate was not met.
    Late,
    /// The broker was down.
    Down,
    /// It was too short for the rate.
    Empty,
}

impl fmt::Display for TrialResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SearchTarget {
    /// The smallest consumer pool that passes.
    Pool,
    /// The highest producer rate that passes.
    Rate,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Setting {
    Vus(u32),
    Rate(f64),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vus(vus) => f.write_str(&counted((*vus).into(), "consumer")),
            Self::Rate(rate) => f.write_str(&Unit::PerSecond.format(*rate)),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub target: SearchTarget,
    pub scenario: String,
    pub answer: Option<Setting>,
    /// The nearest setting that failed, and why.
    pub neighbour: Option<Setting>,
    pub neighbour_why: Option<String>,
    /// The pool that still passes with one member gone.
    pub with_spare: Option<u32>,
    /// Why there is no answer, or none better.
    pub limit: Option<String>,
}

impl Search {
    /// The result, in sentences.
    pub fn sentences(&self) -> Vec<String> {
        let answer = match (self.answer, self.target) {
            (Some(answer), SearchTarget::Pool) => format!("The smallest pool that passes is {answer}."),
            (Some(answer), SearchTarget::Rate) => format!("The highest rate that passes is {answer}."),
            (None, _) => "Nothing passed.".to_owned(),
        };
        let neighbour = self.neighbour.zip(self.neighbour_why.as_ref()).map(|(it, why)| format!("At {it}, {why}."));
        let spare = self.with_spare.map(|size| format!("To pass with one member gone, run {size}."));
        let limit = self.limit.as_ref().map(|limit| format!("The limit is {limit}."));
        [Some(answer), limit, neighbour, spare].into_iter().flatten().collect()
    }
}

/// Something done to the load by hand.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub at_s: f64,
    pub text: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn break_even_is_a_size_that_can_take_the_load() {
        for (break_even, words) in [(1.4, "is 2 consumers"), (2.5, "is 3 consumers"), (10.02, "is 10 consumers")] {
            let standing = Standing { verdict: Verdict::Stuck, break_even: Some(break_even), ..Standing::default() };
            assert!(standing.to_string().contains(words), "{standing}");
        }
    }
}
