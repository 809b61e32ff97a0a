//! Reading a topic.

use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::{Consumer, ConsumerContext, DefaultConsumerContext, StreamConsumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::{BorrowedMessage, Headers, Message as _};
use tokio::task::coop::consume_budget;
use tokio_util::task::AbortOnDropHandle;

use super::hub::{Client, Hub};
use super::topics::{self, Offsets};
use crate::driver::{Bytes, Failure, Inbox, Message, Stamp, Time};

/// Left to itself, a consumer looks for the end of a topic some time after it has subscribed, and misses what comes
/// meanwhile. So we look first. If the `reader` itself looks, it is then connected and can fetch at once.
pub async fn starting_offsets(
    hub: &Arc<Hub>,
    topic: &str,
    reader: Option<Arc<Client<StreamConsumer>>>,
) -> Result<Offsets, Failure> {
    if !hub.config.topics.knows(topic) {
        topics::ensure(hub, topic).await?;
    }
    let (topic, edge) = (topic.to_owned(), if hub.config.reads_from_start { Offset::Beginning } else { Offset::End });
    hub.ask(move |hub| match reader {
        Some(reader) => topics::offsets(&**reader, &topic, edge),
        None => topics::offsets(&*hub.observer, &topic, edge),
    })
    .await
}

/// Delivers every partition, in no group.
pub async fn follow(hub: Arc<Hub>, topic: &str, inbox: Inbox) -> Result<AbortOnDropHandle<()>, Failure> {
    let consumer = Arc::new(Client::<StreamConsumer>::new(&hub.config, &hub.config.consumer, DefaultConsumerContext)?);
    let offsets = starting_offsets(&hub, topic, Some(consumer.clone()))
        .await?
        .into_iter()
        .map(|(partition, at)| (partition, Offset::Offset(at)));
    topics::list(topic, offsets).and_then(|all| consumer.assign(&all)).map_err(|error| hub.ear.explain(&error))?;
    Ok(AbortOnDropHandle::new(tokio::task::spawn_local(async move {
        loop {
            match hub.health().guard(next(&hub, &consumer, false)).await {
                Ok(record) => inbox.push(message(&record)),
                Err(failure) => return inbox.fail(failure),
            }
            consume_budget().await;
        }
    })))
}

/// The client gets over most errors by itself.
pub async fn next<'a, C: ConsumerContext + 'static>(
    hub: &Hub,
    consumer: &'a StreamConsumer<C>,
    is_member: bool,
) -> Result<BorrowedMessage<'a>, Failure> {
    loop {
        match consumer.recv().await {
            Ok(record) => return Ok(record),
            Err(error) => match error.rdkafka_error_code() {
                Some(Code::TopicAuthorizationFailed) => return Err(hub.ear.explain(&error)),
                Some(
                    Code::GroupAuthorizationFailed | Code::InvalidSessionTimeout | Code::InconsistentGroupProtocol,
                ) if is_member => {
                    return Err(hub.ear.explain(&error));
                }
                _ => consume_budget().await,
            },
        }
    }
}

pub fn message(record: &BorrowedMessage<'_>) -> Message {
    let stamp =
        record.headers().and_then(|headers| Stamp::decode(headers.iter().find(|it| it.key == Stamp::HEADER)?.value?));
    Message::new(Bytes::copy_from_slice(record.payload().unwrap_or_default()), stamp, Time::now())
}
