//! How a run starts, changes size and ends.

use std::collections::BTreeSet;

use perfscale_engine::Input;
use perfscale_engine::model::{Cause, Command, Ended, GateStatus, Phase, Resize, names};

use crate::support::{finish, run, start, until};

const PUBLISH: &str = "{ use: pubsub, with: { subject: s, publish: m } }";
const NAP: &str = "{ use: sleep, with: { ms: 5 } }";

#[test]
fn iterations_are_exact_and_split_evenly() {
    let run = run("vus: 3\niterations: 7\nsteps: [{ use: log, with: { message: '${vu}.${iter}' } }]");
    assert!(BTreeSet::from_iter(&run.log).into_iter().eq(["1.0", "1.1", "1.2", "2.0", "2.1", "3.0", "3.1"]));
    assert_eq!(crate::support::run(&format!("vus: 50\niterations: 3\nsteps: [{PUBLISH}]")).count(names::PUBLISHED), 3);
}

#[test]
fn duration_caps_iterations_and_stops_vus_that_never_wait() {
    let run = run(&format!("vus: 100\nduration: 200ms\niterations: 1000000000000\nsteps: [{PUBLISH}]"));
    assert_eq!(run.assert_clean().summary.meta.ended, Ended::Completed);
    assert_eq!(run.count(names::ITERATIONS), run.count(names::PUBLISHED));
    assert!(run.summary.meta.duration_s >= 0.2);
}

#[test]
fn stages_ramp_from_nothing_and_set_the_length() {
    let run = run(&format!(
        "stages: [{{ duration: 2s, target: 8 }}, {{ duration: 500ms, target: 3 }}]\nsteps: [{PUBLISH}, {NAP}]"
    ));
    assert!(run.assert_clean().summary.meta.duration_s >= 2.5);
    assert_eq!(run.summary.scenarios["default"].vus, 3);
    assert_eq!(
        crate::support::run(&format!("iterations: 9\nstages: [{{ duration: 1m, target: 6000 }}]\nsteps: [{PUBLISH}]"))
            .count(names::PUBLISHED),
        9
    );
}

#[test]
fn a_resize_starts_new_vus_and_overrides_stages() {
    let gated = "{ use: pubsub, with: { subject: s, publish: 'vu${vu}', subscribe: }, check: { body_contains: vu1 } }";
    let run = start(&Input::from_yaml(format!(
        "stages: [{{ duration: 0s, target: 1 }}, {{ duration: 1h, target: 1 }}]\nsteps: [{gated}, {NAP}]"
    )));
    let mut remote = run.remote();
    until(&mut remote, "the load", |snapshot| snapshot.phase == Phase::Running && snapshot.steps[0].passed > 0);
    remote.send(Command::Resize { pool: 0, change: Resize::By(1) });
    until(&mut remote, "the second VU", |snapshot| {
        snapshot.failures.iter().any(|group| group.example.contains("`vu2`"))
    });
    remote.send(Command::Resize { pool: 0, change: Resize::By(-5) });
    remote.send(Command::Resize { pool: 9, change: Resize::To(5) });
    remote.send(Command::Stop);
    let summary = finish(run).summary;
    assert_eq!((summary.meta.ended, summary.scenarios["default"].vus), (Ended::Stopped, 1));
}

#[test]
fn resizing_keeps_the_count_of_iterations_exact() {
    let run = start(&Input::from_yaml(format!("vus: 6\niterations: 600\nsteps: [{PUBLISH}, {NAP}]")));
    let mut remote = run.remote();
    until(&mut remote, "the load", |snapshot| snapshot.phase != Phase::Starting);
    for size in [1, 20, 2, 9, 4] {
        remote.send(Command::Resize { pool: 0, change: Resize::To(size) });
        std::thread::sleep(std::time::Duration::from_millis(15));
    }
    let run = finish(run);
    assert_eq!([run.assert_clean().count(names::PUBLISHED), run.count(names::ITERATIONS)], [600; 2]);
}

#[test]
fn before_feeds_the_load_and_neither_hook_is_measured() {
    let run = run("iterations: 2
before: [{ use: pubsub, outputs: setup, with: { subject: s, publish: { topic: orders }, subscribe: } }]
steps:
  - { use: pubsub, with: { scope: vu, subject: '${{ config.setup.body.topic }}', publish: m, subscribe: } }
  - { use: log, with: { message: '${{ __last__.subject }}' } }
after: [{ use: pubsub, with: { subject: s, publish: m } }, { use: log, with: { message: 'bye ${{ config.setup.received }}' } }]");
    assert_eq!(run.assert_clean().log, ["orders", "orders", "bye 1"]);
    assert_eq!([run.count(names::PUBLISHED), run.count(names::ITERATIONS)], [2, 2]);
}

#[test]
fn a_failure_in_before_cancels_the_load_but_not_after() {
    let run = run(&format!(
        "before: [{{ name: warm, use: pubsub, with: {{ subject: s, subscribe: {{ timeout_ms: 5 }} }} }}, {{ use: log, with: {{ message: no }} }}]
steps: [{PUBLISH}]\nafter: [{{ use: log, with: {{ message: bye }} }}]"
    ));
    assert_eq!((run.summary.meta.ended, run.summary.thresholds.status), (Ended::Aborted, GateStatus::Fail));
    assert!(run.summary.faults[0].starts_with("before / warm failed: timed out"));
    assert_eq!((run.count(names::PUBLISHED), &run.log[..]), (0, &["bye".to_owned()][..]));
}

#[test]
fn a_failure_in_after_fails_the_run() {
    let run = run(&format!(
        "iterations: 1\nsteps: [{PUBLISH}]\nafter: [{{ use: pubsub, with: {{ subject: s, subscribe: {{ timeout_ms: 5 }} }} }}]"
    ));
    assert!(!run.summary.passed() && run.summary.faults[0].starts_with("after / "));
}

#[test]
fn a_wait_cut_short_is_interrupted_yet_a_step_that_never_succeeded_fails_the_run() {
    let run = run(&format!(
        "duration: 200ms\nsteps: [{PUBLISH}, {{ use: pubsub, with: {{ subject: x, subscribe: {{ timeout_ms: 600000 }} }} }}]"
    ));
    assert_eq!((run.summary.steps[1].interrupted, run.summary.errors.len(), run.count(names::ITERATIONS)), (1, 0, 0));
    assert_eq!(run.summary.faults, ["step 2 (pubsub) never succeeded: it was still waiting when the load ended"]);

    let run = crate::support::run(&format!(
        "duration: 100ms\nsteps: [{{ use: sleep, with: {{ seconds: 600 }} }}, {PUBLISH}]"
    ));
    assert!(!run.summary.passed() && run.summary.faults[0].contains("before it was reached"));
}

#[test]
fn work_under_way_gets_the_graceful_stop() {
    let run = run(&format!(
        "duration: 300ms\ngraceful_stop: 1m\nsteps: [{{ use: sleep, with: {{ seconds: 1 }} }}, {PUBLISH}]"
    ));
    assert_eq!(run.assert_clean().count(names::PUBLISHED), 1);
}

#[test]
fn a_second_stop_cuts_work_short_and_after_still_runs() {
    let yaml = "graceful_stop: 1h\nsteps: [{ use: log, with: { message: in } }, { use: sleep, with: { seconds: 600 } }]\nafter: [{ use: log, with: { message: bye } }]";
    let run = start(&Input::from_yaml(yaml));
    let mut remote = run.remote();
    until(&mut remote, "the load", |snapshot| !snapshot.events.is_empty());
    remote.send(Command::Interrupt { signal: 15 });
    remote.send(Command::Stop);
    let run = finish(run);
    assert_eq!(
        (run.summary.meta.ended, run.summary.meta.signal, run.summary.passed()),
        (Ended::Interrupted, Some(15), false)
    );
    assert_eq!(run.log, ["in", "bye"]);
}

#[test]
fn dropping_the_run_stops_it() {
    let run = start(&Input::from_yaml(format!("duration: 1h\nsteps: [{NAP}]")));
    let snapshots = run.remote().snapshots;
    drop(run);
    perfscale_testkit::eventually("the end", || {
        matches!(snapshots.borrow().phase, Phase::Finished { .. }).then_some(())
    });
}

#[test]
fn only_a_fail_gate_fails_the_run() {
    for (severity, status, passed) in
        [("fail", GateStatus::Fail, false), ("warn", GateStatus::Warn, true), ("info", GateStatus::Pass, true)]
    {
        let gate = format!(
            "{{ use: thresholds, severity: {severity}, message: too few, with: {{ iterations: [count>5, count==5] }} }}"
        );
        let summary = run(&format!("iterations: 5\nsteps: [{PUBLISH}]\nafter: [{gate}]")).summary;
        assert_eq!((summary.thresholds.status, summary.passed()), (status, passed));
        let [violation] = &summary.thresholds.violations[..] else { panic!("{:?}", summary.thresholds) };
        assert_eq!((violation.actual, violation.message.as_deref()), (Some(5.0), Some("too few")));
    }
}

#[test]
fn waits_that_got_nothing_cannot_hide_from_the_guides_gate() {
    let run = run("iterations: 10
steps: [{ use: pubsub, with: { subject: s, publish: 'm${seq};', subscribe: { until_contains: 'm1;', timeout_ms: 100 } } }]
thresholds: { pubsub_e2e_ms_failed: rate<0.01 }");
    run.only_failure(Cause::Timeout);
    let [violation] = &run.summary.thresholds.violations[..] else { panic!("{:?}", run.summary.thresholds) };
    assert_eq!((violation.metric.as_str(), violation.actual), (names::FAILED, Some(0.9)));
}
