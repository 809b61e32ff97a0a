//! Counts a broker as down while it leaves us unanswered, even if no wait lasts long enough to fail.
//!
//! A frozen broker holds up one exchange for each VU, which next to a healthy second's thousands is nothing.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::action::Worker;
use crate::message::Time;
use crate::metrics::Downtime;
use crate::model::Protocol;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Looks are counted rather than timed, so that a stall of our own is not held against the broker.
const SILENT_LOOKS: u32 = 10;

#[derive(Default)]
pub struct Watchdog {
    questions: Cell<u32>,
    has_answered: Cell<bool>,
}

/// Something that the broker owes us an answer to, until this is dropped.
pub struct Question<'a>(&'a Watchdog);

impl Watchdog {
    pub fn start(worker: &Rc<Worker>, has_broker: bool) -> Rc<Self> {
        let watchdog = Rc::default();
        if has_broker {
            worker.spawn(watch(Rc::downgrade(&watchdog), worker.downtimes[Protocol::PubSub].clone()));
        }
        watchdog
    }

    #[inline]
    pub fn ask(&self) -> Question<'_> {
        self.questions.update(|questions| questions + 1);
        Question(self)
    }

    #[inline]
    pub fn answered(&self) {
        self.has_answered.set(true);
    }
}

impl Drop for Question<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.questions.update(|questions| questions - 1);
    }
}

async fn watch(watchdog: Weak<Watchdog>, downtime: Downtime) {
    let (mut silent_looks, mut since, mut outage) = (0, Time::now(), None);
    while let Some(is_silent) = watchdog.upgrade().map(|it| !it.has_answered.take() && it.questions.get() > 0) {
        silent_looks = if is_silent { silent_looks + 1 } else { 0 };
        match silent_looks {
            0 => drop(outage.take()),
            1 => since = Time::now(),
            SILENT_LOOKS => outage = Some(downtime.begin(since)),
            _ => {}
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
