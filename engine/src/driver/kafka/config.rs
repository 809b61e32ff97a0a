//! The driver's options, as librdkafka's properties.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use foldhash::HashMap;
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use tokio_util::task::TaskTracker;

use super::group::Positions;
use crate::driver::{Footprint, GROUP_ID, Key, Node, Problem, Settings};
use crate::model::limits;
use crate::net::{Credentials, Endpoint, Scheme, Tls};
use crate::spec::keys;

pub const OPTIONS: &[Key] = keys! {
    "key": Text, "Each message's key, as a template";
    "acks": Choice(&Form::names(&ACKS)), "Which replicas confirm a message (all)";
    "linger_ms": UpTo(2000), "How long the producer waits to fill a batch (0)";
    "message_timeout_ms": Whole(1), "How long a message may go unconfirmed (4000)";
    "auto_offset_reset": Choice(&Form::names(&RESETS)), "`earliest` also reads what the topic already holds";
    "fetch_wait_ms": Whole(1), "The longest that a broker holds an empty fetch (100)";
    "create_topic": Flag, "Make a topic that is missing";
    "partitions": Whole(1), "Of a topic that is made (1)";
    "security_protocol": Text, "plaintext, ssl, sasl_plaintext or sasl_ssl";
    "sasl_mechanism": Text, "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512";
    "sasl_username": Text, "An account's name";
    "sasl_password": Text, "The account's password";
    ..Tls::KEY, ..GROUP_ID,
};
const ACKS: [(&str, &str); 4] = [("all", "all"), ("-1", "all"), ("1", "1"), ("0", "0")];
const RESETS: [(&str, bool); 2] = [("latest", false), ("earliest", true)];
const SCHEME: Scheme = Scheme { plain: ("kafka", 9092), secure: ("kafkas", 9093) };

pub struct Config {
    pub label: String,
    /// What every client gets; the other two are whole.
    pub client: ClientConfig,
    pub producer: ClientConfig,
    pub consumer: ClientConfig,
    pub acks_blindly: bool,
    pub reads_from_start: bool,
    pub partitions_to_create: Option<i32>,
    pub is_shared: bool,
    /// From then on, its hanging up says nothing about our settings.
    pub has_greeted: AtomicBool,
    pub topics: Footprint,
    /// By group and topic.
    pub positions: Mutex<HashMap<(String, String), Arc<Positions>>>,
    /// The clients that have been dropped, and are still closing.
    pub closing: TaskTracker,
}

impl Config {
    pub fn read(settings: Settings<'_>) -> Result<Self, Problem> {
        let endpoints = settings.url(SCHEME, Endpoint::parse_list)?;
        let number =
            |key, range, usual| settings.read(key, |it| it.integer(range)).map(|it| it.unwrap_or(usual).to_string());
        let mut client = ClientConfig::new();
        client
            .set_log_level(RDKafkaLogLevel::Info)
            .set("bootstrap.servers", endpoints.iter().map(Endpoint::authority).collect::<Vec<_>>().join(","))
            .set("client.id", "perfscale")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.nagle.disable", "true")
            .set("message.max.bytes", (limits::MESSAGE_BYTES + (1 << 20)).to_string());
        secure(&mut client, &endpoints, settings)?;

        let (mut producer, mut consumer) = (client.clone(), client.clone());
        let acks = settings.read("acks", |acks| acks.choice("value", &ACKS))?.unwrap_or("all");
        producer
            .set("acks", acks)
            .set("linger.ms", number("linger_ms", 0..=2000, 0)?)
            .set("message.timeout.ms", number("message_timeout_ms", 1..=900_000, 4000)?);
        let group_id = settings.read("group_id", Node::text)?;
        consumer
            // Even a consumer that joins no group must name one.
            .set("group.id", group_id.map_or_else(|| format!("perfscale-{}", settings.run_id), str::to_owned))
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            // For when retention has overtaken a reader: what is left is still read, and the ledger shows the rest.
            .set("auto.offset.reset", "earliest")
            .set("fetch.wait.max.ms", number("fetch_wait_ms", 1..=10_000, 100)?)
            .set("fetch.queue.backoff.ms", "10")
            .set("heartbeat.interval.ms", "250")
            .set("session.timeout.ms", "6000");

        let partitions = settings.read("partitions", |count| count.integer(1..=100_000))?.unwrap_or(1) as i32;
        Ok(Self {
            label: endpoints.iter().map(|it| it.label.as_str()).collect::<Vec<_>>().join(","),
            client,
            producer,
            consumer,
            acks_blindly: acks == "0",
            reads_from_start: settings.read("auto_offset_reset", |it| it.choice("value", &RESETS))? == Some(true),
            partitions_to_create: settings.flag("create_topic")?.then_some(partitions),
            is_shared: settings.is_shared(),
            has_greeted: false.into(),
            topics: Footprint::default(),
            positions: Mutex::default(),
            closing: TaskTracker::new(),
        })
    }
}

/// Without `security_protocol`, the other options say which it is.
fn secure(client: &mut ClientConfig, endpoints: &[Endpoint], settings: Settings<'_>) -> Result<(), Problem> {
    let login = match (
        settings.option("sasl_username"),
        settings.option("sasl_password"),
        endpoints.first().map(|it| &it.credentials),
    ) {
        (Some(user), Some(password), _) => Some((user.text()?, password.text()?)),
        (Some(alone), None, _) | (None, Some(alone), _) => {
            return Err(alone.problem("`sasl_username` and `sasl_password` go together"));
        }
        (None, None, Some(Credentials::Password { user, password })) => Some((user.as_str(), password.as_str())),
        (None, None, _) => None,
    };
    let wants_tls = settings.option("tls").is_some() || endpoints.iter().any(|it| it.is_secure);
    let protocols = ["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"];
    let protocol = settings.read("security_protocol", |node| match either_case(node, "protocol", &protocols)? {
        chosen if chosen.starts_with("sasl") != login.is_some() => {
            Err(node.problem("a `sasl_` protocol, `sasl_username` and `sasl_password` go together"))
        }
        chosen if wants_tls && !chosen.ends_with("ssl") => {
            Err(node.problem("this protocol has no TLS, which `tls` or `url` asks for"))
        }
        chosen => Ok(chosen),
    })?;
    let protocol = protocol.unwrap_or(protocols[usize::from(wants_tls) + 2 * usize::from(login.is_some())]);
    client.set("security.protocol", protocol);
    let mechanism = settings
        .read("sasl_mechanism", |it| either_case(it, "mechanism", &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]))?;
    if let Some((user, password)) = login {
        client
            .set("sasl.mechanism", mechanism.unwrap_or("PLAIN"))
            .set("sasl.username", user)
            .set("sasl.password", password);
    }
    if let Some(tls) = Tls::read(settings.option("tls"), false, settings.files)? {
        let (cert, key) = tls.cert_and_key_files.unzip();
        for (property, file) in
            [("ssl.ca.location", tls.ca_file), ("ssl.certificate.location", cert), ("ssl.key.location", key)]
        {
            file.map(|file| client.set(property, file.to_string_lossy()));
        }
        if tls.is_insecure {
            client
                .set("enable.ssl.certificate.verification", "false")
                .set("ssl.endpoint.identification.algorithm", "none");
        }
    }
    Ok(())
}

/// Kafka's own documents write these in capitals, and librdkafka's do not.
fn either_case(node: &Node, what: &str, names: &[&'static str]) -> Result<&'static str, Problem> {
    let text = node.text()?;
    let found = names.iter().copied().find(|name| name.eq_ignore_ascii_case(text));
    found.map_or_else(|| node.choice(what, &names.iter().map(|name| (*name, *name)).collect::<Vec<_>>()), Ok)
}
