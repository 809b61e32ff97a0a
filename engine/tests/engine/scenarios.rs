//! Scenarios, paced load, the warm-up, and what the ledger can and cannot know.

use perfscale_engine::Input;
use perfscale_engine::model::{Command, Flow, Repace, Resize, Setting, Verdict, names};

use crate::support::{Finished, finish, pairs, run, source, start, until};

const PUBLISH: &str = "steps: [{ use: pubsub, with: { subject: s, publish: m } }]";

fn consumers(subscribe: &str) -> String {
    format!("steps: [{{ use: pubsub, with: {{ subject: s, subscribe: {{ {subscribe} }} }} }}]")
}

/// A busy machine may drop iterations, but it cannot change how many were due.
fn due(run: &Finished) -> u64 {
    run.count(names::ITERATIONS) + run.count(names::DROPPED_ITERATIONS)
}

#[test]
fn a_rate_fixes_the_count_at_any_number_of_vus() {
    for (load, expected) in [
        ("rate: 50/s", 50),
        ("rate: 3000/m\nvus: 7", 50),
        ("rate: 50\nvus: 200", 50),
        ("rate: 0.5", 1),
        ("rate: 20000/s", 20_000),
    ] {
        let run = run(&format!("duration: 1s\n{load}\n{PUBLISH}"));
        assert_eq!(
            (due(run.assert_clean()), run.count(names::SCHEDULE_LAG)),
            (expected, run.count(names::PUBLISHED)),
            "{load}"
        );
    }
    assert_eq!(
        due(&run(&format!(
            "arrival: {{ stages: [{{ duration: 500ms, rate: 400 }}, {{ duration: 500ms, rate: 400 }}] }}\n{PUBLISH}"
        ))),
        300
    );
    assert!(
        (850..1150)
            .contains(&due(&run(&format!("duration: 1s\nseed: 1\nrate: 1000\npoisson: true\nvus: 3\n{PUBLISH}"))))
    );
}

#[test]
fn paced_iterations_are_exact_and_the_vus_take_turns() {
    let run = run("rate: 20/s\nvus: 4\niterations: 12\nsteps: [{ use: log, with: { message: '${vu}' } }]");
    assert_eq!((run.log.len(), run.count(names::DROPPED_ITERATIONS)), (12, 0));
    assert!(
        ["1", "2", "3", "4"].iter().all(|vu| run.log.iter().any(|line| line == vu))
            && run.summary.meta.duration_s >= 0.55
    );
}

#[test]
fn a_paced_pool_grows_when_its_vus_are_busy_and_what_it_still_owes_is_dropped() {
    let slow = "rate: 100/s\nduration: 1s\nsteps: [{ use: pubsub, with: { subject: s, publish: m, subscribe: } }, { use: sleep, with: { ms: 200 } }]";
    let grown = run(slow);
    assert!(
        grown.summary.scenarios["default"].vus >= 10 && due(&grown) == 100,
        "{:?}",
        grown.summary.scenarios["default"].vus
    );

    let capped = run(&format!("max_vus: 2\n{slow}"));
    let pace = capped.summary.scenarios["default"].rate.unwrap();
    assert!(
        capped.summary.scenarios["default"].vus == 2 && due(&capped) == 100 && capped.count(names::ITERATIONS) <= 14
    );
    assert!(pace.target == 100.0 && pace.achieved <= 14.0, "{pace:?}");
    // The round trip itself takes no time: all of this is lateness, which a closed loop would have hidden.
    assert!(capped.summary.metrics[names::E2E].latency().unwrap().max >= Some(150.0));
    assert!(
        capped.summary.notes[0].text.contains("the generator was late")
            && capped.summary.notes[0].text.contains("max_vus")
    );
}

#[test]
fn top_level_keys_are_defaults_and_a_flag_can_name_a_scenario() {
    let test = format!(
        "vus: 3\nrate: 1000/s\niterations: 30\nscenarios:\n  a: {{ {PUBLISH} }}\n  b: {{ vus: 2, iterations: 5, {PUBLISH} }}\n  c: {{ {} }}",
        consumers("group: g")
    );
    let run = |overrides| {
        let config = Some(source("config.yaml", "scenarios: { c: { vus: 6 } }"));
        finish(start(&Input { overrides: pairs(overrides), config, ..Input::from_yaml(test.clone()) })).summary
    };
    let summary = run(&[("iterations", "a=10")]);
    assert!(summary.scenarios.values().map(|it| it.metrics[names::ITERATIONS].count()).eq([10, 5, 15]));
    assert!(summary.scenarios["c"].rate.is_none() && summary.scenarios["c"].vus == 6);
    assert!(run(&[("vus", "c=8"), ("vus", "9"), ("max_vus", "9")]).scenarios.values().map(|it| it.vus).eq([9, 9, 8]));
}

#[test]
fn a_warm_up_and_its_messages_are_in_the_ledger_but_in_no_metric() {
    let run = run(&format!(
        "duration: 1500ms\nwarmup: 1s\ngraceful_stop: 1m\nscenarios:\n  p: {{ rate: 200/s, {PUBLISH} }}\n  c: {{ {} }}",
        consumers("work: 8ms")
    ));
    let (meta, flow) = (&run.assert_clean().summary.meta, &run.summary.flows[0]);
    assert!(
        meta.unmeasured_s == 1.0
            && flow.handled == flow.expected.unwrap()
            && flow.handled > run.count(names::PUBLISHED)
    );
    // Some 75 of the warm-up's messages were handled after it had ended.
    assert!(
        run.count(names::E2E) <= 100.min(run.count(names::PUBLISHED))
            && run.count(names::RECEIVED) == run.count(names::E2E)
    );

    let too_short = crate::support::run(&format!("iterations: 5\nwarmup: 1m\n{PUBLISH}"));
    assert!(too_short.summary.faults[0].contains("during the warm-up") && too_short.count(names::PUBLISHED) == 0);
}

#[test]
fn what_a_run_cannot_know_is_unknown() {
    let flow = |subject: &str, publish: &str| {
        let test = format!(
            "iterations: 4\nthresholds: {{ pubsub_msgs_lost: count==0 }}\nscenarios:
  p: {{ steps: [{{ use: pubsub, with: {{ subject: '{publish}', publish: m }} }}] }}
  c: {{ vus: 2, steps: [{{ use: pubsub, with: {{ subject: '{subject}', subscribe: }} }}] }}"
        );
        let summary = run(&test).summary;
        let Flow { expected, lost, .. } = summary.flows[0];
        assert_eq!(
            [lost.is_some(), summary.metrics.contains_key(names::LOST), summary.thresholds.results[0].passed],
            [expected.is_some(); 3]
        );
        expected
    };
    assert_eq!([flow("a.>", "a.${randf(1,2)}"), flow("*.b", "${choice(x|y)}.b"), flow("a", "a")], [Some(8); 3]);
    assert_eq!(
        [flow("a.1", "a.${seq}"), flow("a.*", "a.${randf(1,2)}"), flow("a.${vu}", "a.1"), flow("a", "b")],
        [None; 4]
    );
}

#[test]
fn a_relay_drains_before_the_consumers_that_it_feeds() {
    let run = run(&format!(
        "iterations: 3\ngraceful_stop: 1m\nscenarios:
  last: {{ steps: [{{ use: pubsub, with: {{ subject: t, subscribe: {{ group: h }} }} }}] }}
  p: {{ {PUBLISH} }}
  relay: {{ steps: [{{ use: pubsub, with: {{ subject: s, subscribe: {{ group: g, work: 400ms }} }} }}, {{ use: pubsub, with: {{ subject: t, publish: m }} }}] }}"
    ));
    assert!(
        run.assert_clean().summary.flows.iter().all(|flow| (flow.handled, flow.lost) == (3, Some(0))),
        "{:?}",
        run.summary.flows
    );
}

#[test]
fn resized_fan_out_has_no_ledger_and_implies_no_gate() {
    let run = start(&Input::from_yaml(format!(
        "thresholds: {{ pubsub_failed: rate<1% }}\nscenarios:\n  p: {{ rate: 100/s, {PUBLISH} }}\n  c: {{ {} }}",
        consumers("")
    )));
    let mut remote = run.remote();
    until(&mut remote, "traffic", |snapshot| snapshot.flows[0].expected > Some(0));
    remote.send(Command::Resize { pool: 1, change: Resize::By(1) });
    remote.send(Command::Stop);
    let run = finish(run);
    assert_eq!((run.assert_clean().summary.flows[0].expected, run.summary.thresholds.results.len()), (None, 2));
}

#[test]
fn the_verdict_and_the_trials_follow_live_commands() {
    // The later step is the work here, so this also shows that it counts as busy time.
    let steps =
        "steps: [{ use: pubsub, with: { subject: s, subscribe: { group: g } } }, { use: sleep, with: { ms: 20 } }]";
    let run = start(&Input::from_yaml(format!(
        "duration: 1h\nscenarios:\n  p: {{ rate: 100/s, {PUBLISH} }}\n  c: {{ {steps} }}"
    )));
    let mut remote = run.remote();
    until(&mut remote, "a trial that falls behind", |it| {
        matches!(it.standing.verdict, Verdict::FallingBehind { .. })
            && it.trial.as_ref().is_some_and(|trial| trial.held_s > 1.5)
    });
    assert!(remote.latest().standing.break_even >= Some(1.5));
    remote.send(Command::Resize { pool: 1, change: Resize::To(20) });
    remote.send(Command::Repace { pool: 0, change: Repace::Down });
    until(&mut remote, "keeping up", |it| it.standing.verdict == Verdict::KeepingUp && it.pools[0].rate == Some(80.0));
    remote.send(Command::Pause(true));
    until(&mut remote, "no traffic", |it| it.standing.verdict == Verdict::NoTraffic);
    remote.send(Command::MeasureAfresh);
    remote.send(Command::Pause(false));
    until(&mut remote, "traffic", |it| it.measured_from.as_secs() > 0 && it.total[names::RECEIVED].count() > 0);
    remote.send(Command::Stop);

    let run = finish(run);
    let summary = &run.summary;
    assert_eq!((summary.trials[0].vus, summary.trials[0].passed, summary.changes.len()), (1, false, 5));
    // No burst makes up for the pause.
    assert!(
        run.count(names::PUBLISHED) as f64 <= summary.meta.duration_s * 80.0 + 2.0 && summary.meta.unmeasured_s > 0.0
    );
}

#[test]
fn a_search_in_the_middle_of_a_run_leaves_the_pool_at_its_answer() {
    let run = start(&Input::from_yaml(format!(
        "duration: 1h\nscenarios:\n  p: {{ rate: 100/s, {PUBLISH} }}\n  c: {{ vus: 2, {} }}",
        consumers("group: g, work: 1ms")
    )));
    let mut remote = run.remote();
    until(&mut remote, "traffic", |snapshot| snapshot.flows[0].handled > 0);
    remote.send(Command::FindPool { pool: 1 });
    until(&mut remote, "the search", |snapshot| snapshot.searching.is_some());
    remote.send(Command::Resize { pool: 1, change: Resize::To(1) });
    until(&mut remote, "it to be called off", |snapshot| snapshot.searching.is_none() && !snapshot.is_paused);
    remote.send(Command::FindPool { pool: 1 });
    until(&mut remote, "the answer", |snapshot| snapshot.search.is_some() && !snapshot.is_paused);
    remote.send(Command::Stop);
    assert_eq!(finish(run).summary.search.unwrap().answer, Some(Setting::Vus(1)));
}

#[test]
fn a_fresh_measurement_hides_the_old_backlog_from_the_totals_but_not_from_the_live_figures() {
    let steps = consumers("group: g, work: 10ms");
    let run = start(&Input::from_yaml(format!(
        "duration: 1h\ngraceful_stop: 10ms\nscenarios:\n  p: {{ rate: 2000/s, {PUBLISH} }}\n  c: {{ {steps} }}"
    )));
    let mut remote = run.remote();
    until(&mut remote, "a long backlog", |it| it.standing.backlog > 3000);
    remote.send(Command::Pause(true));
    remote.send(Command::MeasureAfresh);
    until(&mut remote, "a window since the restart", |it| {
        !it.measured_from.is_zero() && it.elapsed > it.measured_from + it.window
    });
    let snapshot = remote.latest();
    assert!(snapshot.total[names::RECEIVED].count() == 0 && snapshot.recent[names::RECEIVED].count() > 0);
    remote.send(Command::Stop);
    finish(run);
}

#[test]
fn what_was_delivered_in_the_warm_up_does_not_dilute_undelivered() {
    let steps = consumers("group: g");
    let run = run(&format!(
        "duration: 2s\nwarmup: 1500ms\nscenarios:\n  p: {{ rate: 100/s, {PUBLISH} }}\n  c: {{ {steps} }}"
    ));
    let (measured, all) = (run.count(names::UNDELIVERED), run.summary.flows[0].expected.unwrap());
    assert!(measured >= run.count(names::PUBLISHED) && measured < all, "{measured} of {all}");
}

#[test]
fn what_a_search_throws_away_fails_no_gate() {
    let steps = consumers("group: g, work: 10ms");
    let run = start(&Input::from_yaml(format!(
        "duration: 1h\ngraceful_stop: 1m\nthresholds: {{ pubsub_failed: [rate<1%] }}
scenarios:\n  p: {{ rate: 1000/s, {PUBLISH} }}\n  c: {{ {steps} }}"
    )));
    let mut remote = run.remote();
    until(&mut remote, "a long backlog", |it| it.standing.backlog > 1000);
    remote.send(Command::FindPool { pool: 1 });
    until(&mut remote, "a trial", |it| it.searching.as_ref().is_some_and(|activity| activity.starts_with("trying")));
    remote.send(Command::Stop);
    let summary = finish(run).summary;
    assert!(summary.flows[0].unfinished > 100 && summary.passed(), "{summary:?}");
    assert!(summary.changes.last().unwrap().text.contains("before the search had an answer"));
}

#[test]
fn a_latency_gate_does_not_pass_for_want_of_the_slowest_messages() {
    let steps = consumers("group: g, work: 10ms");
    let run = run(&format!(
        "duration: 500ms\ngraceful_stop: 10ms\nthresholds: {{ pubsub_e2e_ms: [p(95)<60s] }}
scenarios:\n  p: {{ rate: 2000/s, {PUBLISH} }}\n  c: {{ {steps} }}"
    ));
    assert!(!run.summary.passed() && run.summary.faults[0].contains("still queued at the end"), "{:?}", run.summary);
}
