//! Call an API, then await the event that it causes.

#[path = "../../examples/pipeline/orders.rs"]
mod orders;

use perfscale_testkit::{NatsServer, Service};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::support::run_against;

const EXAMPLE: &str = include_str!("../../examples/pipeline/test.yaml");

#[test]
#[ignore = "needs a broker"]
fn each_vu_of_the_example_gets_the_event_of_its_own_order() {
    let (nats, runtime) = (NatsServer::start(), Runtime::new().unwrap());
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (flags, url) =
        (format!("--var api=http://{} --var nats={}", listener.local_addr().unwrap(), nats.url()), nats.url());
    runtime.spawn(async move { orders::serve(listener, &url).await });
    for (scope, vus, connections) in [("vu", 1, 1), ("vu", 200, 2), ("shared", 200, 2), ("exchange", 4, 20)] {
        let test = EXAMPLE.replace("scope: vu", &format!("scope: {scope}")).replace("2000", "60000");
        let ran = run_against("", &test, &format!("{flags} --vus {vus} --iterations {} --threads 2", vus * 5));
        let counts = ["http_reqs", "pubsub_e2e_ms", "pubsub_connect_ms"].map(|metric| ran.count(metric));
        assert_eq!((ran.causes(), counts), (vec![], [vus * 5, vus * 5, connections]), "{}", ran.stdout);
        assert!(ran.figure("pubsub_e2e_ms", "min") >= 20.0 && !ran.stdout.contains("waiting time"), "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs a broker"]
fn the_latency_ends_when_the_event_arrives_though_its_vu_is_still_busy() {
    let (nats, service) = (NatsServer::start(), Service::start());
    let test = "steps:
  - { use: pubsub, with: { driver: nats, url: URL, subject: s, publish: m } }
  - { use: http, with: { url: 'http://HOST/after/3000' } }
  - { use: pubsub, with: { driver: nats, url: URL, subject: s, subscribe: } }";
    let ran = run_against(service.address, &test.replace("URL", &nats.url()), "--iterations 1").expect(0, "PASSED");
    assert!(ran.figure("pubsub_e2e_ms", "max") < ran.figure("http_req_duration", "min"), "{}", ran.stdout);
}

#[test]
fn a_push_on_a_websocket_is_timed_by_the_stamp_in_it() {
    let test = "steps:
  - { use: ws, with: { url: 'ws://HOST/ws', scope: vu, messages: 'sent ${stamp}' } }
  - { use: ws, with: { url: 'ws://HOST/ws', scope: vu, messages: [{ until_contains: sent }] } }";
    assert_eq!(
        run_against(Service::start().address, test, "--iterations 5").expect(0, "PASSED").count("ws_msg_rtt"),
        5
    );
}

/// `service` is the steps with which it answers each order, on the in-process bus.
fn with_service(service: &str, timeout_ms: u32) -> String {
    format!(
        "duration: 200ms\ngraceful_stop: 1m\nscenarios:
  shop:
    vus: 4
    steps:
      - {{ use: pubsub, with: {{ subject: orders, publish: '${{stamp}}' }} }}
      - {{ use: pubsub, with: {{ subject: events, subscribe: {{ from: self, timeout_ms: {timeout_ms} }} }} }}
  service:
    vus: 4
    steps: [{{ use: pubsub, with: {{ subject: orders, subscribe: {{ group: g }} }} }}, {service}]"
    )
}

#[test]
fn an_event_that_is_owed_is_awaited_after_the_load_has_ended() {
    let slow = "{ use: sleep, with: { ms: 900 } }, { use: pubsub, with: { subject: events, publish: '${{ __last__.body }}', stamp: false } }";
    let ran = run_against("", &with_service(slow, 60_000), "").expect(0, "PASSED");
    assert_eq!(
        [&ran.json["steps"][1]["passed"], &ran.json["steps"][1]["interrupted"]],
        [&ran.json["steps"][0]["passed"], &0.into()]
    );
    let ran = run_against("", &with_service("{ use: sleep, with: { ms: 0 } }", 2000), "").expect(1, "timed out");
    assert_eq!(ran.json["steps"][1]["failed"], ran.json["steps"][0]["passed"]);
}

#[test]
fn an_event_that_lost_its_stamp_is_nobodys() {
    let forgetful = "{ use: pubsub, with: { subject: events, publish: done, stamp: false } }";
    let ran = run_against("", &with_service(forgetful, 1000), "").expect(1, "the service must copy it");
    assert_eq!(ran.json["steps"][1]["passed"], 0);
}
