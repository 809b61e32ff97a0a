//! Topics: whether they are there, where they end, and making and removing the run's own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::{self, DefaultClientContext};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::hub::{Client, Hub, PATIENCE};
use crate::driver::{Cause, Failure};

/// By partition.
pub type Offsets = BTreeMap<i32, i64>;

/// Empty if it is not there, or not ready.
fn partitions<C: ClientContext>(client: &client::Client<C>, topic: &str) -> KafkaResult<Vec<i32>> {
    let metadata = client.fetch_metadata(Some(topic), PATIENCE)?;
    let Some(found) = metadata.topics().first() else { return Ok(Vec::new()) };
    match found.error().map(Code::from) {
        None => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
        Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable) => Ok(Vec::new()),
        Some(code) => Err(KafkaError::MetadataFetch(code)),
    }
}

pub async fn ensure(hub: &Arc<Hub>, topic: &str) -> Result<(), Failure> {
    let is_there = async || {
        let topic = topic.to_owned();
        hub.ask(move |hub| partitions(hub.producer.client(), &topic)).await.map(|partitions| !partitions.is_empty())
    };
    let footprint = &hub.config.topics;
    if is_there().await? {
        return footprint.note(topic, false);
    }
    let Some(count) = hub.config.partitions_to_create else {
        return Err(Failure::new(
            Cause::Denied,
            format!("there is no topic `{topic}`: make it, or set `options.create_topic: true`"),
        ));
    };
    let was_ours = footprint.is_ours(topic);
    footprint.note(topic, true)?;
    // The broker's own default for the replicas.
    let made = admin(hub)?.create_topics([&NewTopic::new(topic, count, TopicReplication::Fixed(-1))], &options()).await;
    match first_error(made) {
        None => {}
        Some(KafkaError::AdminOp(Code::TopicAlreadyExists)) if was_ours => {}
        Some(error) => {
            let is_unanswered = error.rdkafka_error_code() == Some(Code::OperationTimedOut);
            if !is_unanswered {
                footprint.disown(topic);
            }
            if error != KafkaError::AdminOp(Code::TopicAlreadyExists) {
                return Err(hub.ear.explain(&error));
            }
        }
    }
    while !is_there().await? {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

pub async fn remove_ours(hub: &Arc<Hub>) -> Result<(), Failure> {
    let all = hub.config.topics.all();
    let ours: Vec<_> = all.iter().filter(|(_, is_ours)| *is_ours).map(|(topic, _)| topic.as_str()).collect();
    if hub.config.is_shared {
        ours.iter().for_each(|topic| hub.config.topics.leave(format!("the topic {topic}")));
        return Ok(());
    }
    let mut removed = admin(hub)?.delete_topics(&ours, &options()).await;
    removed.iter_mut().for_each(|each| each.retain(|it| !matches!(it, Err((_, Code::UnknownTopicOrPartition)))));
    first_error(removed).map_or(Ok(()), |error| Err(hub.ear.explain(&error)))
}

fn admin(hub: &Hub) -> Result<Client<AdminClient<DefaultClientContext>>, Failure> {
    Client::new(&hub.config, &hub.config.client, DefaultClientContext)
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE / 2))
}

fn first_error(outcome: KafkaResult<Vec<Result<String, (String, Code)>>>) -> Option<KafkaError> {
    outcome.map_or_else(Some, |each| each.into_iter().find_map(Result::err).map(|(_, code)| KafkaError::AdminOp(code)))
}

/// Where each partition has its `edge`: the beginning or the end. This blocks.
pub fn offsets(consumer: &impl Consumer, topic: &str, edge: Offset) -> KafkaResult<Offsets> {
    let wanted = list(topic, partitions(consumer.client(), topic)?.into_iter().map(|partition| (partition, edge)))?;
    if wanted.count() == 0 {
        return Ok(Offsets::new());
    }
    let found = consumer.offsets_for_times(wanted, PATIENCE)?;
    found.elements().iter().try_for_each(|partition| partition.error())?;
    Ok(known(&found))
}

pub fn list(topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    offsets.into_iter().try_for_each(|(partition, offset)| list.add_partition_offset(topic, partition, offset))?;
    Ok(list)
}

pub fn known(list: &TopicPartitionList) -> Offsets {
    let known = |it: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| match it.offset() {
        Offset::Offset(offset) => Some((it.partition(), offset)),
        _ => None,
    };
    list.elements().iter().filter_map(known).collect()
}
