//! NATS JetStream: streams, with an acknowledgement for each publish and pull consumers as groups.

mod api;
mod connection;
mod cover;
mod seat;
mod streams;

use std::sync::Arc;

use api::Api;
use async_nats::Subject;
use connection::JetStreamConnection;
use streams::Streams;

use super::{BATCH, Driver, Failure, Feature, Key, Lifetime, Nats, Problem, Settings, Support, Usage, Use};
use crate::spec::{joined, keys};

const OWN_OPTIONS: &[Key] = keys! {
    "stream": Text, "The stream's name (the one that holds the subject)";
    "create_stream": Flag, "Make a stream if none holds the subject";
    "storage": Choice(&Form::names(&streams::STORAGES)), "Where a stream that is made keeps its messages (file)";
    ..BATCH,
};

#[derive(Debug)]
pub struct JetStream {
    nats: Nats,
    streams: Arc<Streams>,
}

impl Driver for JetStream {
    const NAME: &str = "jetstream";
    const OPTIONS: &[Key] = joined!(OWN_OPTIONS, Nats::OPTIONS);
    const ACKS: bool = true;
    const WILDCARDS: &[char] = Nats::WILDCARDS;

    type Subject = Subject;
    type Connection = JetStreamConnection;

    fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        Ok(Self { nats: Nats::new(settings)?, streams: Streams::new(settings)?.into() })
    }

    fn label(&self) -> &str {
        self.nats.label()
    }

    fn secrets(&self) -> Vec<&str> {
        self.nats.secrets()
    }

    fn supports(&self, feature: Feature) -> Support {
        matches!(feature, Feature::Headers | Feature::Groups | Feature::PullGroups).into()
    }

    fn subject(&self, text: &str, usage: Usage) -> Result<Subject, String> {
        self.nats.subject(text, usage)
    }

    fn matches(pattern: &str, subject: &str) -> bool {
        Nats::matches(pattern, subject)
    }

    async fn set_up(&self, uses: &[Use]) -> Result<(), Failure> {
        self.streams.set_up(&Api::new(&self.nats.connect(Lifetime::OneExchange).await?), uses).await
    }

    async fn connect(&self, lifetime: Lifetime) -> Result<JetStreamConnection, Failure> {
        let nats = self.nats.connect(lifetime).await.inspect_err(|_| self.streams.doubt())?;
        Ok(JetStreamConnection::new(nats, self.streams.clone()))
    }

    async fn clean_up(&self) -> Result<(), Failure> {
        if self.streams.footprint.all().is_empty() {
            return Ok(());
        }
        self.streams.clean_up(&Api::new(&self.nats.connect(Lifetime::OneExchange).await?)).await
    }

    fn is_cluster(&self) -> bool {
        self.nats.is_cluster()
    }

    fn notes(&self) -> Vec<String> {
        self.streams.footprint.notes(self.label())
    }
}
