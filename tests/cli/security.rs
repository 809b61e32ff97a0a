//! Accounts and TLS: each mistake gets a message of its own that names the setting, and no secret is ever shown.

use perfscale_testkit::{Certificates, NatsServer, PROTO, Server, Service};

use crate::support::{Folder, Ran, one, run_against, step};

const CA: &str = "ca_file: @/ca.pem";
const CA_AND_CLIENT: &str = "ca_file: @/ca.pem, cert_file: @/client.pem, key_file: @/client.key";

#[track_caller]
fn expect(folder: Folder, code: i32, words: &str) -> Ran {
    folder.run("run -f test.yaml --iterations 2").expect(code, words).discreet()
}

fn round_trip(driver: &str, url: &str, options: &str) -> Folder {
    Folder::with_test(&step(&format!(
        "driver: {driver}, url: '{url}', options: {{ {options} }}, subject: s, publish: m, subscribe: "
    )))
}

/// `server` wants a client certificate and the account `app:s3cret-pw`.
fn check_mutual_tls(
    driver: &str,
    [plain, secure]: [&str; 2],
    more: &str,
    server: &Server,
    certificates: &Certificates,
) {
    let (good, stranger) = (format!("{secure}://app:s3cret-pw@{}", server.address()), Certificates::make());
    let tls = |keys: &str| certificates.fill_in(&format!("{more}tls: {{ {keys} }}"));
    let strangers_client =
        format!("{CA}, cert_file: {}, key_file: {}", stranger.path("client.pem"), stranger.path("client.key"));
    for (url, options, code, words) in [
        (good.clone(), tls(CA_AND_CLIENT), 0, "PASSED"),
        (good.clone(), tls(&CA_AND_CLIENT.replace(CA, "insecure: true")), 0, "PASSED"),
        (good.replace("-pw", "-wrong"), tls(CA_AND_CLIENT), 3, "check the credentials in `url`"),
        (good.replace("app:s3cret-pw@", ""), tls(CA_AND_CLIENT), 3, "it needs a"),
        (good.clone(), more.to_owned(), 3, "unknown CA: set `tls.ca_file`"),
        (good.clone(), tls(&stranger.fill_in(CA)), 3, "unknown CA: set `tls.ca_file`"),
        (good.replace("127.0.0.1", "localhost"), tls(CA_AND_CLIENT), 3, "put one of its names in `url`"),
        (good.clone(), tls(CA), 3, "wants a client certificate: set `tls.cert_file`"),
        (good.clone(), tls(&strangers_client), 3, "`tls.cert_file`"),
        (good.replacen(secure, plain, 1), more.to_owned(), 3, &format!("start `url` with `{secure}://`")),
    ] {
        expect(round_trip(driver, &url, &options), code, words);
    }
}

#[test]
#[ignore = "needs a broker"]
fn nats_with_mutual_tls() {
    let certificates = Certificates::make();
    let tls = certificates.fill_in(
        "tls { cert_file: '@/server.pem', key_file: '@/server.key', ca_file: '@/ca.pem', verify: true, timeout: 30 }\n",
    );
    let server = NatsServer::with_config(&[&tls, NatsServer::JETSTREAM, &NatsServer::account("")].concat());
    check_mutual_tls("nats", ["nats", "tls"], "", &server, &certificates);
    #[cfg(feature = "jetstream")]
    check_mutual_tls("jetstream", ["nats", "tls"], "create_stream: true, ", &server, &certificates);
    let plain = NatsServer::start();
    expect(round_trip("nats", &plain.url().replace("nats:", "tls:"), ""), 3, "does not offer TLS");
}

#[test]
#[ignore = "needs a broker"]
fn nats_logins_in_options() {
    let (password, token) =
        (NatsServer::with_permissions(""), NatsServer::with_config("authorization { token: s3cret-token }"));
    let ((nkey, seed), (_, other_seed)) = (NatsServer::with_nkey(), NatsServer::with_nkey());
    for (server, options, code, words) in [
        (&password, "user: app, password: s3cret-pw", 0, "PASSED"),
        (&password, "user: app, password: s3cret-no", 3, "check `options.user` and `options.password`"),
        (&password, "password: s3cret-pw", 2, "go together"),
        (&password, "user: app, password: s3cret-pw, token: s3cret-token", 2, "a second way to log in"),
        (&token, "token: s3cret-token", 0, "PASSED"),
        (&token, "token: s3cret-no", 3, "check `options.token`"),
        (&nkey, &format!("nkey: {seed}"), 0, "PASSED"),
        (&nkey, &format!("nkey: {other_seed}"), 3, "check `options.nkey`"),
        (&nkey, "nkey: SUs3cret", 2, "a user's seed"),
    ] {
        expect(round_trip("nats", &server.url(), options), code, words);
    }
    let ((server, creds), (_, other_creds)) = (NatsServer::with_operator(), NatsServer::with_operator());
    for (creds, code, words) in [
        (creds.replace('\n', "\r\n"), 0, "PASSED"),
        (other_creds, 3, "check `options.creds_file`"),
        ("s3cret".into(), 2, "no user JWT"),
    ] {
        let folder = round_trip("nats", &server.url(), "creds_file: app.creds");
        folder.write("app.creds", creds);
        expect(folder, code, words);
    }
}

#[test]
#[ignore = "needs a broker"]
fn nats_with_an_inbox_of_its_own() {
    let server = NatsServer::with_config(
        &(NatsServer::account(r#"subscribe: { allow: [s, "mine.>"] }"#) + "\n" + NatsServer::JETSTREAM),
    );
    let publish = |keys: &str| {
        Folder::with_test(&step(&format!("url: '{}', subject: s, publish: m, {keys}", server.account_url())))
    };
    expect(publish("driver: nats"), 0, "`options.inbox_prefix`");
    assert!(!expect(publish("driver: nats, options: { inbox_prefix: mine }"), 0, "PASSED").stdout.contains("socket"));
    #[cfg(feature = "jetstream")]
    {
        expect(publish("driver: jetstream, options: { create_stream: true }"), 3, "`options.inbox_prefix`");
        expect(publish("driver: jetstream, options: { create_stream: true, inbox_prefix: mine }"), 0, "PASSED");
    }
}

#[test]
#[cfg(feature = "jetstream")]
#[ignore = "needs a broker"]
fn jetstream_says_what_it_lacks() {
    let denying = |subject: &str| {
        NatsServer::with_config(
            &(NatsServer::account(&format!("publish: {{ deny: '{subject}' }}")) + "\n" + NatsServer::JETSTREAM),
        )
    };
    let ran =
        expect(round_trip("jetstream", &denying("s").account_url(), "create_stream: true"), 1, "change `subject`");
    assert_eq!((ran.causes(), ran.count("pubsub_msgs_published")), (vec!["denied"], 0));
    expect(
        round_trip("jetstream", &denying("$JS.API.STREAM.CREATE.*").account_url(), "create_stream: true"),
        3,
        "STREAM.CREATE",
    );
    expect(round_trip("jetstream", &denying("other").account_url(), ""), 3, "`options.create_stream: true`");
    expect(round_trip("jetstream", &NatsServer::start().url(), ""), 3, "has no JetStream");
}

#[test]
#[cfg(feature = "mqtt")]
#[ignore = "needs a broker"]
fn mqtt_with_mutual_tls_and_permissions() {
    let certificates = Certificates::make();
    let passwords = ["-c", "-b", &certificates.path("passwords"), "app", "s3cret-pw"].map(str::to_owned);
    assert!(std::process::Command::new("mosquitto_passwd").args(passwords).status().unwrap().success());
    std::fs::write(certificates.path("acl"), "user app\ntopic readwrite s\n").unwrap();
    let account = certificates.fill_in("allow_anonymous false\npassword_file @/passwords\nacl_file @/acl\n");
    let tls = certificates
        .fill_in("cafile @/ca.pem\ncertfile @/server.pem\nkeyfile @/server.key\nrequire_certificate true\n");
    let (secure, plain) = (Server::mosquitto(&(tls + &account)), Server::mosquitto(&account));
    for version in ["version: 3.1.1, ", "version: 5, "] {
        check_mutual_tls("mqtt", ["mqtt", "mqtts"], version, &secure, &certificates);
    }
    let url = format!("mqtt://app:s3cret-pw@{}", plain.address());
    expect(round_trip("mqtt", &url.replace("mqtt:", "mqtts:"), ""), 3, "TLS");
    let denied = |keys: &str| {
        Folder::with_test(&step(&format!("driver: mqtt, url: '{url}', subject: other, publish: m, {keys}")))
    };
    for keys in
        ["options: { version: 5, qos: 1 }, subscribe: ", "options: { version: 5, qos: 2 }, scope: vu, flush: none"]
    {
        let ran = expect(denied(keys), 1, "NotAuthorized; change `subject`");
        assert_eq!((ran.causes(), ran.count("pubsub_msgs_published")), (vec!["denied"], 0), "{keys}: {}", ran.stdout);
    }
    expect(denied("subscribe: { timeout_ms: 100 }"), 1, "only with `options: {version: 5, qos: 1}`");
}

#[test]
#[cfg(feature = "redis")]
#[ignore = "needs a broker"]
fn redis_with_mutual_tls_and_permissions() {
    let certificates = Certificates::make();
    let account = "user default off\nuser app on >s3cret-pw ~s resetchannels &s +@all\n";
    let tls = certificates.fill_in(
        "port 0\ntls-port PORT\ntls-ca-cert-file @/ca.pem\ntls-cert-file @/server.pem\ntls-key-file @/server.key\n",
    );
    let (secure, plain) = (Server::redis(&(tls + account)), Server::redis(account));
    for mode in ["stream: false, ", "stream: true, "] {
        check_mutual_tls("redis", ["redis", "rediss"], mode, &secure, &certificates);
        for (keys, code) in
            [("publish: m", 1), ("publish: m, scope: vu, flush: none", 1), ("subscribe: , scope: vu", 3)]
        {
            let with = format!(
                "driver: redis, url: 'redis://app:s3cret-pw@{}', options: {{ {mode} }}, subject: other, {keys}",
                plain.address()
            );
            assert_eq!(
                expect(Folder::with_test(&step(&with)), code, "change `subject`").count("pubsub_msgs_published"),
                0
            );
        }
    }
    let with_password = Server::redis("requirepass s3cret-pw");
    expect(
        round_trip("redis", &format!("redis://:s3cret-pw@{}/3", with_password.address()), "stream: true"),
        0,
        "PASSED",
    );
}

/// The mock cluster has neither TLS nor SASL. So the handshakes are with a TLS server of another protocol, and with a
/// socket that knows just enough Kafka to refuse a password.
#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs a broker"]
fn kafka_names_the_setting() {
    use perfscale_testkit::rdkafka::types::{
        RDKafkaApiKey::Produce, RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED as DENIED,
    };
    use perfscale_testkit::{Broker, Kind, refuse_kafka_logins};

    let certificates = Certificates::make();
    let tls = Server::mosquitto(
        &certificates.fill_in("cafile @/ca.pem\ncertfile @/server.pem\nkeyfile @/server.key\nrequire_certificate true"),
    );
    for (options, words) in [
        ("security_protocol: SSL".to_owned(), "check `tls.ca_file`"),
        (certificates.fill_in(&format!("tls: {{ {CA} }}")), "set `tls.cert_file`"),
        (String::new(), "`options.security_protocol` must say"),
    ] {
        expect(round_trip("kafka", &tls.address(), &options), 3, words);
    }
    expect(
        round_trip("kafka", &refuse_kafka_logins(), "sasl_username: app, sasl_password: s3cret-pw"),
        3,
        "`options.sasl_password`",
    );

    let broker = Broker::start(Kind::Kafka);
    broker.expect_topic("s", 1);
    broker.cluster.as_ref().unwrap().request_errors(Produce, &[DENIED; 2]);
    let ran = expect(round_trip("kafka", &broker.url, ""), 1, "change `subject`");
    assert_eq!((ran.causes(), ran.count("pubsub_msgs_published")), (vec!["denied"], 0));
}

#[test]
fn calls_with_mutual_tls() {
    let (certificates, grpc) = (Certificates::make(), format!("method: shop.Orders/Place, proto: '{PROTO}'"));
    let (service, plain) = (Service::with_tls(&certificates, &["h2", "http/1.1"]), Service::start());
    for (action, path, more, insecure, metric) in [
        ("http", "/ok", "method: GET", "insecure", "http_req_failed"),
        ("ws", "/ws", "messages: hi", "skipTLSVerify", "ws_msg_failed"),
        ("grpc", "", &grpc, "skipTLSVerify", "grpc_req_failed"),
    ] {
        let run = |service: &Service, s: &str, keys: &str| {
            let with = certificates.fill_in(&format!("url: '{action}{s}://HOST{path}', {more}, {keys}"));
            run_against(service.address, &one(action, &with), "--iterations 2")
        };
        let client = CA_AND_CLIENT.replace(&format!("{CA}, "), "");
        run(&service, "s", &format!("tls: {{ {CA_AND_CLIENT} }}")).expect(0, "PASSED");
        run(&service, "s", &format!("tls: {{ {client} }}, {insecure}: true")).expect(0, "PASSED");
        run(&plain, "", &format!("tls: {{ {CA} }}, {insecure}: true")).expect(0, "PASSED");
        run(&service, "s", &format!("tls: {{ {client} }}")).expect_failure(metric, "tls", "set `tls.ca_file`");
        run(&service, "s", &format!("tls: {{ {CA} }}")).expect_failure(metric, "tls", "set `tls.cert_file`");
        run(&plain, "s", "").expect(1, "`url`");
        run(&service, "", "").expect(1, "`url`");
    }
}
