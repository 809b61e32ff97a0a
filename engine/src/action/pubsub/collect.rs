//! The wait for `count` matching messages, each of which is timed.

use std::hash::BuildHasher;
use std::hint::cold_path;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;

use super::member::Desk;
use super::meters::Meters;
use super::subscribe::Subscribe;
use crate::action::alarm::{Deadline, Expiry, Wait};
use crate::action::check::Needle;
use crate::action::{Halt, Vu};
use crate::load::Work;
use crate::message::{Inbox, Message, Queue, TIMER_GRANULARITY, Tag, Time};
use crate::metrics::{CensusTaker, Recorder};
use crate::model::{Cause, Failure, units};

/// So that one long read neither keeps a sender waiting at the lock nor goes by a stale clock.
const READ_AT_ONCE: usize = 64;
const READS_IN_A_TURN: usize = 32;
const MOST_KEPT_BYTES: u64 = 256 << 20;

/// What the waits of one step have in common.
pub struct Listener {
    pub meters: Meters,
    pub census: Arc<CensusTaker>,
    pub wait: Wait,
    pub keeps_messages: bool,
    /// The place in its batch of the message whose coming back confirms the batch.
    pub echo: Option<u64>,
    pub replies: bool,
    pub needs_stamps: bool,
    /// Whether a stamped message's latency ends when it arrives, as its VU may then still be in an earlier step.
    pub times_arrivals: bool,
    /// See [`Driver::blind_spot`](crate::driver::Driver::blind_spot).
    pub blind_spot: Option<&'static str>,
}

impl Listener {
    /// Gives whether there was a time to record.
    #[inline(always)]
    fn measure(&self, message: &Message, anchor: Option<Time>, handled_at: Time, recorder: &Recorder) -> bool {
        let meters = &self.meters;
        let start = match (&message.stamp, anchor) {
            (Some(stamp), _) if stamp.sent_at <= message.arrived => Ok(stamp.sent_at),
            (Some(_), _) => Err(meters.clock_skew),
            (None, None) => Err(meters.unmeasured),
            (None, Some(anchor)) => {
                cold_path();
                recorder.add(meters.waiting_time, 1);
                Ok(anchor)
            }
        };
        let handled_at = if self.times_arrivals && message.stamp.is_some() { message.arrived } else { handled_at };
        match start {
            Ok(start) => recorder.time(meters.e2e, handled_at.nanos_since(start)),
            Err(reason) => {
                cold_path();
                recorder.add(reason, 1)
            }
        }
        if let Some(consume) = meters.consume {
            recorder.time(consume, handled_at.nanos_since(message.arrived));
        }
        recorder.add_all([(meters.received, 1), (meters.bytes_received, message.payload.len() as u64)]);
        start.is_ok()
    }

    #[cold]
    fn measure_leftover(&self, message: &Message, anchor: Option<Time>, handled_at: Time, vu: &Vu) {
        self.measure(message, anchor, handled_at, &vu.worker.leftovers);
    }
}

/// The payloads of an exchange that have yet to come back, on a broker that carries no stamp for them.
#[derive(Debug, Default)]
pub struct Fingerprints(HashMap<u64, u32>);

impl Fingerprints {
    pub fn add(&mut self, payload: &[u8]) {
        *self.0.entry(self.0.hasher().hash_one(payload)).or_default() += 1;
    }

    fn take(&mut self, payload: &[u8]) -> bool {
        let key = self.0.hasher().hash_one(payload);
        self.0.get_mut(&key).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

/// What one wait got.
#[derive(Debug, Default)]
pub struct Haul {
    pub received: u64,
    pub rejected: u64,
    pub was_timed: bool,
    pub echoed_at: Option<Time>,
    /// The wait has paused for its step to deal with this.
    pub errand: Option<Box<Tag>>,
}

/// One wait. It is polled rather than `async`, which keeps it small and spares a wait that is over at once the state
/// machine.
pub struct Collector<'a> {
    listener: &'a Listener,
    subscribe: &'a Subscribe,
    count: u64,
    rendered_filter: Option<Box<Needle>>,
    deadline: Deadline,
    /// Where the time of a message without a stamp starts, if anywhere.
    anchor: Option<Time>,
    pub fingerprints: Option<&'a mut Fingerprints>,
    kept_bytes: u64,
    /// Messages that were not this iteration's own.
    pub stale: u64,
    met_unstamped: bool,
}

impl<'a> Collector<'a> {
    /// It must then [begin](Self::begin).
    #[inline(always)]
    pub fn new(listener: &'a Listener, subscribe: &'a Subscribe, anchor: Option<Time>) -> Self {
        Self {
            listener,
            subscribe,
            count: 0,
            rendered_filter: None,
            deadline: Deadline::new(listener.wait, Duration::ZERO),
            anchor,
            fingerprints: None,
            kept_bytes: 0,
            stale: 0,
            met_unstamped: false,
        }
    }

    /// Renders its settings in place, as moving a collector out of a `Result` is slow enough to show.
    #[inline(always)]
    pub fn begin(&mut self, vu: &mut Vu) -> Result<(), Failure> {
        if let Some(filter) = &self.subscribe.filter {
            filter.borrow(&mut vu.context, &mut self.rendered_filter)?;
        }
        self.count = self.subscribe.count.get(&mut vu.context)?;
        self.deadline = Deadline::new(self.listener.wait, self.subscribe.timeout.get(&mut vu.context)?);
        Ok(())
    }

    /// Takes messages that are already there, and gives whether the wait is over. If not, [`poll`](Self::poll) goes on.
    #[inline(always)]
    pub fn skim(&mut self, inbox: &Inbox, haul: &mut Haul, vu: &mut Vu) -> bool {
        self.subscribe.work.is_none()
            && inbox.depth() > 0
            && inbox.with(
                #[inline(always)]
                |queue| self.read(queue, None, haul, vu).is_ok(),
            )
            && haul.received == self.count
            && haul.errand.is_none()
            && self.kept_bytes <= MOST_KEPT_BYTES
    }

    /// `desk` is needed if the step has `work`.
    #[inline(always)]
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        inbox: &Inbox,
        desk: Option<&Desk>,
        haul: &mut Haul,
        vu: &mut Vu,
    ) -> Poll<Result<(), Halt>> {
        let work = self.subscribe.work.as_ref().zip(desk);
        for _ in 0..READS_IN_A_TURN {
            if let Some((_, desk)) = work {
                ready!(self.poll_work(cx, desk, haul, vu))?;
            }
            if self.kept_bytes > MOST_KEPT_BYTES {
                return Poll::Ready(Err(too_much().into()));
            }
            if haul.received == self.count || haul.errand.is_some() {
                return Poll::Ready(Ok(()));
            }
            let expiry = match inbox.with(
                #[inline(always)]
                |queue| {
                    queue.poll_ready(cx).map_ok(
                        #[inline(always)]
                        |()| self.read(queue, work, haul, vu),
                    )
                },
            ) {
                Poll::Pending => ready!(vu.alarm.poll_expiry(cx, &mut self.deadline)),
                Poll::Ready(read) => match read? {
                    Ok(()) => continue,
                    Err(expiry) => expiry,
                },
            };
            return Poll::Ready(Err(expiry.into_halt(|waited| self.timeout(waited, haul, inbox))));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Every message that it takes was there before the clock was read, so no time comes out too short.
    #[inline(never)]
    fn read(
        &mut self,
        queue: &mut Queue,
        work: Option<(&Work, &Desk)>,
        haul: &mut Haul,
        vu: &mut Vu,
    ) -> Result<(), Expiry> {
        let now = Time::now();
        self.deadline.check(vu.alarm.leash(), now)?;
        vu.worker.recorder.mind_the_time(now);
        self.listener.meters.count_dropped(queue, &vu.worker.recorder);
        queue.read_while(
            READ_AT_ONCE,
            #[inline(always)]
            |message| {
                vu.alarm.spent += 1;
                if !self.admits(message, now, haul, vu) {
                    cold_path();
                    message.tag.take().into_iter().for_each(|tag| tag.acknowledge());
                } else if let Some((work, desk)) = work {
                    cold_path();
                    desk.take_on(mem::take(message), work.draw(&mut vu.context.random));
                    return false;
                } else {
                    self.record(message, now, haul, vu);
                }
                haul.received < self.count && haul.errand.is_none()
            },
        );
        Ok(())
    }

    /// Ready when the desk is free. A message is handled when it was due to be, unless we are noticeably late.
    fn poll_work(&mut self, cx: &mut Context<'_>, desk: &Desk, haul: &mut Haul, vu: &mut Vu) -> Poll<Result<(), Halt>> {
        let Some(due) = desk.due() else { return Poll::Ready(Ok(())) };
        let mut now = Time::now();
        if now < due {
            if ready!(vu.alarm.poll_expiry(cx, &mut Deadline::until(due))) == Expiry::Interrupted {
                return Poll::Ready(Err(Halt::Interrupted));
            }
            now = Time::now();
        }
        if let Some((mut message, work)) = desk.finish() {
            self.listener.meters.flow.inspect(|flow| vu.worker.recorder.time(flow.work, work));
            vu.worker.recorder.mind_the_time(now);
            self.deadline.touch(now);
            self.record(&mut message, due.max(now - TIMER_GRANULARITY), haul, vu);
        }
        Poll::Ready(Ok(()))
    }

    #[inline(always)]
    fn filter(&self) -> Option<&Needle> {
        self.subscribe.filter.as_ref()?.fixed().or(self.rendered_filter.as_deref())
    }

    #[inline(always)]
    fn admits(&mut self, message: &mut Message, now: Time, haul: &mut Haul, vu: &Vu) -> bool {
        if let Some(stamp) = message.stamp.as_ref().filter(|_| self.subscribe.from_self) {
            if stamp.iteration != vu.context.iteration as u32 {
                cold_path();
                self.stale += 1;
                return false;
            }
            if self
                .listener
                .echo
                .is_some_and(|last| stamp.seq == vu.context.seq + last && Some(stamp.sent_at) == self.anchor)
            {
                haul.echoed_at = Some(now);
            }
            if let Some(bounce) = message.tag.take_if(|tag| matches!(**tag, Tag::NoResponders)) {
                cold_path();
                haul.errand = Some(bounce);
                return false;
            }
        } else if self.listener.needs_stamps {
            cold_path();
            self.met_unstamped = true;
            return false;
        } else if let Some(own) = &mut self.fingerprints
            && (Some(message.arrived) < self.anchor || !own.take(&message.payload))
        {
            self.stale += 1;
            return false;
        }
        let matches = self.filter().is_none_or(|filter| filter.is_in(&message.payload));
        if !matches {
            cold_path();
            let meters = &self.listener.meters;
            meters.flow.inspect(|flow| vu.worker.recorder.add(flow.rejected.of(is_ours(message, vu)), 1));
            vu.worker.recorder.add(meters.rejected, is_measured(message, vu).into());
            haul.rejected += 1;
        }
        matches
    }

    #[inline(always)]
    fn record(&mut self, message: &mut Message, handled_at: Time, haul: &mut Haul, vu: &mut Vu) {
        if let Some(flow) = &self.listener.meters.flow {
            let is_ours = is_ours(message, vu);
            vu.worker.recorder.add(flow.handled.of(is_ours), 1);
            if let (Some(stamp), true) = (&message.stamp, is_ours) {
                self.listener.census.count(stamp);
            }
        }
        if is_measured(message, vu) {
            haul.was_timed |= self.listener.measure(message, self.anchor, handled_at, &vu.worker.recorder);
        } else {
            self.listener.measure_leftover(message, self.anchor, handled_at, vu);
        }
        haul.received += 1;
        if let Some(tag) = message.tag.take() {
            cold_path();
            if self.listener.replies { haul.errand = Some(tag) } else { tag.acknowledge() }
        }
        if self.listener.keeps_messages {
            self.kept_bytes += (message.payload.len() + size_of::<Bytes>()) as u64;
            vu.output().messages.push(mem::take(&mut message.payload));
        }
    }

    #[cold]
    fn timeout(&self, waited: Duration, Haul { received, rejected, .. }: &Haul, inbox: &Inbox) -> Failure {
        let waited = units::duration(waited);
        let mut message = format!("timed out after {waited}: got {received} of {}, {rejected} rejected", self.count);
        if let Some(filter) = self.filter().filter(|_| *rejected > 0) {
            message += &format!(" for not containing {filter}");
        }
        let passed_over = self.stale + inbox.with(Queue::take_passed_over);
        if passed_over > 0 {
            message += &format!(", {passed_over} passed over as not this iteration's own (`from: any` takes them)");
        }
        if self.met_unstamped {
            message +=
                "; messages came with no stamp, so `from: self` cannot tell whose they are: the service must copy it";
        } else if let Some(blind_spot) = self.listener.blind_spot.filter(|_| received + rejected + passed_over == 0) {
            message += &format!("; {blind_spot}");
        }
        Failure::new(Cause::Timeout, message)
    }
}

#[inline]
fn is_ours(message: &Message, vu: &Vu) -> bool {
    message.is_from(vu.context.sender.run)
}

/// What was sent in the warm-up stays out of the metrics, whenever it is handled.
#[inline(always)]
fn is_measured(message: &Message, vu: &Vu) -> bool {
    vu.worker.recorder.measures(message.stamp.as_ref().map_or(message.arrived, |stamp| stamp.sent_at))
}

#[cold]
pub fn no_responders(subject: &str) -> Halt {
    Failure::new(Cause::NoResponders, format!("no responders: nobody is subscribed to `{subject}`")).into()
}

#[cold]
fn too_much() -> Failure {
    Failure::new(Cause::GeneratorLimit, "the messages kept for checks and outputs are over the limit of 256 MiB")
}
