//! How far a connection may run ahead of a broker that confirms nothing by itself.
//!
//! Socket buffers hold seconds of work for a busy broker. A question at the back of that would go unanswered, and the
//! broker be taken for down. So each windowful is followed by a ping, whose answer must come before the next one ends.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::Notify;

use crate::message::Time;

const LEAST_MESSAGES: u64 = 64;
/// A window holds what is sent in this time and two round trips, so that distance alone does not narrow it.
const SPAN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Window {
    size: Cell<u64>,
    /// Messages since the last ping.
    filled: Cell<u64>,
    pinged_at: Cell<Time>,
    awaits_answer: Cell<bool>,
    quickest_answer: Cell<Option<Duration>>,
    opened: Notify,
}

impl Window {
    /// Gives whether the broker is to be pinged.
    #[inline]
    pub fn fill(&self, messages: u64, now: Time) -> bool {
        let filled = self.filled.get() + messages;
        self.filled.set(filled);
        let has_ended = filled >= self.size.get() || now >= self.pinged_at.get() + SPAN;
        (has_ended && filled >= LEAST_MESSAGES && !self.awaits_answer.get()).then(|| self.slide(now)).is_some()
    }

    #[cold]
    fn slide(&self, now: Time) {
        let span = SPAN + 2 * self.quickest_answer.get().unwrap_or_default();
        let growth = span.div_duration_f64(now.since(self.pinged_at.replace(now))).min(2.0);
        self.size.set(LEAST_MESSAGES.max((self.filled.take() as f64 * growth) as u64));
        self.awaits_answer.set(true);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.awaits_answer.get() && self.filled.get() >= self.size.get()
    }

    pub async fn room(&self) {
        while self.is_full() {
            self.opened.notified().await;
        }
    }

    pub fn note_answer(&self, took: Duration) {
        self.quickest_answer.update(|quickest| Some(quickest.unwrap_or(took).min(took)));
        self.open();
    }

    /// Stops waiting for the answer.
    pub fn open(&self) {
        self.awaits_answer.set(false);
        self.opened.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Offers a message each microsecond for ten seconds, to a broker that takes `each` over one.
    /// Gives how many were sent, and the longest time between two answers.
    fn flood(each: Duration, round_trip: Duration) -> (u32, Duration) {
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
                ping = Some((now, free_at + round_trip));
            }
            now = now + Duration::from_micros(1);
        }
        (sent, longest_silence)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn a_slow_broker_is_kept_busy_and_never_silent_for_a_second(micros in 20..2000u64, millis in 0..100u64) {
            let each = Duration::from_micros(micros);
            let (sent, longest_silence) = flood(each, Duration::from_millis(millis));
            prop_assert!((7..12).contains(&(each * sent).as_secs()), "{sent}");
            prop_assert!(longest_silence < Duration::from_secs(1), "{longest_silence:?}");
        }
    }

    #[test]
    fn distance_holds_a_flood_back_only_while_the_window_opens() {
        assert!(flood(Duration::ZERO, Duration::from_millis(300)).0 > 5_000_000);
    }
}
