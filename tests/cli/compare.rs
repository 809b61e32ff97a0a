//! `perfscale compare`. Most runs here are edited copies of one, so that no test depends on the machine's speed.

use std::time::Duration;

use perfscale_testkit::{Fault, NatsServer, Proxy};
use serde_json::{Value, json};

use crate::support::{Folder, step};

fn stored() -> Value {
    let test = step("subject: s, publish: m, subscribe: ");
    let mut run = Folder::with_test(&test).run("run -f test.yaml --iterations 100000").json;
    (run["timeline"], run["meta"]["generator"]["bound"]) = (json!([]), json!(false));
    for (field, value) in [("p50", 10.0), ("p95", 20.0), ("p99", 30.0)] {
        run["metrics"]["pubsub_e2e_ms"][field] = json!(value);
    }
    run["metrics"]["iterations"]["rate"] = json!(1000.0);
    run
}

#[track_caller]
fn expect(old: &Value, edits: &[(&str, Value)], flags: &str, code: i32, words: &str) {
    let (folder, mut new) = (Folder::new(), old.clone());
    edits.iter().for_each(|(pointer, value)| *new.pointer_mut(pointer).unwrap() = value.clone());
    [("old.json", old), ("new.json", &new)].into_iter().for_each(|(name, run)| folder.write(name, run.to_string()));
    let (actual, stdout, stderr) = folder.call(&format!("compare old.json new.json {flags}"));
    assert!(actual == code && (stdout.contains(words) || stderr.contains(words)), "{actual}\n{stdout}{stderr}");
}

#[test]
fn each_kind_of_regression_is_named_and_a_small_difference_is_none() {
    let (old, p95, rate) = (stored(), "/metrics/pubsub_e2e_ms/p95", "/metrics/iterations/rate");
    for (pointer, value, flags, code, words) in [
        (p95, json!(21.9), "", 0, "PASSED"),
        (p95, json!(22.5), "", 1, "latency: pubsub_e2e_ms p(95) went from 20ms to 22.5ms"),
        (p95, json!(22.5), "--tolerance 15%", 0, "at a tolerance of 15%"),
        (p95, json!(21.9), "--tolerance 0%", 0, "too small to matter"),
        (p95, json!(5.0), "", 0, "✓ better"),
        (p95, json!(null), "", 1, "from 20ms to no data"),
        (rate, json!(880.0), "", 1, "throughput: iterations went from 1,000/s to 880/s"),
        (rate, json!(920.0), "", 0, "-8.0%"),
        ("/metrics/pubsub_failed/rate", json!(0.01), "", 1, "failure rate: pubsub_failed went from 0.00% to 1.00%"),
        ("/metrics/pubsub_failed/rate", json!(0.0002), "", 0, "too small to matter"),
        ("/metrics/pubsub_downtime/rate", json!(0.3), "", 1, "failure rate: pubsub_downtime"),
        ("/meta/generator/bound", json!(true), "", 0, "warning: the new run was generator-bound"),
        ("/meta/fingerprint", json!(null), "", 0, "has no fingerprint"),
        ("/meta/ended", json!("aborted"), "", 2, "the new run was aborted"),
        ("/meta/ended", json!("interrupted"), "", 2, "the new run was interrupted"),
        (p95, json!(99.0), "--tolerance 10", 2, "such as 10%"),
    ] {
        expect(&old, &[(pointer, value)], flags, code, words);
    }
    for (count, code, words) in [(40, 1, "p(95) went from"), (39, 0, "too few samples to tell")] {
        expect(&old, &[(p95, json!(99.0)), ("/metrics/pubsub_e2e_ms/count", json!(count))], "", code, words);
    }
    let mut empty = old.clone();
    empty["metrics"] = json!({});
    expect(&empty, &[], "", 2, "no figures");
}

#[test]
fn an_unsteady_run_is_given_some_room_and_no_more() {
    let second = |at: u32| {
        let per_second = json!({ "iterations": 500 + at % 2 * 1000 });
        json!({ "at_s": at, "span_s": 1, "vus": 1, "per_second": per_second, "latency_ms": {}, "failed_iterations": 0 })
    };
    let mut old = stored();
    old["timeline"] = (1..=10).map(second).collect();
    expect(&old, &[("/metrics/iterations/rate", json!(800.0))], "", 0, "within noise");
    expect(&old, &[("/metrics/iterations/rate", json!(600.0))], "", 1, "throughput");
}

#[test]
fn a_slower_machine_is_no_regression_up_to_a_point() {
    let (mut old, rate, cpu) = (stored(), "/metrics/iterations/rate", "/meta/generator/cpu_ms");
    old["meta"]["generator"]["cpu_ms"] = json!(0.04);
    expect(&old, &[(rate, json!(800.0)), (cpu, json!(0.05))], "", 0, "within noise");
    expect(&old, &[(rate, json!(800.0)), (cpu, json!(0.03))], "", 1, "throughput");
    expect(&old, &[(rate, json!(600.0)), (cpu, json!(9.0))], "", 1, "throughput");
}

#[test]
fn two_searches_are_compared_by_their_answers() {
    let mut old = stored();
    old["search"] = json!({ "target": "pool", "scenario": "default", "answer": 12 });
    expect(&old, &[("/metrics/iterations/rate", json!(1.0))], "", 0, "the smallest pool");
    expect(&old, &[("/search/answer", json!(14))], "", 1, "capacity: the smallest pool went from 12 to 14");
    expect(&old, &[("/search/answer", json!(null))], "", 1, "to no data");
}

const WORKLOAD: &str = "vus: 2\niterations: 2\nvars: { token: s3cret-1 }
steps: [{ use: pubsub, with: { url: a, options: { qos: 1 }, subject: s, publish: ['m${seq}', 'by ${{ vars.token }}', { token: a }] } },
  { use: http, with: { url: '127.0.0.1:1/a?limit=1&api_key=a', timeout: 1 } }]";

#[test]
fn only_the_workload_makes_two_runs_unlike() {
    let folder = Folder::with_test(WORKLOAD);
    folder.call("run -f test.yaml --summary-export old.json");
    // Stored summaries hold it, so it can never change.
    assert_eq!(folder.json("old.json")["meta"]["fingerprint"], "96231a85c5444531");
    for (old, new, difference) in [
        ("url: a", "url: b", ""),
        ("qos: 1", "password: x, qos: '1', tls: { insecure: true }", ""),
        ("api_key=a", "api_key=b", ""),
        ("timeout: 1", "timeout: 1, headers: { Authorization: x }", ""),
        ("steps: [", "steps: [{ use: log, with: { message: hello } }, ", ""),
        ("s3cret-1", "s3cret-2", ""),
        ("iterations: 2", "iterations: 3\nseed: 1\nthresholds: { iterations: count>0 }", ""),
        ("use: pubsub, with: { url: a,", "name: n, uses: std/pubsub@v1, with: {", ""),
        ("vus: 2", "vus: 3", "`default` has 2 VUs in one, and 3 VUs in the other"),
        ("vus: 2", "vus: 2\nrate: 900/s", "a rate of 900/s in the other"),
        ("m${seq}", "n${seq}", "their steps or their load differ"),
        ("limit=1", "limit=1000", "their steps or their load differ"),
        ("{ token: a }", "{ token: '${pad(9999)}' }", "their steps or their load differ"),
        ("qos: 1", "qos: 2", "their steps or their load differ"),
    ] {
        folder.write("test.yaml", WORKLOAD.replace(old, new));
        folder.call("run -f test.yaml --summary-export new.json");
        let (code, _, stderr) = folder.call("compare old.json new.json");
        assert!((code == 2) != difference.is_empty() && stderr.contains(difference), "{new}: {code} {stderr}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_delay_on_the_way_to_the_broker_is_caught_and_named() {
    let (server, folder) = (NatsServer::start(), Folder::new());
    let proxy = Proxy::to(&server.address(), Fault::Delay(Duration::from_millis(500)));
    let slow = proxy.address;
    for (name, url) in [("old", server.url()), ("new", slow.to_string())] {
        folder.call(&format!("run -f roundtrip.yaml --vus 3 --iterations 3 --var driver=nats --var url={url} --summary-export {name}.json"));
    }
    let (code, stdout, _) = folder.call("compare old.json new.json");
    assert!(
        code == 1 && stdout.contains("latency: pubsub_e2e_ms p(50) went from") && stdout.contains("(nats-server 2."),
        "{stdout}"
    );
}
