//! Waiting for a broker that gives its verdict on each message. Only what it accepted counts as published.

use std::collections::VecDeque;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;

use super::line::Batch;
use super::link::Link;
use super::meters::Meters;
use crate::action::Vu;
use crate::action::alarm::{Deadline, Wait};
use crate::driver::{Ack, Connection, Driver};
use crate::message::Time;
use crate::metrics::Recorder;
use crate::model::{Cause, Failure};

/// Those of one exchange.
#[derive(Default)]
pub struct Acks {
    /// Each with the size of its message.
    awaited: VecDeque<(Ack, u64)>,
    pub refusal: Option<Failure>,
    /// When the last of them came.
    pub ended_at: Option<Time>,
}

impl Acks {
    pub fn expect(&mut self, ack: Ack, bytes: u64) {
        self.awaited.push_back((ack, bytes));
    }

    pub fn are_in(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn len(&self) -> usize {
        self.awaited.len()
    }

    #[inline]
    pub fn hand_over(&mut self, oldest: usize, to: &mut Self) {
        (0..oldest).filter_map(|_| self.awaited.pop_front()).for_each(|ack| to.awaited.push_back(ack));
    }

    pub fn give_up(&mut self, why: Failure) {
        *self = Self { refusal: Some(why), ..Self::default() };
    }

    /// Like [`count`](Self::count), and notes when the last one came.
    pub fn poll(&mut self, cx: &mut Context<'_>, meters: &Meters, recorder: &Recorder) -> Poll<()> {
        self.count(cx, meters, recorder).map(|()| self.ended_at = self.are_in().then(Time::now).or(self.ended_at))
    }

    /// Counts those that have come. It is ready if there were any.
    pub fn count(&mut self, cx: &mut Context<'_>, meters: &Meters, recorder: &Recorder) -> Poll<()> {
        let mut progress = Poll::Pending;
        while let Some((ack, bytes)) = self.awaited.front_mut() {
            match ack.poll_unpin(cx) {
                Poll::Pending => return progress,
                Poll::Ready(Ok(())) => {
                    Batch { messages: 1, bytes: *bytes, ..Batch::default() }.count_as_published(meters, recorder)
                }
                Poll::Ready(Err(refusal)) => drop(self.refusal.get_or_insert(refusal)),
            }
            self.awaited.pop_front();
            progress = Poll::Ready(());
        }
        progress
    }
}

/// For messages that counted once written, and may be far back in the socket.
/// A connection that is down has had its failures counted.
pub async fn settle<D: Driver>(link: &Link<D>, vu: &mut Vu) -> Result<(), Failure> {
    let Ok(connection) = link.connection() else { return Ok(()) };
    let settled =
        vu.alarm.guard(Deadline::new(Wait::Confirm, Duration::MAX), pin!(link.ask(connection.confirm(None)))).await;
    settled.unwrap_or_else(|_| Err(unconfirmed("messages")))
}

pub fn unconfirmed(messages: &str) -> Failure {
    let why = format!("the last {messages} of a VU went unconfirmed: no answer came before the run ended");
    Failure::new(Cause::Unresponsive, why)
}
