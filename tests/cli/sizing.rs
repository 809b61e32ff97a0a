//! `find`, `demo`, and paced load as another process sees it.

use std::time::Duration;

use perfscale_testkit::{NatsServer, Signal, Witness};

use crate::support::{Folder, on_nats};

/// Its limit is so far from the work that only capacity decides, however busy this machine is.
fn roomy(folder: Folder) -> Folder {
    folder.write(
        "test.yaml",
        folder.read("pool-sizing.yaml").replace("p(95)<50", "p(95)<60s").replace("work: 5ms", "work: 10ms"),
    );
    folder
}

#[test]
fn find_pool_names_the_answer_and_the_neighbour_that_failed() {
    let ran = roomy(Folder::new())
        .run("find pool -f test.yaml --rate 250 --trial 1s --duration 1ms")
        .expect(0, "FOUND: The smallest pool that passes is 3 consumers.");
    assert!(
        ran.stdout.contains("At 2 consumers, the ") && ran.stdout.contains("one member gone, run 4"),
        "{}",
        ran.stdout
    );
    assert_eq!((&ran.json["search"]["target"], &ran.json["search"]["answer"]), (&"pool".into(), &3.into()));
    let last = ran.json["trials"].as_array().unwrap().last().unwrap();
    assert!(
        last["vus"] == 3 && last["rate"] == 250.0 && last["passed"] == true && last["held_s"].as_f64() > Some(1.9),
        "{last}"
    );
}

#[test]
fn find_rate_stays_under_the_pools_capacity() {
    let ran = roomy(Folder::new())
        .run("find rate -f test.yaml --vus consumers=4 --trial 1s")
        .expect(0, "The highest rate that passes is");
    assert!((200.0..400.0).contains(&ran.json["search"]["answer"].as_f64().unwrap()), "{}", ran.stdout);
}

#[test]
fn a_search_that_finds_nothing_exits_1_and_names_the_limit() {
    let folder = Folder::new();
    folder.write("test.yaml", folder.read("pool-sizing.yaml").replace("work: 5ms", "work: 60ms"));
    assert!(
        folder.run("find pool -f test.yaml --trial 1s").expect(1, "The limit is the handler").json["search"]["answer"]
            .is_null()
    );
    Folder::new()
        .run("find pool -f pool-sizing.yaml --trial 1s --max 4")
        .expect(1, "The limit is `--max`, which is 4 consumers");
}

#[test]
fn a_search_does_not_overlook_another_pool_that_falls_behind() {
    let test = "
scenarios:
  p: { rate: 200/s, steps: [{ use: pubsub, with: { subject: s, publish: m } }] }
  quick: { steps: [{ use: pubsub, with: { subject: s, subscribe: { group: a, work: 1ms } } }] }
  slow: { steps: [{ use: pubsub, with: { subject: s, subscribe: { group: b, work: 20ms } } }] }
thresholds: { pubsub_e2e_ms: [p(95)<60s] }";
    Folder::with_test(test)
        .run("find pool -f test.yaml --scenario quick --trial 2s")
        .expect(1, "The limit is another pool, slow,");
    Folder::with_test(test).run("run -f test.yaml --duration 3s --vus slow=3").expect(0, " in slow.");
}

#[test]
fn a_search_says_when_its_trials_are_too_short_for_the_rate() {
    Folder::new().run("find pool -f pool-sizing.yaml --trial 1s --rate 1/m").expect(1, "The limit is `--trial`");
}

#[test]
fn a_search_needs_something_to_search() {
    for (arguments, words) in [
        ("pool -f roundtrip.yaml", "no consumer group"),
        ("pool -f pool-sizing.yaml --scenario consumer", "did you mean `consumers`?"),
        ("pool -f pool-sizing.yaml --trial 5M", "`--trial`"),
        ("rate -f producer.yaml -f roundtrip.yaml", "pick with `--scenario`"),
        ("rate -f pool-sizing.yaml --vus workers=3", "unknown scenario `workers`"),
    ] {
        Folder::new().run(&format!("find {arguments}")).expect(2, words);
    }
}

#[test]
fn the_demo_needs_no_file_and_prints_one_that_runs() {
    Folder::new().run("demo --duration 4s").expect(1, "falling behind by");
    let printed = Folder::new().run("demo --print").expect(0, "scenarios:").stdout;
    assert_eq!(Folder::with_test(&printed).run("run -f test.yaml --iterations 50").json["flows"][0]["handled"], 50);
}

#[test]
fn a_stall_of_the_generator_is_in_the_latency_and_is_named() {
    let test = "rate: 1000/s\nsteps: [{ use: pubsub, with: { subject: s, publish: m, subscribe: } }]";
    let running = Folder::with_test(test).start("run -f test.yaml --iterations 2500");
    running.wait_for_log("load started");
    running.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(1));
    running.signal(Signal::CONT);
    let ran = running.wait().expect(0, "the generator was late");
    assert!(ran.figure("pubsub_e2e_ms", "p99") >= 950.0 && ran.count("pubsub_e2e_ms") == 2500, "{}", ran.stdout);
}

#[test]
#[ignore = "needs nats-server"]
fn a_real_group_of_the_same_name_still_gets_every_message() {
    let server = NatsServer::start();
    let real_group = Witness::on(&server, "orders.created workers");
    let arguments = format!(
        "run -f pool-sizing.yaml --var driver=nats --var url={} --duration 1s --vus consumers=30",
        server.url()
    );
    let ran = Folder::new().run(&arguments);
    let published = ran.count("pubsub_msgs_published");
    assert_eq!([real_group.take().len() as u64, ran.json["flows"][0]["handled"].as_u64().unwrap()], [published; 2]);
    assert_eq!(published + ran.count("dropped_iterations"), 2000);
}

#[test]
#[ignore = "needs nats-server"]
fn group_id_shares_a_group_with_another_process() {
    let server = NatsServer::start();
    let other_member = Witness::on(&server, "s shared-name");
    let consumer = on_nats(&server.url(), "subject: s, subscribe: { group: g }, options: { group_id: shared-name }");
    let folder = Folder::with_test(&consumer);
    folder.write("sender.yaml", on_nats(&server.url(), "scope: vu, subject: s, publish: m"));
    let ran = folder.run("run -f test.yaml -f sender.yaml --iterations 400").expect(0, "lost unknown");
    let (ours, theirs) = (ran.count("pubsub_msgs_received"), other_member.take().len() as u64);
    assert!(ours + theirs == 400 && ours > 0 && theirs > 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_restart_shows_as_loss_and_downtime_and_the_verdict_recovers() {
    let mut server = NatsServer::start();
    let witness = Witness::on(&server, "unused");
    let arguments = format!("run -f test.yaml --var driver=nats --var url={} --rate 200 --duration 1h", server.url());
    let running = roomy(Folder::new()).start(&arguments);
    running.wait_for_log("keeping up");
    witness.publish("orders.created", "someone else's");
    // What is published to a frozen broker is certain to be lost with it.
    server.freeze();
    running.wait_for_log("broker down");
    server.restart();
    perfscale_testkit::eventually("recovery", || {
        (running.folder.read("out.log").rsplit("broker down").next()?.contains("keeping up")).then_some(())
    });
    running.signal(Signal::INT);
    let ran = running.wait();
    let count = |field| ran.json["flows"][0][field].as_u64().unwrap();
    assert_eq!(
        count("expected"),
        ["handled", "rejected", "dropped", "unfinished", "lost"].map(count).iter().sum::<u64>()
    );
    assert!(
        count("lost") > 0 && count("foreign") == 1 && count("lost") == ran.count("pubsub_msgs_lost"),
        "{}",
        ran.stdout
    );
    assert!(
        ["pubsub_downtime", "pubsub_undelivered"].iter().all(|metric| ran.violated().contains(metric)),
        "{}",
        ran.stdout
    );
}
