//! The figures of a whole run, from those of its shards, as its gates see them.

use indexmap::IndexMap;

use super::{MergeError, Piece, figures};
use crate::metrics::Distribution;
use crate::model::{
    Census, Ended, Entries, Flow, Metric, Metrics, Pace, ScenarioSummary, UnjudgedGate, ledger_metric, names, total,
};
use crate::threshold::{Aggregate, Evidence, Expression, Gate, Selector};

pub struct Whole {
    /// When the measurement began, and how long it was: from the first shard's start to the last one's end.
    pub from: f64,
    pub seconds: f64,
    pub metrics: Metrics,
    pub scenarios: IndexMap<String, ScenarioSummary>,
    pub flows: Vec<Flow>,
    pub has_shared_queue: bool,
    measured_flows: Vec<Flow>,
}

impl Whole {
    pub(super) fn of(pieces: &[Piece<'_>]) -> Result<Self, MergeError> {
        let spans = pieces.iter().map(Piece::measured).filter(|(from, until)| from < until);
        let (from, until) = spans.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or_default();
        let in_step = pieces.iter().all(|it| it.record.start_at.is_some() && it.summary.meta.ended == Ended::Completed);
        let balance = |(index, names): (usize, &Flow)| {
            let entries = Entries::join(&Vec::from_iter(pieces.iter().map(|it| it.record.ledger[index])), in_step);
            let censuses = pieces.iter().map(|it| it.record.censuses[index].as_ref()).collect::<Option<Vec<_>>>();
            let repeats =
                censuses.zip(entries.copies).map(|(all, copies)| Census::join(all.into_iter()).repeats(copies));
            let entries = entries.less_repeats(repeats);
            let Flow { scenario, step, subject, group, .. } = names.clone();
            let flow = Flow { scenario, step, subject, group, ..entries.balance() };
            (entries.measured(&flow), flow)
        };
        let (measured_flows, flows) = pieces[0].summary.flows.iter().enumerate().map(balance).unzip();
        let has_shared_queue = pieces[0].record.ledger.iter().any(|entries| entries.pending.is_some());
        let (metrics, scenarios, seconds) = (Metrics::new(), IndexMap::new(), until - from);
        let mut whole = Self { from, seconds, metrics, scenarios, flows, has_shared_queue, measured_flows };

        let all: Vec<_> = pieces.iter().map(|it| (&it.summary.metrics, it.summary.meta.duration_s)).collect();
        whole.metrics = whole.add(&all, None)?;
        for name in pieces[0].summary.scenarios.keys() {
            whole.scenarios.insert(name.clone(), whole.scenario(name, pieces)?);
        }
        Ok(whole)
    }

    fn scenario(&self, name: &str, pieces: &[Piece<'_>]) -> Result<ScenarioSummary, MergeError> {
        let own = pieces.iter().map(|it| Some((it.summary.scenarios.get(name)?, it.summary.meta.duration_s)));
        let absent = || MergeError::Damaged(format!("a shard has no scenario `{name}`"));
        let parts = own.collect::<Option<Vec<_>>>().ok_or_else(absent)?;
        let paces = parts.iter().filter_map(|(part, seconds)| Some((part.rate?, seconds / self.seconds)));
        let pace = |(pace, weight): (Pace, f64)| Pace { achieved: pace.achieved * weight, ..pace };
        let add = |sum: Pace, it: Pace| Pace { target: sum.target + it.target, achieved: sum.achieved + it.achieved };
        let metrics: Vec<_> = parts.iter().map(|(part, seconds)| (&part.metrics, *seconds)).collect();
        Ok(ScenarioSummary {
            vus: parts.iter().fold(0, |vus, (part, _)| part.vus.saturating_add(vus)),
            rate: paces.map(pace).reduce(add),
            metrics: self.add(&metrics, Some(name))?,
        })
    }

    fn add(&self, shards: &[figures::Measured<'_>], scenario: Option<&str>) -> Result<Metrics, MergeError> {
        let mut metrics = figures::add(shards, self.seconds)?;
        for name in names::FROM_LEDGER {
            let metric = ledger_metric(name, self.flows_of(scenario), true, self.seconds);
            metrics.extend(metric.map(|metric| (name.to_owned(), metric)));
        }
        metrics.sort_by_key(|name, _| names::ALL.iter().position(|known| known == name));
        Ok(metrics)
    }

    fn flows_of(&self, scenario: Option<&str>) -> impl Iterator<Item = &Flow> {
        self.measured_flows.iter().filter(move |flow| scenario.is_none_or(|name| name == flow.scenario))
    }

    pub fn gates(&self, unjudged: &[UnjudgedGate]) -> Result<Vec<Gate>, MergeError> {
        let read = |UnjudgedGate { metric, scenario, expr, severity, message, implied_by }: UnjudgedGate| {
            let metric = *names::ALL.iter().find(|name| **name == metric)?;
            let scenario = match &scenario {
                Some(name) => Some((self.scenarios.get_index_of(name)?, name.as_str())),
                None => None,
            };
            let expression = Expression::parse(&expr, names::kind(metric)?).ok()?;
            Some(Gate { selector: Selector::new(metric, scenario), expression, severity, message, implied_by })
        };
        let unreadable =
            |gate: &UnjudgedGate| MergeError::Damaged(format!("`{} {}` is no gate", gate.metric, gate.expr));
        unjudged.iter().map(|gate| read(gate.clone()).ok_or_else(|| unreadable(gate))).collect()
    }
}

impl Evidence for Whole {
    fn figure(&self, Selector { metric, scenario, .. }: &Selector, aggregate: Aggregate) -> Option<f64> {
        match scenario.map_or(&self.metrics, |index| &self.scenarios[index].metrics).get(*metric)? {
            Metric::Histogram(latency) => Distribution::decode(latency)?.aggregate(aggregate),
            metric => aggregate.of(metric),
        }
    }

    fn unfinished(&self, scenario: Option<usize>) -> u64 {
        let name = scenario.and_then(|index| self.scenarios.keys().nth(index)).map(String::as_str);
        total(self.flows_of(name).map(|flow| flow.unfinished))
    }
}
