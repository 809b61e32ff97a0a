//! What gates are judged on: a run's own counts, or those of its shards added up.

use super::{Aggregate, Gate, Selector};
use crate::model::text::counted;
use crate::model::{GateResult, NEGLIGIBLE, Severity, names};

pub trait Evidence {
    /// `None` is "no data".
    fn figure(&self, selector: &Selector, aggregate: Aggregate) -> Option<f64>;

    /// How many messages were still queued at the end.
    fn unfinished(&self, scenario: Option<usize>) -> u64;

    fn weigh(&self, gate: &Gate) -> GateResult {
        gate.judge(self.figure(&gate.selector, gate.expression.aggregate))
    }

    /// A limit on failures binds `pubsub_undelivered` only where there is a ledger, with something in it.
    fn applies(&self, gate: &Gate) -> bool {
        let is_implied = gate.implied_by.is_some() && gate.selector.metric == names::UNDELIVERED;
        !is_implied || self.weigh(gate).actual.is_some()
    }

    /// Messages that were still queued at the end are the slowest, yet have no latency. Where nothing else limits them,
    /// a latency gate must not pass for want of them. Gives those that do, as faults.
    fn unproven(&self, gates: &[Gate]) -> Vec<String> {
        let failing = || gates.iter().filter(|gate| gate.severity == Severity::Fail);
        if failing().any(|gate| gate.selector.metric == names::UNDELIVERED && self.applies(gate)) {
            return Vec::new();
        }
        let limits_latency = |gate: &&Gate| {
            [names::E2E, names::CONSUME].contains(&gate.selector.metric)
                && gate.judges_trials()
                && gate.expression.is_upper_limit()
        };
        let fault = |gate: &Gate| {
            let (result, queued) = (self.weigh(gate), self.unfinished(gate.selector.scenario));
            let timed = self.figure(&gate.selector, Aggregate::Count)?;
            let tail = match gate.expression.aggregate {
                Aggregate::Percentile(percentile) => 1.0 - percentile / 100.0,
                _ => NEGLIGIBLE,
            };
            (result.passed && queued as f64 > tail * (timed + queued as f64)).then(|| {
                let queued = counted(queued, "message");
                format!("{} {} held only without {queued} still queued at the end", result.metric, result.expr)
            })
        };
        failing().filter(limits_latency).filter_map(fault).collect()
    }
}
