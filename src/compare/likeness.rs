//! Whether two runs can be compared, and how far the comparison can be trusted.

use std::collections::BTreeSet;

use perfscale_engine::model::text::counted;
use perfscale_engine::model::units::Unit;
use perfscale_engine::model::{Ended, GateStatus, Generator, ScenarioSummary, Summary};

pub fn named(runs: [&Summary; 2]) -> impl Iterator<Item = (&'static str, &Summary)> {
    ["old", "new"].into_iter().zip(runs)
}

pub fn check(runs @ [old, new]: [&Summary; 2]) -> Result<(), String> {
    for (which, run) in named(runs) {
        let flaw = match run.meta.ended {
            Ended::Aborted => "was aborted",
            Ended::Interrupted => "was interrupted",
            _ if run.shard.is_some() => "is only a shard: `perfscale merge` gives the whole",
            _ if run.meta.duration_s <= 0.0 => "measured nothing",
            _ if !run.changes.is_empty() => "had its load changed by hand",
            _ => continue,
        };
        return Err(format!("the {which} run {flaw}"));
    }
    let difference = match (&old.meta.fingerprint, &new.meta.fingerprint) {
        (Some(old), Some(new)) if old == new => None,
        (Some(_), Some(_)) => difference(old, new).or(Some("their steps or their load differ".to_owned())),
        _ => difference(old, new),
    };
    difference.map_or(Ok(()), |difference| Err(format!("their workloads are unlike: {difference}")))
}

/// As far as the figures show it.
fn difference(old: &Summary, new: &Summary) -> Option<String> {
    let differ = |what: &str, [old, new]: [String; 2]| {
        (old != new).then(|| format!("{what} {old} in one, and {new} in the other"))
    };
    let names = |run: &Summary| {
        let sorted: BTreeSet<_> = run.scenarios.keys().map(|name| format!("`{name}`")).collect();
        Vec::from_iter(sorted).join(", ")
    };
    let load = |scenario: &ScenarioSummary| match scenario.rate {
        Some(pace) => format!("a rate of {}", Unit::PerSecond.format(pace.target)),
        None => counted(scenario.vus.into(), "VU"),
    };
    let searches = |run: &Summary| {
        run.search.as_ref().map_or("none".to_owned(), |search| format!("{:?}", search.target).to_lowercase())
    };
    let mut pairs = old.scenarios.iter().filter_map(|(name, own)| Some(((name, own), new.scenarios.get(name)?)));
    differ("the scenarios are", [old, new].map(names))
        .or_else(|| differ("the search is", [old, new].map(searches)))
        .or_else(|| {
            pairs
                .find_map(|((name, old), new)| differ(&format!("`{name}` has"), [old, new].map(load)))
                .filter(|_| old.search.is_none())
        })
}

pub fn warnings(runs @ [old, new]: [&Summary; 2]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (which, Summary { meta, thresholds, .. }) in named(runs) {
        warnings.extend(meta.generator.filter(|generator| generator.bound).map(|generator| {
            let why = match generator.busy {
                Generator::SATURATED.. => format!("a thread used {:.0}% of a core", generator.busy * 100.0),
                _ => "it fell behind its rate, or ran out of sockets".to_owned(),
            };
            format!("the {which} run was generator-bound ({why}), so its figures may not be the target's limit")
        }));
        if meta.fingerprint.is_none() {
            warnings.push(format!(
                "the {which} summary has no fingerprint, so only the sizes of the workloads were compared"
            ));
        }
        if thresholds.status == GateStatus::Fail {
            warnings.push(format!("the {which} run itself failed"));
        }
    }
    let [shorter, longer] = [f64::min, f64::max].map(|pick| pick(old.meta.duration_s, new.meta.duration_s));
    if longer > 2.0 * shorter && old.search.is_none() {
        warnings.push("one run was over twice as long as the other".to_owned());
    }
    warnings
}
