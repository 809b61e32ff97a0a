//! Turns a test into a search, which runs until it has an answer.

use std::time::Duration;

use super::flows::PlannedFlow;
use super::{Duty, Pool};
use crate::load::{Rate, Size};
use crate::model::{SearchTarget, limits};
use crate::sizing::SearchPlan;
use crate::spec::{Find, Problem, scalar};

const USUAL_TRIAL: Duration = Duration::from_secs(5);
const USUAL_MOST_VUS: u32 = 1000;
/// For producers that have no rate of their own to start from.
const FIRST_RATE: f64 = 100.0;

/// The search that the dashboard can start in the middle of a run.
pub fn usual_pool_search(pool: usize) -> SearchPlan {
    SearchPlan { target: SearchTarget::Pool, pool, trial: USUAL_TRIAL, bound: USUAL_MOST_VUS.into() }
}

/// Takes away whatever would end the load or change it between trials.
pub fn unbound(pools: &mut [Pool]) {
    for load in pools.iter_mut().map(|pool| &mut pool.load) {
        (load.duration, load.iterations) = (None, None);
        if let Size::Ramped(stages, _) = &load.size {
            load.size = Size::Fixed(stages.peak() as u32);
        }
        if let Some(Rate::Ramped(stages)) = &load.rate {
            load.rate = Some(Rate::Steady(stages.peak()));
        }
    }
}

pub fn compile(find: &Find, pools: &mut [Pool], flows: &[PlannedFlow]) -> Result<SearchPlan, Problem> {
    let pool = pick(find, pools, flows)?;
    let flag = |name| move |why| Problem::new(format!("`{name}`: {why}"));
    let trial = find.trial.as_deref().map_or(Ok(USUAL_TRIAL), scalar::duration).map_err(flag("--trial"))?;
    if trial < Duration::from_millis(500) {
        return Err(flag("--trial")("a trial takes at least 500ms".to_owned()));
    }
    let bound = match (find.target, find.max.as_deref()) {
        (SearchTarget::Pool, None) => Ok(USUAL_MOST_VUS.into()),
        (SearchTarget::Pool, Some(max)) => scalar::integer(max, 1..=limits::VUS.into()).map(|max| max as f64),
        (SearchTarget::Rate, None) => Ok(limits::RATE),
        (SearchTarget::Rate, Some(max)) => {
            scalar::rate(max).and_then(|max| Some(max).filter(|it| *it > 0.0).ok_or("must be more than 0".into()))
        }
    };
    match pools.iter().find(|pool| pool.duty == Duty::Producer && pool.load.rate.is_none()) {
        Some(flood) if find.target == SearchTarget::Pool => {
            let problem = Problem::new(format!("a pool is sized for a rate, and `{}` has none", flood.name));
            return Err(problem.hint("give it a `rate`, or pass `--rate`"));
        }
        _ if find.target == SearchTarget::Rate => drop(pools[pool].load.rate.get_or_insert(Rate::Steady(FIRST_RATE))),
        _ => {}
    }
    Ok(SearchPlan { target: find.target, pool, trial, bound: bound.map_err(flag("--max"))? })
}

fn pick(find: &Find, pools: &[Pool], flows: &[PlannedFlow]) -> Result<usize, Problem> {
    let (what, fix) = match find.target {
        SearchTarget::Pool => ("consumer group", "a scenario's first step must only subscribe, with `subscribe.group`"),
        SearchTarget::Rate => ("producer", "a scenario's first step must publish"),
    };
    let is_fit = |pool: &usize| match find.target {
        SearchTarget::Pool => flows.iter().any(|flow| flow.is_group_of(*pool)),
        SearchTarget::Rate => pools[*pool].duty == Duty::Producer,
    };
    let fit: Vec<_> = (0..pools.len()).filter(is_fit).collect();
    let names = || fit.iter().map(|pool| pools[*pool].name.as_str());
    match (fit.as_slice(), &find.scenario) {
        ([], _) => Err(Problem::new(format!("the test has no {what} to search")).hint(fix)),
        (_, Some(name)) => fit
            .iter()
            .copied()
            .find(|pool| pools[*pool].name == *name)
            .ok_or_else(|| Problem::unknown(what, name, names())),
        ([only], None) => Ok(*only),
        _ => Err(Problem::new(format!("the test has more than one {what}"))
            .hint(format!("pick with `--scenario`: {}", names().collect::<Vec<_>>().join(", ")))),
    }
}
