//! The last few seconds under load. A cumulative percentile barely moves after a resize; these do.

use std::collections::VecDeque;
use std::time::Duration;

use crate::metrics::Interval;

const SECONDS: usize = 5;

#[derive(Default)]
pub struct Window {
    /// The last is the second under way, unless it is complete.
    seconds: VecDeque<Second>,
}

struct Second {
    interval: Interval,
    from: Duration,
    until: Duration,
}

impl Second {
    fn length(&self) -> Duration {
        self.until.saturating_sub(self.from)
    }

    fn is_complete(&self) -> bool {
        self.until.as_secs() > self.from.as_secs()
    }
}

impl Window {
    /// Gives the second that this completes, if it does, and its exact length.
    pub fn add(&mut self, interval: &Interval, now: Duration) -> Option<(&Interval, Duration)> {
        if self.seconds.back().is_none_or(Second::is_complete) {
            let from = self.seconds.back().map(|last| last.until).unwrap_or_default();
            self.seconds.drain(..self.seconds.len().saturating_sub(SECONDS - 1));
            self.seconds.push_back(Second { interval: Interval::default(), from, until: from });
        }
        let second = self.seconds.back_mut()?;
        second.interval.add(interval);
        second.until = now;
        second.is_complete().then(|| (&second.interval, second.length()))
    }

    /// The second under way.
    pub fn unfinished(&self) -> Option<(&Interval, Duration)> {
        self.seconds.back().filter(|last| !last.is_complete()).map(|last| (&last.interval, last.length()))
    }

    pub fn sum(&self) -> (Interval, Duration) {
        let mut sum = Interval::default();
        self.seconds.iter().for_each(|second| sum.add(&second.interval));
        (sum, self.seconds.iter().map(Second::length).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::{Recorder, Registry};

    #[test]
    fn it_forgets_what_is_older_than_five_seconds() {
        let mut registry = Registry::default();
        let counter = registry.tally();
        let (recorder, mut window, mut completed) = (Recorder::new(&registry), Window::default(), 0);
        for tick in 1..=40 {
            recorder.add(counter, if tick <= 20 { 1000 } else { 1 });
            let now = Duration::from_millis(250 * tick);
            completed += u32::from(window.add(&recorder.take(), now).is_some());
        }
        let (sum, length) = window.sum();
        assert_eq!((completed, sum.count(counter), length), (10, 20, Duration::from_secs(5)));
    }
}
