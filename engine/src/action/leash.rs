//! How a pool reaches one of its VUs: to give it a turn, or to tell it to end.

use std::cell::Cell;
use std::task::{Context, Poll};

use super::bell::Bell;
use crate::message::Time;

#[derive(Default)]
pub struct Leash {
    ending: Cell<Option<Ending>>,
    pub bell: Bell,
    /// When the paced iteration that it has been given was due, or 0.
    turn: Cell<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ending {
    pub at: Time,
    /// When work under way is cut short.
    pub cut_at: Time,
    pub then: Then,
    /// Whether a broker is known to be down, so that one wait for its answer does not earn another.
    pub is_hopeless: bool,
}

impl Ending {
    pub fn new(at: Time, cut_at: Time, then: Then) -> Self {
        Self { at, cut_at, then, is_hopeless: false }
    }
}

/// What a VU does once it has finished its iteration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Then {
    Stop,
    /// The producers have stopped: it goes on until no more comes.
    Drain,
    /// Other shards may still be sending: it goes on until it is cut short.
    Linger,
    /// Its pool has shrunk: it unsubscribes, and finishes what it holds.
    Leave,
}

impl Leash {
    /// A later ending can only hasten an earlier one.
    pub fn end(&self, ending: Ending) {
        let first = self.ending.get().unwrap_or(ending);
        let (cut_at, is_hopeless) = (first.cut_at.min(ending.cut_at), first.is_hopeless || ending.is_hopeless);
        self.ending.set(Some(Ending { cut_at, is_hopeless, ..first }));
        self.bell.ring();
    }

    #[inline]
    pub fn ending(&self) -> Option<Ending> {
        self.ending.get()
    }

    pub fn poll_ending(&self, cx: &Context<'_>) -> Poll<()> {
        self.bell.listen(cx);
        if self.ending().is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    #[inline]
    pub fn give_turn(&self, due: Time) {
        self.turn.set(due);
        self.bell.ring();
    }

    #[inline]
    pub fn take_turn(&self) -> Option<Time> {
        Some(self.turn.take()).filter(|due| *due != Time(0))
    }
}
