//! A consumer: one VU's kept subscription in a flow, and the simulated work that it does on each message.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::action::Worker;
use crate::driver::{Portion, Seat};
use crate::message::{Inbox, Message, TIMER_GRANULARITY, Time};
use crate::metrics::{FlowCounters, Recorder};
use crate::model;

/// How long ago the work was that a member's busy share still mostly reflects.
const MEMORY: Duration = Duration::from_secs(1);

/// When a VU is free for its next message. It runs on its own clock, which the timer's rounding cannot hold up.
#[derive(Default)]
pub struct Desk {
    free_at: Cell<Time>,
    /// The message being worked on, and the nanoseconds that it takes.
    in_hand: RefCell<Option<(Message, u64)>>,
    /// When the VU went off to its other steps.
    left_at: Cell<Option<Time>>,
    busy_nanos: Cell<u64>,
}

impl Desk {
    #[inline]
    pub fn take_on(&self, message: Message, work: Duration) {
        self.free_at.set(self.free_at.get().max(message.arrived) + work);
        self.in_hand.replace(Some((message, work.as_nanos() as u64)));
    }

    /// When the message in hand will be done, if there is one.
    #[inline]
    pub fn due(&self) -> Option<Time> {
        self.in_hand.borrow().is_some().then(|| self.free_at.get())
    }

    #[inline]
    pub fn finish(&self) -> Option<(Message, u64)> {
        self.in_hand.take().inspect(|(_, work)| self.busy_nanos.update(|busy| busy + work))
    }

    /// A member that pulls asks only once its timer has fired, which is late. So that this does not add up either, the
    /// message arrives as if it had been asked for in time: just before the desk was free, as clients that prefetch do.
    pub fn backdate(&self, message: &mut Message, asked_at: Time) {
        let (free_at, fetch) = (self.free_at.get(), message.arrived.since(asked_at));
        let unstamped = if fetch < TIMER_GRANULARITY { Time(0) } else { message.arrived };
        let sent_at = message.stamp.map_or(unstamped, |stamp| stamp.sent_at);
        let lateness = asked_at.since(sent_at.max(free_at - TIMER_GRANULARITY)).min(2 * TIMER_GRANULARITY);
        message.arrived = (message.arrived - lateness).max(message.arrived.min(free_at));
        // Waiting for a message that the broker already had is part of what each message costs.
        if sent_at < free_at {
            self.busy_nanos.update(|busy| busy + message.arrived.since(free_at).min(fetch).as_nanos() as u64);
        }
    }

    pub fn step_away(&self, now: Time) {
        self.left_at.set(Some(now));
    }

    /// The other steps were real work: their time counts as busy, and puts off the next message.
    #[inline]
    pub fn come_back(&self) {
        if let Some(left_at) = self.left_at.take() {
            let away = Time::now().since(left_at);
            self.free_at.set(self.free_at.get() + away);
            self.busy_nanos.update(|busy| busy + away.as_nanos() as u64);
        }
    }
}

pub struct Member {
    pub desk: Desk,
    flow: FlowCounters,
    vu: u32,
    inbox: Inbox,
    busy_share: Cell<f64>,
    /// Boxed, as most members have none.
    seat: RefCell<Option<Box<Weak<dyn Seat>>>>,
}

/// Takes the member off its worker's roll when dropped.
pub struct Enrolment {
    pub member: Rc<Member>,
    worker: Rc<Worker>,
    key: usize,
}

impl Enrolment {
    pub fn new(flow: FlowCounters, vu: u32, inbox: Inbox, worker: &Rc<Worker>) -> Self {
        let member =
            Rc::new(Member { desk: Desk::default(), flow, vu, inbox, busy_share: Cell::new(0.0), seat: None.into() });
        let key = worker.members.borrow_mut().insert(member.clone());
        Self { member, worker: worker.clone(), key }
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.worker.recorder.add(self.member.flow.busy, self.member.desk.busy_nanos.take());
        self.worker.members.borrow_mut().remove(self.key);
    }
}

impl Member {
    pub fn flow(&self) -> &FlowCounters {
        &self.flow
    }

    pub fn sit(&self, seat: &Rc<dyn Seat>) {
        self.seat.replace(Some(Box::new(Rc::downgrade(seat))));
    }

    pub fn portion(&self) -> Portion {
        self.seat.borrow().as_ref().and_then(|seat| seat.upgrade()).map_or(Portion::Some, |seat| seat.portion())
    }

    /// Adds its backlog, its drops and its busy time to the report that covers the last `elapsed`.
    pub fn report(&self, elapsed: Duration, recorder: &Recorder) -> model::Member {
        let depth = self.inbox.with(|queue| {
            queue.count_dropped(|is_ours, count| self.flow.count_dropped(is_ours, count, recorder));
            queue.len()
        });
        let (queue, busy) =
            (depth as u64 + u64::from(self.desk.in_hand.borrow().is_some()), self.desk.busy_nanos.take());
        recorder.add(self.flow.backlog, queue);
        recorder.add(self.flow.busy, busy);
        let is_idle = self.portion() == Portion::None;
        recorder.add(self.flow.idle, is_idle.into());
        let memory = MEMORY.as_nanos() as f64;
        self.busy_share.update(|share| (share * memory + busy as f64) / (memory + elapsed.as_nanos() as f64));
        model::Member { vu: self.vu, queue, busy: self.busy_share.get().min(1.0), is_idle }
    }

    pub fn discard_queue(&self, recorder: &Recorder) {
        self.empty_inbox(recorder, |is_ours| recorder.add(self.flow.discarded.of(is_ours), 1));
    }

    /// What it holds is dropped if the member `is_leaving` a pool that goes on, or else unfinished.
    pub fn give_up_all(&self, is_leaving: bool, recorder: &Recorder) {
        let write_off = |is_ours| {
            if is_leaving {
                self.flow.count_dropped(is_ours, 1, recorder);
            } else {
                recorder.add(self.flow.unfinished.of(is_ours), 1);
            }
        };
        if let Some((message, _)) = self.desk.in_hand.take() {
            write_off(self.inbox.with(|queue| queue.is_ours(&message)));
        }
        self.empty_inbox(recorder, write_off);
    }

    fn empty_inbox(&self, recorder: &Recorder, write_off: impl Fn(bool)) {
        self.inbox.with(|queue| {
            queue.count_dropped(|is_ours, count| self.flow.count_dropped(is_ours, count, recorder));
            while let Some(message) = queue.pop() {
                write_off(queue.is_ours(&message));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Stamp;

    /// In µs, for a desk that was free at 100,000: when the message counts as having arrived, and the time added as busy.
    fn backdated(sent_at: u64, asked_at: u64, arrived: u64) -> (u64, u64) {
        let (at, desk) = (|micros| Time(micros * 1000), Desk::default());
        desk.free_at.set(at(100_000));
        let mut message =
            Message::new("m".into(), Some(Stamp { sent_at: at(sent_at), ..Stamp::default() }), at(arrived));
        desk.backdate(&mut message, at(asked_at));
        (message.arrived.0 / 1000, desk.busy_nanos.get() / 1000)
    }

    #[test]
    fn a_late_timer_costs_a_member_nothing_but_a_slow_broker_does() {
        assert_eq!(backdated(50_000, 100_900, 101_200), (100_000, 0));
        assert_eq!(backdated(50_000, 100_900, 120_900), (118_000, 18_000));
    }

    #[test]
    fn the_way_from_the_producer_is_never_hidden() {
        assert_eq!(backdated(100_500, 100_900, 101_200), (100_800, 0));
        assert_eq!(backdated(150_000, 100_900, 150_400), (150_400, 0));
    }
}
