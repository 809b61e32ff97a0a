//! How files, variables and flags combine.

use perfscale_engine::Input;
use perfscale_engine::model::names;

use crate::support::{finish, pairs, run, source, start};

#[test]
fn the_config_overrides_the_test_and_flags_override_both() {
    let test =
        "vus: 9\niterations: ${{ env.PERFSCALE_UNSET }}\nvars: { a: { x: test, y: test, z: test }, list: [1, 2] }
before: [{ use: log, with: { message: replaced } }]
steps: [{ use: log, with: { message: '${{ vars.a.x }} ${{ vars.a.y }} ${{ vars.a.z }} ${{ vars.list.0 }}' } }]
after: [{ use: thresholds, with: { iterations: count>0 } }]";
    let config = "vus: 2\nvariables: { a: { y: config, z: config }, list: [3] }
before: [{ use: log, with: { message: hello } }]\nafter: [{ use: sleep, with: { ms: 0 } }]\nthresholds: { iterations: count<9 }";
    let run = finish(start(&Input {
        tests: vec![source("test.yaml", test)],
        config: Some(source("config.yaml", config)),
        overrides: pairs(&[("iterations", "1")]),
        variables: pairs(&[("a.z", "flag")]),
        ..Input::default()
    }));
    assert_eq!(run.log, ["hello", "test config flag 3"]);
    assert_eq!((run.summary.scenarios["default"].vus, run.summary.thresholds.results.len()), (2, 2));
}

#[test]
fn each_test_file_is_a_scenario_with_its_own_load_and_variables() {
    let file = |vus, word| {
        format!(
            "vus: {vus}\niterations: {vus}\nvars: {{ w: {word} }}\nsteps: [{{ use: log, with: {{ message: '${{{{ vars.w }}}}' }} }}]"
        )
    };
    let gates = "thresholds: { 'iterations{scenario:a-2}': count==3 }";
    let tests =
        vec![source("x/a.yaml", &file(1, "one")), source("y/a.yaml", &file(3, "three")), source("gates.yaml", gates)];
    let mut run = finish(start(&Input { tests, ..Input::default() }));
    run.log.sort();
    assert_eq!(run.assert_clean().log, ["one", "three", "three", "three"]);
    assert!(run.summary.scenarios.keys().eq(["a", "a-2"]));
}

#[test]
fn a_vus_flag_replaces_stages() {
    let mut input =
        Input::from_yaml("stages: [{ duration: 100ms, target: 50 }]\nsteps: [{ use: sleep, with: { ms: 1 } }]");
    input.overrides = pairs(&[("vus", "2")]);
    assert_eq!(finish(start(&input)).summary.scenarios["default"].vus, 2);
}

#[test]
fn variables_keep_their_type_and_may_hold_templates_and_each_other() {
    let run = run("vars: { n: 2, size: 3, price: 42.50, text: 'm${seq}-${{ vars.n }}', batch: ['${{ vars.text }}', { p: '${{ vars.price }}' }] }
iterations: '1'
steps:
  - { use: pubsub, with: { subject: s, publish: '${{ vars.batch }}', subscribe: { count: '${{ vars.n }}' } } }
  - { use: log, with: { message: '${{ __last__.body }} ${pad(${{ vars.size }})} ${{ env.CARGO_PKG_NAME }}' } }");
    assert_eq!(run.assert_clean().log, [r#"m1-2\n{"p":42.50} xxx perfscale-engine"#]);
}

#[test]
fn anchors_and_chained_merges_work() {
    let run = run("---\niterations: 1\nsteps:
  - { uses: pubsub, with: &base { subject: s, publish: a, options: { qos: 1 }, url: '' } }
  - { use: pubsub, with: &more { <<: *base, publish: [a, b] } }
  - { use: pubsub, with: { subscribe: { count: 2 }, <<: [*more, *base] } }");
    assert_eq!([run.assert_clean().count(names::PUBLISHED), run.count(names::RECEIVED)], [5, 2]);
}

#[test]
fn secrets_reach_no_event_and_no_summary() {
    let run = run("iterations: 1\nvars: { api_token: sup3r-secret }\nsteps:
  - { use: pubsub, with: { subject: s, publish: 'Bearer ${{ vars.api_token }}', subscribe: }, check: { body_contains: absent } }
  - { use: log, with: { message: '${{ __last__.body }}' } }");
    assert_eq!(run.log, ["Bearer ***"]);
    assert!(run.summary.errors[0].example.contains("Bearer ***"));
    assert!(!serde_json::to_string(&run.summary).unwrap().contains("sup3r"));
}
