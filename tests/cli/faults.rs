//! A bad day. Whatever breaks, the run ends in time, with a summary that adds up and blames the right side.

use std::io::{Read, Write};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use perfscale_testkit::{
    Broker, Fault, Kind, NatsServer, Proxy, Server, Witness, eventually, free_port, on_every_broker,
};

use crate::support::{BINARY, Folder, Ran, Running, on_nats, pipeline};

on_every_broker!(killed, frozen, restarted, mute, reset, garbled, flooded);

const LOAD: &str = "duration: 4s\ngraceful_stop: 1s\nthresholds: { pubsub_failed: rate<1% }\n";
/// One second more than the load and its graceful stop is promised. The rest is for a busy machine, and is less than
/// any of the waits that a broken broker could add.
const LONGEST: Duration = Duration::from_secs(4 + 1 + 1 + 3);

struct Trial {
    running: Running,
    started: Instant,
}

impl Trial {
    fn start(test: &str) -> Self {
        let running = Folder::with_test(&format!("{LOAD}{test}")).start("run -f test.yaml");
        running.wait_for_log("load started");
        let started = Instant::now();
        sleep(Duration::from_millis(400));
        Self { running, started }
    }

    fn on(broker: &Broker) -> Self {
        broker.expect_topic("s", 2);
        Self::start(&pipeline(&broker.keys(), "rate: 300/s", if broker.has_groups() { "group: g" } else { "" }))
    }

    /// What is true whatever happened.
    #[track_caller]
    fn end(self) -> Ran {
        let ran = self.running.wait().expect_words("ledger");
        assert!(self.started.elapsed() < LONGEST, "{:?}: {}", self.started.elapsed(), ran.stdout);
        let parts = ["handled", "rejected", "dropped", "unfinished", "lost"].map(|part| ran.ledger(part));
        assert_eq!(parts.iter().sum::<u64>(), ran.ledger("expected"), "{}", ran.stdout);
        assert!(!ran.causes().contains(&"generator_limit"), "{}", ran.stdout);
        ran
    }

    #[track_caller]
    fn end_blaming_the_broker(self, causes: &[&str]) -> Ran {
        let ran = self.end().expect(1, "FAILED");
        let verdict = ran.json["verdict"].as_str().unwrap_or_default();
        assert!(ran.violated().contains(&"pubsub_downtime") && verdict.starts_with("broker down"), "{}", ran.stdout);
        assert!(ran.causes().iter().any(|cause| causes.contains(cause)), "{}", ran.stdout);
        ran
    }
}

fn killed(broker: &mut Broker) {
    let trial = Trial::on(broker);
    broker.kill();
    trial.end_blaming_the_broker(&["connect", "disconnected"]);
}

/// Kafka's mock is no process, so its proxy stops instead.
fn frozen(broker: &mut Broker) {
    let proxy = (broker.driver == "kafka").then(|| broker.behind_proxy(Fault::None));
    let trial = Trial::on(broker);
    proxy.as_ref().map_or_else(|| broker.server().freeze(), |proxy| proxy.inflict(Fault::Silence));
    trial.end_blaming_the_broker(&["unresponsive", "disconnected"]);
}

fn restarted(broker: &mut Broker) {
    let trial = Trial::on(broker);
    broker.kill();
    sleep(Duration::from_millis(500));
    broker.restart();
    let ran = trial.end().expect(1, "FAILED");
    assert!(ran.violated().contains(&"pubsub_downtime") && !ran.stdout.contains("slow consumer"), "{}", ran.stdout);
}

fn mute(broker: &mut Broker) {
    let (_proxy, started) = (broker.behind_proxy(Fault::Silence), Instant::now());
    let ran = Folder::with_test(&format!("{LOAD}{}", pipeline(&broker.keys(), "", ""))).run("run -f test.yaml");
    let ran = ran.expect(
        3,
        &format!("cannot connect to {}://{}: ", broker.driver.replace("jetstream", "nats"), broker.address()),
    );
    assert!(started.elapsed() < LONGEST && ran.json["meta"]["ended"] == "aborted", "{:?}", started.elapsed());
}

fn reset(broker: &mut Broker) {
    let proxy = broker.behind_proxy(Fault::None);
    let trial = Trial::on(broker);
    proxy.inflict(Fault::Reset);
    let ran = trial.end();
    let goes_on = ran.json["timeline"][3]["per_second"]["pubsub_msgs_published"].as_f64() > Some(0.0);
    assert!(goes_on && ran.count("pubsub_reconnects") > 0 && ran.causes().contains(&"disconnected"), "{}", ran.stdout);
}

fn garbled(broker: &mut Broker) {
    let proxy = broker.behind_proxy(Fault::None);
    let trial = Trial::on(broker);
    proxy.inflict(Fault::Garbage);
    let ran = trial.end_blaming_the_broker(&["connect", "disconnected", "unresponsive"]);
    assert!(!ran.stdout.contains("TLS"), "{}", ran.stdout);
}

/// The socket's buffers alone would hold several seconds of its work.
fn flooded(broker: &mut Broker) {
    broker.expect_topic("s", 1);
    let _proxy = broker.behind_proxy(Fault::Trickle);
    // Where each message is confirmed, hundreds of large ones may be under way, which would make this a long test.
    let sizes: &[u32] = if matches!(broker.kind, Kind::Nats | Kind::Mqtt3) { &[100, 20_000] } else { &[100] };
    for bytes in sizes {
        let with = format!("{}, subject: s, scope: vu, flush: none, publish: '${{pad({bytes})}}'", broker.keys());
        let test = format!("duration: 2s\nsteps: [{{ use: pubsub, with: {{ {with} }} }}]");
        let ran = Folder::with_test(&test).run("run -f test.yaml").expect(0, "PASSED");
        assert_eq!(ran.figure("pubsub_downtime", "failed"), 0.0, "{}", ran.stdout);
    }
}

/// At this rate no buffer fills, so every write succeeds.
#[test]
#[cfg(all(feature = "kafka", feature = "mqtt"))]
#[ignore = "needs mosquitto"]
fn a_publisher_that_asks_for_no_acknowledgements_still_notices_a_freeze() {
    for (kind, options) in [(Kind::Mqtt3, "qos: 0"), (Kind::Kafka, "acks: 0")] {
        let mut broker = Broker::start(kind);
        broker.expect_topic("s", 1);
        let proxy = broker.behind_proxy(Fault::None);
        let with = format!("{}, subject: s, scope: vu, publish: m", broker.keys_with(options));
        let trial = Trial::start(&format!("rate: 50/s\nsteps: [{{ use: pubsub, with: {{ {with} }} }}]"));
        proxy.inflict(Fault::Silence);
        let ran = trial.running.wait().expect(1, "FAILED");
        assert!(ran.violated().contains(&"pubsub_downtime"), "{}", ran.stdout);
    }
}

/// By then its window holds more than the rest of the run, so only the clock can prompt a ping.
#[test]
#[ignore = "needs nats-server"]
fn a_paced_pipeline_notices_a_freeze_that_comes_late() {
    let broker = Broker::start(Kind::Nats);
    let with = format!("{}, subject: s, scope: vu, flush: none, publish: m", broker.keys());
    let trial = Trial::start(&format!("rate: 1000/s\nmax_vus: 1\nsteps: [{{ use: pubsub, with: {{ {with} }} }}]"));
    sleep(Duration::from_millis(1200));
    broker.server().freeze();
    let ran = trial.running.wait().expect(1, "FAILED");
    assert!(ran.figure("pubsub_downtime", "failed") > 0.0, "{}", ran.stdout);
}

/// Its pull expires in each stall, with messages waiting.
#[test]
#[cfg(feature = "jetstream")]
#[ignore = "needs nats-server"]
fn a_jetstream_member_goes_on_after_a_stall() {
    let broker = Broker::start(Kind::JetStream);
    let trial = Trial::start(&pipeline(&broker.keys(), "rate: 300/s", "group: g").replace("vus: 3", "vus: 1"));
    for _ in 0..3 {
        broker.server().freeze();
        sleep(Duration::from_millis(550));
        broker.server().thaw();
        sleep(Duration::from_millis(100));
    }
    let ran = trial.end();
    assert!(ran.causes().is_empty() && ran.ledger("handled") == ran.ledger("expected"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs nats-server"]
fn a_subscriber_that_cannot_read_fast_enough_is_not_the_pools_fault() {
    let server = NatsServer::with_config("max_payload: 64KB, max_pending: 128KB");
    let proxy = Proxy::to(&server.address(), Fault::None);
    let witness = Witness::on(&server, "other");
    let trial = Trial::start(&pipeline(&format!("driver: nats, url: '{}'", proxy.address), "rate: 50/s", "group: g"));
    proxy.inflict(Fault::Stall);
    eventually("the server to hang up", || {
        witness.publish("s", &"x".repeat(60_000));
        server.log().contains("Slow Consumer").then_some(())
    });
    proxy.inflict(Fault::None);
    let ran = trial.end().expect_words("the load generator or its link could not read fast enough");
    assert!(ran.causes().contains(&"disconnected"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs nats-server"]
fn a_cluster_that_loses_a_node_goes_on_and_the_node_is_named() {
    let ports = [(); 3].map(|()| free_port());
    let routes = ports.map(|port| format!("nats-route://127.0.0.1:{port}")).join(", ");
    let mut nodes =
        ports.map(|it| Server::nats(&format!("cluster {{ name: c, listen: 127.0.0.1:{it}, routes: [{routes}] }}")));
    for (from, to) in [(0, 1), (1, 2), (2, 0)] {
        let (speaker, listener) = (Witness::on(&nodes[from], "other"), Witness::on(&nodes[to], "hello"));
        eventually("a route", || {
            speaker.publish("hello", "");
            listener.take().pop()
        });
    }
    let url = nodes.each_ref().map(Server::address).join(",");
    let trial = Trial::start(&pipeline(&format!("driver: nats, url: '{url}'"), "rate: 300/s, vus: 3", "group: g"));
    nodes[1].kill();
    let ran = trial.end().expect_words(&format!("the connection to nats://{} was lost", nodes[1].address()));
    assert!(ran.stdout.contains("dialling again worked at once"), "{}", ran.stdout);
    let goes_on = ran.json["timeline"][3]["per_second"]["pubsub_msgs_received"].as_f64() > Some(0.0);
    assert!(goes_on && ran.count("pubsub_reconnects") > 0 && !ran.stdout.contains("slow consumer"), "{}", ran.stdout);
}

/// Runs the folder's test from a shell that has set these `limits`.
fn limited(folder: &Folder, limits: &str, flags: &str) -> Ran {
    let script = format!("{limits}; exec \"$0\" run -f test.yaml --threads 2 --summary-export out.json {flags}");
    let ran = Command::new("sh").args(["-c", &script, BINARY]).current_dir(folder.path("")).output().unwrap();
    let [stdout, stderr] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: ran.status.code(), stdout, stderr, log: String::new(), json: folder.json("out.json") }
}

#[test]
#[ignore = "needs nats-server"]
fn a_soft_limit_on_descriptors_is_raised_and_a_hard_one_is_the_generators_fault() {
    let broker = Broker::start(Kind::Nats);
    let folder = |with| Folder::with_test(&on_nats(&broker.url, &format!("subject: 's.${{vu}}', publish: m, {with}")));
    let (kept, flags) = (folder("scope: vu"), "--vus 200 --iterations 2000");
    assert_eq!(limited(&kept, "ulimit -S -n 64", flags).expect(0, "PASSED").count("pubsub_connect_ms"), 200);
    let ran = limited(&kept, "ulimit -n 64", flags).expect(3, "the load generator is out of file descriptors");
    assert_eq!(ran.json["meta"]["ended"], "aborted");

    let ran =
        limited(&folder("subscribe: { count: 2, timeout_ms: 300 }"), "ulimit -n 64", flags).expect_words("`ulimit -n`");
    assert!(ran.causes().contains(&"generator_limit") && !ran.causes().contains(&"connect"), "{}", ran.stdout);
    assert_eq!(ran.json["meta"]["generator"]["bound"], true);
}

#[test]
fn with_no_room_for_an_export_the_summary_is_still_printed_and_the_old_file_kept() {
    let folder = Folder::with_test(&pipeline("driver: memory", "iterations: 100", "group: g"));
    folder.write("out.json", "\"the last run\"");
    let files = || std::fs::read_dir(folder.path("")).unwrap().count();
    let (before, ran) = (files(), limited(&folder, "trap '' XFSZ; ulimit -f 1", ""));
    let ran = ran.expect(3, "expected 100 = handled 100").expect(3, "out.json: File too large");
    assert_eq!((ran.json.as_str(), files()), (Some("the last run"), before));
}

#[test]
fn a_reader_that_does_not_read_holds_up_neither_the_load_nor_the_exports() {
    let test = pipeline("driver: memory", "iterations: 500", "group: g");
    let folder = Folder::with_test(&format!("{test}before: [{{ use: log, with: {{ message: hello }} }}]"));
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let mut command = folder.command("run -f test.yaml --summary-export out.json");
    command.stdout(writer.try_clone().unwrap()).stderr(writer.try_clone().unwrap());
    let filler = std::thread::spawn(move || writer.write_all(&[b'\n'; 1 << 20]));
    eventually("a full pipe", || (rustix::io::ioctl_fionread(&reader).unwrap() >= 1 << 16).then_some(()));
    let mut child = command.spawn().unwrap();
    drop(command);

    assert_eq!(eventually("the export", || folder.json("out.json")["flows"][0]["handled"].as_u64()), 500);
    assert_eq!(child.try_wait().unwrap(), None);
    let mut output = String::new();
    reader.read_to_string(&mut output).unwrap();
    filler.join().unwrap().unwrap();
    assert!(child.wait().unwrap().success() && output.contains("expected 500 = handled 500"), "{}", output.trim());
}
