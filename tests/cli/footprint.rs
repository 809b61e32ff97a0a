//! A run removes what it made on a broker, and leaves alone what was there.

use perfscale_testkit::{Broker, Kind, Signal};

use crate::support::{Folder, step};

/// A producer, a group and a listener.
fn pool(keys: &str, subject: &str) -> Folder {
    let with = |more: &str| format!("steps: [{{ use: pubsub, with: {{ {keys}, subject: '{subject}', {more} }} }}]");
    Folder::with_test(&format!(
        "scenarios:\n  p: {{ rate: 200/s, {} }}\n  g: {{ vus: 2, {} }}\n  l: {{ {} }}",
        with("publish: new"),
        with("subscribe: { group: g }"),
        with("subscribe: ")
    ))
}

/// To its end, and then again until Ctrl-C. `check` is called after each.
fn run_both_ways(keys: &str, subject: &str, check: impl Fn()) {
    let whole = pool(keys, subject).run("run -f test.yaml --iterations p=20").expect(0, "expected 20 = handled 20");
    assert!(whole.json["flows"].as_array().unwrap().iter().all(|flow| flow["foreign"] == 0), "{whole:?}");
    check();
    let running = pool(keys, subject).start("run -f test.yaml --duration 1h");
    running.wait_for_log("load started");
    running.signal(Signal::INT);
    running.wait().expect(130, "");
    check();
}

#[cfg(feature = "jetstream")]
mod jetstream {
    use perfscale_testkit::Witness;
    use serde_json::{Value, json};

    use super::*;

    fn api(broker: &Broker, subject: &str, body: &str) -> Value {
        Witness::on(broker.server(), "witness").request(&format!("$JS.API.{subject}"), body)
    }

    fn with_stream(settings: &str) -> Broker {
        let broker = Broker::start(Kind::JetStream);
        api(&broker, "STREAM.CREATE.ORDERS", &format!(r#"{{"name":"ORDERS","subjects":["orders.*"],{settings}}}"#));
        Witness::on(broker.server(), "witness").request("orders.a", "old");
        broker
    }

    #[test]
    #[ignore = "needs a broker"]
    fn its_own_stream_is_removed() {
        let broker = Broker::start(Kind::JetStream);
        run_both_ways(&broker.keys(), "orders.a", || assert_eq!(api(&broker, "STREAM.NAMES", "")["total"], 0));
    }

    #[test]
    #[ignore = "needs a broker"]
    fn a_stream_that_was_there_keeps_its_messages_and_its_consumers() {
        for retention in ["limits", "interest"] {
            let broker = with_stream(&format!(r#""retention":"{retention}""#));
            api(
                &broker,
                "CONSUMER.DURABLE.CREATE.ORDERS.g",
                r#"{"stream_name":"ORDERS","config":{"durable_name":"g","ack_policy":"explicit"}}"#,
            );
            let old = Witness::on(broker.server(), "witness").request("orders.a", "old")["seq"].clone();
            run_both_ways(&broker.keys(), "orders.a", || {
                assert_eq!(api(&broker, "CONSUMER.NAMES.ORDERS", "")["consumers"], json!(["g"]));
                assert_eq!(api(&broker, "CONSUMER.INFO.ORDERS.g", "")["delivered"]["consumer_seq"], 0);
                assert_eq!(
                    api(&broker, "STREAM.MSG.GET.ORDERS", &json!({ "seq": old }).to_string())["message"]["data"],
                    "b2xk"
                );
            });
        }
    }

    #[test]
    #[ignore = "needs a broker"]
    fn a_work_queue_is_not_read_unless_its_consumer_is_named() {
        let broker = with_stream(r#""retention":"workqueue""#);
        pool(&broker.keys(), "orders.a").run("run -f test.yaml").expect(3, "`options.group_id`");
        assert_eq!(api(&broker, "STREAM.INFO.ORDERS", "")["state"]["messages"], 1);
    }

    #[test]
    #[ignore = "needs a broker"]
    fn what_other_processes_share_is_left_and_the_summary_says_so() {
        let broker = Broker::start(Kind::JetStream);
        let keys = broker.keys_with("group_id: shared, stream: ORDERS");
        pool(&keys, "orders.a")
            .run("run -f test.yaml --iterations p=20")
            .expect(0, "the consumer shared, the stream ORDERS");
        let consumer = api(&broker, "CONSUMER.INFO.ORDERS.shared", "");
        assert_eq!(
            [&consumer["ack_floor"]["stream_seq"], &api(&broker, "CONSUMER.NAMES.ORDERS", "")["total"]],
            [20, 1]
        );
    }

    #[test]
    #[ignore = "needs a broker"]
    fn what_a_full_stream_refuses_is_not_counted_though_nobody_waited() {
        let broker = with_stream(r#""max_msgs":501,"discard":"new""#);
        let test = step(&format!("{}, scope: shared, flush: none, subject: orders.a, publish: m", broker.keys()));
        let ran = Folder::with_test(&test)
            .run("run -f test.yaml --vus 4 --iterations 2000")
            .expect_words("maximum messages exceeded");
        let counts = ["pubsub_msgs_published", "pubsub_errors", "pubsub_failed"].map(|metric| ran.count(metric));
        assert_eq!(counts, [500, 1500, 2000]);
    }
}

#[cfg(feature = "redis")]
mod redis {
    use perfscale_testkit::redis_cli;

    use super::*;

    #[test]
    #[ignore = "needs a broker"]
    fn its_own_streams_are_removed() {
        let broker = Broker::start(Kind::RedisStreams);
        run_both_ways(&broker.keys_with("max_len: 1000"), "orders", || {
            assert_eq!(redis_cli(broker.server(), "DBSIZE"), "0")
        });
        redis_cli(broker.server(), "XADD orders.7 * a b");
        let test = step(&format!("{}, scope: vu, subject: 'orders.${{seq}}', publish: m", broker.keys()));
        Folder::with_test(&test).run("run -f test.yaml --iterations 50").expect(0, "PASSED");
        assert_eq!(redis_cli(broker.server(), "KEYS *"), "orders.7");
    }

    #[test]
    #[ignore = "needs a broker"]
    fn a_stream_that_was_there_keeps_its_entries_and_its_groups() {
        let broker = Broker::start(Kind::RedisStreams);
        let cli = |command| redis_cli(broker.server(), command);
        ["XADD orders 1-1 payload old", "XGROUP CREATE orders g 0"].into_iter().for_each(|command| drop(cli(command)));
        run_both_ways(&broker.keys(), "orders", || {
            assert_eq!(cli("XRANGE orders - + COUNT 1"), "1-1\npayload\nold");
            let groups = cli("XINFO GROUPS orders");
            assert!(
                groups.starts_with("name\ng\nconsumers\n0\npending\n0\nlast-delivered-id\n0-0")
                    && groups.matches("name").count() == 1
            );
        });
        pool(&broker.keys_with("max_len: 1"), "orders")
            .run("run -f test.yaml")
            .expect(3, "`options.max_len` would trim");
    }

    #[test]
    #[ignore = "needs a broker"]
    fn a_named_group_is_left_with_all_acknowledged_and_no_member() {
        let broker = Broker::start(Kind::RedisStreams);
        pool(&broker.keys_with("group_id: shared"), "orders")
            .run("run -f test.yaml --iterations p=20")
            .expect(0, "left in place");
        assert!(
            redis_cli(broker.server(), "XINFO GROUPS orders").starts_with("name\nshared\nconsumers\n0\npending\n0")
        );
    }
}

#[test]
#[cfg(feature = "mqtt")]
#[ignore = "needs a broker"]
fn mqtt_removes_its_retained_messages_and_replaces_no_others() {
    use perfscale_testkit::mosquitto;

    let broker = Broker::start(Kind::Mqtt5);
    mosquitto("mosquitto_pub", broker.server(), &["-t", "theirs", "-m", "old", "-r", "-q", "1"]);
    let check = || assert_eq!(mosquitto("mosquitto_sub", broker.server(), &["-t", "#", "-v", "-W", "2"]), "theirs old");
    run_both_ways(&broker.keys(), "theirs", || {});
    run_both_ways(&broker.keys_with("retain: true"), "ours", check);
    pool(&broker.keys_with("retain: true"), "theirs")
        .run("run -f test.yaml --iterations p=2")
        .expect(1, "`options.retain` would replace");
    check();
}

#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs a broker"]
fn kafka_reads_nothing_old_unless_told_to_and_a_named_group_goes_on_where_it_was() {
    let broker = Broker::start(Kind::Kafka);
    broker.expect_topic("orders", 2);
    let publish = || {
        Folder::with_test(&step(&format!("{}, subject: orders, publish: old", broker.keys())))
            .run("run -f test.yaml --iterations 7")
    };
    publish().expect(0, "PASSED");
    let consume = |options| {
        let test = step(&format!("{}, subject: orders, subscribe: {{ group: g }}", broker.keys_with(options)));
        Folder::with_test(&test).run("run -f test.yaml --duration 2s").count("pubsub_msgs_received")
    };
    assert_eq!(consume("group_id: shared, auto_offset_reset: earliest"), 7);
    publish().expect(0, "PASSED");
    assert_eq!(consume("group_id: shared"), 7);
    run_both_ways(&broker.keys(), "orders", || {});
}
