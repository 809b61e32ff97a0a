//! Gives every wait a deadline, and cuts waits short when the VU is told to end.
//!
//! A wait that is ready at once costs neither a clock reading nor a timer.

use std::future::{pending, poll_fn};
use std::hint::cold_path;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Sleep;

use super::{Ending, Halt, Leash};
use crate::message::Time;
use crate::model::Failure;

const SILENCE: Duration = Duration::from_millis(250);
const LAST_CONFIRMATION: Duration = Duration::from_millis(500);

/// One wait, which may take many polls.
#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    kind: Wait,
    limit: Duration,
    /// From the first time that the clock had to be read.
    since: Time,
    /// Since when nothing has happened.
    quiet_since: Time,
}

/// What becomes of a wait once its VU is ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// It gets `graceful_stop`.
    Work,
    /// It ends after a short silence, as its senders have stopped too.
    Listen,
    /// It gets a moment more than `graceful_stop`, or messages that were sent would go uncounted.
    Confirm,
    /// It ends at once if it could not end in time.
    Pause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    /// The time ran out, or was half gone when the wait was cut short.
    TimedOut {
        waited: Duration,
    },
    Interrupted,
}

impl Expiry {
    pub fn into_halt(self, failure: impl FnOnce(Duration) -> Failure) -> Halt {
        match self {
            Self::TimedOut { waited } => Halt::Failed(failure(waited)),
            Self::Interrupted => Halt::Interrupted,
        }
    }
}

impl Deadline {
    #[inline]
    pub fn new(kind: Wait, limit: Duration) -> Self {
        Self { kind, limit, since: Time::NEVER, quiet_since: Time::NEVER }
    }

    /// A wait that began at `since`.
    pub fn since(since: Time, kind: Wait, limit: Duration) -> Self {
        Self { kind, limit, since, quiet_since: since }
    }

    /// A pause that ends at `time`.
    pub fn until(time: Time) -> Self {
        Self { kind: Wait::Pause, limit: time.since(Time(0)), since: Time(0), quiet_since: Time(0) }
    }

    /// For a wait whose work is ready, and would be even if it were too late. Its limit is more than zero.
    #[inline]
    pub fn check(&mut self, leash: &Leash, now: Time) -> Result<(), Expiry> {
        self.touch(now);
        if self.since == Time::NEVER && leash.ending().is_none() {
            self.since = now;
            return Ok(());
        }
        cold_path();
        self.next_look(leash.ending(), now).map(drop)
    }

    /// Notes that something has happened.
    #[inline]
    pub fn touch(&mut self, now: Time) {
        self.quiet_since = now;
    }

    /// When to look again, unless the wait is over.
    #[inline]
    fn next_look(&mut self, ending: Option<Ending>, now: Time) -> Result<Time, Expiry> {
        (self.since, self.quiet_since) = (self.since.min(now), self.quiet_since.min(now));
        let Self { since, quiet_since, .. } = *self;
        let due = since + self.limit;
        let timed_out = Expiry::TimedOut { waited: self.limit };
        let Some(ending) = ending else { return if now < due { Ok(due) } else { Err(timed_out) } };
        let cut_at = match self.kind {
            Wait::Work => ending.cut_at,
            Wait::Listen => ending.cut_at.min(ending.at.max(quiet_since) + SILENCE),
            Wait::Confirm if ending.is_hopeless => ending.cut_at + LAST_CONFIRMATION / 2,
            Wait::Confirm => ending.cut_at.max(since) + LAST_CONFIRMATION,
            Wait::Pause if due > ending.cut_at => return Err(Expiry::Interrupted),
            Wait::Pause => due,
        };
        let end = due.min(cut_at);
        // The silence after the load says nothing about the target, so it does not count against a listener.
        let used = if self.kind == Wait::Listen { ending.at } else { end }.since(since);
        if now < end {
            Ok(end)
        } else if used < self.limit / 2 {
            Err(Expiry::Interrupted)
        } else {
            Err(Expiry::TimedOut { waited: end.since(since) })
        }
    }
}

pub struct Alarm {
    leash: Rc<Leash>,
    timer: Option<Pin<Box<Sleep>>>,
    /// Work done since the VU last let others run, roughly in messages.
    pub spent: u64,
}

impl Alarm {
    pub fn new(leash: Rc<Leash>) -> Self {
        Self { leash, timer: None, spent: 0 }
    }

    #[inline]
    pub fn leash(&self) -> &Leash {
        &self.leash
    }

    pub fn share_leash(&self) -> Rc<Leash> {
        self.leash.clone()
    }

    /// Polls `work` until it is done or the wait is over.
    #[inline(always)]
    pub fn guard<T>(
        &mut self,
        mut deadline: Deadline,
        mut work: impl Future<Output = T> + Unpin,
    ) -> impl Future<Output = Result<T, Expiry>> {
        poll_fn(move |cx| match Pin::new(&mut work).poll(cx) {
            Poll::Ready(done) => Poll::Ready(Ok(done)),
            Poll::Pending => self.poll_expiry(cx, &mut deadline).map(Err),
        })
    }

    /// Gives whether the VU was not cut short.
    pub fn pause(&mut self, time: Duration) -> impl Future<Output = bool> {
        let mut deadline = Deadline::new(Wait::Pause, time);
        poll_fn(move |cx| self.poll_expiry(cx, &mut deadline).map(|expiry| expiry != Expiry::Interrupted))
    }

    /// Returns when work under way is to be cut short.
    pub async fn outlast_grace(&mut self) {
        self.guard(Deadline::new(Wait::Work, Duration::MAX), pending::<()>()).await.ok();
    }

    /// For a wait whose work is not ready.
    pub fn poll_expiry(&mut self, cx: &mut Context<'_>, deadline: &mut Deadline) -> Poll<Expiry> {
        loop {
            let look_at = match deadline.next_look(self.leash.ending(), Time::now()) {
                Ok(look_at) => look_at.instant(),
                Err(expiry) => return Poll::Ready(expiry),
            };
            self.spent = 0;
            self.leash.bell.listen(cx);
            let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(look_at)));
            timer.as_mut().reset(look_at);
            ready!(timer.as_mut().poll(cx));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action::Then;

    /// How a wait of `limit` that began at 0 ends, and when, if the load ends at 1000 with 500 of grace. In ms.
    fn end_of(kind: Wait, limit: u64) -> (u64, &'static str) {
        let at = |millis| Time(0) + Duration::from_millis(millis);
        let mut deadline = Deadline { kind, limit: Duration::from_millis(limit), since: at(0), quiet_since: at(0) };
        let ending = Ending::new(at(1000), at(1500), Then::Stop);
        let expiry = |now| Some((now, deadline.next_look((now >= 1000).then_some(ending), at(now)).err()?));
        match (0..).find_map(expiry).unwrap() {
            (now, Expiry::TimedOut { .. }) => (now, "failed"),
            (now, Expiry::Interrupted) => (now, "interrupted"),
        }
    }

    #[test]
    fn work_gets_the_graceful_stop_and_fails_if_half_its_time_is_gone() {
        assert_eq!(end_of(Wait::Work, 800), (800, "failed"));
        assert_eq!(end_of(Wait::Work, 1200), (1200, "failed"));
        assert_eq!(end_of(Wait::Work, 3000), (1500, "failed"));
        assert_eq!(end_of(Wait::Work, 3002), (1500, "interrupted"));
        assert_eq!(end_of(Wait::Confirm, 5000), (2000, "interrupted"));
        assert_eq!(end_of(Wait::Pause, 1600), (1000, "interrupted"));
    }

    #[test]
    fn a_listener_ends_after_a_silence_that_is_not_held_against_it() {
        assert_eq!(end_of(Wait::Listen, 2000), (1250, "failed"));
        assert_eq!(end_of(Wait::Listen, 2400), (1250, "interrupted"));
    }
}
