//! Kafka, through librdkafka.
//!
//! A client has threads of its own and is slow to open and to close. So a run has one producer for all its VUs,
//! whatever their `scope`, and a consumer for each subscription.

mod config;
mod connection;
mod consumer;
mod group;
mod hub;
mod report;
mod topics;
mod trouble;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use config::Config;
use connection::KafkaConnection;
use hub::Hub;
use tokio::sync::Mutex;

use super::{Driver, Failure, Feature, Key, Lifetime, Problem, Settings, Support, Usage, Use};

pub struct Kafka {
    config: Arc<Config>,
    hub: Mutex<Option<Arc<Hub>>>,
}

impl Kafka {
    /// The one in use if it still answers, or else a new one.
    async fn hub(&self) -> Result<Arc<Hub>, Failure> {
        let hub = match &mut *self.hub.lock().await {
            Some(hub) if hub.health().check().is_ok() => hub.clone(),
            slot => slot.insert(Hub::new(self.config.clone())?.into()).clone(),
        };
        hub.greet().await.map(|()| hub)
    }
}

impl Driver for Kafka {
    const NAME: &str = "kafka";
    const OPTIONS: &[Key] = config::OPTIONS;
    const ACKS: bool = true;
    /// Each member must notice the newcomer and join again, and one that has died must first time out.
    const TIME_TO_JOIN: Duration = Duration::from_mins(1);

    type Subject = Rc<str>;
    type Connection = KafkaConnection;

    fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        Ok(Self { config: Config::read(settings)?.into(), hub: Mutex::default() })
    }

    fn label(&self) -> &str {
        &self.config.label
    }

    fn secrets(&self) -> Vec<&str> {
        Vec::from_iter(self.config.client.get("sasl.password"))
    }

    fn supports(&self, feature: Feature) -> Support {
        matches!(feature, Feature::Headers | Feature::Keys | Feature::Groups | Feature::PullGroups).into()
    }

    fn subject(&self, text: &str, _: Usage) -> Result<Rc<str>, String> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_plain && (1..=249).contains(&text.len()) && !matches!(text, "." | "..") {
            return Ok(text.into());
        }
        Err(format!("the topic `{text}` is not 1 to 249 of `a-z A-Z 0-9 . _ -`; Kafka has no wildcards"))
    }

    async fn set_up(&self, uses: &[Use]) -> Result<(), Failure> {
        let hub = self.hub().await?;
        // A subscriber that may not make its topic looks later, as the step that does may come after it.
        let is_due = |it: &&Use| it.usage == Usage::Publish || self.config.partitions_to_create.is_some();
        for topic in uses.iter().filter(is_due).filter_map(Use::fixed) {
            topics::ensure(&hub, topic).await?;
        }
        Ok(())
    }

    async fn connect(&self, _: Lifetime) -> Result<KafkaConnection, Failure> {
        self.hub().await.map(KafkaConnection::new)
    }

    async fn clean_up(&self) -> Result<(), Failure> {
        let has_made_topics = self.config.topics.all().iter().any(|(_, is_ours)| *is_ours);
        let removed =
            if has_made_topics { async { topics::remove_ours(&self.hub().await?).await }.await } else { Ok(()) };
        self.hub.lock().await.take();
        // Consumers leave their groups as they close.
        self.config.closing.close();
        tokio::time::timeout(Duration::from_secs(3), self.config.closing.wait()).await.ok();
        removed
    }

    fn acks_blindly(&self) -> bool {
        self.config.acks_blindly
    }

    fn is_cluster(&self) -> bool {
        true
    }

    fn notes(&self) -> Vec<String> {
        self.config.topics.notes(self.label())
    }
}
