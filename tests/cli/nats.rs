//! Against a healthy NATS server, with an independent subscriber as the judge.

use std::collections::BTreeSet;

use perfscale_testkit::{NatsServer, Signal, Witness};

use crate::support::{Folder, Ran, on_nats};

#[test]
#[ignore = "needs nats-server"]
fn the_round_trip_fails_no_check_at_4_and_64_vus() {
    let server = NatsServer::start();
    for vus in [4, 64] {
        let folder = Folder::new();
        folder.write("test.yaml", folder.read("roundtrip.yaml").replace("2000", "60000"));
        let ran = folder.run(&format!(
            "run -f test.yaml --var driver=nats --var url={} --vus {vus} --iterations 640",
            server.url()
        ));
        assert!(ran.causes().is_empty(), "{ran:?}");
        let counts =
            ["checks_failed", "pubsub_connect_ms", "pubsub_publish_ms", "pubsub_msgs_received"].map(|it| ran.count(it));
        assert_eq!(counts, [640, 640, 640, 1280]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn an_independent_subscriber_counts_what_the_summary_says() {
    let server = NatsServer::start();
    let witness = Witness::on(&server, "orders.>");
    for with in [
        "scope: exchange",
        "scope: exchange, flush: none",
        "scope: vu",
        "scope: vu, flush: none",
        "scope: shared, flush: none",
    ] {
        for subject in ["orders.a", "orders.${rand(1,9)}"] {
            let test =
                on_nats(&server.url(), &format!("{with}, subject: '{subject}', publish: ['${{seq}}', '${{seq}}']"));
            let ran = Folder::with_test(&format!("graceful_stop: 30s\n{test}"))
                .run("run -f test.yaml --vus 5 --duration 200ms --iterations 20000");
            let (ran, seen) = (ran.expect(0, "PASSED"), witness.take_payloads());
            assert_eq!(ran.count("pubsub_msgs_published"), seen.len() as u64, "{with} {subject}");
            assert_eq!(ran.count("pubsub_bytes_sent"), seen.concat().len() as u64);
            assert_eq!(BTreeSet::from_iter(&seen).len(), seen.len());
        }
    }
}

#[test]
#[ignore = "needs nats-server"]
fn the_stamp_travels_in_a_header_in_the_payload_or_not_at_all() {
    let server = NatsServer::start();
    let witness = Witness::on(&server, "s");
    let sent = |with: &str| {
        Folder::with_test(&on_nats(&server.url(), with)).run("run -f test.yaml --iterations 1").expect(0, "");
        witness.take().remove(0)
    };
    let (header, inside, bare) = (
        sent("subject: s, publish: 42.50"),
        sent("subject: s, publish: '<${stamp}>'"),
        sent("subject: s, publish: m, stamp: false"),
    );
    assert!(header.headers.contains("Perfscale-Stamp: ps1~") && header.payload == b"42.50", "{header:?}");
    assert!(inside.headers.is_empty() && inside.payload.starts_with(b"<ps1~"), "{inside:?}");
    assert!(bare.headers.is_empty() && bare.payload == b"m", "{bare:?}");
}

#[test]
#[ignore = "needs nats-server"]
fn two_processes_measure_from_publish_to_receive() {
    let server = NatsServer::start();
    let consumer = on_nats(&server.url(), "scope: vu, subject: s, subscribe: { count: 3, timeout_ms: 60000 }");
    let consumer = Folder::with_test(&consumer).start("run -f test.yaml --iterations 1");
    consumer.wait_for_log("load started");
    // Frozen, it has the messages waiting for a known time. A wait's own length would know nothing of that.
    std::thread::sleep(std::time::Duration::from_millis(300));
    consumer.signal(Signal::STOP);
    let began = std::time::Instant::now();
    Folder::with_test(&on_nats(&server.url(), "subject: s, publish: m"))
        .run("run -f test.yaml --iterations 3")
        .expect(0, "");
    std::thread::sleep(std::time::Duration::from_millis(200));
    consumer.signal(Signal::CONT);
    let ran = consumer.wait().expect(0, "count=3");
    assert!(
        ran.figure("pubsub_e2e_ms", "min") >= 200.0
            && ran.figure("pubsub_e2e_ms", "max") <= began.elapsed().as_secs_f64() * 1e3
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_consumer_whose_producer_has_gone_ends_with_the_load() {
    let server = NatsServer::start();
    let witness = Witness::on(&server, "unused");
    let consumer =
        on_nats(&server.url(), "subject: s, subscribe: { count: 1, until_contains: ord-1, timeout_ms: 3600000 }");
    let consumer = Folder::with_test(&format!("graceful_stop: 1h\n{consumer}")).start("run -f test.yaml --duration 3s");
    consumer.wait_for_log("load started");
    ["ord-2", "ord-1"].into_iter().for_each(|payload| witness.publish("s", payload));
    let ran = consumer.wait().expect(0, "1 of these samples are waiting time");
    assert_eq!((ran.count("pubsub_msgs_rejected"), &ran.json["steps"][0]["interrupted"]), (1, &1.into()));
}

#[test]
#[ignore = "needs nats-server"]
fn credentials_in_the_url_work_and_are_never_shown() {
    let password = NatsServer::with_config(r#"authorization { user: app, password: "s3cret@/pw" }"#);
    let token = NatsServer::with_config("authorization { token: s3cret-token }");
    for (server, credentials, code, words) in [
        (&password, "app:s3cret%40%2Fpw@", 0, "PASSED"),
        (&token, "s3cret-token@", 0, "PASSED"),
        (&password, "app:s3cret-wrong@", 3, "check the credentials"),
        (&token, "", 3, "it needs a user and password, or a token"),
    ] {
        let url = format!("nats://{credentials}{}", server.address());
        let ran = Folder::with_test(&on_nats(&url, "subject: s, publish: m, subscribe: "))
            .run("run -f test.yaml --iterations 2");
        let Ran { stdout, stderr, log, json, .. } = ran.expect(code, words);
        assert!(!log.is_empty() && ![stdout, stderr, log, json.to_string()].concat().contains("s3cret"));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_denied_publish_is_a_failure_and_never_a_publish() {
    for permissions in [r#"publish: { deny: "s.>" }"#, r#"publish: { allow: other }"#] {
        let server = NatsServer::with_permissions(permissions);
        for shape in [
            "scope: exchange",
            "subscribe: ",
            "scope: vu, subscribe: ",
            "scope: vu, flush: none",
            "scope: shared, flush: none",
        ] {
            for subject in ["s.a", "s.${seq}"] {
                let test = on_nats(&server.account_url(), &format!("subject: '{subject}', publish: [a, b], {shape}"));
                let ran = Folder::with_test(&test)
                    .run("run -f test.yaml --vus 3 --iterations 30")
                    .expect(1, "Permissions Violation for Publish");
                assert_eq!(
                    (ran.count("pubsub_msgs_published"), ran.causes()),
                    (0, vec!["denied"]),
                    "{permissions} {shape} {subject}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs nats-server"]
fn when_only_some_subjects_are_denied_the_count_stays_exact() {
    let server = NatsServer::with_permissions(r#"publish: { deny: "s.7" }"#);
    let witness = Witness::on(&server, "s.*");
    let test = on_nats(&server.account_url(), "scope: vu, flush: none, subject: 's.${rand(1,9)}', publish: m");
    let ran = Folder::with_test(&test).run("run -f test.yaml --vus 4 --iterations 2000").expect(0, "denied");
    assert_eq!(ran.count("pubsub_msgs_published"), witness.take().len() as u64);
    let refused = 2000 - ran.count("pubsub_msgs_published");
    assert_eq!(
        [ran.figure("pubsub_failed", "failed") as u64, ran.count("pubsub_errors"), ran.count("pubsub_failed")],
        [refused, refused, 2000]
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_subscription_over_the_brokers_limit_is_named() {
    let server = NatsServer::with_config("max_subscriptions: 5");
    let test = on_nats(&server.url(), "scope: shared, subject: 's.${vu}', publish: m, subscribe: ");
    Folder::with_test(&test)
        .run("run -f test.yaml --vus 8 --threads 1 --iterations 8")
        .expect(3, "maximum subscriptions exceeded");
}

#[test]
#[ignore = "needs nats-server"]
fn a_denied_subscription_is_named() {
    let server = NatsServer::with_permissions(r#"subscribe: { deny: "s" }"#);
    for (with, code) in [("subscribe: ", 3), ("scope: vu, subscribe: ", 3), ("publish: m, subscribe: ", 1)] {
        let test = on_nats(&server.account_url(), &format!("subject: s, {with}"));
        Folder::with_test(&test)
            .run("run -f test.yaml --iterations 2")
            .expect(code, "Permissions Violation for Subscription");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn an_account_without_an_inbox_can_publish_without_flooding_the_brokers_log() {
    for permissions in [r#"publish: { allow: s }"#, r#"subscribe: { allow: s }"#] {
        let server = NatsServer::with_permissions(permissions);
        let test = on_nats(&server.account_url(), "scope: shared, subject: s, publish: m");
        let ran = Folder::with_test(&test)
            .run("run -f test.yaml --vus 4 --iterations 500")
            .expect(0, "only as far as the socket");
        assert!(ran.count("pubsub_msgs_published") == 500 && server.log().matches("Violation").count() < 20);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_over_the_brokers_limit_is_a_failure() {
    let server = NatsServer::with_config("max_payload: 1000");
    let test = on_nats(&server.url(), "subject: s, publish: [small, '${pad(1001)}']");
    let ran = Folder::with_test(&test).run("run -f test.yaml --iterations 2").expect(1, "max_payload of 1000");
    assert_eq!((ran.count("pubsub_msgs_published"), ran.causes()), (2, vec!["too_large"]));
}

#[test]
#[ignore = "needs nats-server"]
fn connections_are_spread_over_several_urls_and_pass_a_dead_one_by() {
    let [mut dead, first, second] = [(); 3].map(|()| NatsServer::start());
    dead.kill();
    let witnesses = [&first, &second].map(|server| Witness::on(server, "s"));
    let test = on_nats(&format!("{}, {},{}", dead.url(), first.address(), second.url()), "subject: s, publish: m");
    Folder::with_test(&test).run("run -f test.yaml --iterations 30").expect(0, "PASSED");
    assert_eq!(witnesses.map(|witness| witness.take().len()), [20, 10]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_service_that_knows_no_stamp_gets_the_headers_and_its_reply_is_timed() {
    let server = NatsServer::start();
    let service = Witness::on(&server, "ask");
    let with =
        "subject: ask, request: true, headers: { X-Id: 'n ${seq}' }, publish: q, subscribe: { timeout_ms: 60000 }";
    let running = Folder::with_test(&on_nats(&server.url(), with)).start("run -f test.yaml --iterations 1");
    service.wait_for_traffic();
    let request = service.take().remove(0);
    assert!(request.headers.contains("X-Id: n 1\r\n"), "{request:?}");
    std::thread::sleep(std::time::Duration::from_millis(50));
    service.publish(&request.reply_to.unwrap(), "answer");
    let ran = running.wait().expect(0, "PASSED");
    assert!(ran.figure("pubsub_e2e_ms", "min") >= 50.0 && !ran.stdout.contains("waiting time"), "{ran:?}");
}
