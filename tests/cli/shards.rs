//! One run in several processes, and their summaries merged.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use perfscale_testkit::{Broker, Kind, NatsServer, Signal, Witness, eventually, on_every_broker, redis_cli};
use serde_json::Value;

use crate::support::{Folder, Ran, Running, on_nats, pipeline, step};

on_every_broker!(what_one_shard_sends_another_handles_and_nothing_is_lost);

const NAMES: &str = "0.json 1.json 2.json";

fn in_seconds(seconds: u64) -> String {
    format!(
        "--start-at {:.3}",
        (SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(seconds)).as_secs_f64()
    )
}

fn start(test: &str, flags: &str) -> [Running; 3] {
    [0, 1, 2].map(|index| Folder::with_test(test).start(&format!("run -f test.yaml --shard {index}/3 {flags}")))
}

/// Gives a folder with their summaries.
fn gather(shards: [Ran; 3]) -> Folder {
    let folder = Folder::new();
    shards.iter().enumerate().for_each(|(index, ran)| folder.write(&format!("{index}.json"), ran.json.to_string()));
    folder
}

fn run(test: &str, flags: &str) -> Folder {
    gather(start(test, flags).map(|shard| shard.wait().expect(0, "DEFERRED: a shard leaves its gates")))
}

/// A busy machine may need longer to connect, and a shard then says so.
fn run_together<T>(test: &str, meanwhile: impl Fn(&str) -> T) -> (Folder, T) {
    for seconds in [3, 10, 30] {
        let id = format!("in-{seconds}");
        let other = meanwhile(&id);
        let shards = start(test, &format!("--run-id {id} {}", in_seconds(seconds))).map(Running::wait);
        if !shards.iter().any(|shard| shard.stderr.contains("`--start-at`")) {
            return (gather(shards.map(|shard| shard.expect(0, "DEFERRED"))), other);
        }
    }
    panic!("the shards were never ready in time");
}

fn merge(folder: &Folder, names: &str) -> Ran {
    let (code, stdout, stderr) = folder.call(&format!("merge {names} --summary-export all.json"));
    Ran { code: Some(code), stdout, stderr, log: String::new(), json: folder.json("all.json") }
}

/// Without those that depend on how many connections or milliseconds there were.
fn counts(ran: &Ran) -> Vec<(&String, &Value)> {
    let is_of_load = |name: &str| !["pubsub_downtime", "pubsub_connect_ms"].contains(&name);
    let metrics = ran.json["metrics"].as_object().unwrap().iter();
    metrics.filter(|(name, _)| is_of_load(name)).map(|(name, metric)| (name, &metric["count"])).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn three_shards_send_exactly_what_one_process_would() {
    let server = NatsServer::start();
    let witness = Witness::on(&server, "s.*");
    let with = "scope: vu, subject: 's.${vu}', publish: ['${seq} ${rand(1,999)}', 'b${seq}'], subscribe: { count: 2, timeout_ms: 60000 }";
    let test =
        on_nats(&server.url(), with) + "vus: 7\niterations: 1000\nseed: 5\nthresholds: { iterations: count==1000 }";
    let sent = || BTreeSet::from_iter(witness.take().into_iter().map(|seen| (seen.subject, seen.payload)));
    let (alone, sent_alone) = (Folder::with_test(&test).run("run -f test.yaml").expect(0, "1 of 1 gate held"), sent());
    let merged = merge(&run(&test, ""), NAMES).expect(0, "3 shards, 7 VUs").expect(0, "1 of 1 gate held");
    assert!(sent_alone.len() == 2000 && sent() == sent_alone);
    assert_eq!((counts(&merged), &merged.json["steps"]), (counts(&alone), &alone.json["steps"]));
    assert_eq!(merged.json["meta"]["fingerprint"], alone.json["meta"]["fingerprint"]);
}

fn what_one_shard_sends_another_handles_and_nothing_is_lost(broker: &mut Broker) {
    broker.expect_topic("s", 6);
    let (subscribe, copies) = if broker.has_groups() { ("group: g", 1) } else { ("", 3) };
    let test = pipeline(&broker.keys(), "rate: 300/s, iterations: 301", subscribe);
    let (folder, ()) =
        run_together(&format!("{test}graceful_stop: 3s\nthresholds: {{ pubsub_undelivered: rate==0 }}"), |_| ());
    let merged = merge(&folder, NAMES).expect(0, "1 of 1 gate held");
    assert_eq!(
        ["expected", "handled", "lost", "foreign"].map(|it| merged.ledger(it)),
        [301 * copies, 301 * copies, 0, 0]
    );
    assert_eq!([merged.count("pubsub_msgs_published"), merged.count("pubsub_e2e_ms")], [301, 301 * copies]);
    assert_eq!(folder.json("0.json")["flows"][0]["lost"], Value::Null);
}

#[test]
#[ignore = "needs nats-server"]
fn what_a_stranger_takes_from_the_group_is_lost_to_the_whole() {
    let broker = Broker::start(Kind::Nats);
    let test = pipeline(&broker.keys(), "iterations: 600", "group: g")
        + "graceful_stop: 2s\nthresholds: { pubsub_failed: rate<1% }";
    let (folder, stranger) = run_together(&test, |id| Witness::on(broker.server(), &format!("s g-{id}")));
    let merged = merge(&folder, NAMES).expect(1, "FAILED");
    assert_eq!(merged.violated(), ["pubsub_undelivered"]);
    assert_eq!(merged.ledger("lost"), stranger.take().len() as u64);
}

/// Takes one message from the group on the stream `s`, and adds another one again.
fn swap_a_message_for_a_copy(broker: &Broker) {
    let say = |command: &str| Vec::from_iter(redis_cli(broker.server(), command).lines().map(str::to_owned));
    let group = eventually("a group", || say("XINFO GROUPS s").into_iter().find(|line| line.starts_with("g-")));
    let taken = say(&format!("XREADGROUP GROUP {group} stranger COUNT 1 BLOCK 30000 NOACK STREAMS s >"));
    let is_another = |line: &String| line.starts_with("ps1~") && !taken.contains(line);
    let copy = eventually("another message", || say("XRANGE s - + COUNT 2").into_iter().find(is_another));
    say(&format!("XADD s * payload {copy}"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_duplicate_does_not_make_up_for_a_loss_in_one_process_or_in_several() {
    for is_sharded in [false, true] {
        let broker = Broker::start(Kind::RedisStreams);
        let test = pipeline(&broker.keys(), "rate: 30/s, iterations: 150", "group: g")
            + "graceful_stop: 3s\nthresholds: { pubsub_undelivered: rate==0 }";
        let ran = std::thread::scope(|scope| {
            let run = scope.spawn(|| match is_sharded {
                true => merge(&run(&test, "--run-id a"), NAMES),
                false => Folder::with_test(&test).run("run -f test.yaml"),
            });
            swap_a_message_for_a_copy(&broker);
            run.join().unwrap().expect(1, "FAILED")
        });
        assert_eq!(["expected", "handled", "lost", "duplicates"].map(|it| ran.ledger(it)), [150, 149, 1, 1]);
    }
}

#[test]
fn gates_are_judged_on_the_whole_and_by_no_shard() {
    let test =
        step("subject: s, publish: m") + "iterations: 90\nvus: 3\nthresholds: { iterations: [count>=90, count<50] }";
    let folder = run(&test, "");
    assert_eq!(folder.json("1.json")["thresholds"]["status"], "deferred");
    merge(&folder, NAMES).expect(1, "FAILED: 1 of 2 gates failed").expect(1, "✗ FAIL  iterations count<50");
    assert_eq!(folder.call("report 1.json -o 1.xml").0, 0);
    assert!(folder.read("1.xml").contains("<skipped message=\"DEFERRED"));
    assert!(folder.call("compare all.json 1.json").2.contains("is only a shard"));
    assert_eq!(folder.call("compare all.json all.json").0, 0);
}

#[test]
fn more_shards_than_vus_leave_some_idle_and_a_step_that_never_works_still_fails() {
    let merged = merge(&run(&(step("subject: s, publish: m") + "iterations: 5"), ""), NAMES).expect(0, "PASSED");
    assert_eq!(merged.count("iterations"), 5);
    let unanswered = step("subject: s, subscribe: { timeout_ms: 1 }") + "iterations: 5";
    merge(&run(&unanswered, ""), NAMES).expect(1, "never succeeded");
}

#[test]
fn a_shard_that_was_cut_short_fails_the_whole() {
    let shards = start(&(step("subject: s, publish: m") + "rate: 30/s\nduration: 1h"), "");
    shards.iter().for_each(|shard| shard.wait_for_log("load started"));
    shards.iter().for_each(|shard| shard.signal(Signal::TERM));
    merge(&gather(shards.map(Running::wait)), NAMES).expect(1, "shard 2: it was interrupted");
}

#[test]
fn only_each_shard_of_one_run_once_can_be_merged() {
    let test = step("subject: s, publish: m") + "iterations: 9\nvus: 3";
    let folder = run(&test, "--run-id a");
    folder.write("test.yaml", &test);
    let others = [("id", "2/3 --run-id b"), ("of4", "2/4 --run-id a"), ("longer", "2/3 --run-id a --iterations 10")];
    for (name, flags) in others.into_iter().chain([("wider", "2/3 --run-id a --vus 4")]) {
        assert_eq!(folder.call(&format!("run -f test.yaml --summary-export {name}.json --shard {flags}")).0, 0);
    }
    folder.call("run -f test.yaml --summary-export whole.json");
    for (names, words) in [
        ("0.json 2.json", "there is no summary of shard 1/3"),
        ("0.json 1.json 2.json ./1.json", "1.json and ./1.json are both shard 1/3"),
        ("0.json 1.json id.json", "their ids differ"),
        ("0.json 1.json of4.json", "their numbers of shards differ"),
        ("0.json 1.json longer.json", "their durations or iterations differ"),
        ("0.json 1.json wider.json", "their steps or loads differ"),
        ("0.json 1.json 2.json whole.json", "whole.json is not from a run with `--shard`"),
        ("0.json 1.json 2.json --summary-export 2.json", "one of the files that are read"),
    ] {
        assert_eq!(merge(&folder, names).expect(2, words).json, Value::Null);
    }
}

#[test]
fn flags_that_cannot_work_are_refused_before_anything_is_sent() {
    let folder = Folder::with_test(&pipeline("driver: nats, url: '127.0.0.1:1'", "rate: 1/s", "group: g"));
    for (arguments, words) in [
        ("run --shard 3/3", "the last of 3 is 2/3"),
        ("run --shard 0/3", "give all the shards the same `--run-id`"),
        ("run --run-id a.b", "a run's id is"),
        ("run --start-at 2020-01-01T00:00:00Z", "ago"),
        ("run --start-at 2999-01-01T00:00:00", "with its zone"),
        ("find pool --shard 0/2 --run-id a", "a search runs in one process"),
    ] {
        let (code, _, stderr) = folder.call(&format!("{arguments} -f test.yaml"));
        assert!(code == 2 && stderr.contains(words), "{arguments}: {stderr}");
    }
}

#[test]
fn a_shard_that_is_not_ready_in_time_sends_nothing() {
    let test = step("subject: s, publish: m") + "before: [{ use: sleep, with: { seconds: 4 } }]";
    let ran = Folder::with_test(&test).run(&format!("run -f test.yaml {}", in_seconds(3)));
    assert_eq!(ran.expect(3, "after `--start-at`: allow more time").count("iterations"), 0);
}

#[test]
fn the_arguments_of_the_kubernetes_job_give_summaries_that_merge() {
    let job: Value = serde_yaml::from_str(include_str!("../../examples/kubernetes/job.yaml")).unwrap();
    let arguments = job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().iter();
    let arguments = Vec::from_iter(arguments.filter_map(Value::as_str).filter(|it| !it.contains("START_AT"))).join(" ");
    let arguments = arguments.replace("/load/", "").replace("0.0.0.0:9464", "127.0.0.1:0").replace("$(RUN_ID)", "a");
    let folder = Folder::with_test(&(step("subject: s, publish: m") + "iterations: 10\nvus: 3"));
    for index in 0..job["spec"]["completions"].as_u64().unwrap() {
        let (_, log, _) = folder.call(&arguments.replace("$(JOB_COMPLETION_INDEX)", &index.to_string()));
        folder.write(&format!("{index}.json"), log);
    }
    assert_eq!(merge(&folder, NAMES).expect(0, "PASSED").count("iterations"), 10);
}
