//! Bad files: each is refused at load, at the right place, with the likely fix.

use perfscale_engine::{Input, Plan};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::pairs;

fn refusal(input: &Input) -> String {
    Plan::load(input).err().map_or_else(|| "it loaded".to_owned(), |error| error.to_string())
}

/// `^` marks where the error must point.
#[track_caller]
fn assert_refused(marked: &str, words: &str) {
    let (before, _) = marked.split_once('^').unwrap();
    let (line, column) = (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
    let error = refusal(&Input::from_yaml(marked.replace('^', "")));
    assert!(
        error.starts_with(&format!("test.yaml:{line}:{column}: ")) && error.contains(words),
        "{marked}\n=> {error}"
    );
}

#[test]
fn mistakes_at_the_top_level() {
    for (yaml, words) in [
        ("^vsu: 4", "did you mean `vus`?"),
        ("vus: ^0", "at least 1"),
        ("vus: ^1000001", "limit of 1,000,000"),
        ("vus: ^'${vu}'", "before the run starts"),
        ("duration: ^5M", "small `m`"),
        ("duration: ^31days", "30 days"),
        ("vus: 1\n^vus: 2", "duplicate key `vus`"),
        ("stages: [{ duration: 1s, ^taget: 3 }]", "did you mean `target`?"),
        ("stages: ^[{ duration: 1s, target: 0 }]", "never run"),
        ("seed: ^${{ vars.sed }}\nvars: { seed: 1 }", "did you mean `seed`?"),
        ("seed: ^${{ env.PERFSCALE_UNSET }}", "PERFSCALE_UNSET"),
        ("seed: ${{ vars.a }}\nvars: { a: ^'${{ vars.a }}' }", "itself"),
        ("^with: {}", "belongs in a step"),
        ("thresholds: { ^pubsub_msgs_publishd: count>1 }", "did you mean `pubsub_msgs_published`?"),
        ("thresholds: { ^pubsub_e2e_ms: p95<5 }", "no step of this test can emit"),
        ("thresholds: { ^'iterations{scenario:x}': count>1 }", "unknown scenario"),
        ("thresholds: { pubsub_failed: [rate<1%, ^rate<5] }", "from 0 to 1"),
        ("thresholds: { iterations: ^[] }", "no gate"),
        ("after: [{ use: thresholds, with: { ^severity: warn } }]", "beside `with`"),
        ("vars:\n^\ta: 1", "tab"),
        ("rate: ^2000/d", "such as `2000/s`"),
        ("rate: 5\narrival: ^{ stages: [{ duration: 1s, rate: 5 }] }", "not both"),
        ("duration: 5s\nwarmup: ^5s", "lasts only 5s"),
        ("scenarios: { ^defualt: { vus: 2 } }", "did you mean `default`?"),
        ("scenarios: { ^a: { steps: [{ use: sleep }] } }", "takes the place of `steps`"),
    ] {
        assert_refused(&format!("{yaml}\nsteps: [{{ use: pubsub, with: {{ subject: s, publish: m }} }}]"), words);
    }
    assert_refused("^vus: 4\nduration: 30s", "goes after `-c`");
    assert_refused("^", "empty");
    assert_refused("^- use: pubsub", "under `steps:`");
}

#[test]
fn mistakes_in_a_step() {
    for (step, words) in [
        ("{ use: ^std/pubsub@v2 }", "std/pubsub@v1, std/http@v1"),
        ("^{ name: x }", "`use` is missing"),
        ("{ use: pubsub, ^subscribe: {} }", "belongs under `with`"),
        ("{ use: pubsub, with: { subject: s, ^check: {} } }", "beside `with`"),
        ("{ use: check, with: ^{ body_contains: a } }", "no earlier step"),
        ("{ use: sleep, with: { ms: ^-1 } }", "negative"),
        ("{ use: sleep, with: { ms: 1 }, outputs: ^x }", "has no outputs"),
        ("{ use: log, with: { message: ^'${stamp}' } }", "only in what is sent"),
        ("{ use: pubsub, with: { subject: s, subscribe: }, check: { ^status: 200 } }", "no `status`"),
        ("{ use: pubsub, with: { subject: s, subscribe: }, check: ^{} }", "nothing to check"),
        ("{ use: pubsub, with: { subject: s, subscribe: }, check: { body_contains: ^'' } }", "empty"),
        (
            "{ use: pubsub, with: { subject: s, subscribe: }, check: { body_contains: ^'${{ __last__.bdy }}' } }",
            "`body`?",
        ),
    ] {
        assert_refused(&format!("# заказы\nsteps:\n  - {step}"), words);
    }
}

#[test]
fn mistakes_in_an_exchange() {
    for (with, words) in [
        ("{ subject: 'заказы', subscribe: { ^timout_ms: 5 } }", "did you mean `timeout_ms`?"),
        ("{ subject: s, ^timeout_ms: 5 }", "belongs under `subscribe`"),
        ("{ subject: s, publish: m, driver: ^kafak }", "this build has: memory, nats"),
        ("^{ subject: s, publish: m, driver: nats }", "`url` is missing"),
        (
            "{ subject: s, publish: m, driver: nats, url: 'nats://127.0.0.1:1', options: { ^qos: 1 } }",
            "unknown key `qos`",
        ),
        ("^{ subject: s }", "`publish`, `subscribe` or both"),
        ("^{ publish: m }", "`subject` is missing"),
        ("{ subject: ^'a.*', publish: m }", "wildcard"),
        ("{ subject: ^'a ${vu}', publish: m }", "space"),
        ("{ subject: s, publish: [a, ^'${sq}'] }", "did you mean `seq`?"),
        ("{ subject: s, publish: ^'${vars.x}' }", "two braces"),
        ("{ subject: s, publish: ^'${{ order.body }}' }", "outputs: order"),
        ("{ subject: s, publish: ^'${seq' }", "never closed"),
        ("{ subject: s, publish: ^'${pad(60000000)}${pad(60000000)}' }", "64 MiB"),
        ("{ subject: s, publish: [a$^{seq}] }", "put quotes"),
        ("{ subject: s, publish: ^'${stamp}', stamp: false }", "contradicts"),
        ("{ subject: s, publish: m, scope: ^VU }", "did you mean `vu`?"),
        ("{ subject: s, subscribe: { count: ^0 } }", "at least 1"),
        ("{ subject: s, subscribe: { work: ^5 } }", "write `5ms` or `5s`"),
        ("{ subject: s, subscribe: { work: ^{ min: 8ms, max: 2ms } } }", "the smaller first"),
        ("{ subject: s, subscribe: { group: ^a b } }", "without spaces"),
        ("{ subject: s, subscribe: { group: g }, scope: ^exchange }", "kept subscription"),
    ] {
        assert_refused(&format!("steps:\n  - use: pubsub\n    with: {with}"), words);
    }
}

#[test]
fn several_problems_come_at_once() {
    let error = refusal(&Input::from_yaml(
        "vus: 0\nsteps:\n- { use: pubsub, with: { subjct: s } }\n- { use: sleep, with: { ms: x } }",
    ));
    assert_eq!(error.lines().count(), 3, "{error}");
}

#[test]
fn a_bad_flag_is_named() {
    let test =
        Input::from_yaml("vars: { driver: memory, broker: { url: x } }\nsteps: [{ use: sleep, with: { ms: 1 } }]");
    assert!(refusal(&Input { overrides: pairs(&[("duration", "5M")]), ..test.clone() }).starts_with("`--duration`: "));
    assert!(
        refusal(&Input { variables: pairs(&[("broker.ulr", "x")]), ..test.clone() }).contains("did you mean `url`?")
    );
    assert!(refusal(&Input { variables: pairs(&[("drivr", "nats")]), ..test }).contains("did you mean `driver`?"));
}

#[test]
fn a_password_on_the_offending_line_is_masked() {
    let yaml = "steps: [{ use: pubsub, with: { driver: nats, url: 'nats://app:hunter2@127.0.0.1:1', subjct: s } }]";
    let error = Plan::load(&Input::from_yaml(yaml)).err().unwrap();
    let location = error.diagnostics[0].location.as_ref().unwrap();
    assert!(!format!("{error:?}").contains("hunter2"));
    assert_eq!(&location.source_line[location.span.clone()], "subjct");
}

#[test]
fn bombs_are_refused_by_name() {
    let levels = |item: fn(usize) -> String| {
        (1..12).map(move |n| format!("  v{n}: &v{n} [{}]\n", vec![item(n - 1); 9].join(","))).collect::<String>()
    };
    let sleep = "steps: [{ use: sleep, with: { ms: '${{ vars.v11 }}' } }]";
    for bomb in [levels(|n| format!("*v{n}")), levels(|n| format!("'${{{{ vars.v{n} }}}}'"))] {
        assert!(
            refusal(&Input::from_yaml(format!("vars:\n  v0: &v0 {}\n{bomb}{sleep}", "x".repeat(999))))
                .contains("16 MiB")
        );
    }
    assert!(refusal(&Input::from_yaml("[".repeat(1_000_000))).contains("brackets"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_loads_or_gets_a_located_error(at in 0..200_usize, cut in 0..6_usize, noise in r#"[-$*&!{}\[\]:,'"\t\n\r é<|>#]{0,5}"#) {
        let mut yaml = "vars: &v { a: [1, x] }\nsteps:\n  - use: pubsub\n    with:\n      subject: a.${{ vars.a.0 }}\n      publish: \
            [{ <<: *v, n: '${rand(1,5)}' }]\n      subscribe: { count: 1 }\n    check: { body_contains: n }\nvus: 2\n".to_owned();
        yaml.replace_range(at..at + cut, &noise);
        for diagnostic in Plan::load(&Input::from_yaml(yaml)).err().into_iter().flat_map(|error| error.diagnostics) {
            let location = diagnostic.location.unwrap();
            prop_assert!(location.source_line.get(location.span).is_some());
        }
    }

    #[test]
    fn escaped_text_is_never_a_template(text in r"[${}a(). ]{0,20}") {
        let message = serde_json::Value::from(text.replace("${", "$${"));
        let run = crate::support::run(&format!("iterations: 1\nsteps: [{{ use: log, with: {{ message: {message} }} }}]"));
        prop_assert_eq!(run.log, [text]);
    }
}
