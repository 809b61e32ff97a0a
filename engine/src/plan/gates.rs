//! Gates, checked against the metrics that the test's steps can emit.

use super::layers::{GateSource, Layers};
use super::{Pool, keys};
use crate::metrics::Registry;
use crate::model::{MetricKind, Protocol, Severity, names};
use crate::spec::{Fields, Node, Problem, Problems};
use crate::threshold::{Expression, Gate, Selector, with_implied};

const MOST_GATES: usize = 1000;

struct Metrics<'a> {
    registry: &'a Registry,
    scenarios: &'a [Pool],
}

pub fn compile(layers: &mut Layers<'_>, registry: &Registry, scenarios: &[Pool]) -> Result<Vec<Gate>, Problems> {
    let metrics = Metrics { registry, scenarios };
    let (mut gates, mut problems) = (Vec::new(), Problems::default());
    for source in layers.gates()? {
        let (map, severity, message) = match &source {
            GateSource::Map(map) => (map, Severity::Fail, None),
            GateSource::Step(step) => read_step(step)?,
        };
        for (key, expressions) in map.entries()? {
            let Some((selector, kind)) = problems.keep(metrics.select(key)) else { continue };
            if expressions.one_or_many().is_empty() {
                problems.add(expressions.problem("this metric has no gate").hint("give one such as `\"count>0\"`"));
            }
            if gates.len() + expressions.one_or_many().len() > MOST_GATES {
                return Err(expressions.problem("a test has at most 1,000 gates").into());
            }
            for written in expressions.one_or_many() {
                let gate = |expression| Gate {
                    selector: selector.clone(),
                    expression,
                    severity,
                    message: message.clone(),
                    implied_by: None,
                };
                gates.extend(problems.keep(Expression::read(written, kind)).map(gate));
            }
        }
    }
    problems.finish()?;
    // A target's downtime is the whole run's, whichever scenario a gate is about.
    let select =
        |metric, scenario: Option<usize>| metrics.find(metric, scenario.filter(|_| !Protocol::is_downtime(metric)));
    Ok(with_implied(gates, |metric, scenario| select(metric, scenario).map(|(selector, _)| selector)))
}

fn read_step(step: &Node) -> Result<(&Node, Severity, Option<String>), Problem> {
    let fields = Fields::new(step, keys::GATE, &[])?;
    let with = fields.require("with")?;
    if let Some((key, _)) =
        with.entries()?.iter().find(|(key, _)| keys::GATE.iter().any(|known| known.name == key.key()))
    {
        return Err(key
            .problem(format!("`{}` is misplaced", key.key()))
            .hint("it belongs beside `with`, not under it"));
    }
    let severity = fields.read("severity", |severity| severity.choice("severity", &keys::SEVERITIES))?;
    Ok((with, severity.unwrap_or_default(), fields.read("message", Node::text)?.map(str::to_owned)))
}

impl Metrics<'_> {
    fn select(&self, key: &Node) -> Result<(Selector, MetricKind), Problem> {
        let (name, scenario) = match key.key().split_once('{') {
            None => (key.key(), None),
            Some((name, filter)) => {
                (name.trim(), Some(self.scenario(filter).map_err(|problem| problem.at(key.origin))?))
            }
        };
        self.find(name, scenario).ok_or_else(|| self.explain(name, scenario).at(key.origin))
    }

    fn scenario(&self, filter: &str) -> Result<usize, Problem> {
        let name = filter.strip_suffix('}').and_then(|filter| filter.trim().strip_prefix("scenario:")).map(str::trim);
        let name = name.ok_or_else(|| Problem::new("a metric is narrowed with `{scenario:NAME}`"))?;
        let names = || self.scenarios.iter().map(|pool| pool.name.as_str());
        names().position(|known| known == name).ok_or_else(|| Problem::unknown("scenario", name, names()))
    }

    fn find(&self, name: &str, scenario: Option<usize>) -> Option<(Selector, MetricKind)> {
        let (metric, kind) = self.registry.metrics(scenario).into_iter().find(|(metric, _)| *metric == name)?;
        Some((Selector::new(metric, scenario.map(|index| (index, self.scenarios[index].name.as_str()))), kind))
    }

    fn explain(&self, name: &str, scenario: Option<usize>) -> Problem {
        let emitted: Vec<_> = self.registry.metrics(scenario).into_iter().map(|(metric, _)| metric).collect();
        if Protocol::is_downtime(name) && self.find(name, None).is_some() {
            Problem::new(format!("`{name}` is measured for the whole run, not for a scenario"))
        } else if names::ALL.contains(&name) {
            let whose = if scenario.is_some() { "scenario" } else { "test" };
            Problem::new(format!("no step of this {whose} can emit `{name}`"))
                .hint(format!("it has: {}", emitted.join(", ")))
        } else {
            Problem::unknown("metric", name, emitted)
        }
    }
}
