//! Every driver, with the broker's own client as the judge.

use std::collections::BTreeSet;

use perfscale_testkit::{Broker, Outsider, Signal, eventually, on_every_broker};

use crate::support::{Folder, step};

on_every_broker!(
    an_outside_client_sees_exactly_what_the_summary_reports,
    files_go_out_untouched,
    a_restart_neither_hangs_the_run_nor_passes_its_gate,
    a_pool_goes_on_after_a_restart,
);

fn an_outside_client_sees_exactly_what_the_summary_reports(broker: &mut Broker) {
    for (index, shape) in
        ["scope: exchange", "scope: vu", "scope: vu, flush: none", "scope: shared, flush: none"].iter().enumerate()
    {
        let subject = format!("s{index}");
        broker.expect_topic(&subject, 3);
        let outsider = Outsider::on(broker, &subject);
        let with = format!(
            "{}, {shape}, subject: {subject}, publish: ['${{seq}}', 'é ${{seq}}']",
            broker.keys_with("group_id: kept")
        );
        let ran = Folder::with_test(&format!("graceful_stop: 30s\n{}", step(&with)))
            .run("run -f test.yaml --vus 5 --duration 300ms --iterations 5000");
        let (ran, seen) = (ran.expect(0, "PASSED"), outsider.payloads());
        let reported = ["pubsub_msgs_published", "pubsub_bytes_sent"].map(|metric| ran.count(metric) as usize);
        assert_eq!(
            (reported, BTreeSet::from_iter(&seen).len()),
            ([seen.len(), seen.concat().len()], seen.len()),
            "{shape}"
        );
    }
}

fn files_go_out_untouched(broker: &mut Broker) {
    let binary: Vec<u8> = (0..1_000_000_u32).map(|index| (index % 257) as u8).collect();
    broker.expect_topic("s", 1);
    let (outsider, keys) = (Outsider::on(broker, "s"), broker.keys_with("group_id: kept"));
    let folder = Folder::new();
    std::fs::create_dir(folder.path("tests")).unwrap();
    folder.write("tests/image.bin", &binary);
    folder.write("tests/orders.jsonl", "\u{feff}{\"a\": \"${seq}\"}\r\n\r\n{\"б\": 2.50} \r\n");
    let steps = ["orders.jsonl", "image.bin"]
        .map(|file| step(&format!("{keys}, subject: s, publish_file: {file}, subscribe: {{ timeout_ms: 60000 }}")));
    folder.write("tests/test.yaml", steps.concat().replace("\nsteps:", ""));
    let ran = folder.run("run -f tests/test.yaml --iterations 3").expect(0, "PASSED");
    let [first, second] = ["{\"a\": \"${seq}\"}", "{\"б\": 2.50} "].map(str::as_bytes);
    let seen = outsider.payloads();
    assert!(seen == [first, &binary, second, &binary, first, &binary]);
    assert_eq!([ran.count("pubsub_bytes_sent"), ran.count("pubsub_bytes_received")], [seen.concat().len() as u64; 2]);
}

fn a_restart_neither_hangs_the_run_nor_passes_its_gate(broker: &mut Broker) {
    broker.expect_topic("s", 1);
    let start = |shape: &str| {
        let test = step(&format!("{}, subject: s, publish: '${{stamp}}', {shape}", broker.keys()))
            + "  - { use: sleep, with: { ms: 20 } }\nthresholds: { pubsub_failed: rate<0.01 }";
        let running = Folder::with_test(&test).start("run -f test.yaml --vus 2 --duration 6s");
        running.wait_for_log("load started");
        running
    };
    let runs = ["subscribe: ", "scope: vu, subscribe: ", "scope: shared, flush: none"].map(start);
    broker.kill();
    std::thread::sleep(std::time::Duration::from_secs(1));
    broker.restart();
    for running in runs {
        let ran = running.wait().expect(1, "FAILED");
        assert!(ran.violated().contains(&"pubsub_downtime"), "{ran:?}");
    }
}

fn a_pool_goes_on_after_a_restart(broker: &mut Broker) {
    broker.expect_topic("s", 2);
    let (keys, group) = (broker.keys(), if broker.has_groups() { "group: g" } else { "timeout_ms: 60000" });
    let running = Folder::with_test(&format!(
        "thresholds: {{ pubsub_failed: rate<0.01 }}
scenarios:
  producers: {{ rate: 100/s, steps: [{{ use: pubsub, with: {{ {keys}, subject: s, publish: '${{stamp}}' }} }}] }}
  consumers:
    vus: 2
    steps:
      - {{ use: pubsub, with: {{ {keys}, subject: s, subscribe: {{ {group}, count: 20 }} }} }}
      - {{ use: log, with: {{ message: '${{vu}} took ${{{{ __last__.received }}}}.' }} }}"
    ))
    .start("run -f test.yaml --duration 1h");
    let batches = || [1, 2].map(|vu| running.folder.read("stderr").matches(&format!("{vu} took 20.")).count());
    eventually("traffic", || (batches() != [0, 0]).then_some(()));
    broker.kill();
    running.wait_for_log("was lost");
    std::thread::sleep(std::time::Duration::from_secs(1));
    let before = batches();
    broker.restart();
    // Until both are back the broker counts as down, and is not cleaned up.
    eventually("traffic for both", || batches().iter().zip(before).all(|(now, then)| *now > then + 1).then_some(()));
    running.signal(Signal::INT);
    let ran = running.wait().expect(130, "");
    assert!(ran.violated().contains(&"pubsub_downtime") && !ran.stdout.contains("may still be"), "{ran:?}");
}

#[test]
#[cfg(feature = "mqtt")]
#[ignore = "needs a broker"]
fn two_thousand_devices_reach_one_wildcard_subscriber() {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};

    // The broker inherits this.
    setrlimit(Nofile, Rlimit { current: getrlimit(Nofile).maximum.map(|most| most.min(16_384)), ..getrlimit(Nofile) })
        .unwrap();
    let broker = Broker::start(perfscale_testkit::Kind::Mqtt5);
    let (outsider, keys) = (Outsider::on(&broker, "devices/#"), broker.keys());
    let ran = Folder::with_test(&format!(
        "graceful_stop: 1m
scenarios:
  devices: {{ vus: 2000, iterations: 4000, steps: [{{ use: pubsub, with: {{ {keys}, subject: 'devices/${{vu}}', publish: '${{vu}}' }} }}] }}
  hub: {{ steps: [{{ use: pubsub, with: {{ {keys}, subject: devices/+, subscribe: {{ timeout_ms: 60000 }} }} }}] }}"
    ))
    .run("run -f test.yaml")
    .expect(0, "expected 4000 = handled 4000");
    assert_eq!((BTreeSet::from_iter(outsider.payloads()).len(), ran.count("pubsub_connect_ms")), (2000, 2001));
}

#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs a broker"]
fn kafka_members_beyond_the_partitions_are_idle_and_the_search_says_so() {
    let broker = Broker::start(perfscale_testkit::Kind::Kafka);
    broker.expect_topic("orders.created", 3);
    let on_kafka = |arguments: &str| {
        Folder::new().run(&format!(
            "{arguments} -f pool-sizing.yaml --var driver=kafka --var url={} --vus consumers=6",
            broker.url
        ))
    };
    let ran = on_kafka("run --duration 2s --rate producers=100").expect_words("3 members idle for want of a partition");
    let overloaded = on_kafka("run --duration 4s").expect(1, "3 of 6 are idle for want of a partition.");
    assert!(!overloaded.stdout.contains("; try "), "{}", overloaded.stdout);
    assert_eq!([&ran.json["flows"][0]["idle_members"], &ran.json["flows"][0]["handled"]], [3, 200]);
    on_kafka("find pool --no-tui --trial 2s").expect(1, "the partition count, which leaves 3 of 6 members idle");
}

#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs a broker"]
fn kafka_gets_a_key_and_headers_for_each_message() {
    let broker = Broker::start(perfscale_testkit::Kind::Kafka);
    broker.expect_topic("s", 1);
    let with = format!(
        "{}, subject: s, stamp: false, headers: {{ N: 'n${{seq}}' }}, publish: [a, b]",
        broker.keys_with("key: 'k${seq}'")
    );
    Folder::with_test(&step(&with)).run("run -f test.yaml --iterations 1").expect(0, "PASSED");
    let read = std::process::Command::new("kcat")
        .args(["-C", "-e", "-q", "-b", &broker.url, "-t", "s", "-f", "%k %h %s;"])
        .output();
    assert_eq!(String::from_utf8(read.unwrap().stdout).unwrap(), "k1 N=n1 a;k2 N=n2 b;");
    Folder::with_test(&step(&with.replace("subject: s", "subject: absent")))
        .run("run -f test.yaml")
        .expect(3, "`options.create_topic: true`");
}
