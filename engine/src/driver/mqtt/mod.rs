//! MQTT 3.1.1 and 5, through rumqttc.

mod client;
mod connection;
mod session;
mod topic;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use client::Publication;
use connection::MqttConnection;
use futures_util::{StreamExt, TryStreamExt, stream};
use session::Session;

use super::{
    Driver, Failure, Feature, Footprint, GROUP_ID, Health, Key, Lifetime, Node, Problem, Settings, Support, Usage,
};
use crate::net::{Endpoint, Scheme, Server, Tls};
use crate::spec::keys;

const VERSIONS: [(&str, bool); 3] = [("3.1.1", false), ("5", true), ("5.0", true)];
const SCHEME: Scheme = Scheme { plain: ("mqtt", 1883), secure: ("mqtts", 8883) };

#[derive(Debug)]
pub struct Mqtt(Arc<Config>);

#[derive(Debug)]
struct Config {
    server: Server,
    is_v5: bool,
    qos: u8,
    keep_alive_secs: u16,
    retains: bool,
    is_shared: bool,
    /// Equal client ids would evict each other.
    id_prefix: String,
    sessions: AtomicU64,
    /// The topics on which this run has left a retained message.
    retained: Footprint,
}

impl Config {
    fn next_client_id(&self) -> String {
        format!("{}{:x}", self.id_prefix, self.sessions.fetch_add(1, Relaxed))
    }
}

impl Driver for Mqtt {
    const NAME: &str = "mqtt";
    const OPTIONS: &[Key] = keys! {
        "qos": UpTo(2), "0, 1 or 2 (0)";
        "version": Choice(&Form::names(&VERSIONS)), "Of the protocol (3.1.1)";
        "client_id": Text, "The start of each connection's id";
        "keep_alive_secs": UpTo(65_535), "Between pings (10)";
        "retain": Flag, "Publish retained messages, and clear them at the end";
        ..Tls::KEY, ..GROUP_ID,
    };
    const ACKS: bool = true;
    const WILDCARDS: &[char] = &['+', '#'];

    type Subject = Rc<str>;
    type Connection = MqttConnection;

    fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        let endpoint = settings.url(SCHEME, |text, scheme| Endpoint::parse(text, scheme)?.without_path())?;
        let one_level = |name: &Node| match name.text()? {
            text if text.contains(['/', '+', '#']) => Err(name.problem("a group's name on MQTT has none of `/ + #`")),
            _ => Ok(()),
        };
        settings.read("group_id", one_level)?;
        // Without `client_id` it is 23 letters and digits at most, which is all that a broker must accept.
        let own = settings.read("client_id", Node::text)?.map_or_else(|| "ps".to_owned(), |id| format!("{id}-"));
        Ok(Self(Arc::new(Config {
            server: settings.server(endpoint, SCHEME)?,
            is_v5: settings.read("version", |version| version.choice("version", &VERSIONS))? == Some(true),
            qos: settings.read("qos", |qos| qos.integer(0..=2))?.unwrap_or(0) as u8,
            keep_alive_secs: settings.read("keep_alive_secs", |secs| secs.integer(0..=65_535))?.unwrap_or(10) as u16,
            retains: settings.flag("retain")?,
            is_shared: settings.is_shared(),
            id_prefix: format!("{own}{:013x}", fastrand::u64(..1 << 52)),
            sessions: 0.into(),
            retained: Footprint::default(),
        })))
    }

    fn label(&self) -> &str {
        self.0.server.label()
    }

    fn secrets(&self) -> Vec<&str> {
        Vec::from_iter(self.0.server.endpoint.credentials.secret())
    }

    fn supports(&self, feature: Feature) -> Support {
        match feature {
            Feature::Headers if !self.0.is_v5 => Support::OnlyIf("`options.version: 5`"),
            _ => matches!(feature, Feature::Headers | Feature::Groups).into(),
        }
    }

    fn subject(&self, text: &str, usage: Usage) -> Result<Rc<str>, String> {
        topic::check(text, usage).map(|()| text.into())
    }

    fn matches(pattern: &str, subject: &str) -> bool {
        topic::matches(pattern, subject)
    }

    async fn connect(&self, _: Lifetime) -> Result<MqttConnection, Failure> {
        Ok(MqttConnection::new(Session::open(&self.0, Health::default()).await?, self.0.clone()))
    }

    /// An empty retained message removes the one before it.
    async fn clean_up(&self) -> Result<(), Failure> {
        let topics = self.0.retained.all();
        if topics.is_empty() {
            return Ok(());
        }
        let session = Session::open(&self.0, Health::default()).await?;
        let remove = async |topic: String| {
            session.publish(Publication { topic: &topic, retains: true, ..Publication::default() }).await?.await
        };
        stream::iter(topics).map(|(topic, _)| remove(topic)).buffered(100).try_collect::<()>().await?;
        session.round_trip().await
    }

    fn acks_blindly(&self) -> bool {
        self.0.qos == 0
    }

    fn blind_spot(&self) -> Option<&'static str> {
        Some(if self.0.is_v5 && self.0.qos > 0 {
            "a broker may accept a subscription that its permissions deny"
        } else {
            "a broker says that it has denied `subject` only with `options: {version: 5, qos: 1}`"
        })
    }
}
