//! A member of a consumer group.
//!
//! A group of the run's own commits nothing: its members pass their positions on within the process. So it is exact
//! across rebalances, and the broker has nothing to remember once they have left.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, StreamConsumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::Message as _;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::consumer;
use super::hub::{Client, Hub, PATIENCE};
use super::topics::{self, Offsets};
use crate::driver::{Bytes, Failure, Fetch, LocalBoxFuture, Message, Portion, Receipt, Seat};

const FETCH_LASTS: Duration = Duration::from_millis(250);

/// The next offset that no member in this process has been given.
pub type Positions = Mutex<Offsets>;

pub struct GroupSeat {
    hub: Arc<Hub>,
    consumer: Client<StreamConsumer<Dealer>>,
    /// What came while it was joining.
    first: Cell<Option<(Message, Receipt)>>,
}

/// Takes the partitions that the member is dealt.
struct Dealer {
    topic: String,
    positions: Arc<Positions>,
    is_shared: bool,
    portion: Mutex<Portion>,
}

impl ClientContext for Dealer {}

impl ConsumerContext for Dealer {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, dealt: &mut TopicPartitionList) {
        let taken = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && self.take(consumer, dealt).is_ok();
        *self.portion.lock() = match taken {
            true if dealt.count() == 0 => Portion::None,
            true => Portion::Some,
            false => {
                consumer.unassign().ok();
                Portion::Unsettled
            }
        };
    }
}

impl Dealer {
    fn take(&self, consumer: &BaseConsumer<Self>, dealt: &TopicPartitionList) -> KafkaResult<()> {
        if self.is_shared && dealt.count() > 0 {
            catch_up(&self.positions, &consumer.committed_offsets(dealt.clone(), PATIENCE)?);
        }
        let positions = self.positions.lock().clone();
        // A partition that was added during the run is all new.
        let start =
            |partition| (partition, positions.get(&partition).map_or(Offset::Beginning, |at| Offset::Offset(*at)));
        consumer.assign(&topics::list(&self.topic, dealt.elements().iter().map(|it| start(it.partition())))?)
    }
}

/// Takes in what other processes have handled.
fn catch_up(positions: &Positions, committed: &TopicPartitionList) {
    let mut positions = positions.lock();
    for (partition, offset) in topics::known(committed) {
        positions.entry(partition).and_modify(|position| *position = offset.max(*position));
    }
}

async fn committed(
    hub: &Arc<Hub>,
    topic: &str,
    group: &str,
    partitions: &Offsets,
) -> Result<TopicPartitionList, Failure> {
    let wanted = topics::list(topic, partitions.keys().map(|partition| (*partition, Offset::Invalid)));
    let auditor = hub.auditor(group)?;
    hub.ask(move |_| auditor.committed_offsets(wanted?, PATIENCE)).await
}

impl GroupSeat {
    pub async fn take(hub: Arc<Hub>, topic: &str, group: &str) -> Result<Self, Failure> {
        let (config, mut start) = (&hub.config, consumer::starting_offsets(&hub, topic, None).await?);
        let mut properties = config.consumer.clone();
        properties.set("group.id", group);
        if config.is_shared {
            properties.set("enable.auto.commit", "true").set("auto.commit.interval.ms", "200");
            start.extend(topics::known(&committed(&hub, topic, group, &start).await?));
        }
        let positions = config
            .positions
            .lock()
            .entry((group.into(), topic.into()))
            .or_insert_with(|| Arc::new(start.into()))
            .clone();
        let dealer = Dealer {
            topic: topic.to_owned(),
            positions,
            is_shared: config.is_shared,
            portion: Portion::Unsettled.into(),
        };
        let seat = Self { consumer: Client::new(config, &properties, dealer)?, hub, first: None.into() };
        seat.consumer.subscribe(&[topic]).map_err(|error| seat.hub.ear.explain(&error))?;
        while seat.portion() == Portion::Unsettled {
            if let Ok(first) =
                tokio::time::timeout(Duration::from_millis(20), seat.hub.health().guard(seat.next())).await
            {
                seat.first.set(Some(first?));
                break;
            }
        }
        Ok(seat)
    }

    async fn next(&self) -> Result<(Message, Receipt), Failure> {
        let record = consumer::next(&self.hub, &self.consumer, true).await?;
        self.consumer.context().positions.lock().insert(record.partition(), record.offset() + 1);
        let token = [&record.partition().to_be_bytes()[..], &record.offset().to_be_bytes()].concat().into();
        Ok((consumer::message(&record), Receipt { token, position: None }))
    }
}

impl Seat for GroupSeat {
    /// The client has fetched ahead, so this takes what it has.
    fn fetch<'a>(&'a self, Fetch { most, deliver, .. }: Fetch<'a>) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let first = match self.first.take() {
                Some(first) => Some(Ok(first)),
                None => tokio::time::timeout(FETCH_LASTS, self.next()).await.ok(),
            };
            let all = first.into_iter().chain(std::iter::from_fn(|| self.next().now_or_never()));
            all.take(most).try_for_each(|next| next.map(|(message, receipt)| deliver(message, receipt)))?;
            tokio::task::coop::consume_budget().await;
            Ok(())
        })
    }

    fn acknowledge<'a>(&'a self, tokens: &'a [Bytes]) -> LocalBoxFuture<'a, Result<(), Failure>> {
        let dealer = self.consumer.context();
        let places =
            tokens.iter().filter(|_| dealer.is_shared).filter_map(|token| token.first_chunk().zip(token.last_chunk()));
        for (partition, offset) in places {
            // This fails only for a partition that has gone to another member.
            self.consumer.store_offset(&dealer.topic, i32::from_be_bytes(*partition), i64::from_be_bytes(*offset)).ok();
        }
        Box::pin(std::future::ready(Ok(())))
    }

    fn portion(&self) -> Portion {
        *self.consumer.context().portion.lock()
    }

    /// Closing the client commits, and leaves.
    fn vacate(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }
}

pub async fn pending(hub: &Arc<Hub>, topic: &str, group: &str) -> Result<u64, Failure> {
    let Some(positions) = hub.config.positions.lock().get(&(group.into(), topic.into())).cloned() else { return Ok(0) };
    let name = topic.to_owned();
    let ends = hub.ask(move |hub| topics::offsets(&*hub.observer, &name, Offset::End)).await?;
    if hub.config.is_shared {
        catch_up(&positions, &committed(hub, topic, group, &ends).await?);
    }
    let positions = positions.lock();
    Ok(ends.iter().map(|(partition, end)| (end - positions.get(partition).unwrap_or(&0)).max(0) as u64).sum())
}
