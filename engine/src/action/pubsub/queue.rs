//! What a run knows of one group's queue on the broker.

use std::hash::{BuildHasher, Hash};
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::Topic;
use super::link::Link;
use crate::driver::{Connection, Driver};
use crate::message::Time;
use crate::metrics::{CounterId, Recorder};

const READ_EVERY: Duration = Duration::from_millis(100);
/// With a producer in another process, the queue may never be empty.
const LONGEST_DISCARD: Duration = Duration::from_secs(8);
/// A message is known for a duplicate while it is among the last this many, at least.
const REMEMBERED: usize = 1 << 18;

/// All the members share it, on every thread.
#[derive(Debug, Default)]
pub struct PullQueue {
    pending: AtomicU64,
    is_discarding: AtomicBool,
    discarding_begins: Notify,
    /// The latest, and those before them.
    given: Mutex<[HashSet<u64>; 2]>,
}

impl PullQueue {
    pub fn pending(&self) -> u64 {
        self.pending.load(Relaxed)
    }

    /// Whether the members are to throw away what they get.
    pub fn is_discarding(&self) -> bool {
        self.is_discarding.load(Relaxed)
    }

    pub fn discarding_begins(&self) -> Notified<'_> {
        self.discarding_begins.notified()
    }

    /// Whether a member has had this message before.
    pub fn has_given(&self, message: impl Hash) -> bool {
        let (key, mut given) = (FixedState::default().hash_one(message), self.given.lock());
        let [latest, earlier] = &mut *given;
        if latest.len() == REMEMBERED {
            mem::swap(latest, earlier);
            latest.clear();
        }
        !latest.insert(key) || earlier.contains(&key)
    }
}

/// Keeps a queue's pending count up to date, on one thread, whatever members come and go.
pub struct Gauge {
    queue: Arc<PullQueue>,
    level: CounterId,
    discards_until: std::cell::Cell<Time>,
    ask: Box<dyn Fn() -> LocalBoxFuture<'static, Option<u64>>>,
}

impl Gauge {
    pub fn start<D: Driver>(
        queue: Arc<PullQueue>,
        level: CounterId,
        link: Rc<Link<D>>,
        topic: Topic<D>,
        group: Rc<str>,
    ) {
        let worker = link.dialer().worker.clone();
        let ask = Box::new(move || -> LocalBoxFuture<'static, _> {
            let (link, topic, group) = (link.clone(), topic.clone(), group.clone());
            Box::pin(async move { link.ask(link.connection().ok()?.pending(&topic, &group)).await.ok() })
        });
        let gauge = Rc::new(Self { queue, level, discards_until: Time(0).into(), ask });
        worker.gauges.borrow_mut().push(gauge.clone());
        worker.clone().spawn(async move {
            while !worker.errands.is_closed() {
                gauge.read().await;
                tokio::time::sleep(READ_EVERY).await;
            }
        });
    }

    pub async fn read(&self) {
        let was_discarding = self.queue.is_discarding();
        let pending = (self.ask)().await.inspect(|pending| self.queue.pending.store(*pending, Relaxed));
        if was_discarding && (pending == Some(0) || Time::now() > self.discards_until.get()) {
            self.queue.is_discarding.store(false, Relaxed);
        }
    }

    pub fn discard(&self) {
        self.discards_until.set(Time::now() + LONGEST_DISCARD);
        self.queue.is_discarding.store(true, Relaxed);
        self.queue.discarding_begins.notify_waiters();
    }

    /// Gives whether the queue is ready for a trial.
    pub fn report(&self, recorder: &Recorder) -> bool {
        recorder.add(self.level, self.queue.pending());
        !self.queue.is_discarding()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duplicates_are_known_in_bounded_memory() {
        let queue = PullQueue::default();
        assert!(!(0..3 * REMEMBERED).any(|number| queue.has_given(number)));
        assert!(queue.has_given(2 * REMEMBERED) && !queue.has_given(0_usize));
        assert!(queue.given.lock().iter().all(|given| given.len() <= REMEMBERED));
    }
}
