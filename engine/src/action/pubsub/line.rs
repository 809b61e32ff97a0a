//! What an exchange says to its broker: subscribe, publish a batch, confirm. Each has a deadline.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::rc::Rc;

use futures_util::FutureExt;

use super::Topic;
use super::acks::Acks;
use super::collect::Fingerprints;
use super::dialer::{Dialer, PATIENCE};
use super::link::{Link, Subscription};
use super::messages::{Body, Messages};
use super::meters::Meters;
use crate::action::alarm::{Deadline, Expiry, Wait};
use crate::action::{Halt, Vu};
use crate::driver::{Connection, Driver, Mark, Usage};
use crate::message::{Inbox, Outgoing, Payload, Stamp, Time};
use crate::metrics::Recorder;
use crate::model::Failure;
use crate::template::Context;

/// What has been queued, and is not yet counted as published.
#[derive(Debug, Clone, Copy, Default)]
pub struct Batch {
    pub messages: u64,
    pub bytes: u64,
    pub started: Time,
    pub mark: Mark,
}

impl Batch {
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

/// A batch, with what only some brokers need kept of it.
#[derive(Default)]
pub struct Sent {
    pub batch: Batch,
    pub acks: Option<Box<Acks>>,
    pub fingerprints: Option<Box<Fingerprints>>,
}

/// Renders with `${seq}` as one message's own number, not its exchange's first.
#[inline(always)]
fn numbered<T>(seq: u64, vu: &mut Vu, render: impl FnOnce(&mut Context) -> T) -> T {
    let first = mem::replace(&mut vu.context.seq, seq);
    let rendered = render(&mut vu.context);
    vu.context.seq = first;
    rendered
}

/// A connection in use by one exchange.
pub struct Line<'a, D: Driver> {
    pub connection: Rc<D::Connection>,
    pub link: Option<&'a Link<D>>,
    pub dialer: &'a Rc<Dialer<D>>,
}

impl<D: Driver> Line<'_, D> {
    /// On failure, `sent` holds what had been queued before it. A request has an `inbox` for its replies.
    #[inline(always)]
    pub fn send(
        &self,
        messages: &Messages,
        topic: &Topic<D>,
        inbox: Option<&Topic<D>>,
        vu: &mut Vu,
        sent: &mut Sent,
    ) -> impl Future<Output = Result<(), Halt>> {
        #[inline(always)]
        async move {
            (sent.batch.started, sent.batch.mark) = (Time::now(), self.connection.mark());
            let at = sent.batch.started;
            let sent_at = Time(at.0 - vu.lateness);
            vu.context.sent_at = sent_at;
            vu.worker.recorder.mind_the_time(at);
            let mut scratch = None;
            for (body, seq) in messages.bodies.iter().zip(vu.context.seq..) {
                let stamp = Stamp { seq, sent_at, ..vu.context.stamp() };
                let (payload, stamp_in_payload) = match body {
                    Body::Lasting(bytes) => (Payload::Lasting(bytes), false),
                    Body::Constant(constant) => (Payload::Constant(constant), false),
                    Body::Lines(lines) => (Payload::Constant(&lines[vu.context.ticket as usize % lines.len()]), false),
                    Body::Template { template, has_stamp } => {
                        let scratch = scratch.get_or_insert_with(|| messages.scratch.take());
                        scratch.clear();
                        numbered(seq, vu, |context| template.render_into(context, scratch))?;
                        (Payload::Rendered(scratch), *has_stamp)
                    }
                };
                let envelope = match &messages.labels {
                    None => None,
                    Some(labels) => {
                        Some(Box::new(numbered(seq, vu, |it| labels.render(it, inbox.map(AsRef::as_ref)))?))
                    }
                };
                if !D::IN_PROCESS && messages.are_fingerprinted && !stamp_in_payload {
                    sent.fingerprints.get_or_insert_default().add(payload.as_slice());
                }
                if D::ACKS && messages.census.is_open() {
                    // Its receivers go by the first in the payload, which an output may have put there.
                    let first = stamp_in_payload.then(|| Stamp::find(payload.as_slice())).flatten();
                    messages.census.count(&first.unwrap_or(stamp));
                }
                let bytes = payload.as_slice().len() as u64;
                let (own, envelope) = (messages.stamp.then_some(&stamp), envelope.as_deref());
                let message = Outgoing { payload, stamp: own, stamp_in_payload, at, envelope };
                let mut queueing = pin!(self.connection.publish(topic, message));
                let queued = match queueing.as_mut().now_or_never() {
                    Some(queued) => queued,
                    None => self.wait_for_room(queueing, vu).await?,
                };
                if let (Some(ack), true) = (queued?, D::ACKS) {
                    sent.acks.get_or_insert_with(|| messages.spare_acks.take().unwrap_or_default()).expect(ack, bytes);
                }
                sent.batch.messages += 1;
                sent.batch.bytes += bytes;
            }
            if let Some(scratch) = scratch {
                messages.scratch.set(scratch);
            }
            vu.alarm.spent += sent.batch.weight();
            Ok(())
        }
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
    #[inline]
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
                Some(link) => link.abandon(&self.connection, &failure, since),
                None => self.dialer.down_since(since),
            }
            failure
        })
    }
}
