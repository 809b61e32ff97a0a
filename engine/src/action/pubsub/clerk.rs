//! `flush: none`: waits for one VU's acknowledgements while the VU goes on, and counts each exchange when it knows
//! how that went.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::acks::{Acks, unconfirmed};
use super::dialer::PATIENCE;
use super::line::Batch;
use super::link::Link;
use super::meters::Meters;
use crate::action::Vu;
use crate::action::alarm::{Deadline, Wait};
use crate::action::bell::Bell;
use crate::driver::{Ack, Driver};
use crate::message::Time;
use crate::metrics::StepId;
use crate::model::Failure;
use crate::model::text::counted;

/// How many small messages a VU may have under way. A large one counts once for each `BYTES_IN_A_SLOT`.
const SLOTS: u64 = 1024;
const BYTES_IN_A_SLOT: u64 = 16 << 10;

pub struct Clerk {
    tray: Rc<Tray>,
    task: AbortOnDropHandle<()>,
}

/// The VU and its clerk share a thread, so they need none of the atomics of a channel or a semaphore.
#[derive(Default)]
struct Tray {
    exchanges: RefCell<VecDeque<Posted>>,
    /// Those of all the exchanges, in order.
    acks: RefCell<Acks>,
    slots_taken: Cell<u64>,
    last_slots: Cell<u64>,
    unconfirmed: Cell<u64>,
    /// Whether the last verdict was good. Until one is, the VU waits itself, so that its step can fail.
    is_going_well: Cell<bool>,
    is_closed: Cell<bool>,
    /// For the VU when the tray is full, or the clerk when it is empty.
    bell: Bell,
}

struct Posted {
    messages: usize,
    slots: u64,
    ticket: u64,
    generation: u64,
}

impl Clerk {
    pub fn new<D: Driver>(link: Rc<Link<D>>, meters: Meters, vu: &Vu) -> Self {
        let tray = Rc::<Tray>::default();
        Self { task: AbortOnDropHandle::new(vu.worker.spawn(work(tray.clone(), link, meters, vu.step_id()))), tray }
    }

    pub fn is_going_well(&self) -> bool {
        self.tray.is_going_well.get()
    }

    pub fn note_success(&self) {
        self.tray.is_going_well.set(true);
    }

    /// For another exchange as large as the last.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.tray.fits(self.tray.last_slots.get())
    }

    /// Waits only while too much is under way, which the clerk's own deadline ends.
    pub async fn post(&self, acks: &mut Acks, batch: &Batch, generation: u64, vu: &mut Vu) {
        let (tray, slots) = (&*self.tray, slots_for(batch));
        let room = poll_fn(|cx| tray.sleep_unless(tray.fits(slots).then_some(()), cx));
        vu.alarm.guard(Deadline::new(Wait::Work, Duration::MAX), room).await.ok();
        let messages = acks.len();
        acks.hand_over(messages, &mut tray.acks.borrow_mut());
        tray.file(Posted { messages, slots, ticket: vu.context.ticket, generation });
    }

    /// For a batch of one, when it [has room](Self::has_room).
    #[inline(always)]
    pub fn post_one(&self, ack: Ack, batch: &Batch, generation: u64, vu: &Vu) {
        self.tray.acks.borrow_mut().expect(ack, batch.bytes);
        self.tray.file(Posted { messages: 1, slots: slots_for(batch), ticket: vu.context.ticket, generation });
    }

    pub async fn close(&mut self, vu: &mut Vu) -> Result<(), Failure> {
        self.tray.is_closed.set(true);
        self.tray.bell.ring();
        let closed = vu.alarm.guard(Deadline::new(Wait::Confirm, Duration::MAX), &mut self.task).await;
        closed.map(drop).map_err(|_| unconfirmed(&counted(self.tray.unconfirmed.get(), "message")))
    }
}

#[inline]
fn slots_for(batch: &Batch) -> u64 {
    (batch.messages + batch.bytes / BYTES_IN_A_SLOT).min(SLOTS)
}

impl Tray {
    #[inline]
    fn fits(&self, slots: u64) -> bool {
        self.slots_taken.get() + slots <= SLOTS
    }

    #[inline(always)]
    fn file(&self, exchange: Posted) {
        self.slots_taken.update(|taken| taken + exchange.slots);
        self.last_slots.set(exchange.slots);
        self.unconfirmed.update(|count| count + exchange.messages as u64);
        self.exchanges.borrow_mut().push_back(exchange);
        self.bell.ring();
    }

    fn sleep_unless<T>(&self, ready: Option<T>, cx: &Context<'_>) -> Poll<T> {
        if ready.is_none() {
            self.bell.listen(cx);
        }
        ready.map_or(Poll::Pending, Poll::Ready)
    }

    fn poll_next(&self, cx: &Context<'_>) -> Poll<Option<Posted>> {
        let next = self.exchanges.borrow_mut().pop_front();
        self.sleep_unless((next.is_some() || self.is_closed.get()).then_some(next), cx)
    }
}

async fn work<D: Driver>(tray: Rc<Tray>, link: Rc<Link<D>>, meters: Meters, step: StepId) {
    let (dialer, recorder, mut acks) = (link.dialer(), &link.dialer().worker.recorder, Acks::default());
    while let Some(Posted { messages, slots, ticket, generation }) = poll_fn(|cx| tray.poll_next(cx)).await {
        tray.acks.borrow_mut().hand_over(messages, &mut acks);
        while !acks.are_in() {
            let (mut progress, _question) = (poll_fn(|cx| acks.count(cx, &meters, recorder)), dialer.watchdog.ask());
            let is_lost = link.generation() != generation;
            let patience = if is_lost { Duration::ZERO } else { PATIENCE };
            if (&mut progress).now_or_never().is_some() || tokio::time::timeout(patience, progress).await.is_ok() {
                dialer.note_ack();
                continue;
            }
            let failure = link.connection().err().unwrap_or_else(|| dialer.silence(PATIENCE));
            if let (Ok(connection), true) = (link.connection(), link.generation() == generation) {
                link.abandon(&connection, &failure, Time::now() - PATIENCE);
            }
            acks.give_up(failure);
        }
        recorder.sample(meters.failed, acks.refusal.is_some());
        if let Some(refusal) = acks.refusal.take() {
            recorder.add(meters.errors, 1);
            recorder.failure(step, ticket, refusal);
            tray.is_going_well.set(false);
        }
        tray.unconfirmed.update(|count| count - messages as u64);
        tray.slots_taken.update(|taken| taken - slots);
        tray.bell.ring();
    }
}
