//! One open connection to JetStream.

use std::error::Error;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::consumer::{AckPolicy, Config, DeliverPolicy, Info};
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::jetstream::{self, ErrorCode};
use foldhash::quality::FixedState;
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::api::Api;
use super::seat::PullSeat;
use super::streams::{self, Streams};
use crate::driver::nats::{self, NatsConnection, headers_of};
use crate::driver::{Ack, Cause, Connection, Failure, Inbox, Outgoing, Seat, Usage};

/// After this long without a member, the server removes a consumer that a killed run has left.
const ABANDONED: Duration = Duration::from_hours(1);
const ABANDONED_BY_ONE: Duration = Duration::from_secs(10);

pub struct JetStreamConnection {
    nats: NatsConnection,
    shared: Rc<Shared>,
}

struct Shared {
    api: Api,
    streams: Arc<Streams>,
}

/// A consumer of its own, which pushes what is published from now on and wants no acknowledgement.
pub struct Subscription {
    deliveries: nats::Subscription,
    _consumer: DropGuard,
}

impl JetStreamConnection {
    pub(super) fn new(nats: NatsConnection, streams: Arc<Streams>) -> Self {
        Self { shared: Rc::new(Shared { api: Api::new(&nats), streams }), nats }
    }
}

impl Shared {
    async fn make_consumer(&self, stream: &str, name: &str, config: Config) -> Result<(), Failure> {
        let body = json!({ "stream_name": stream, "config": Config { name: Some(name.to_owned()), ..config } });
        let filter = body["config"]["filter_subject"].as_str().unwrap_or_default();
        let made: Option<Info> = self.api.call(format!("CONSUMER.CREATE.{stream}.{name}.{filter}"), &body).await?;
        made.map(drop).ok_or_else(|| {
            self.streams.doubt();
            self.streams.homeless(filter)
        })
    }

    async fn consumer(&self, stream: &str, name: &str) -> Result<Option<Info>, Failure> {
        self.api.call(format!("CONSUMER.INFO.{stream}.{name}"), &json!({})).await
    }

    /// A consumer has one subject, so a group of the run's own has a consumer for each.
    fn consumer_name(&self, subject: &str, group: &str) -> String {
        if self.streams.names_its_group {
            group.to_owned()
        } else {
            format!("{group}-{:x}", FixedState::default().hash_one(subject))
        }
    }

    #[cold]
    fn explain(&self, error: &PublishError, subject: &str) -> Failure {
        let refusal = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
        match (error.kind(), refusal) {
            (PublishErrorKind::StreamNotFound, _) => {
                self.streams.doubt();
                self.streams.homeless(subject)
            }
            (_, Some(refusal)) if refusal.error_code() == ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM => {
                Failure::new(Cause::TooLarge, self.api.refused(refusal).message())
            }
            (_, Some(refusal)) => self.api.refused(refusal),
            _ => self.api.status.ensure_open().err().unwrap_or_else(|| self.api.refused(error)),
        }
    }
}

impl Connection for JetStreamConnection {
    type Subject = Subject;
    type Subscription = Subscription;

    async fn subscribe(&self, subject: &Subject, _: Option<&str>, inbox: &Inbox) -> Result<Subscription, Failure> {
        let Shared { api, streams } = &*self.shared;
        let (stream, deliver_to) = (streams.readable(api, subject, false).await?, self.nats.client.new_inbox());
        let deliveries = self.nats.subscribe(&deliver_to.as_str().into(), None, inbox).await?;
        let (name, ended) = (format!("perfscale-{}-{:x}", streams.run_id, fastrand::u64(..)), CancellationToken::new());
        let subscription = Subscription { deliveries, _consumer: ended.clone().drop_guard() };
        let (remover, removal) = (api.clone(), format!("CONSUMER.DELETE.{}.{name}", stream.name));
        tokio::task::spawn_local(async move {
            ended.cancelled().await;
            tokio::time::timeout(ABANDONED_BY_ONE, remover.delete(removal)).await.ok();
        });
        let config = Config {
            deliver_subject: Some(deliver_to),
            filter_subject: subject.to_string(),
            deliver_policy: DeliverPolicy::New,
            ack_policy: AckPolicy::None,
            inactive_threshold: ABANDONED_BY_ONE,
            memory_storage: true,
            ..Config::default()
        };
        self.shared.make_consumer(&stream.name, &name, config).await.map(|()| subscription)
    }

    async fn leave(&self, subscription: Subscription) -> Result<(), Failure> {
        self.nats.leave(subscription.deliveries).await
    }

    async fn join(&self, subject: &Subject, group: &str) -> Result<Box<dyn Seat>, Failure> {
        let (Shared { api, streams }, name) = (&*self.shared, self.shared.consumer_name(subject, group));
        let stream = streams.readable(api, subject, true).await?;
        // One that is there is used as it is: making it again would change its settings.
        if self.shared.consumer(&stream.name, &name).await?.is_none() {
            // Newer servers let a work queue be read only from its start, which is harmless if it is empty.
            let is_empty_queue = stream.retention == RetentionPolicy::WorkQueue
                && streams::info(api, &stream.name).await?.is_some_and(|info| info.state.messages == 0);
            let config = Config {
                durable_name: Some(name.clone()),
                filter_subject: subject.to_string(),
                deliver_policy: if is_empty_queue { DeliverPolicy::All } else { DeliverPolicy::New },
                ack_policy: AckPolicy::Explicit,
                max_ack_pending: -1,
                max_waiting: 1 << 20,
                inactive_threshold: if streams.names_its_group { Duration::ZERO } else { ABANDONED },
                ..Config::default()
            };
            if streams.names_its_group {
                streams.footprint.leave(format!("the consumer {name}"));
            }
            self.shared.make_consumer(&stream.name, &name, config).await?;
        }
        Ok(Box::new(PullSeat::take(api.clone(), &stream.name, &name).await?))
    }

    async fn pending(&self, subject: &Subject, group: &str) -> Result<u64, Failure> {
        let stream = self.shared.streams.holding(&self.shared.api, subject).await?;
        let consumer = self.shared.consumer(&stream.name, &self.shared.consumer_name(subject, group)).await?;
        Ok(consumer.map_or(0, |consumer| consumer.num_pending))
    }

    async fn publish(&self, subject: &Subject, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        let (shared, subject, bytes) = (self.shared.clone(), subject.clone(), message.payload.as_slice().len());
        shared.api.status.ensure_open()?;
        shared.streams.restore(&shared.api).await?;
        let (mark, bare) =
            (shared.api.status.mark(), PublishMessage::build().payload(message.payload.to_short_lived()));
        let whole = headers_of(&message).into_iter().fold(bare, PublishMessage::headers);
        let ack =
            shared.api.context.send_publish(subject.clone(), whole).await.map_err(|error| match error.kind() {
                PublishErrorKind::MaxPayloadExceeded => self.nats.too_large(bytes),
                _ => shared.api.status.loss(),
            })?;
        Ok(Some(Box::pin(async move {
            let verdict = shared.api.unless_refused(mark, &subject, ack.into_future()).await?;
            verdict.map(drop).map_err(|error| shared.explain(&error, &subject))
        })))
    }

    async fn confirm(&self, _: Option<(&Subject, Usage)>) -> Result<(), Failure> {
        self.nats.confirm(None).await
    }

    async fn version(&self) -> Option<String> {
        self.nats.version().await
    }

    async fn lost(&self) -> Failure {
        let failure = self.nats.lost().await;
        self.shared.streams.doubt();
        failure
    }
}
