//! The VUs that one pool has on one thread.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use super::pacer::Pacer;
use super::{Shared, vu_loop};
use crate::action::{Ending, Leash, Locals, StepMaker, Then, Vu, Worker};
use crate::load::{Block, Share};
use crate::message::Time;
use crate::model::Failure;
use crate::plan::{PlannedStep, Pool};

/// Where a pool's VUs stand.
#[derive(Debug, Clone, Default)]
pub struct Muster {
    pub alive: u32,
    pub preparing: u32,
    /// Without those that are leaving. A paced pool may have more than it was told to.
    pub seated: u32,
    /// How late the next paced iteration is.
    pub overdue: Duration,
    /// When the last of them left.
    pub emptied_at: Time,
    /// The first thing that went wrong while they prepared.
    pub unprepared: Option<Failure>,
}

impl Muster {
    pub(super) fn add(&mut self, other: Self) {
        self.alive += other.alive;
        self.preparing += other.preparing;
        self.seated += other.seated;
        self.overdue = self.overdue.max(other.overdue);
        self.emptied_at = self.emptied_at.max(other.emptied_at);
        self.unprepared = self.unprepared.take().or(other.unprepared);
    }
}

pub struct Crew {
    pub shared: Arc<Shared>,
    pub worker: Rc<Worker>,
    pub index: usize,
    pub makers: Box<[StepMaker]>,
    pub block: Block,
    pub has_started: Cell<bool>,
    /// How much work a VU that never waits may do before the others get a turn.
    pub stint: Cell<u64>,
    /// Whether a seat is empty because its VU ran out of iterations.
    has_vacancy: Cell<bool>,
    pub pacer: Pacer,
    pub share: Share,
    seats: RefCell<Vec<Weak<Leash>>>,
    /// Those that a resize told to go.
    leaving: RefCell<Vec<Weak<Leash>>>,
    muster: RefCell<Muster>,
}

impl Crew {
    pub fn new(shared: Arc<Shared>, worker: Rc<Worker>, index: usize, share: Share) -> Self {
        let mut locals = Locals::default();
        let maker = |step: &PlannedStep| step.action.clone().on_worker(&worker, &mut locals, step.wanted);
        let makers = shared.plan.pools[index].steps.iter().map(maker).collect();
        let (block, pacer, has_started, stint, has_vacancy, seats, leaving, muster) = Default::default();
        Self {
            shared,
            worker,
            index,
            makers,
            block,
            pacer,
            has_started,
            stint,
            has_vacancy,
            share,
            seats,
            leaving,
            muster,
        }
    }

    #[inline]
    pub fn pool(&self) -> &Pool {
        &self.shared.plan.pools[self.index]
    }

    pub fn resize(self: &Rc<Self>, size: u32) {
        self.seat(self.share.seats(size));
    }

    pub fn seated(&self) -> usize {
        self.seats.borrow().len()
    }

    pub fn is_preparing(&self) -> bool {
        self.muster.borrow().preparing > 0
    }

    /// Hires or dismisses VUs until this thread has as many as `wanted`.
    pub fn seat(self: &Rc<Self>, wanted: usize) {
        let (mut seats, now) = (self.seats.borrow_mut(), Time::now());
        let mut leaving = self.leaving.borrow_mut();
        leaving.retain(|leash| leash.strong_count() > 0);
        let ending = Ending::new(now, now + self.shared.plan.graceful_stop, Then::Leave);
        let staying = wanted.min(seats.len());
        for leash in seats.drain(staying..).filter_map(|leash| leash.upgrade()) {
            leash.end(ending);
            leaving.push(Rc::downgrade(&leash));
        }
        let first_empty = if self.has_vacancy.take() { 0 } else { seats.len() };
        seats.resize(wanted, Weak::new());
        for (seat, leash) in seats.iter_mut().enumerate().skip(first_empty) {
            if leash.upgrade().is_none_or(|leash| leash.ending().is_some()) {
                leaving.push(std::mem::replace(leash, self.hire(self.pool().part.vu(self.share.number(seat)))));
            }
        }
        leaving.retain(|leash| leash.strong_count() > 0);
        self.stint.set((8192 / wanted.max(1) as u64).clamp(1, 512));
    }

    fn hire(self: &Rc<Self>, number: u32) -> Weak<Leash> {
        let (leash, mut muster) = (Rc::new(Leash::default()), self.muster.borrow_mut());
        muster.alive += 1;
        muster.preparing += 1;
        let handle = Rc::downgrade(&leash);
        self.worker.spawn(vu_loop::live(self.clone(), number, leash));
        handle
    }

    pub fn start(&self) {
        self.has_started.set(true);
        self.wake_all();
    }

    pub fn wake_all(&self) {
        self.seats.borrow().iter().filter_map(Weak::upgrade).for_each(|leash| leash.bell.ring());
    }

    pub fn end(&self, ending: Ending) {
        self.close_schedule(ending.at);
        let (seats, leaving) = (self.seats.borrow(), self.leaving.borrow());
        seats.iter().chain(&*leaving).filter_map(Weak::upgrade).for_each(|leash| leash.end(ending));
    }

    /// For a VU that finds no iteration left.
    #[cold]
    pub fn run_out(&self, vu: &Vu) {
        let now = Time::now();
        let ending = Ending::new(now, now + self.shared.plan.graceful_stop, Then::Stop);
        vu.alarm.leash().end(ending);
        self.has_vacancy.set(true);
        if !self.pacer.is_free() && self.shared.tickets[self.index].are_spent() {
            self.dismiss_idle(ending);
        }
    }

    pub fn muster(&self) -> Muster {
        Muster { seated: self.seated() as u32, overdue: self.pacer.overdue(), ..self.muster.borrow().clone() }
    }

    pub fn note_prepared(&self, failure: Option<Failure>) {
        let mut muster = self.muster.borrow_mut();
        muster.preparing -= 1;
        if !self.has_started.get() && (muster.preparing == 0 || failure.is_some()) {
            self.shared.news.notify_one();
        }
        muster.unprepared = muster.unprepared.take().or(failure);
    }

    pub fn note_left(&self) {
        let mut muster = self.muster.borrow_mut();
        muster.alive -= 1;
        if muster.alive == 0 {
            muster.emptied_at = Time::now();
            self.drop_carried();
            self.shared.news.notify_one();
        }
    }
}
