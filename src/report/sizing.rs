//! The summary's sections on sizing: the ledger, the trials, and what was changed by hand.

use std::time::Duration;

use perfscale_engine::model::text::counted;
use perfscale_engine::model::units::{Unit, clock};
use perfscale_engine::model::{Change, Flow, Trial};

pub fn flow_name(Flow { scenario, step, subject, group, idle_members, .. }: &Flow) -> String {
    let group = group.as_ref().map(|group| format!(", group {group}")).unwrap_or_default();
    let idle = match *idle_members {
        0 => String::new(),
        idle => format!(", {} idle for want of a partition", counted(idle.into(), "member")),
    };
    format!("{scenario} / {step}: {subject}{group}{idle}")
}

pub fn flow(flow: &Flow) -> String {
    let known = |count: Option<u64>| count.map_or_else(|| "unknown".to_owned(), |count| count.to_string());
    let apart = [("duplicates", flow.duplicates), ("foreign", flow.foreign)];
    let apart: String =
        apart.iter().filter_map(|(name, count)| Some(format!("; {name} {}", count.filter(|it| *it > 0)?))).collect();
    let Flow { handled, rejected, dropped, unfinished, .. } = flow;
    format!(
        "{}\n      \
         expected {} = handled {handled} + rejected {rejected} + dropped {dropped} + unfinished {unfinished} + lost {}{apart}",
        flow_name(flow),
        known(flow.expected),
        known(flow.lost),
    )
}

pub const TRIAL_COLUMNS: [&str; 7] = ["VUs", "rate", "held", "backlog/s", "latency", "busy", "result"];

pub fn trial_cells(trials: &[Trial]) -> impl Iterator<Item = [String; 7]> {
    let names_differ = trials.iter().any(|trial| trial.scenario != trials[0].scenario);
    trials.iter().map(move |trial| {
        let result = trial.why.as_ref().map_or_else(|| "✓ ok".to_owned(), |why| format!("✗ {}: {why}", trial.result));
        let whose = if names_differ { format!("  ({})", trial.scenario) } else { String::new() };
        let cells = [
            Some(trial.vus).filter(|vus| *vus > 0).map(|vus| vus.to_string()),
            trial.rate.map(|rate| Unit::PerSecond.format(rate).replace(',', "")),
            Some(format!("{:.1}s", trial.held_s)),
            Some(format!("{:+}", trial.backlog_slope.round() as i64)),
            trial.latency_ms.map(|ms| Unit::Ms.format(ms)),
            trial.busy.map(|busy| format!("{:.0}%", busy * 100.0)),
            Some(result + &whose),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    })
}

/// A table, with its heading if it has any rows.
pub fn trials(trials: &[Trial]) -> impl Iterator<Item = String> {
    let heading = (!trials.is_empty()).then(|| TRIAL_COLUMNS.map(str::to_owned));
    heading.into_iter().chain(trial_cells(trials)).map(|[vus, rate, held, slope, latency, busy, result]| {
        format!("{vus:>5} {rate:>10} {held:>6} {slope:>10} {latency:>8} {busy:>5}  {result}")
    })
}

pub fn change(change: &Change) -> String {
    format!("{}  {}", clock(Duration::try_from_secs_f64(change.at_s).unwrap_or_default()), change.text)
}
