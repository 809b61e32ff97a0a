//! The parts of the screen. Each draws into whatever room it is given.

pub mod charts;
pub mod distribution;
pub mod events;
pub mod failures;
pub mod footer;
pub mod gates;
pub mod header;
pub mod ledger;
pub mod members;
pub mod overlays;
pub mod pools;
pub mod steps;
pub mod tiles;
pub mod trials;
pub mod verdict;

use perfscale_engine::model::{Metric, Metrics, Snapshot};

fn headline(metrics: &Metrics, name: &str) -> Option<f64> {
    metrics.get(name).and_then(Metric::headline)
}

/// What the live figures cover.
fn window_name(snapshot: &Snapshot) -> String {
    format!("last {}s", snapshot.window.as_secs_f64().ceil().clamp(1.0, 5.0))
}

/// With its scenario, where there are several.
fn step_name(snapshot: &Snapshot, scenario: &str, step: &str) -> String {
    if snapshot.pools.len() > 1 { format!("{scenario} / {step}") } else { step.to_owned() }
}
