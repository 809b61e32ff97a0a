//! `std/grpc@v1`, against a real server.

use base64::prelude::{BASE64_STANDARD, Engine};
use perfscale_testkit::{PROTO, Service, descriptor_set, free_port};

use crate::support::{Folder, one, run_against};

const FAILED: &str = "grpc_req_failed";

fn call(method: &str, keys: &str) -> String {
    one("grpc", &format!("url: 'grpc://HOST', method: shop.Orders/{method}, proto: '{PROTO}', {keys}"))
}

#[test]
fn each_source_of_a_schema_gives_the_same_calls() {
    for schema in [
        format!("proto: '{PROTO}'"),
        format!("descriptor_set: {}", BASE64_STANDARD.encode(descriptor_set())),
        "reflection: true".to_owned(),
        "reflection: true, metadata: { reflection: v1alpha }".to_owned(),
    ] {
        let test = r#"steps:
  - use: grpc
    with: { url: HOST, method: shop.Orders/Place, SCHEMA, payload: { order_id: 'é "${seq}"', total: { cents: 9007199254740993 } } }
    check: { status: 0, message_matches: { orderId: 'é "${seq}"', quantity: 0, total: { cents: 9007199254740993 } } }
    outputs: order
  - use: grpc
    with: { url: HOST, method: /shop.Orders/Watch, SCHEMA, payload: '{"orderId": "${{ order.body.orderId }}", "quantity": 3}' }
    check: { messages_count_gte: 3, message_matches: { orderId: '${{ order.body.orderId }}' } }"#;
        let ran = run_against(Service::start().address, &test.replace("SCHEMA", &schema), "--vus 3 --iterations 30");
        let counts = ["grpc_msgs_sent", "grpc_req_duration", "grpc_msgs_received", "grpc_req_connecting"];
        assert_eq!((ran.causes(), counts.map(|metric| ran.count(metric))), (vec![], [60, 60, 120, 3]), "{ran:?}");
    }
}

#[test]
fn each_way_to_fail_has_its_own_cause() {
    let service = Service::start();
    for (method, keys, cause, words) in [
        (
            "Place",
            "payload: { note: 'status:14' }, metadata: { authorization: 's3cret-${seq}' }",
            "status",
            "14 UNAVAILABLE: no luck for ***",
        ),
        ("Place", "expect_status: NOT_FOUND", "status", "status 0 OK, not 5 NOT_FOUND"),
        ("Place", "payload: { note: 'never:' }, timeout: 1000", "timeout", "timed out after 1s"),
        ("Place", "payload: { note: 'bytes:67108865' }, timeout: 60000", "too_large", "64 MiB"),
        ("Place", "metadata: { fault: no-status }, expect_status: 2", "truncated", "with no status"),
        ("Place", "metadata: { fault: half }, expect_status: 13", "truncated", "with no status"),
        ("Place", "metadata: { fault: reset }", "truncated", "was cut short"),
        ("Cancel", "", "unknown_method", "12 UNIMPLEMENTED"),
    ] {
        run_against(service.address, &call(method, keys), "--iterations 2").expect_failure(FAILED, cause, words);
    }
    assert_eq!(service.requests(), 16);
    let expecting = call("Place", "payload: { note: 'status:14' }, expect_status: 14");
    run_against(service.address, &expecting, "--iterations 2").expect(0, "PASSED");
    let checked = expecting.replace(", expect_status: 14 }", " }, check: { status: 14 }");
    assert_eq!(
        run_against(service.address, &checked, "--iterations 2").expect(0, "PASSED").figure(FAILED, "rate"),
        1.0
    );
    for test in [expecting.clone(), expecting.replace(&format!("proto: '{PROTO}'"), "reflection: true")] {
        run_against(format!("127.0.0.1:{}", free_port()), &test, "--iterations 2")
            .expect_failure(FAILED, "connect", "");
    }
}

#[test]
fn an_output_that_does_not_fit_the_schema_fails_only_its_call() {
    let service = Service::start();
    let test =
        "steps:\n  - { use: http, with: { url: 'HOST/mirror', body: '{\"n\":\"${choice(7|seven)}\"}' }, outputs: a }\n"
            .to_owned()
            + &call("Place", "payload: { quantity: '${{ a.body.n }}' }").replace("steps:\n", "");
    let ran = run_against(service.address, &test, "--iterations 50 --seed 1").expect(0, "does not fit `shop.Order`");
    assert_eq!((ran.causes(), ran.count("grpc_msgs_sent") + ran.figure(FAILED, "failed") as u64), (vec!["schema"], 50));
}

#[test]
fn what_the_schema_shows_is_refused_before_the_load() {
    let service = Service::start();
    for (method, keys, words) in [
        ("Plaec", "", "did you mean `shop.Orders/Place`?"),
        ("Upload", "", "only unary and server-streaming"),
        ("Place", "payload: { quantiy: 1 }", "does not fit `shop.Order` (order_id, quantity,"),
        ("Place", "payload: { note: a, quantity: 'n${seq}' }", "at or after `quantity`"),
    ] {
        let test = call(method, keys);
        run_against(service.address, &test, "").expect(2, words);
        run_against(service.address, &test.replace(&format!("proto: '{PROTO}'"), "reflection: true"), "")
            .expect(3, words);
    }
    for (keys, code, words) in [
        ("method: shop.Carts/Get, reflection: true", 3, "has no service `shop.Carts`; it has: "),
        ("method: shop.Orders/Place, reflection: true, metadata: { reflection: none }", 3, "it has no reflection"),
        ("method: shop.Orders/Place", 2, "needs a schema"),
        ("method: Place, reflection: true", 2, "`package.Service/Method`"),
        ("method: a.B/C, descriptor_set: aGVsbG8=", 2, "no whole descriptor set"),
        ("method: a.B/C, proto: absent.proto", 2, "cannot read"),
    ] {
        run_against(service.address, &one("grpc", &format!("url: HOST, {keys}")), "").expect(code, words);
    }
}

#[test]
fn a_proto_file_may_be_saved_on_windows_and_its_mistakes_are_located() {
    let proto = "\u{feff}syntax = \"proto3\";\r\npackage shop;\r\nmessage O {}\r\nservice Orders { rpc Place(O) returns (O); }\r\n";
    let service = Service::start();
    for (proto, code, words) in [(proto.to_owned(), 0, "PASSED"), (proto.replace("(O);", "(P);"), 2, "my.proto:4:")] {
        let with = format!("url: '{}', method: shop.Orders.Place, proto: my.proto", service.address);
        let folder = Folder::with_test(&one("grpc", &with));
        folder.write("my.proto", proto);
        folder.run("run -f test.yaml --iterations 1").expect(code, words);
    }
}
