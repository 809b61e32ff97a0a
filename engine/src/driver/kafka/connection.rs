//! A VU's share of the run's Kafka clients.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use tokio_util::task::AbortOnDropHandle;

use super::group::{self, GroupSeat};
use super::hub::Hub;
use super::report::Report;
use super::{consumer, topics};
use crate::driver::{Ack, Connection, Failure, Inbox, LastKnown, Outgoing, Seat, Usage};

pub struct KafkaConnection(Rc<Share>);

/// What each delivery report holds on to, so that threads do not share a reference count.
struct Share {
    hub: Arc<Hub>,
    last_topic: LastKnown,
}

impl KafkaConnection {
    pub(super) fn new(hub: Arc<Hub>) -> Self {
        Self(Rc::new(Share { hub, last_topic: LastKnown::default() }))
    }
}

impl Connection for KafkaConnection {
    type Subject = Rc<str>;
    type Subscription = AbortOnDropHandle<()>;

    async fn subscribe(&self, topic: &Rc<str>, _: Option<&str>, inbox: &Inbox) -> Result<Self::Subscription, Failure> {
        consumer::follow(self.0.hub.clone(), topic, inbox.clone()).await
    }

    async fn join(&self, topic: &Rc<str>, group: &str) -> Result<Box<dyn Seat>, Failure> {
        Ok(Box::new(GroupSeat::take(self.0.hub.clone(), topic, group).await?))
    }

    async fn pending(&self, topic: &Rc<str>, group: &str) -> Result<u64, Failure> {
        group::pending(&self.0.hub, topic, group).await
    }

    async fn publish(&self, topic: &Rc<str>, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        let Share { hub, last_topic } = &*self.0;
        if !last_topic.is_in(&hub.config.topics, topic) {
            Box::pin(topics::ensure(hub, topic)).await?;
        }
        let report = Arc::<Report>::default();
        let mut record =
            BaseRecord::<[u8], [u8], _>::with_opaque_to(topic, report.clone()).payload(message.payload.as_slice());
        record.key = message.envelope.and_then(|envelope| envelope.key.as_deref());
        record.headers = message.headers().fold(None, |all, (key, value)| {
            Some(all.unwrap_or_else(OwnedHeaders::new).insert(Header { key, value: Some(&*value) }))
        });
        loop {
            hub.health().check()?;
            match hub.producer.send(record) {
                Ok(()) => break,
                Err((error, unsent)) if error.rdkafka_error_code() == Some(Code::QueueFull) => record = unsent,
                Err((error, _)) => return Err(hub.ear.explain(&error)),
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let share = self.0.clone();
        Ok(Some(Box::pin(async move {
            // Under load most have come by the time that they are looked at.
            let verdict = match report.poll(None) {
                Poll::Ready(verdict) => verdict,
                Poll::Pending => {
                    Box::pin(share.hub.health().guard(poll_fn(|cx| report.poll(Some(cx)).map(Ok)))).await?
                }
            };
            verdict.map_err(|error| share.hub.ear.explain(&error))
        })))
    }

    /// A guess: the run's VUs share a queue of 100,000 messages, and asking how full it is would take its lock.
    fn has_room(&self) -> bool {
        true
    }

    async fn confirm(&self, _: Option<(&Rc<str>, Usage)>) -> Result<(), Failure> {
        self.0.hub.share_ping().await
    }

    async fn lost(&self) -> Failure {
        self.0.hub.health().lost().await
    }
}
