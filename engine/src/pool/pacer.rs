//! Gives a crew's VUs their turns on a schedule, however slow the target is, and hires more when all are busy.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::crew::Crew;
use crate::action::{Ending, Leash, Vu};
use crate::load::{Schedule, Timetable};
use crate::message::{TIMER_GRANULARITY, Time};

/// Lateness beyond this is worth telling the user about. Up to it, what is owed when the pace changes still runs.
const NOTICEABLE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone)]
pub enum Mode {
    /// Each VU starts its next iteration as soon as it can.
    Free,
    Paused,
    Paced(Timetable),
}

#[derive(Default)]
pub struct Pacer {
    is_gated: Cell<bool>,
    schedule: RefCell<Option<Schedule>>,
    /// Turns that had only just come due when their schedule was replaced.
    carried: RefCell<VecDeque<Time>>,
    /// The VUs that wait for a turn, the longest first.
    idle: RefCell<VecDeque<Rc<Leash>>>,
    started: Cell<u64>,
    timekeeper: Cell<Option<AbortOnDropHandle<()>>>,
}

impl Pacer {
    #[inline]
    pub fn is_free(&self) -> bool {
        !self.is_gated.get()
    }

    pub fn has_carried(&self) -> bool {
        !self.carried.borrow().is_empty()
    }

    pub fn overdue(&self) -> Duration {
        Time::now().since(self.next_due())
    }

    #[inline]
    fn next_due(&self) -> Time {
        let scheduled = || self.schedule.borrow().as_ref().map_or(Time::NEVER, Schedule::due);
        self.carried.borrow().front().copied().unwrap_or_else(scheduled)
    }

    #[inline]
    fn take_due(&self, now: Time) -> Option<Time> {
        let due = Some(self.next_due()).filter(|due| *due <= now)?;
        if self.carried.borrow_mut().pop_front().is_none() {
            self.schedule.borrow_mut().as_mut()?.advance();
        }
        self.started.update(|started| started + 1);
        Some(due)
    }

    /// Gives what is due to the idle VUs, as far as they go round.
    fn dispatch(&self, now: Time) {
        while self.next_due() <= now {
            let Some(leash) = self.idle.borrow_mut().pop_front() else { return };
            if let Some(due) = leash.ending().is_none().then(|| self.take_due(now)).flatten() {
                leash.give_turn(due);
            }
        }
    }
}

impl Crew {
    pub fn pace(self: &Rc<Self>, mode: Mode, at: Time) {
        self.close_schedule(at);
        self.pacer.is_gated.set(!matches!(mode, Mode::Free));
        match mode {
            Mode::Free => self.pacer.idle.take().iter().for_each(|leash| leash.bell.ring()),
            Mode::Paused => {}
            Mode::Paced(timetable) => {
                self.pacer.schedule.replace(Some(Schedule::new(timetable, self.share)));
                self.pacer.timekeeper.set(Some(AbortOnDropHandle::new(self.worker.spawn(self.clone().keep_time()))));
            }
        }
    }

    /// No burst makes up for what is owed: it is counted as dropped, unless only the timer is to blame for it.
    pub(super) fn close_schedule(&self, at: Time) {
        self.pacer.timekeeper.take();
        if at.since(self.pacer.next_due()) > NOTICEABLE {
            self.drop_carried();
        }
        let Some(mut schedule) = self.pacer.schedule.take() else { return };
        if at.since(schedule.due()) > NOTICEABLE {
            return self.worker.recorder.add(self.pool().pacing.dropped, schedule.owed(at));
        }
        while schedule.due() < at {
            self.pacer.carried.borrow_mut().push_back(schedule.due());
            schedule.advance();
        }
        self.pacer.dispatch(at);
    }

    pub(super) fn drop_carried(&self) {
        self.worker.recorder.add(self.pool().pacing.dropped, self.pacer.carried.take().len() as u64);
    }

    /// The iterations have run out, so no turn is coming and none is owed.
    pub(super) fn dismiss_idle(&self, ending: Ending) {
        self.pacer.timekeeper.take();
        drop((self.pacer.schedule.take(), self.pacer.carried.take()));
        self.end(ending);
    }

    /// Waits for the VU's next turn. Gives whether it came before the VU had to end.
    #[inline]
    pub(super) fn turn<'a>(&'a self, vu: &'a mut Vu) -> impl Future<Output = bool> + 'a {
        let mut is_queued = false;
        poll_fn(move |cx| self.poll_turn(cx, vu, &mut is_queued))
    }

    #[inline]
    fn poll_turn(&self, cx: &Context<'_>, vu: &mut Vu, is_queued: &mut bool) -> Poll<bool> {
        let (pacer, meters, recorder, now) = (&self.pacer, &self.pool().pacing, &vu.worker.recorder, Time::now());
        if vu.turn_started != Time(0) {
            recorder.add(meters.busy, now.nanos_since(std::mem::take(&mut vu.turn_started)));
        }
        let is_ending = vu.alarm.leash().ending().is_some();
        if !*is_queued && !is_ending {
            // Those that have waited longer go first.
            pacer.dispatch(now);
        }
        let own = || (!*is_queued || is_ending).then(|| pacer.take_due(now)).flatten();
        let Some(due) = vu.alarm.leash().take_turn().or_else(own) else {
            if is_ending || pacer.is_free() {
                vu.lateness = 0;
                return Poll::Ready(!is_ending);
            }
            if !std::mem::replace(is_queued, true) {
                pacer.idle.borrow_mut().push_back(vu.alarm.share_leash());
            }
            vu.alarm.spent = 0;
            vu.alarm.leash().bell.listen(cx);
            return Poll::Pending;
        };
        let lag = now.nanos_since(due);
        recorder.mind_the_time(now);
        recorder.time(meters.lag, lag);
        recorder.add(meters.started, 1);
        recorder.add(meters.late, u64::from(lag > NOTICEABLE.as_nanos() as u64));
        (vu.lateness, vu.turn_started) = (lag.saturating_sub(TIMER_GRANULARITY.as_nanos() as u64), now);
        Poll::Ready(true)
    }

    /// Wakes idle VUs when their turns come. Busy ones take theirs as they finish.
    async fn keep_time(self: Rc<Self>) {
        let (pacer, runtime) = (&self.pacer, Handle::current().metrics());
        let (mut last_look, mut started, mut parks) = (Time(0), 0, 0);
        while pacer.next_due() != Time::NEVER {
            let (now, were_all_busy) = (Time::now(), pacer.idle.borrow().is_empty());
            pacer.dispatch(now);
            // If the thread never slept and its VUs got much done, the limit is its core, and more VUs would not help.
            let are_blocked =
                runtime.worker_park_count(0) > parks || pacer.started.get() - started <= self.seated() as u64;
            if were_all_busy
                && self.has_started.get()
                && pacer.next_due() <= last_look
                && are_blocked
                && !self.is_preparing()
            {
                let owed = pacer.schedule.borrow().as_ref().map_or(0, |schedule| schedule.owed(now));
                let wanted = self.seated() + (owed as usize).clamp(1, self.seated().max(1));
                self.seat(wanted.min(self.share.seats(self.pool().load.max_vus)).max(self.seated()));
            }
            (last_look, started, parks) = (now, pacer.started.get(), runtime.worker_park_count(0));
            let look_at = pacer.next_due().max(now + Duration::from_micros(100)).min(now + Duration::from_hours(1));
            tokio::time::sleep_until(look_at.instant()).await;
        }
    }
}
