//! What every driver must do. Each test runs once for each of them.

use std::time::Duration;

use perfscale_engine::model::{Cause, Command, Flow, Resize, names};
use perfscale_engine::{Input, Plan, Run};
use perfscale_testkit::{Broker, Fault, Kind, on_every_broker};

use crate::support::{Finished, finish, source, start, until};

const SCOPES: [&str; 3] = ["exchange", "vu", "shared"];

/// Tests are written for NATS. `ON` stands for the keys that select the driver, and `STAMP` for the stamp where it has
/// to be in the payload.
trait UnderTest {
    fn input(&self, files: &[&str]) -> Input;

    fn run(&self, yaml: &str) -> Finished {
        self.run_files(&[yaml])
    }

    fn start(&self, yaml: &str) -> Run {
        start(&self.input(&[yaml]))
    }

    fn run_files(&self, files: &[&str]) -> Finished {
        finish(start(&self.input(files)))
    }

    /// What a driver cannot do, it must refuse at load.
    #[track_caller]
    fn refuses(&self, yaml: &str, words: &str) {
        let error = Plan::load(&self.input(&[yaml])).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

impl UnderTest for Broker {
    fn input(&self, files: &[&str]) -> Input {
        let subject = regex::Regex::new(r"subject: '[^']*'").unwrap();
        let translate = |found: &regex::Captures<'_>| match self.driver {
            "mqtt" => found[0].replace('.', "/").replace('*', "+").replace('>', "#"),
            _ => found[0].to_owned(),
        };
        let adapt = |yaml: &str| {
            let yaml =
                subject.replace_all(yaml, translate).replace("STAMP", if self.has_headers() { "" } else { "${stamp}" });
            yaml.replace("ON,", &(self.keys() + ","))
        };
        ["s", "ask", "answer", "same", "o.a"].iter().for_each(|topic| self.expect_topic(topic, 1));
        self.expect_topic("o", 4);
        let tests = files.iter().enumerate().map(|(index, yaml)| source(&format!("s{index}.yaml"), &adapt(yaml)));
        Input { tests: tests.collect(), ..Input::default() }
    }
}

macro_rules! contract {
    ($($test:ident),* $(,)?) => {
        mod memory {$(
            #[test]
            fn $test() {
                super::$test(&super::Broker::start(super::Kind::Memory));
            }
        )*}
        on_every_broker!($($test),*);
    };
}

contract!(
    each_vu_gets_its_own_round_trip_in_every_scope,
    payloads_arrive_untouched_and_in_order,
    every_subscriber_gets_every_message,
    wildcards_match_in_the_brokers_own_way,
    a_timeout_says_what_came,
    a_kept_subscription_misses_nothing_between_steps,
    a_listener_is_subscribed_before_the_step_that_it_follows_sends,
    from_self_passes_over_earlier_iterations,
    a_message_without_a_stamp_gives_waiting_time_or_nothing,
    a_stamp_survives_a_service_that_copies_the_payload,
    pipelined_publishes_all_arrive,
    a_full_inbox_counts_what_it_drops,
    large_messages_and_batches_get_through,
    a_subject_that_renders_badly_sends_nothing,
    a_group_gets_each_message_once_and_a_listener_all,
    the_ledger_balances_under_overload,
    a_hundred_resizes_under_load_lose_nothing,
    a_leaving_member_drops_what_it_has_no_time_for,
    work_is_in_the_latency_and_queues_up,
    a_run_reads_nothing_from_before_it_subscribed,
    a_header_cannot_break_out_of_its_line,
    each_request_gets_its_own_reply,
    a_round_trip_without_a_stamp_still_gets_its_own_content,
);

fn each_vu_gets_its_own_round_trip_in_every_scope(broker: &Broker) {
    (1..=160).for_each(|number| ["own", "new"].iter().for_each(|it| broker.expect_topic(&format!("{it}.{number}"), 1)));
    for (scope, subject) in
        SCOPES.into_iter().flat_map(|scope| [(scope, "same"), (scope, "own.${vu}"), (scope, "new.${seq}")])
    {
        let run = broker.run(&format!(
            "vus: 8\niterations: 80\nsteps:
            - use: pubsub
              with: {{ ON, scope: {scope}, subject: '{subject}', publish: ['STAMPa${{vu}}.${{iter}}', 'bSTAMP'], subscribe: {{ count: 2, timeout_ms: 60000 }} }}
              check: {{ body_contains: \"a${{vu}}.${{iter}}\\nb\" }}"
        ));
        run.assert_clean();
        assert_eq!(
            [names::PUBLISHED, names::RECEIVED, names::E2E].map(|metric| run.count(metric)),
            [160; 3],
            "{scope} {subject}"
        );
        assert_eq!([names::FAILED, names::E2E_FAILED, names::CHECKS_FAILED].map(|rate| run.failed(rate)), [(0, 80); 3]);
    }
}

fn payloads_arrive_untouched_and_in_order(broker: &Broker) {
    let run = broker.run(
        r#"iterations: 1
steps:
  - use: pubsub
    with: { ON, subject: s, subscribe: { count: 6 }, publish: [42.50, "007", "", " заказ\r\n", "$${seq}", {z: 17.00, a: "q\"${seq}"}] }
  - { use: log, with: { message: "${{ __last__.messages }}" } }"#,
    );
    assert_eq!(
        run.assert_clean().log,
        [r#"["42.50","007",""," заказ\r\n","${seq}","{\"z\":17.00,\"a\":\"q\\\"6\"}"]"#]
    );
    assert_eq!([run.count(names::BYTES_SENT), run.count(names::BYTES_RECEIVED)], [49, 49]);
}

fn every_subscriber_gets_every_message(broker: &Broker) {
    for scope in SCOPES {
        let run = broker.run_files(&[
            "vus: 2\niterations: 20\nsteps: [{ use: pubsub, with: { ON, subject: s, publish: 'm${seq}STAMP' } }]",
            &format!("vus: 3\nsteps: [{{ use: pubsub, with: {{ ON, scope: {scope}, subject: s, subscribe: {{ count: 20, timeout_ms: 60000 }} }} }}]"),
        ]);
        run.assert_clean();
        assert_eq!(
            [names::PUBLISHED, names::RECEIVED, names::E2E].map(|metric| run.count(metric)),
            [20, 60, 60],
            "{scope}"
        );
    }
}

fn wildcards_match_in_the_brokers_own_way(broker: &Broker) {
    let consumer =
        |pattern| format!("steps: [{{ use: pubsub, with: {{ ON, scope: vu, subject: 'w.{pattern}', subscribe: }} }}]");
    if !broker.has_wildcards() {
        return broker.refuses(&consumer("*"), "wildcard");
    }
    let publish = ["a", "a.b", "a.b.c", "x.b"]
        .map(|it| format!("{{ use: pubsub, with: {{ ON, subject: 'w.{it}', publish: {it} }} }}"));
    let producer = format!("iterations: 1\nsteps: [{}]", publish.join(", "));
    let cases = match broker.driver {
        "redis" => [("a.*", 2), ("a*", 3), ("?.b", 2), ("[ab]", 1), ("a.b.c", 1)],
        driver => [("a.*", 1), ("a.>", if driver == "mqtt" { 3 } else { 2 }), ("*.b", 2), ("*", 1), ("a.b.c", 1)],
    };
    for (pattern, expected) in cases {
        let run = broker.run_files(&[&producer, &consumer(pattern)]);
        let flow = &run.assert_clean().summary.flows[0];
        assert_eq!((run.count(names::RECEIVED), flow.expected), (expected, Some(expected)), "{pattern}");
    }
}

fn a_timeout_says_what_came(broker: &Broker) {
    let run = broker.run(
        "iterations: 2\nsteps:
        - use: pubsub
          with: { ON, subject: s, publish: [yes, no, no], subscribe: { count: 2, until_contains: yes, timeout_ms: 500 } }",
    );
    assert!(run.only_failure(Cause::Timeout).contains("got 1 of 2, 2 rejected"));
    assert_eq!(
        [names::PUBLISHED, names::RECEIVED, names::REJECTED, names::ERRORS].map(|metric| run.count(metric)),
        [6, 2, 4, 0]
    );
    assert_eq!([run.failed(names::FAILED), run.failed(names::E2E_FAILED)], [(2, 2); 2]);
    assert!(!run.summary.passed());
}

fn a_kept_subscription_misses_nothing_between_steps(broker: &Broker) {
    for scope in ["vu", "shared"] {
        let run = broker.run(&format!(
            "vus: 4\niterations: 40\nsteps:
            - {{ use: pubsub, with: {{ ON, scope: {scope}, subject: s, publish: 'v${{vu}}.${{seq}};STAMP' }} }}
            - {{ use: sleep, with: {{ ms: 2 }} }}
            - use: pubsub
              with: {{ ON, scope: {scope}, subject: s, subscribe: {{ from: self }} }}
              check: {{ body_contains: 'v${{vu}}.${{seq}};' }}"
        ));
        assert_eq!(run.assert_clean().count(names::E2E), 40);
    }
}

fn a_listener_is_subscribed_before_the_step_that_it_follows_sends(broker: &Broker) {
    for (scope, subject) in [("exchange", "s"), ("vu", "o.${choice(a)}"), ("shared", "o.${choice(a)}")] {
        let on = format!("ON, scope: {scope}, subject: '{subject}'");
        let send = |word| format!("{{ use: pubsub, with: {{ {on}, publish: '{word} ${{vu}} ${{stamp}}' }} }}");
        let hear = |word| {
            format!(
                "{{ use: pubsub, with: {{ {on}, subscribe: {{ from: self }} }}, check: {{ body_contains: '{word} ${{vu}}' }} }}"
            )
        };
        let steps = [send("one"), "{ use: sleep, with: { ms: 5 } }".to_owned(), hear("one"), send("two"), hear("two")];
        let run = broker.run(&format!("vus: 2\niterations: 6\nsteps: [{}]", steps.join(", ")));
        assert_eq!(run.assert_clean().count(names::E2E), 12, "{scope}");
    }
}

fn from_self_passes_over_earlier_iterations(broker: &Broker) {
    let run = broker.run(
        "iterations: 5\nsteps:
        - use: pubsub
          with: { ON, scope: vu, subject: s, publish: ['first ${iter}STAMP', 'extraSTAMP'], subscribe: { count: 1 } }
          check: { body_contains: 'first ${iter}' }",
    );
    assert_eq!([run.assert_clean().count(names::PUBLISHED), run.count(names::RECEIVED)], [10, 5]);
}

fn a_message_without_a_stamp_gives_waiting_time_or_nothing(broker: &Broker) {
    let round_trip = broker
        .run("iterations: 3\nsteps: [{ use: pubsub, with: { ON, subject: s, publish: m, stamp: false, subscribe: } }]");
    assert_eq!(round_trip.assert_clean().count(names::E2E), 3);
    assert!(round_trip.summary.notes[0].text.starts_with("3 of these samples are waiting time"));

    let kept = broker.run_files(&[
        "iterations: 3\nsteps: [{ use: pubsub, with: { ON, subject: s, publish: m, stamp: false } }]",
        "steps: [{ use: pubsub, with: { ON, scope: vu, subject: s, subscribe: } }]\nthresholds: { pubsub_e2e_ms: p95<1000 }",
    ]);
    assert_eq!([kept.count(names::RECEIVED), kept.count(names::E2E)], [3, 0]);
    assert!(kept.summary.notes[0].text.contains("${stamp}"));
    assert_eq!(kept.summary.thresholds.violations[0].actual, None);
}

fn a_stamp_survives_a_service_that_copies_the_payload(broker: &Broker) {
    let run = broker.run_files(&[
        "vus: 3\niterations: 9\nsteps:
        - { use: pubsub, with: { ON, scope: vu, subject: ask, publish: { vu: '${vu}', at: '${stamp}' } } }
        - { use: pubsub, with: { ON, scope: vu, subject: answer, subscribe: { from: self } }, check: { message_matches: { vu: '${vu}' } } }",
        "steps:
        - { use: pubsub, with: { ON, scope: vu, subject: ask, subscribe: } }
        - { use: sleep, with: { ms: 5 } }
        - { use: pubsub, with: { ON, scope: vu, subject: answer, stamp: false, publish: '${{ __last__.body }}' } }",
    ]);
    let pipeline = run.assert_clean().summary.scenarios["s0"].metrics[names::E2E].latency().unwrap();
    assert!(pipeline.count == 9 && pipeline.min >= Some(5.0), "{pipeline:?}");
}

fn pipelined_publishes_all_arrive(broker: &Broker) {
    for (scope, subject) in [("vu", "s.1"), ("vu", "s.${seq}"), ("shared", "s.${vu}"), ("shared", "s.${seq}")] {
        let (subject, pattern) = if broker.has_wildcards() { (subject, "s.*") } else { ("s", "s") };
        let run = broker.run_files(&[
            &format!("vus: 4\niterations: 3000\nsteps: [{{ use: pubsub, with: {{ ON, scope: {scope}, flush: none, subject: '{subject}', publish: m }} }}]"),
            &format!("steps: [{{ use: pubsub, with: {{ ON, scope: vu, subject: '{pattern}', subscribe: }} }}]"),
        ]);
        assert_eq!(
            [run.assert_clean().count(names::PUBLISHED), run.count(names::RECEIVED), run.failed(names::FAILED).1],
            [3000, 3000, 6000],
            "{scope} {subject}"
        );
    }
}

fn a_full_inbox_counts_what_it_drops(broker: &Broker) {
    let batch = vec!["m"; 70_000].join(",");
    let run = broker.start(&format!(
        "iterations: 1\nsteps:
        - {{ use: pubsub, with: {{ ON, scope: vu, subject: s, stamp: false, publish: [{batch}] }} }}
        - {{ use: sleep, with: {{ seconds: 3600 }} }}
        - {{ use: pubsub, with: {{ ON, scope: vu, subject: s, subscribe: }} }}"
    ));
    until(&mut run.remote(), "all to arrive", |snapshot| {
        snapshot.flows[0].unfinished + snapshot.flows[0].dropped == 70_000
    });
    run.remote().send(Command::Stop);
    let run = finish(run);
    assert_eq!([run.summary.flows[0].unfinished, run.count(names::DROPPED)], [65_536, 70_000 - 65_536]);
}

fn large_messages_and_batches_get_through(broker: &Broker) {
    let run = broker.run(
        "iterations: 3\nsteps:
        - use: pubsub
          with: { ON, subject: s, publish: ['${pad(1000000)}end', '${seq}${pad(1000000)}'], subscribe: { count: 2, timeout_ms: 60000 } }
          check: { message_contains: xend }",
    );
    assert_eq!(run.assert_clean().count(names::BYTES_RECEIVED), 3 * 2_000_004);
}

fn a_subject_that_renders_badly_sends_nothing(broker: &Broker) {
    let run = broker.run(
        r#"iterations: 1
steps:
  - { use: pubsub, with: { ON, subject: s, publish: "x 0\r\n\r\nPUB *", subscribe: } }
  - { use: pubsub, with: { ON, subject: "a.${{ __last__.body }}", publish: m } }"#,
    );
    assert!(run.only_failure(Cause::Template).contains(r"x 0\r\n"));
    assert_eq!(run.count(names::PUBLISHED), 1);
}

/// Each of `pools` is a name, a size and its `subscribe`.
fn producers_and(broker: &Broker, pools: &[(&str, u32, &str)], load: &str, producers: &str) -> Option<String> {
    let (subject, pattern) = if broker.has_wildcards() { ("o.${seq}", "o.*") } else { ("o", "o") };
    let pool = |(name, vus, subscribe): &(&str, u32, &str)| {
        format!(
            "  {name}: {{ vus: {vus}, steps: [{{ use: pubsub, with: {{ ON, subject: '{pattern}', subscribe: {{ {subscribe} }} }} }}] }}\n"
        )
    };
    let step = format!("{{ use: pubsub, with: {{ ON, subject: '{subject}', publish: 'm:${{rand(0,1)}}STAMP' }} }}");
    let yaml = format!(
        "{load}\nscenarios:\n  producers: {{ {producers}, steps: [{step}] }}\n{}",
        pools.iter().map(pool).collect::<String>()
    );
    if !broker.has_groups() {
        broker.refuses(&yaml, "`options.stream: true`");
    } else if !broker.has_headers() {
        broker.refuses(&yaml.replace("STAMP", ""), "put `${stamp}` in the payload");
    }
    broker.has_groups().then_some(yaml)
}

/// Asserts that it balances, with nothing lost.
#[track_caller]
fn balanced(flow: &Flow, expected: u64) -> &Flow {
    assert_eq!(
        (flow.expected, flow.lost, flow.duplicates, flow.foreign),
        (Some(expected), Some(0), Some(0), Some(0)),
        "{flow:?}"
    );
    assert_eq!(flow.handled + flow.rejected + flow.dropped + flow.unfinished, expected, "{flow:?}");
    flow
}

fn a_group_gets_each_message_once_and_a_listener_all(broker: &Broker) {
    let pools = [("a", 5, "group: a"), ("b", 2, "group: b.b, until_contains: 'm:1'"), ("all", 3, "count: 7")];
    let Some(test) = producers_and(broker, &pools, "iterations: 1000\ngraceful_stop: 1m", "vus: 2") else { return };
    let run = broker.run(&test);
    let [a, b, all] = &run.assert_clean().summary.flows[..] else { panic!() };
    assert_eq!([balanced(a, 1000).handled, balanced(all, 3000).handled], [1000, 3000]);
    assert!((400..600).contains(&balanced(b, 1000).rejected) && b.unfinished == 0, "{b:?}");
    assert_eq!((run.count(names::CONSUME), run.failed(names::UNDELIVERED)), (1000 + b.handled, (0, 5000)));
}

fn the_ledger_balances_under_overload(broker: &Broker) {
    let load = "iterations: 70000\ngraceful_stop: 5s\nthresholds: { pubsub_failed: rate<1% }";
    let Some(test) = producers_and(broker, &[("slow", 1, "group: g, work: 100ms")], load, "vus: 1") else { return };
    let run = broker.run(&test);
    let flow = balanced(&run.summary.flows[0], 70_000);
    assert!(
        (flow.dropped == 0) == broker.pulls() && flow.unfinished > 60_000 && flow.dropped == run.count(names::DROPPED),
        "{flow:?}"
    );
    assert_eq!(run.summary.thresholds.violations[0].metric, names::UNDELIVERED);
}

fn a_hundred_resizes_under_load_lose_nothing(broker: &Broker) {
    let (pools, load) = ([("workers", 4, "group: g, work: 200us")], "duration: 1h\ngraceful_stop: 1m");
    let Some(test) = producers_and(broker, &pools, load, "rate: 2000/s") else { return };
    let run = broker.start(&test);
    let mut remote = run.remote();
    until(&mut remote, "traffic", |snapshot| snapshot.flows[0].handled > 0);
    for size in [9, 2, 6, 1].into_iter().cycle().take(100) {
        remote.send(Command::Resize { pool: 1, change: Resize::To(size) });
        std::thread::sleep(Duration::from_millis(20));
    }
    remote.send(Command::Stop);
    let run = finish(run);
    let published = run.assert_clean().count(names::PUBLISHED);
    assert_eq!((balanced(&run.summary.flows[0], published).handled, run.summary.changes.len()), (published, 100));
}

fn a_leaving_member_drops_what_it_has_no_time_for(broker: &Broker) {
    let (pools, load) = ([("workers", 2, "group: g, work: 100s")], "duration: 1h\ngraceful_stop: 2s");
    let Some(test) = producers_and(broker, &pools, load, "rate: 200/s") else { return };
    let run = broker.start(&test);
    let mut remote = run.remote();
    until(&mut remote, "a backlog", |snapshot| snapshot.flows[0].unfinished > 50);
    remote.send(Command::Resize { pool: 1, change: Resize::By(-1) });
    until(&mut remote, "the member to leave", |snapshot| snapshot.flows[0].dropped > 0);
    remote.send(Command::Stop);
    let run = finish(run);
    assert!(balanced(&run.summary.flows[0], run.count(names::PUBLISHED)).unfinished > 0);
}

fn work_is_in_the_latency_and_queues_up(broker: &Broker) {
    let run = broker.run(
        "iterations: 1\nsteps:
        - { use: pubsub, with: { ON, subject: s, publish: ['aSTAMP', 'bSTAMP', 'cSTAMP'], subscribe: { count: 3, work: 20ms } } }",
    );
    let e2e = run.assert_clean().summary.metrics[names::E2E].latency().unwrap();
    assert!(e2e.min >= Some(20.0) && e2e.p50 >= Some(40.0) && e2e.max >= Some(60.0), "{e2e:?}");
}

fn a_run_reads_nothing_from_before_it_subscribed(broker: &Broker) {
    let run = broker.run(
        "iterations: 1
before: [{ use: pubsub, with: { ON, subject: s, publish: [old, old] } }]
steps: [{ use: pubsub, with: { ON, subject: s, publish: new, subscribe: { from: any } }, check: { body_contains: new } }]",
    );
    assert_eq!(run.assert_clean().count(names::BYTES_RECEIVED), 3);
}

fn a_header_cannot_break_out_of_its_line(broker: &Broker) {
    let test = r#"iterations: 1
steps:
  - { use: pubsub, with: { ON, subject: s, headers: { X-Seq: "${seq}" }, publish: "a\r\nX-Admin: 1", subscribe: } }
  - { use: pubsub, with: { ON, subject: s, headers: { X-Note: "${{ __last__.body }}" }, publish: m } }"#;
    if !broker.has_headers() {
        return broker.refuses(test, "headers need `options.");
    }
    let run = broker.run(test);
    assert!(run.only_failure(Cause::Template).contains("`X-Note` must be text on one line"));
    assert_eq!([run.count(names::PUBLISHED), run.count(names::E2E)], [1, 1]);
}

fn each_request_gets_its_own_reply(broker: &Broker) {
    let asker = |keys: &str| {
        format!(
            "vus: 4\niterations: 40\nsteps: [{{ use: pubsub, with: {{ ON, {keys}, request: true, publish: [a, b] }} }}]"
        )
    };
    let service = "vus: 2\nsteps: [{ use: pubsub, with: { ON, subject: 'ask.*', subscribe: { group: g, work: 2ms, reply: 'ok' } } }]";
    if !broker.has_requests() {
        return broker.refuses(&asker("subject: ask"), "has no requests");
    }
    for scope in SCOPES {
        let run = broker.run_files(&[&asker(&format!("scope: {scope}, subject: 'ask.${{seq}}'")), service]);
        let asked = &run.assert_clean().summary.scenarios["s0"].metrics;
        assert!(asked[names::E2E].latency().unwrap().min >= Some(2.0) && run.summary.notes.is_empty(), "{scope}");
        assert_eq!(
            [asked[names::E2E].count(), asked[names::BYTES_RECEIVED].count(), run.count(names::PUBLISHED)],
            [80, 160, 160]
        );
        assert_eq!((balanced(&run.summary.flows[0], 80).handled, run.failed(names::FAILED)), (80, (0, 120)));

        let alone = broker.run(&asker(&format!("scope: {scope}, subject: ask")));
        assert!(alone.only_failure(Cause::NoResponders).contains("nobody is subscribed to `ask`"));
        assert_eq!(
            [alone.failed(names::FAILED).0, alone.count(names::PUBLISHED), alone.count(names::RECEIVED)],
            [40, 80, 0]
        );
    }
}

fn a_round_trip_without_a_stamp_still_gets_its_own_content(broker: &Broker) {
    let run = broker.run(
        "vus: 4\niterations: 200\nsteps:
        - use: pubsub
          with: { ON, scope: vu, subject: s, publish: ['<${vu}.${iter}>', same], subscribe: { count: 2 } }
          check: { body_contains: '<${vu}.${iter}>' }",
    );
    assert_eq!(run.assert_clean().count(names::RECEIVED), 400);
    assert_eq!(run.summary.notes.iter().any(|note| note.text.contains("waiting time")), !broker.has_headers());
}

#[test]
#[ignore = "needs a broker"]
fn a_member_that_is_told_to_leave_while_it_joins_loses_nothing() {
    let mut broker = Broker::start(Kind::Nats);
    let _proxy = broker.behind_proxy(Fault::Delay(Duration::from_millis(200)));
    let (pools, load) = ([("workers", 1, "group: g")], "duration: 1h\ngraceful_stop: 1m");
    let run = broker.start(&producers_and(&broker, &pools, load, "rate: 500/s").unwrap());
    let mut remote = run.remote();
    until(&mut remote, "traffic", |snapshot| snapshot.flows[0].handled > 0);
    // At the last change there is a member at each stage of joining.
    for size in (2..=20).chain([1]) {
        remote.send(Command::Resize { pool: 1, change: Resize::To(size) });
        std::thread::sleep(Duration::from_millis(50));
    }
    std::thread::sleep(Duration::from_secs(1));
    remote.send(Command::Stop);
    let run = finish(run);
    assert_eq!(run.summary.flows[0].lost, Some(0), "{:?}", run.summary.flows[0]);
}
