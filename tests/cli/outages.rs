//! Against a NATS server that is down, dies, comes back or freezes.

use perfscale_testkit::{NatsServer, Witness};

use crate::support::{Folder, Running, on_nats};

const GATE: &str = "thresholds: { pubsub_failed: rate<0.01 }\n";

fn start_under_load(server: &NatsServer, with: &str, duration: &str) -> Running {
    let witness = Witness::on(server, "s");
    let test = on_nats(&server.url(), with) + "  - { use: sleep, with: { ms: 1 } }\n" + GATE;
    let running = Folder::with_test(&test).start(&format!("run -f test.yaml --vus 2 --duration {duration}"));
    witness.wait_for_traffic();
    running
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_that_is_down_at_the_start_exits_3() {
    let mut server = NatsServer::start();
    server.kill();
    for load in ["vus: 2", "stages: [{ duration: 1h, target: 1 }]"] {
        let test = on_nats(&server.url(), "subject: s, publish: m") + load;
        let ran =
            Folder::with_test(&test).run("run -f test.yaml").expect(3, &format!("cannot connect to {}", server.url()));
        assert_eq!([&ran.json["meta"]["ended"], &ran.json["thresholds"]["status"]], ["aborted", "fail"]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_killed_mid_run_fails_the_gates() {
    for with in ["subscribe: ", "scope: vu, subscribe: ", "scope: shared, flush: none"] {
        let mut server = NatsServer::start();
        let running = start_under_load(&server, &format!("subject: s, publish: m, {with}"), "3s");
        server.kill();
        let ran = running.wait().expect(1, "cannot connect to");
        assert!(ran.violated().contains(&"pubsub_downtime"), "{ran:?}");
        // Backing off keeps a dead broker from being dialled in a tight loop.
        assert!(ran.count("pubsub_errors") < 500, "{ran:?}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn kept_connections_and_their_subscriptions_come_back_with_the_broker() {
    let mut server = NatsServer::start();
    let running =
        start_under_load(&server, "scope: vu, subject: s, publish: m, subscribe: { timeout_ms: 60000 }", "1h");
    server.kill();
    running.wait_for_log("cannot connect");
    server.restart();
    let witness = Witness::on(&server, "s");
    // A VU whose subscription had not come back would publish once, and then wait.
    let mut seen = 0;
    perfscale_testkit::eventually("the load to resume", || {
        seen += witness.take().len();
        (seen > 500).then_some(())
    });
    running.signal(perfscale_testkit::Signal::INT);
    let ran = running.wait().expect(130, "");
    assert_eq!((ran.count("pubsub_reconnects"), &ran.json["steps"][0]["interrupted"]), (2, &0.into()));
    let downtime = ran.figure("pubsub_downtime", "rate");
    assert!(downtime > 0.0 && downtime < 1.0 && !ran.causes().contains(&"timeout"), "{ran:?}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_frozen_broker_is_downtime_too() {
    let servers = [(); 3].map(|()| NatsServer::start());
    let shapes = ["scope: exchange", "scope: vu", "scope: vu, subscribe: { timeout_ms: 500 }"];
    let start = |(server, with)| {
        let running = start_under_load(server, &format!("subject: s, publish: m, {with}"), "4s");
        server.freeze();
        running
    };
    for running in servers.iter().zip(shapes).map(start).collect::<Vec<_>>() {
        assert!(running.wait().expect(1, "no answer in").violated().contains(&"pubsub_downtime"));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_freeze_too_short_to_fail_any_wait_is_still_downtime() {
    let servers = [(); 3].map(|()| NatsServer::start());
    let shapes =
        ["subscribe: { timeout_ms: 60000 }", "scope: vu, subscribe: { timeout_ms: 60000 }", "scope: vu, flush: none"];
    let runs: Vec<_> = servers
        .iter()
        .zip(shapes)
        .map(|(server, with)| start_under_load(server, &format!("subject: s, publish: m, {with}"), "1h"))
        .collect();
    servers.iter().for_each(|server| server.freeze());
    std::thread::sleep(std::time::Duration::from_millis(3500));
    servers.iter().for_each(|server| server.thaw());
    for running in runs {
        running.signal(perfscale_testkit::Signal::INT);
        let ran = running.wait();
        assert!(
            ran.figure("pubsub_downtime", "failed") >= 900.0 && ran.violated().contains(&"pubsub_downtime"),
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn pipelined_messages_that_are_never_confirmed_fail_the_run() {
    let server = NatsServer::start();
    let witness = Witness::on(&server, "s");
    let test = on_nats(&server.url(), "scope: vu, flush: none, subject: s, publish: m") + "rate: 5/s\ngraceful_stop: 0";
    let running = Folder::with_test(&test).start("run -f test.yaml --duration 3s");
    perfscale_testkit::eventually("a message sent on trust", || witness.take().len().checked_sub(1));
    witness.wait_for_traffic();
    server.freeze();
    running.wait().expect(1, "the broker never confirmed its last messages");
}
