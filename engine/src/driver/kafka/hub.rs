//! The clients that a run's VUs share, until the brokers are lost.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, DefaultConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{Producer, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use tokio_util::task::TaskTracker;

use super::config::Config;
use super::trouble::Ear;
use crate::driver::{Cause, Failure, Health, Time};

/// A little less than the step gives us, so that we can say why.
pub const PATIENCE: Duration = Duration::from_secs(4);

pub struct Hub {
    pub config: Arc<Config>,
    pub ear: Ear,
    pub producer: Client<ThreadedProducer<Ear>>,
    /// Asks for offsets, and reads nothing.
    pub observer: Client<BaseConsumer>,
    /// By group. A client can ask only what its own has committed.
    auditors: Mutex<HashMap<String, Arc<Client<BaseConsumer>>>>,
    answered_at: tokio::sync::Mutex<Time>,
}

impl Hub {
    pub fn new(config: Arc<Config>) -> Result<Self, Failure> {
        // Or OpenSSL would free its state when the process exits, under a client that is still closing.
        openssl_sys::init();
        let ear = Ear::new(&config.label);
        let producer = Client::new(&config, &config.producer, ear.clone())?;
        let observer = Client::new(&config, &config.consumer, DefaultConsumerContext)?;
        Ok(Self { observer, auditors: Mutex::default(), answered_at: Time(0).into(), config, ear, producer })
    }

    pub fn auditor(&self, group: &str) -> Result<Arc<Client<BaseConsumer>>, Failure> {
        Ok(match self.auditors.lock().entry(group.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                let mut properties = self.config.consumer.clone();
                let auditor: Client<BaseConsumer> =
                    Client::new(&self.config, properties.set("group.id", group), DefaultConsumerContext)?;
                slot.insert(auditor.into()).clone()
            }
        })
    }

    pub fn health(&self) -> &Health {
        &self.ear.health
    }

    /// Makes one of the client's calls that block.
    pub async fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Self) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T, Failure> {
        self.health().check()?;
        let hub = self.clone();
        let answer = tokio::task::spawn_blocking(move || call(&hub).map_err(|error| hub.ear.explain(&error)));
        self.health()
            .guard(async { answer.await.unwrap_or_else(|error| Err(self.health().lose(&self.config.label, error))) })
            .await
    }

    /// Asks about a topic, as asking about none lists them all. Whether it is there does not matter.
    async fn ping(self: &Arc<Self>) -> Result<(), Failure> {
        self.ask(|hub| hub.producer.client().fetch_metadata(Some("perfscale"), PATIENCE).map(drop)).await
    }

    /// One answer serves all who are waiting for it, as a ping takes a thread and any number of VUs may ask.
    pub async fn share_ping(self: &Arc<Self>) -> Result<(), Failure> {
        let (asked_at, mut answered_at) = (Time::now(), self.answered_at.lock().await);
        if *answered_at <= asked_at {
            self.ping().await?;
            *answered_at = Time::now();
        }
        Ok(())
    }

    pub async fn greet(self: &Arc<Self>) -> Result<(), Failure> {
        let has_greeted = &self.config.has_greeted;
        self.ping().await.map_err(|_| self.ear.why_unreachable(has_greeted.load(Relaxed)))?;
        has_greeted.store(true, Relaxed);
        Ok(())
    }
}

/// Closes on a thread of its own, because closing blocks.
pub struct Client<T: Send + 'static> {
    client: Option<T>,
    closing: TaskTracker,
}

impl<T: Send + 'static> Client<T> {
    pub fn new<C: ClientContext>(config: &Config, properties: &ClientConfig, context: C) -> Result<Self, Failure>
    where
        T: FromClientConfigAndContext<C>,
    {
        let unmade = |error| Failure::new(Cause::GeneratorLimit, format!("cannot start a Kafka client: {error}"));
        Ok(Self {
            client: Some(properties.create_with_context(context).map_err(unmade)?),
            closing: config.closing.clone(),
        })
    }
}

impl<T: Send + 'static> Deref for Client<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.client.as_ref().expect("it is taken only when dropped")
    }
}

impl<T: Send + 'static> Drop for Client<T> {
    fn drop(&mut self) {
        let closing = (self.client.take(), self.closing.token());
        // If no thread can be had, it closes here.
        std::thread::Builder::new().name("kafka-close".to_owned()).spawn(move || drop(closing)).ok();
    }
}
