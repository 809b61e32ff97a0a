//! How far a connection may run ahead of a broker that confirms nothing by itself.
//!
//! Socket buffers hold seconds of work for a busy broker. A question at the back of that would go unanswered, and the
//! broker be taken for down. So each windowful is followed by a ping, whose answer must come before the next one ends.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};

use crate::message::Time;

const LEAST_MESSAGES: u64 = 64;
const MOST_GROWTH: u64 = 4;
/// A window holds what the broker reads in this time and two round trips, so that distance alone does not narrow it.
const SPAN: Duration = Duration::from_millis(250);

/// It counts a large message as [several](super::line::Batch::weight).
#[derive(Default)]
pub struct Window {
    size: Cell<u64>,
    /// Messages since the last ping.
    filled: Cell<u64>,
    /// Those before it, until it is answered.
    unanswered: Cell<u64>,
    next_ping: Cell<Time>,
    /// The messages before the last ping that was answered, and how long that took.
    last_answered: Cell<(u64, Duration)>,
    quickest_answer: Cell<Option<Duration>>,
    opened: Notify,
    /// VUs that share a connection wait in line, or the first to wake would fill every window.
    line: Mutex<()>,
}

impl Window {
    /// Gives whether the broker is to be pinged.
    #[inline]
    pub fn fill(&self, messages: u64, now: Time) -> bool {
        self.filled.update(|filled| filled + messages);
        let least = if now < self.next_ping.get() { self.size() } else { LEAST_MESSAGES };
        let is_due = self.filled.get() >= least && self.unanswered.get() == 0;
        if is_due {
            self.unanswered.set(self.filled.take());
            self.next_ping.set(now + SPAN);
        }
        is_due
    }

    #[inline]
    fn size(&self) -> u64 {
        self.size.get().max(LEAST_MESSAGES)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.unanswered.get() > 0 && self.filled.get() >= self.size()
    }

    pub async fn room(&self) {
        let _first = self.line.lock().await;
        while self.is_full() {
            self.opened.notified().await;
        }
    }

    pub fn note_answer(&self, took: Duration) {
        let quickest = self.quickest_answer.get().unwrap_or(took).min(took);
        self.quickest_answer.set(Some(quickest));
        if let messages @ 1.. = self.unanswered.get() {
            // Over two windows, as a broker that reads in bursts answers one ping late and the next at once.
            let (earlier_messages, earlier_took) = self.last_answered.replace((messages, took));
            let per_second = (messages + earlier_messages) as f64 / (took + earlier_took).as_secs_f64();
            self.reopen(((per_second * (SPAN + 2 * quickest).as_secs_f64()) as u64).min(messages * MOST_GROWTH));
        }
    }

    /// For when the connection has gone, and the answer with it.
    pub fn reset(&self) {
        self.reopen(0);
    }

    fn reopen(&self, size: u64) {
        self.size.set(size);
        self.unanswered.set(0);
        self.opened.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use proptest::prelude::*;

    use super::*;

    /// Offers a message each microsecond for ten seconds, to a broker that takes `each` over one and speaks once
    /// in `burst` milliseconds. Gives how many were sent, and the longest time between two answers.
    fn flood(each: Duration, burst: u64, round_trip: Duration) -> (u32, Duration) {
        let (window, start) = (Window::default(), Time(0) + Duration::from_secs(1));
        let (mut now, mut free_at, mut answered_at, mut ping) = (start, start, start, None::<(Time, Time)>);
        let (mut sent, mut longest_silence) = (0, Duration::ZERO);
        while now < start + Duration::from_secs(10) {
            if let Some((asked, answer)) = ping.take_if(|(_, answer)| *answer <= now || window.is_full()) {
                window.note_answer(answer.since(asked));
                longest_silence = longest_silence.max(answer.since(answered_at));
                (now, answered_at) = (now.max(answer), answer);
            }
            (sent, free_at) = (sent + 1, free_at.max(now) + each);
            if window.fill(1, now) {
                ping = Some((now, Time(free_at.0.next_multiple_of(burst * 1_000_000)) + round_trip));
            }
            now = now + Duration::from_micros(1);
        }
        (sent, longest_silence)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn a_slow_broker_is_kept_busy_and_never_silent_for_long(micros in 20..2000u64, millis in 0..100u64) {
            let each = Duration::from_micros(micros);
            let (sent, longest_silence) = flood(each, 1, Duration::from_millis(millis));
            prop_assert!((7..12).contains(&(each * sent).as_secs()), "{sent}");
            prop_assert!(longest_silence < 3 * SPAN, "{longest_silence:?}");
        }

        #[test]
        fn nor_is_one_that_speaks_in_bursts_for_a_second(micros in 20..1000u64, burst in 1..200u64, millis in 0..100u64) {
            let each = Duration::from_micros(micros);
            let (sent, longest_silence) = flood(each, burst, Duration::from_millis(millis));
            prop_assert!((7..12).contains(&(each * sent).as_secs()), "{sent}");
            prop_assert!(longest_silence < Duration::from_secs(1), "{longest_silence:?}");
        }
    }

    #[test]
    fn those_who_share_it_take_turns() {
        let (window, turns) = (Window::default(), RefCell::new(String::new()));
        let flood = async |name| {
            loop {
                window.room().await;
                turns.borrow_mut().push(name);
                while !window.is_full() {
                    window.fill(1, Time(0));
                }
            }
        };
        let mut all = join_all(['a', 'b', 'c'].map(flood));
        for _ in 0..9 {
            assert!((&mut all).now_or_never().is_none() && (&mut all).now_or_never().is_none());
            window.reset();
        }
        assert_eq!(*turns.borrow(), "aabcabcab");
    }

    #[test]
    fn distance_holds_a_flood_back_only_while_the_window_opens() {
        assert!(flood(Duration::ZERO, 1, Duration::from_millis(150)).0 > 8_000_000);
    }
}
