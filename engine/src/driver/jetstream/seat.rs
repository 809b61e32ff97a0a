//! One member of a pull consumer.

use std::cell::Cell;
use std::time::Duration;

use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{Client, StatusCode, Subject, Subscriber};
use futures_util::{FutureExt, StreamExt};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout, timeout_at};

use super::api::Api;
use crate::driver::nats::into_message;
use crate::driver::{Bytes, Cause, Failure, Fetch, LocalBoxFuture, Receipt, Seat, Time};

const PULL_LASTS: Duration = Duration::from_millis(500);
/// How late the end of a pull may be, besides two round trips, before we ask after it.
const LEEWAY: Duration = Duration::from_millis(50);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// The client's own streams of messages pull ahead of their reader, and discard what is on its way when dropped.
pub struct PullSeat {
    api: Api,
    client: Client,
    consumer: PullConsumer,
    pulls_from: String,
    info_at: String,
    /// Each pull adds its number.
    inbox: String,
    pulls: Cell<u64>,
    round_trip: Cell<Duration>,
    deliveries: Mutex<Subscriber>,
}

impl PullSeat {
    pub async fn take(api: Api, stream: &str, name: &str) -> Result<Self, Failure> {
        let (client, info_at) = (api.context.client(), format!("CONSUMER.INFO.{stream}.{name}"));
        let about = format!("$JS.API.{info_at}");
        let consumer =
            api.unless_refused(api.status.mark(), &about, api.context.get_consumer_from_stream(name, stream)).await?;
        let consumer = consumer.map_err(|error| api.refused(&format!("cannot pull from `{name}`: {error}")))?;
        let inbox = client.new_inbox();
        let deliveries = client.subscribe(format!("{inbox}.*")).await.map_err(|_| api.status.loss())?.into();
        let pulls_from = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{name}");
        let (pulls, round_trip) = Default::default();
        Ok(Self { api, client, consumer, pulls_from, info_at, inbox, pulls, round_trip, deliveries })
    }

    async fn pull(&self, Fetch { most, waits, deliver }: Fetch<'_>) -> Result<(), Failure> {
        let (mut deliveries, status) = (self.deliveries.lock().await, &self.api.status);
        let pull = BatchConfig {
            batch: most,
            expires: waits.then_some(PULL_LASTS),
            no_wait: !waits,
            ..BatchConfig::default()
        };
        let reply_to = Subject::from(format!("{}.{}", self.inbox, self.pulls.replace(self.pulls.get() + 1)));
        self.consumer.request_batch(pull, reply_to.clone()).await.map_err(|_| status.loss())?;
        let (due, mut wanted) = (Instant::now() + PULL_LASTS + LEEWAY + 2 * self.round_trip.get(), most);
        while wanted > 0 {
            let next = match timeout_at(due, deliveries.next()).await {
                Ok(next) => next,
                // nats-server 2.9 drops an expired pull without a word, if a message finds it before the timer does.
                Err(_) => match self.catch_up().await.map(|()| unconstrained(deliveries.next()).now_or_never())? {
                    Some(next) => next,
                    None => break,
                },
            };
            let message = Message { message: next.ok_or_else(|| status.loss())?, context: self.api.context.clone() };
            match (message.status, message.description.as_deref()) {
                (None | Some(StatusCode::OK), _) => {
                    let position = message.info().ok().map(|info| info.stream_sequence);
                    let token = Bytes::copy_from_slice(message.reply.as_deref().unwrap_or_default().as_bytes());
                    deliver(into_message(message.message, Time::now()), Receipt { token, position });
                    wanted -= 1;
                }
                _ if message.subject != reply_to => {}
                (Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND), _) | (_, Some("Leadership Change")) => break,
                (Some(code), why) => {
                    return Err(self.api.refused(&format!("a pull got {code} {}", why.unwrap_or_default())));
                }
            }
        }
        Ok(())
    }

    /// Returns once what the consumer had sent has arrived.
    async fn catch_up(&self) -> Result<(), Failure> {
        let (asked, label, nothing) = (Instant::now(), &self.api.status.label, json!({}));
        let answer = timeout(LONGEST_SILENCE, self.api.call::<IgnoredAny>(self.info_at.clone(), &nothing)).await;
        let answer =
            answer.map_err(|_| Failure::new(Cause::Unresponsive, format!("{label} gave no answer to a pull")))?;
        self.round_trip.set(asked.elapsed().min(PULL_LASTS));
        answer?.map(drop).ok_or_else(|| self.api.refused(&"the group's consumer has been deleted"))
    }
}

impl Seat for PullSeat {
    fn fetch<'a>(&'a self, fetch: Fetch<'a>) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(
            async move { self.api.unless_refused(self.api.status.mark(), &self.pulls_from, self.pull(fetch)).await? },
        )
    }

    fn acknowledge<'a>(&'a self, tokens: &'a [Bytes]) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            for subject in tokens.iter().filter_map(|token| Subject::from_utf8(token.clone()).ok()) {
                self.client.publish(subject, Bytes::new()).await.map_err(|_| self.api.status.loss())?;
            }
            Ok(())
        })
    }

    /// A client that is dropped discards what it has not yet written.
    fn vacate(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async { drop(timeout(LONGEST_SILENCE, self.client.flush()).await) })
    }
}
