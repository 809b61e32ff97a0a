//! `std/http@v1`, with a real server as the judge.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::time::Instant;

use perfscale_testkit::{Certificates, Service, Signal, eventually, free_port};
use serde_json::{Value, json};

use crate::support::{Folder, one, run_against};

const FAILED: &str = "http_req_failed";

#[test]
fn the_server_sees_what_the_summary_reports_on_one_connection_for_each_vu() {
    let service = Service::start();
    let test = one("http", "url: 'http://HOST/ok'") + "  - { use: http, with: { url: 'HOST/mirror', method: put } }";
    let ran = run_against(service.address, &test, "--vus 7 --duration 500ms").expect(0, "PASSED");
    let counts = ["http_reqs", "http_req_duration", FAILED].map(|metric| ran.count(metric));
    assert_eq!((counts, service.connections(), ran.count("http_req_connecting")), ([service.requests(); 3], 7, 7));
    assert!(!ran.stdout.contains("pubsub"), "{}", ran.stdout);
}

#[test]
fn a_connection_that_the_server_ends_is_replaced_and_nothing_is_sent_twice() {
    let service = Service::start();
    let ran = run_against(service.address, &one("http", "url: 'http://HOST/last'"), "--iterations 200");
    assert_eq!((ran.causes(), ran.count("http_reqs"), service.requests()), (vec![], 200, 200));
}

#[test]
fn a_request_goes_out_as_it_was_written() {
    let (service, test) = (
        Service::start(),
        r#"steps:
  - { use: http, with: { url: 'http://app:s3cret%40@HOST/echo/a b?n=${seq}#top', method: POST, body: { n: 42.50 } }, outputs: a }
  - use: http
    with: { url: 'http://HOST${{ a.headers.location }}', method: POST, headers: { Host: shop.test, X-Cookies: '${{ a.headers.set-cookie }}' } }
  - use: http
    with:
      url: http://HOST/echo
      headers: { Content-Type: application/x-www-form-urlencoded, User-Agent: mine }
      body: { a b: 'é&=', n: [1, '${{ a.status }}'] }"#,
    );
    run_against(service.address, test, "--iterations 1").expect(0, "PASSED");
    let [first, second, third] = &service.echoed()[..] else { panic!() };
    let agent = concat!("perfscale/", env!("CARGO_PKG_VERSION"));
    let headers = json!({ "authorization": "Basic YXBwOnMzY3JldEA=", "content-length": "11", "user-agent": agent,
        "content-type": "application/json", "host": service.address.to_string() });
    let request = "POST /echo/a%20b?n=1 HTTP/1.1";
    assert_eq!(*first, json!({ "request": request, "headers": headers, "body": r#"{"n":42.50}"# }));
    let headers = json!({ "content-length": "0", "host": "shop.test", "user-agent": agent, "x-cookies": "a, b" });
    assert_eq!(*second, json!({ "request": "POST /echo/next?a=%20 HTTP/1.1", "headers": headers, "body": "" }));
    assert_eq!([&third["body"], &third["headers"]["user-agent"]], ["a%20b=%C3%A9%26%3D&n=1&n=200", "mine"]);
}

#[test]
fn the_server_chooses_the_version() {
    let certificates = Certificates::make();
    let test = one(
        "http",
        "url: 'https://HOST/echo', tls: { ca_file: @/ca.pem, cert_file: @/client.pem, key_file: @/client.key }",
    );
    for (alpn, version) in [(&["h2", "http/1.1"][..], "HTTP/2.0"), (&["http/1.1"], "HTTP/1.1"), (&[], "HTTP/1.1")] {
        let (service, test) = (Service::with_tls(&certificates, alpn), certificates.fill_in(&test));
        run_against(service.address, &test, "--iterations 3").expect(0, "PASSED");
        assert_eq!(
            (&service.echoed()[2]["request"], service.connections()),
            (&json!(format!("GET /echo {version}")), 1)
        );
        run_against(service.address, &test.replace("/echo", "/cut"), "--iterations 2").expect_failure(
            FAILED,
            "truncated",
            "",
        );
    }
}

#[test]
fn a_token_from_before_reaches_every_request_and_is_never_shown() {
    let service = Service::start();
    let test = "
before: [{ use: http, with: { url: 'http://HOST/login' }, outputs: auth }]
steps:
  - { use: http, with: { url: 'http://HOST/echo', headers: { X-Who: 'Bearer ${{ config.auth.body.access_token }}' } } }
  - { use: log, with: { message: '${{ __last__.body.headers.x-who }}' } }";
    let ran = run_against(service.address, test, "--vus 4 --iterations 40").expect(0, "Bearer ***");
    let tokens: Vec<_> = service.echoed().iter().map(|echo| echo["headers"]["x-who"].clone()).collect();
    assert_eq!((tokens, ran.count("http_reqs")), (vec![json!("Bearer s3cret-token"); 40], 40));
}

#[test]
fn a_secret_that_the_server_quotes_back_is_masked() {
    let service = Service::start();
    let login = "  - { use: http, with: { url: 'http://HOST/login' }, outputs: auth }
  - { use: log, with: { message: 'got ${{ auth.body.access_token }}' } }\n";
    for value in ["Bearer s3cret-fixed", "Bearer ${{ auth.body.access_token }}"] {
        let denied = one(
            "http",
            &format!("url: 'http://HOST/status/401?api_key=s3cret', headers: {{ Authorization: '{value}' }}"),
        );
        let test = denied.replace("steps:\n", &format!("steps:\n{login}"));
        run_against(service.address, &test, "--iterations 1").expect(1, "401 Unauthorized: no luck for Bearer ***");
        run_against(service.address, &test.replace("headers", "hedaers"), "").expect(2, "did you mean `headers`");
    }
}

#[test]
fn a_value_from_a_response_stays_a_value() {
    let (service, value) = (Service::start(), "a \"b\",\\ é/?&#%\r\nX-Evil: 1");
    let test = format!(
        r#"steps:
  - {{ use: http, with: {{ url: 'http://HOST/mirror', body: {} }}, outputs: a }}
  - {{ use: http, with: {{ url: 'http://HOST/echo/${{{{ a.body.v }}}}?q=${{{{ a.body.v }}}}', body: {{ v: '${{{{ a.body.v }}}}' }} }} }}
  - {{ use: http, with: {{ url: 'http://HOST/echo', body: '{{"q\"": ${{{{ a.body }}}}, "v": "${{{{ a.body.v }}}}"}}' }} }}
  - {{ name: header, use: http, with: {{ url: 'http://HOST/echo', headers: {{ X: '${{{{ a.body.v }}}}' }} }} }}
  - {{ name: host, use: http, with: {{ url: 'http://HOST${{{{ a.body.v }}}}' }} }}
  - {{ name: bare, use: http, with: {{ url: 'http://HOST/echo', body: '{{"n": ${{{{ a.body.more }}}}}}' }} }}
  - {{ name: up, use: http, with: {{ url: 'http://HOST/echo/${{{{ a.body.up }}}}/x' }} }}
  - {{ name: subject, use: pubsub, with: {{ subject: 's.${{{{ a.body.v }}}}', publish: m }} }}
  - {{ name: wildcard, use: pubsub, with: {{ subject: 's.${{{{ a.body.all }}}}', subscribe: }} }}"#,
        json!({ "v": value, "all": ">", "more": "1,\"admin\":true", "up": ".." })
    );
    let ran = run_against(service.address, &test, "--iterations 1").expect(1, "holds the wildcard `>`");
    assert_eq!((ran.causes(), ran.count("http_reqs")), (vec!["template"; 6], 3));
    let [first, second] = &service.echoed()[..] else { panic!() };
    let encoded = "a%20%22b%22%2C%5C%20%C3%A9%2F%3F%26%23%25%0D%0AX-Evil%3A%201";
    assert_eq!(first["request"], format!("GET /echo/{encoded}?q={encoded} HTTP/1.1"));
    let [first, second] = [first, second].map(|echo| echo["body"].as_str().unwrap().parse::<Value>().unwrap());
    assert_eq!([&first["v"], &second["v"], &second["q\""]["v"]], [value; 3]);
}

#[test]
fn each_way_to_fail_has_its_own_cause() {
    let service = Service::start();
    for (keys, cause, words, samples) in [
        ("url: 'http://HOST/status/500'", "status", "status 500 Internal Server Error: no luck", 2),
        ("url: 'http://HOST/never', timeout: 1000", "timeout", "timed out after 1s", 2),
        ("url: 'http://HOST/cut'", "truncated", "was cut short", 0),
        ("url: 'http://HOST/endless', timeout: 60000", "too_large", "over the limit of 64 MiB", 0),
    ] {
        let ran =
            run_against(service.address, &one("http", keys), "--iterations 2").expect_failure(FAILED, cause, words);
        assert_eq!([ran.count("http_reqs"), ran.count("http_req_duration")], [2, samples], "{keys}");
    }
    assert_eq!(service.requests(), 8);
    let run = |host| run_against(host, &one("http", "url: 'http://HOST'"), "--iterations 2");
    let nowhere = SocketAddr::from(([127, 0, 0, 1], free_port()));
    assert_eq!(run(nowhere).expect_failure(FAILED, "connect", "refused").count("http_reqs"), 0);
    for (answer, cause) in [
        ("", "disconnected"),
        ("INFO {}\r\n", "protocol"),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nxyz\r\n", "protocol"),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n", "truncated"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 67108865\r\n\r\n", "too_large"),
        (format!("HTTP/1.1 200 OK\r\n{}\r\n", "a: b\r\n".repeat(101)).leak(), "too_large"),
    ] {
        run(answering(answer)).expect_failure(FAILED, cause, "");
    }
}

/// A server that says this to each request, and hangs up.
fn answering(answer: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            drop(socket.read(&mut [0; 4096]).and_then(|_| socket.write_all(answer.as_bytes())));
        }
    });
    address
}

#[test]
fn a_status_that_a_check_asks_for_passes_its_step_and_a_redirect_is_not_followed() {
    let service = Service::start();
    let run = |status, expected| {
        let test = format!(
            "steps: [{{ use: http, with: {{ url: 'http://HOST/status/{status}' }}, check: {{ status: {expected} }} }}]"
        );
        run_against(service.address, &test, "--iterations 1")
    };
    assert_eq!(run(404, 404).expect(0, "PASSED").figure(FAILED, "rate"), 1.0);
    assert_eq!(run(302, 302).expect(0, "PASSED").figure(FAILED, "rate"), 0.0);
    assert_eq!(run(200, 201).expect(1, "expected 201, got 200").causes(), ["check"]);
    run(500, 404).expect_failure(FAILED, "status", "status 500");
    assert_eq!(service.requests(), 4);
}

#[test]
fn a_server_that_dies_fails_the_gate_however_many_requests_it_served() {
    let service = Service::start();
    let test =
        one("http", &format!("url: 'http://{}/ok'", service.address)) + "thresholds: { http_req_failed: rate<5% }";
    let (started, running) = (Instant::now(), Folder::with_test(&test).start("run -f test.yaml --duration 1h"));
    eventually("traffic", || (service.requests() > 3000).then_some(()));
    let served_for = started.elapsed();
    drop(service);
    std::thread::sleep(served_for);
    running.signal(Signal::INT);
    assert!(running.wait().violated().contains(&"http_downtime"));
}

#[test]
fn a_server_that_hangs_until_the_end_fails_the_gates_though_nothing_timed_out() {
    let test = one("http", "url: 'http://HOST/never', timeout: 60000")
        + "graceful_stop: 0\nthresholds: { http_req_duration: max<500 }";
    let ran = run_against(Service::start().address, &test, "--duration 3s");
    assert!(
        ran.figure("http_req_duration", "max") > 1000.0 && ran.figure("http_downtime", "rate") > 0.3,
        "{}",
        ran.stdout
    );
}

#[test]
fn losing_a_kept_connection_is_a_failure_and_no_downtime() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let answered =
                socket.read(&mut [0; 4096]).and_then(|_| socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n"));
            drop(answered.and_then(|()| socket.read(&mut [0; 4096])));
        }
    });
    let test = one("http", "url: 'http://HOST'") + "  - { use: sleep, with: { ms: 20 } }";
    let ran = run_against(address, &test, "--iterations 6").expect(0, "thought the kept connection idle");
    assert_eq!([ran.figure(FAILED, "rate"), ran.figure("http_downtime", "rate")], [0.5, 0.0]);
}

#[test]
fn a_password_in_a_body_and_a_cookie_in_an_answer_are_masked() {
    let test = one("http", "url: 'http://HOST/echo', body: { password: s3cret-pw, routing_key: plain }")
        + "  - { use: log, with: { message: 'was ${{ __last__.body.body.password }}, s3cret-pw, plain ${{ __last__.headers }}' } }";
    run_against(Service::start().address, &test, "--iterations 1")
        .expect(0, "was ***, ***, plain")
        .expect(0, r#"cookie":***"#);
}

#[test]
fn a_slow_server_is_not_down_and_a_paced_queue_is_in_the_latency() {
    let service = Service::start();
    let test = one("http", "url: 'http://HOST/after/1200'")
        + "rate: 10/s\nmax_vus: 1\nthresholds: { http_req_failed: rate==0 }";
    let ran = run_against(service.address, &test, "--iterations 2").expect(0, "PASSED");
    assert!(ran.figure("http_req_duration", "max") > 2200.0 && ran.figure("http_downtime", "rate") == 0.0);
}

#[test]
fn what_can_be_known_is_refused_at_load() {
    for (keys, words) in [
        ("url: 'http://shard${rand(1,3)}.test/'", "the host and the port must be known"),
        ("url: 'ws://a.test'", "not `http://` or `https://`"),
        ("url: a.test, method: 'GET /'", "no method that can be sent"),
        ("url: a.test, headers: { Content-Length: 3 }", "set from the body"),
        ("url: a.test, headers: { 'a b': c }", "without spaces"),
        ("url: a.test, headers: { a: \"b\\nc\" }", "on one line"),
        ("url: a.test, timeout: 0", "more than 0"),
        ("url: a.test, tls: { cafile: x }", "did you mean `ca_file`"),
    ] {
        run_against("", &one("http", keys), "").expect(2, words);
    }
}
