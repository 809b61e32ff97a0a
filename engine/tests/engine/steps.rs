//! Templates, outputs, checks, sleep and log.

use perfscale_engine::model::{Cause, names};

use crate::support::run;

const ORDER: &str = r#"{ use: pubsub, outputs: order, with: { subject: s, subscribe: { count: 2 }, publish: ['{"id":"a\"${seq}","n":7}', plain] } }"#;

fn log(template: &str, load: &str) -> Vec<String> {
    run(&format!("{load}\nsteps: [{ORDER}, {{ use: log, with: {{ message: '{template}' }} }}]"))
        .assert_clean()
        .log
        .clone()
}

#[test]
fn one_vu_counts_its_messages_and_iterations() {
    let lines = log("${vu} ${iter} ${seq} ${{ order.messages.0.id }}", "iterations: 3");
    assert_eq!(lines, ["1 0 1 a\"1", "1 1 2 a\"3", "1 2 3 a\"5"]);
}

#[test]
fn every_output_can_be_read() {
    let fields = ["published", "received", "rejected", "driver", "subject", "messages.1", "messages.0.n"];
    assert_eq!(
        log(&fields.map(|field| format!("${{{{ order.{field} }}}}")).join(" "), "iterations: 1"),
        ["2 2 0 memory s plain 7"]
    );
    assert!(log("${{ __last__.duration_ms }}", "iterations: 1")[0].parse::<f64>().unwrap() > 0.0);
}

#[test]
fn times_are_the_wall_clocks() {
    let before = std::time::SystemTime::now() - std::time::Duration::from_millis(2);
    let line = log("${now_ms} ${now_iso}", "iterations: 1").remove(0);
    let (millis, iso) = line.split_once(' ').unwrap();
    let from_millis = std::time::UNIX_EPOCH + std::time::Duration::from_millis(millis.parse().unwrap());
    for time in [from_millis, humantime::parse_rfc3339(iso).unwrap()] {
        assert!((before..=std::time::SystemTime::now()).contains(&time), "{line}");
    }
}

#[test]
fn a_seed_repeats_the_random_values_at_any_number_of_vus() {
    let drawn = |load| {
        let mut lines = log(
            "${seq} ${rand(1,1000000)} ${randf(0, 1, 6)} ${choice(a|b|c)} ${uuid}",
            &format!("iterations: 30\n{load}"),
        );
        lines.sort();
        lines
    };
    assert_eq!(drawn("seed: 7"), drawn("seed: 7\nvus: 5"));
    assert_ne!(drawn("seed: 7"), drawn("seed: 8"));
}

#[test]
fn received_text_is_escaped_in_json_and_never_expanded() {
    let run = run(r#"iterations: 1
steps:
  - { use: pubsub, with: { subject: s, subscribe: , publish: "$${seq} \"$${{ env.PATH }}\"\n" } }
  - { use: pubsub, with: { subject: s, subscribe: , publish: { copy: "${{ __last__.body }}", list: [1, true, ~] } } }
  - { use: log, with: { message: "${{ __last__.body }}" } }"#);
    assert_eq!(run.assert_clean().log, [r#"{"copy":"${seq} \"${{ env.PATH }}\"\n","list":[1,true,null]}"#]);
}

#[test]
fn a_missing_field_fails_its_step_and_the_iteration_goes_on() {
    let run = run(&format!(
        "iterations: 2\nsteps: [{ORDER}, {{ use: log, with: {{ message: '${{{{ order.messages.0.nope }}}}' }} }}, {{ use: log, with: {{ message: on }} }}]"
    ));
    assert!(run.only_failure(Cause::Template).contains("order.messages.0.nope"));
    assert_eq!((run.log.len(), run.failed(names::ITERATIONS_FAILED)), (2, (2, 2)));
}

#[test]
fn each_check_passes_and_fails_as_it_should() {
    for (passes, fails) in [
        ("body_contains: plain", "body_contains: absent"),
        (r#"body_contains: "}\nplain""#, r#"message_contains: "}\nplain""#),
        ("messages_count_gte: 2", "messages_count_gte: 3"),
        ("duration_ms_lt: 600000", "duration_ms_lt: 0"),
        ("on: order, message_matches: { n: 7 }", "on: order, message_matches: { n: 7, id: b }"),
        ("on: order.messages.1, body_contains: plain", "on: order.messages.0, body_contains: plain"),
    ] {
        let check =
            |with| run(&format!("iterations: 1\nsteps: [{ORDER}, {{ use: std/check@v1, with: {{ {with} }} }}]"));
        assert_eq!(check(passes).assert_clean().failed(names::CHECKS_FAILED), (0, 1));
        let failing = check(fails);
        failing.only_failure(Cause::Check);
        assert_eq!([failing.failed(names::CHECKS_FAILED), failing.failed(names::FAILED)], [(1, 1), (0, 1)], "{fails}");
    }
}

#[test]
fn a_failed_inline_check_fails_the_exchange() {
    let run = run(
        "iterations: 4\nsteps: [{ use: pubsub, with: { subject: s, publish: 'm${seq}', subscribe: }, check: { body_contains: m2 } }]",
    );
    assert_eq!([names::FAILED, names::E2E_FAILED, names::CHECKS_FAILED].map(|rate| run.failed(rate)), [(3, 4); 3]);
    assert_eq!(run.only_failure(Cause::Check), "body_contains: `m2` is not in `m1`");
}

#[test]
fn the_checks_of_a_failed_step_count_as_failed_and_its_error_is_an_output() {
    let run = run("iterations: 1\nsteps:
        - { use: pubsub, with: { subject: s, subscribe: { timeout_ms: 5 } }, check: { duration_ms_lt: 600000 } }
        - { use: log, with: { message: '${{ __last__.error }}' } }");
    assert_eq!([run.failed(names::CHECKS_FAILED), run.failed(names::E2E_FAILED)], [(1, 1), (0, 0)]);
    assert!(run.log[0].contains("got 0 of 1"));
}

#[test]
fn sleep_takes_at_least_its_time() {
    let run = run(
        "iterations: 2\nsteps: [{ use: sleep, with: { ms: '${rand(20,30)}' } }, { use: sleep, with: { seconds: 0.05 } }]",
    );
    assert!(run.assert_clean().summary.meta.duration_s >= 0.14);
}

#[test]
fn a_flood_of_log_lines_is_limited_and_says_so() {
    let run = run("iterations: 20000\nsteps: [{ use: log, with: { message: line } }]");
    assert!(run.log.len() as f64 <= 102.0 + run.summary.meta.duration_s * 10.0);
    assert!(run.log.iter().any(|line| line.contains("skipping")));
}

#[test]
fn a_stamp_from_the_future_is_clock_skew_not_latency() {
    let run = run("iterations: 1\nsteps:
        - use: pubsub
          with: { subject: s, stamp: false, publish: ps1~AAAAAAABAAAAAgAAAAMAAAAAAAAABH__________, subscribe: { from: any } }");
    assert_eq!([run.assert_clean().count(names::RECEIVED), run.count(names::E2E)], [1, 0]);
    assert!(run.summary.notes[0].text.contains("clock"));
}
