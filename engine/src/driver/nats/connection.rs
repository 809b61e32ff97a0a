//! One open connection to a NATS server.

use std::cell::{Cell, RefCell};
use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_nats::client::PublishErrorKind;
use async_nats::client::traits::Publisher;
use async_nats::message::OutboundMessage;
use async_nats::{Client, HeaderMap, HeaderName, PublishError, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::sync::{OnceCell, oneshot};
use tokio::task::coop::unconstrained;
use tokio_util::task::AbortOnDropHandle;

use super::Account;
use super::barrier::{Answer, Barrier};
use super::status::Status;
use crate::driver::{Ack, Cause, Connection, Failure, Inbox, Mark, Message, Outgoing, Stamp, Time, Usage};
use crate::message::reply;

/// Nothing says when a subscription has reached the other servers of a cluster.
const TIME_TO_SPREAD: Duration = Duration::from_millis(100);

const fn stamp_header() -> HeaderName {
    HeaderName::from_static(Stamp::HEADER)
}

pub struct NatsConnection {
    pub client: Client,
    /// The cheaper way to publish while there is room. It could wake only one of the VUs that wait when there is none.
    sink: RefCell<Client>,
    /// Whether the sink holds a place in the queue, for the next message.
    has_place: Cell<bool>,
    pub status: Arc<Status>,
    barrier: OnceCell<Barrier>,
    account: Arc<Account>,
}

pub struct Subscription {
    status: Arc<Status>,
    key: usize,
    /// Tells the pump to have the server stop, and gives it a way to say when it has.
    leave: Option<oneshot::Sender<oneshot::Sender<()>>>,
    _pump: AbortOnDropHandle<()>,
}

impl NatsConnection {
    pub(super) fn new(client: Client, status: Arc<Status>, account: Arc<Account>) -> Self {
        Self { sink: client.clone().into(), has_place: false.into(), client, status, barrier: OnceCell::new(), account }
    }

    fn take_place(&self) -> bool {
        let mut sink = self.sink.borrow_mut();
        // The VU has its own rule for yielding. The runtime's would make for smaller writes.
        let place = unconstrained(poll_fn(|cx| sink.poll_ready_unpin(cx))).now_or_never();
        self.has_place.set(matches!(place, Some(Ok(()))));
        self.has_place.get()
    }

    #[cold]
    fn explain(&self, error: &PublishError, bytes: usize) -> Failure {
        if error.kind() == PublishErrorKind::MaxPayloadExceeded { self.too_large(bytes) } else { self.status.loss() }
    }

    pub fn too_large(&self, bytes: usize) -> Failure {
        let limit = self.client.max_payload();
        let stamp = if bytes <= limit { " with its stamp header, which `stamp: false` leaves out," } else { "" };
        Failure::new(
            Cause::TooLarge,
            format!("a message of {bytes} bytes{stamp} is over the broker's max_payload of {limit}"),
        )
    }

    async fn pass_barrier(&self) -> Result<Answer, Failure> {
        let open = || Barrier::open(&self.client, &self.status);
        if !self.account.without_inbox.was_needed() {
            match self.barrier.get_or_try_init(open).await?.pass(&self.client, &self.status).await? {
                Answer::InboxRefused => self.account.without_inbox.note_need(),
                answer => return Ok(answer),
            }
        }
        // A subscription is refused only once, so a barrier that ends in a refusal needs an inbox of its own.
        Box::pin(async { open().await?.pass(&self.client, &self.status).await }).await
    }
}

impl Connection for NatsConnection {
    type Subject = Subject;
    type Subscription = Subscription;

    async fn subscribe(&self, subject: &Subject, group: Option<&str>, inbox: &Inbox) -> Result<Subscription, Failure> {
        let subscriber = match group {
            Some(group) => self.client.queue_subscribe(subject.clone(), group.to_owned()).await,
            None => self.client.subscribe(subject.clone()).await,
        };
        let subscriber = subscriber.map_err(|_| self.status.loss())?;
        self.status.ensure_open()?;
        let takes_replies = subject.starts_with(&self.account.inbox_prefix) && subject.ends_with(".*");
        let (leave, told_to_leave) = oneshot::channel();
        let pump = AbortOnDropHandle::new(tokio::task::spawn_local(unconstrained(pump(
            subscriber,
            inbox.clone(),
            takes_replies,
            told_to_leave,
        ))));
        Ok(Subscription {
            status: self.status.clone(),
            key: self.status.watch(subject, inbox),
            leave: Some(leave),
            _pump: pump,
        })
    }

    async fn leave(&self, mut subscription: Subscription) -> Result<(), Failure> {
        let (done, is_queued) = oneshot::channel();
        subscription.leave.take().map(|leave| leave.send(done));
        is_queued.await.map_err(|_| self.status.loss())?;
        // The second is for a message that the server had picked this member for, but not yet queued, at the first.
        self.confirm(None).await?;
        self.confirm(None).await
    }

    #[inline(always)]
    fn publish(&self, subject: &Subject, message: Outgoing<'_>) -> impl Future<Output = Result<Option<Ack>, Failure>> {
        if let Err(lost) = self.status.ensure_open() {
            return Either::Left(ready(Err(lost)));
        }
        let has_room = self.has_room() && self.has_place.take();
        let reply = message.envelope.and_then(|envelope| envelope.reply_to.as_deref()).map(Subject::from);
        let (bytes, payload) = (message.payload.as_slice().len(), message.payload.to_short_lived());
        let message = OutboundMessage { subject: subject.clone(), payload, reply, headers: headers_of(&message) };
        let explained = move |sent: Result<(), _>| sent.map(|()| None).map_err(|error| self.explain(&error, bytes));
        if has_room {
            Either::Left(ready(explained(self.sink.borrow_mut().start_send_unpin(message))))
        } else {
            Either::Right(Box::pin(self.client.publish_message(message).map(explained)))
        }
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.has_place.get() || self.take_place()
    }

    async fn confirm(&self, about: Option<(&Subject, Usage)>) -> Result<(), Failure> {
        let published = about.filter(|(_, usage)| *usage == Usage::Publish).map(|(subject, _)| subject);
        if self.account.without_inbox.was_needed()
            && published.is_some_and(|subject| self.account.without_inbox.accepts(subject))
        {
            self.client.flush().await.map_err(|_| self.status.loss())?;
            return self.status.ensure_open();
        }
        if self.pass_barrier().await? == Answer::InboxRefused
            && let Some(subject) = published.filter(|subject| !self.status.has_refused(subject, Mark(0)))
        {
            self.account.without_inbox.accept(subject);
        }
        if self.account.is_clustered && matches!(about, Some((_, Usage::Subscribe))) {
            tokio::time::sleep(TIME_TO_SPREAD).await;
        }
        Ok(())
    }

    #[inline]
    fn mark(&self) -> Mark {
        self.status.mark()
    }

    #[inline]
    fn refusal(&self, subject: &Subject, usage: Usage, since: Mark) -> Option<Failure> {
        self.status.refusal(subject, usage, since)
    }

    async fn version(&self) -> Option<String> {
        Some(format!("nats-server {}", self.client.server_info().version))
    }

    async fn lost(&self) -> Failure {
        self.status.wait_for(|| self.status.ensure_open().err()).await
    }
}

/// Moves messages to the inbox as they come, whether or not the VU is reading.
async fn pump(
    mut subscriber: Subscriber,
    inbox: Inbox,
    takes_replies: bool,
    told_to_leave: oneshot::Receiver<oneshot::Sender<()>>,
) {
    let pass_on = |subscriber: &mut Subscriber, cx: &mut Context<'_>| {
        // The client runs on this thread, so all that is ready was read before the first is timed.
        let mut arrived = None;
        while let Some(message) = ready!(subscriber.poll_next_unpin(cx)) {
            deliver(message, *arrived.get_or_insert_with(Time::now), takes_replies, &inbox);
        }
        Poll::Ready(())
    };
    let told = select(poll_fn(|cx| pass_on(&mut subscriber, cx)), told_to_leave).await;
    let Either::Right((Ok(done), _)) = told else { return };
    // The client's `unsubscribe` and `drain` both discard what is on its way. But a limit of over nine digits makes
    // the server unsubscribe at once (its `parseSize` gives -1), while the client goes on waiting to reach it.
    if subscriber.unsubscribe_after(u64::MAX).await.is_ok() {
        done.send(()).ok();
        poll_fn(|cx| pass_on(&mut subscriber, cx)).await;
    }
}

#[inline(always)]
fn deliver(mut message: async_nats::Message, arrived: Time, takes_replies: bool, inbox: &Inbox) {
    /// A payload is a slice of the client's 64 KiB read buffer. In a long queue each one could pin a whole buffer.
    const COPY_FROM_DEPTH: usize = 1024;
    if inbox.depth() >= COPY_FROM_DEPTH {
        message.payload = Bytes::copy_from_slice(&message.payload);
    }
    let request = takes_replies.then(|| reply::split(&message.subject)).flatten().map(|(_, request)| request);
    inbox.push(match (request, message.reply.take()) {
        (Some(request), _) if message.status == Some(StatusCode::NO_RESPONDERS) => {
            Message::no_responders(request, arrived)
        }
        (Some(_), _) => Message::new(message.payload, request, arrived),
        (None, Some(reply_to)) => into_message(message, arrived).replying_to(reply_to.into_string()),
        (None, None) => into_message(message, arrived),
    });
}

#[inline(always)]
pub fn into_message(async_nats::Message { payload, headers, .. }: async_nats::Message, arrived: Time) -> Message {
    let stamp = headers.as_ref().and_then(|headers| Stamp::decode(headers.get(stamp_header())?.as_str().as_bytes()));
    Message::new(payload, stamp, arrived)
}

#[inline(always)]
pub fn headers_of(message: &Outgoing<'_>) -> Option<HeaderMap> {
    let mut headers = None::<HeaderMap>;
    for (name, value) in message.envelope.iter().flat_map(|envelope| &envelope.headers) {
        headers.get_or_insert_default().insert(&**name, value.as_str());
    }
    if let Some(stamp) = message.stamp_for_header() {
        headers.get_or_insert_default().insert(stamp_header(), stamp.to_string());
    }
    headers
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.status.unwatch(self.key);
    }
}
