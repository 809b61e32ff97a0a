//! The keys of a test file, down to its steps. What is under a step's `with` belongs to its action.

use crate::action::Checks;
use crate::model::Severity;
use crate::spec::{Key, joined, keys};

pub const TOP: &[Key] = joined!(SCENARIO, RUN);

const RUN: &[Key] = keys! {
    "scenarios": Named(&Map(SCENARIO)), "In place of `steps`: several pools of VUs, by name";
    "variables": Named(&Any), "Read as ${{ vars.NAME }}";
    "vars": Named(&Any), "The same as `variables`";
    "before": List(&Step), "Steps that run once before the load, outside the metrics";
    "after": List(&Step), "Steps that run once after the load, however it ended";
    "thresholds": Gates, "Gates, by metric";
    "seed": Whole(0), "Repeats every random value";
    "warmup": Duration, "The start of the run that is not measured";
    "graceful_stop": Duration, "How long work under way may take once the load ends (5s)";
};

/// At the top level these are defaults.
pub const SCENARIO: &[Key] = keys! {
    "steps": List(&Step), "What each virtual user repeats";
    "vus": Whole(1), "How many virtual users (1)";
    "duration": Duration, "How long the load lasts, such as 30s or 1m30s (1m)";
    "iterations": Whole(1), "End after exactly this many";
    "stages": List(&Map(STAGE)), "Ramp the number of VUs in straight lines, from 0";
    "rate": Rate, "Start iterations on a schedule, such as 2000/s or 120/m";
    "poisson": Flag, "Draw the gaps between paced iterations at random";
    "max_vus": Whole(1), "How far a paced pool grows when all its VUs are busy (1000)";
    "arrival": Map(ARRIVAL), "In place of `rate`: ramp it in straight lines, from 0";
};

pub const STAGE: &[Key] = keys! {
    "duration": Duration, "How long the ramp takes";
    "target": Whole(0), "The number of VUs at its end";
};

pub const ARRIVAL: &[Key] = keys! {
    "max_vus": Whole(1), "How far the pool grows when all its VUs are busy (1000)";
    "pre_allocated_vus": Whole(1), "The VUs that it starts with";
    "stages": List(&Map(ARRIVAL_STAGE)), "The ramps";
};

pub const ARRIVAL_STAGE: &[Key] = keys! {
    "duration": Duration, "How long the ramp takes";
    "rate": Rate, "The rate at its end";
};

const HEAD: &[Key] = keys! {
    "use": Text, "The action, such as std/pubsub@v1";
    "uses": Text, "The same as `use`";
    "name": Text, "What reports call the step";
    "with": Any, "The action's settings";
};

const STEP_TAIL: &[Key] = keys! {
    "check": Map(Checks::KEYS), "Checks on the step's output";
    "outputs": Text, "A name under which later steps read its output";
};

const GATE_TAIL: &[Key] = keys! {
    "severity": Choice(&Form::names(&SEVERITIES)), "What a gate that does not hold does to the run (fail)";
    "message": Text, "Shown beside a gate that does not hold";
};

pub const STEP: &[Key] = joined!(HEAD, STEP_TAIL);
/// Those of a `std/thresholds@v1` step.
pub const GATE: &[Key] = joined!(HEAD, GATE_TAIL);

pub const SEVERITIES: [(&str, Severity); 3] =
    [("fail", Severity::Fail), ("warn", Severity::Warn), ("info", Severity::Info)];
