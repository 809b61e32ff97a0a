//! `std/ws@v1`, against a real server.

use perfscale_testkit::{Service, free_port};

use crate::support::{one, run_against};

const FAILED: &str = "ws_msg_failed";

fn talk(keys: &str) -> String {
    one("ws", &format!("url: 'ws://HOST/ws', {keys}"))
}

#[test]
fn the_server_sees_what_the_summary_reports_in_each_scope() {
    let script = "messages: [hi, { send: 'n${seq}.', repeat: 3, until_contains: 'n${seq}.' }, { send_base64: /wA= }]";
    for (scope, connections) in [("exchange", 40), ("vu", 4)] {
        let service = Service::start();
        let ran = run_against(service.address, &talk(&format!("scope: {scope}, {script}")), "--vus 4 --iterations 40");
        let counts =
            ["ws_msgs_sent", "ws_msgs_received", "ws_msg_rtt", FAILED, "ws_connecting"].map(|it| ran.count(it));
        assert_eq!((ran.causes(), counts), (vec![], [200, 200, 40, 40, connections]), "{scope}");
        assert_eq!((service.requests(), service.connections()), (200, connections));
    }
}

#[test]
fn a_script_has_its_handshake_its_waits_and_its_outputs() {
    let test = "steps:
  - use: ws
    with:
      url: ws://HOST/ws
      headers: { Authorization: 'vu${vu}' }
      subprotocols: [v1.shop, v2.shop]
      messages:
        - until_json: { hello: vu1 }
        - { send: { id: '${seq}', n: 2.50 }, until_json: { id: '${seq}' } }
        - { send: 'after:200', until_contains: after }
        - { send: tick, repeat: 3, interval_ms: 150 }
    check: { messages_count_gte: 6 }
  - use: log
    with: { message: '${{ __last__.connected }} ${{ __last__.sent }} ${{ __last__.received }} ${{ __last__.messages.1 }}' }";
    let ran =
        run_against(Service::start().address, test, "--iterations 1").expect(0, r#"true 5 6 {"id":"1","n":2.50}"#);
    assert!(ran.count("ws_msg_rtt") == 2 && ran.figure("ws_msg_rtt", "max") >= 200.0, "{}", ran.stdout);
    assert!(ran.json["meta"]["duration_s"].as_f64() >= Some(0.5));
}

#[test]
fn a_kept_connection_answers_pings_while_its_vu_sleeps_and_is_shared_by_its_steps() {
    let service = Service::start();
    let test = talk("scope: vu, messages: 'ping:'")
        + "  - { use: sleep, with: { ms: 1000 } }\n"
        + &talk("scope: vu, messages: [{ until_contains: pong }]").replace("steps:\n", "");
    run_against(service.address, &test, "--iterations 1").expect(0, "PASSED");
    assert_eq!(service.connections(), 1);
}

#[test]
fn an_old_message_answers_nothing() {
    let test = talk("scope: vu, messages: [{ send: 'after:100', repeat: 2, until_contains: after }]")
        + "  - { use: sleep, with: { ms: 1000 } }";
    let ran = run_against(Service::start().address, &test, "--iterations 2").expect(0, "PASSED");
    assert!(ran.figure("ws_msg_rtt", "min") >= 100.0, "{}", ran.stdout);
}

#[test]
fn a_long_burst_neither_deadlocks_nor_overflows() {
    let test =
        talk("timeout: 60000, messages: [{ send: '${seq}.${pad(200)}', repeat: 100000, until_contains: '100000.' }]");
    assert_eq!(
        run_against(Service::start().address, &test, "--iterations 1").expect(0, "").count("ws_msgs_received"),
        100_000
    );
}

#[test]
fn each_way_to_fail_has_its_own_cause() {
    let service = Service::start();
    for (keys, cause, words) in [
        (
            "timeout: 1000, messages: [{ send: a, until_contains: b }]",
            "timeout",
            "for `b`: got 1 message, the last being `a`",
        ),
        ("messages: [{ send: 'vanish:', until_contains: b }]", "disconnected", "was lost"),
        ("scope: vu, messages: [{ send: 'close:1000', until_contains: b }]", "disconnected", "with 1000 as told"),
        (
            "messages: [{ send: 'close:1008' }, { send: b, repeat: 2, interval_ms: 500 }]",
            "disconnected",
            "with 1008 as told",
        ),
        ("timeout: 60000, messages: [{ send: 'bytes:67108865', until_contains: b }]", "too_large", "64 MiB"),
    ] {
        run_against(service.address, &talk(keys), "--iterations 2").expect_failure(FAILED, cause, words);
    }
    let denied = one("ws", "url: 'ws://HOST/status/403'");
    run_against(service.address, &denied, "--iterations 2").expect_failure(FAILED, "status", "403 Forbidden");
    run_against(format!("127.0.0.1:{}", free_port()), &denied, "--iterations 2").expect_failure(FAILED, "connect", "");
}

#[test]
fn what_can_be_known_is_refused_at_load() {
    for (keys, words) in [
        ("messages: [{ type: subscribe }]", "put it under `send`"),
        ("messages: [{ send: a, send_base64: YQ== }]", "not both"),
        ("messages: [{ send_base64: '!' }]", "not base64"),
        ("messages: [{ until_contains: a, repeat: 2 }]", "needs `send`"),
        ("until_contains: a", "in an item of `messages`"),
        ("subprotocols: 'a, b'", "one word"),
        ("scope: shared", "exchange, vu"),
    ] {
        run_against("a.test", &talk(keys), "").expect(2, words);
    }
}
