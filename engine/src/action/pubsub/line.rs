//! What an exchange says to its broker: subscribe, publish a batch, confirm. Each has a deadline.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use futures_util::FutureExt;

use super::Topic;
use super::acks::Acks;
use super::collect::Fingerprints;
use super::dialer::{Dialer, PATIENCE};
use super::draft::{Draft, Drafts};
use super::link::{Link, Subscription};
use super::messages::Messages;
use super::meters::Meters;
use crate::action::alarm::{Deadline, Expiry, Wait};
use crate::action::{Halt, Vu};
use crate::driver::{Ack, Connection, Driver, Mark, Usage};
use crate::message::{Inbox, Time};
use crate::metrics::Recorder;
use crate::model::Failure;

/// What has been queued, and is not yet counted as published.
#[derive(Debug, Clone, Copy, Default)]
pub struct Batch {
    pub messages: u64,
    pub bytes: u64,
    pub started: Time,
    pub mark: Mark,
}

impl Batch {
    #[inline(always)]
    pub fn add(&mut self, draft: &Draft<'_>) {
        self.messages += 1;
        self.bytes += draft.bytes();
    }

    /// Roughly the work that it makes, in small messages.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.messages + self.bytes / 1024
    }

    #[inline]
    pub fn count_as_published(&self, meters: &Meters, recorder: &Recorder) {
        let Self { messages, bytes, .. } = *self;
        recorder.add_all([(meters.published, messages), (meters.bytes_sent, bytes), (meters.sent.published, messages)]);
    }
}

/// What is to come back for a batch, on the brokers that need it kept.
#[derive(Default)]
pub struct Awaited {
    pub acks: Option<Box<Acks>>,
    pub fingerprints: Option<Box<Fingerprints>>,
}

/// A connection in use by one exchange.
pub struct Line<'a, D: Driver> {
    pub connection: &'a Rc<D::Connection>,
    pub link: Option<&'a Link<D>>,
    pub dialer: &'a Rc<Dialer<D>>,
}

impl<D: Driver> Line<'_, D> {
    #[inline(always)]
    fn begin<'a>(
        &self,
        messages: &'a Messages,
        inbox: Option<&'a Topic<D>>,
        vu: &mut Vu,
        batch: &mut Batch,
    ) -> Drafts<'a> {
        let drafts = Drafts::start(messages, inbox.map(AsRef::as_ref), vu);
        (batch.started, batch.mark) = (drafts.started, self.connection.mark());
        drafts
    }

    /// On failure, `batch` holds what had been queued before it. A request has an `inbox` for its replies.
    #[inline(always)]
    pub fn send(
        &self,
        (messages, topic, inbox): (&Messages, &Topic<D>, Option<&Topic<D>>),
        vu: &mut Vu,
        batch: &mut Batch,
        awaited: &mut Awaited,
    ) -> impl Future<Output = Result<(), Halt>> {
        #[inline(always)]
        async move {
            let mut drafts = self.begin(messages, inbox, vu, batch);
            for (place, body) in (0..).zip(&messages.bodies) {
                let draft = drafts.make(place, body, &mut vu.context)?;
                if messages.are_fingerprinted && !draft.stamp_in_payload {
                    awaited.fingerprints.get_or_insert_default().add(draft.payload.as_slice());
                }
                if D::ACKS {
                    draft.count_in(&messages.census);
                }
                let mut queueing = pin!(self.connection.publish(topic, draft.outgoing()));
                let queued = match queueing.as_mut().now_or_never() {
                    Some(queued) => queued,
                    None => self.wait_for_room(queueing, vu).await?,
                };
                if let (Some(ack), true) = (queued?, D::ACKS) {
                    let acks = awaited.acks.get_or_insert_with(|| messages.spare_acks.take().unwrap_or_default());
                    acks.expect(ack, draft.bytes());
                }
                batch.add(&draft);
            }
            drafts.finish();
            vu.alarm.spent += batch.weight();
            Ok(())
        }
    }

    /// Gives whether the whole batch was queued: it stops at a message that would have to wait.
    #[inline(never)]
    pub fn send_at_once(
        &self,
        (messages, topic, inbox): (&Messages, &Topic<D>, Option<&Topic<D>>),
        vu: &mut Vu,
        batch: &mut Batch,
        mut on_ack: impl FnMut(Ack),
    ) -> Result<bool, Failure> {
        let (connection, mut drafts) = (&**self.connection, self.begin(messages, inbox, vu, batch));
        for (place, body) in (0..).zip(&messages.bodies) {
            let draft = drafts.make(place, body, &mut vu.context)?;
            let Some(queued) = connection.publish(topic, draft.outgoing()).now_or_never() else { return Ok(false) };
            if D::ACKS {
                draft.count_in(&messages.census);
            }
            queued?.into_iter().for_each(&mut on_ack);
            batch.add(&draft);
        }
        drafts.finish();
        vu.alarm.spent += batch.weight();
        Ok(true)
    }

    /// Waits for the rest of the verdicts on a batch that was started at `sent_at`.
    pub async fn hear(&self, acks: &mut Acks, sent_at: Time, meters: &Meters, vu: &mut Vu) -> Result<(), Halt> {
        let (mut silent_since, _question) = (sent_at, self.dialer.watchdog.ask());
        while !acks.are_in() {
            let progress = poll_fn(|cx| acks.poll(cx, meters, &self.dialer.worker.recorder));
            let progress = vu.alarm.guard(Deadline::new(Wait::Confirm, PATIENCE), progress).await;
            progress.map_err(|expiry| self.went_silent(expiry, Some(silent_since)))?;
            self.dialer.note_ack();
            silent_since = acks.ended_at.unwrap_or_else(Time::now);
        }
        Ok(acks.refusal.take().map_or(Ok(()), Err)?)
    }

    #[inline(always)]
    pub fn subscribe(
        &self,
        topic: &Topic<D>,
        inbox: &Inbox,
        vu: &mut Vu,
    ) -> impl Future<Output = Result<Subscription<D>, Halt>> {
        #[inline(always)]
        async move {
            let mut queueing = pin!(self.connection.subscribe(topic, None, inbox));
            match queueing.as_mut().now_or_never() {
                Some(queued) => Ok(queued?),
                None => Ok(self.wait_for_room(queueing, vu).await??),
            }
        }
    }

    async fn wait_for_room<T>(&self, queueing: impl Future<Output = T> + Unpin, vu: &mut Vu) -> Result<T, Halt> {
        let queued = vu.alarm.guard(Deadline::new(Wait::Work, PATIENCE), queueing).await;
        queued.map_err(|expiry| self.went_silent(expiry, None))
    }

    /// Waits for the broker to have dealt with all that was sent, the last of it at `sent_at` and about `topic`.
    pub async fn barrier(&self, topic: &Topic<D>, usage: Usage, sent_at: Time, vu: &mut Vu) -> Result<(), Halt> {
        let _question = self.dialer.watchdog.ask();
        let confirmed = pin!(self.connection.confirm(Some((topic, usage))));
        let confirmed = vu.alarm.guard(Deadline::new(Wait::Confirm, PATIENCE), confirmed).await;
        confirmed.map_err(|expiry| self.went_silent(expiry, Some(sent_at)))??;
        self.dialer.watchdog.answered();
        Ok(())
    }

    /// Counts `batch` as published, unless the broker has refused it.
    #[inline(always)]
    pub fn credit(&self, topic: &Topic<D>, batch: &Batch, meters: &Meters) -> Result<(), Failure> {
        self.connection.refusal(topic, Usage::Publish, batch.mark).map_or(Ok(()), Err)?;
        batch.count_as_published(meters, &self.dialer.worker.recorder);
        Ok(())
    }

    #[cold]
    fn went_silent(&self, expiry: Expiry, since: Option<Time>) -> Halt {
        expiry.into_halt(|waited| {
            let failure = self.dialer.silence(waited);
            let since = since.unwrap_or_else(|| Time::now() - waited);
            match self.link {
                Some(link) => link.abandon(self.connection, &failure, since),
                None => self.dialer.down_since(since),
            }
            failure
        })
    }
}
