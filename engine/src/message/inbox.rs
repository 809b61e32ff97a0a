//! The bounded queue between a driver and the step that subscribed.

use std::collections::VecDeque;
use std::hint::cold_path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::{hint, mem};

use spin::Yield;
use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::{Message, Sender};
use crate::model::Failure;

const MOST_MESSAGES: usize = 65_536;
/// What an empty inbox holds on to, so that small exchanges touch neither the shared budget nor the allocator.
const IDLE_BYTES: usize = 640;
const IDLE_SLOTS: usize = 256;
const SPINS_BEFORE_YIELDING: u32 = 64;

/// What all of a run's inboxes have in common.
#[derive(Debug)]
pub(crate) struct Inboxes {
    /// That in the stamps of this run's messages.
    pub run: u64,
    bytes_left: AtomicUsize,
}

impl Inboxes {
    pub fn new(run: u64) -> Arc<Self> {
        Arc::new(Self { run, bytes_left: AtomicUsize::new(1 << 30) })
    }

    fn take(&self, bytes: usize) -> bool {
        self.bytes_left.try_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

/// Where a driver delivers the messages of one subscription, from any thread. What does not fit is counted as dropped.
#[derive(Debug, Clone)]
pub struct Inbox(Arc<Shared>);

/// Whether the two are handles on one inbox.
impl PartialEq for Inbox {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Debug)]
struct Shared {
    owner: Option<Sender>,
    expects_unstamped: bool,
    /// It is held only briefly, and seldom wanted by two threads. A lock that can park costs twice the atomic operations.
    queue: SpinMutex<Queue, Yield>,
    /// These two follow the queue, for readers that need not pay for its lock.
    depth: AtomicU32,
    is_blank: AtomicBool,
}

#[derive(Debug)]
pub(crate) struct Queue {
    messages: VecDeque<Message>,
    bytes: usize,
    reserved: usize,
    budget: Arc<Inboxes>,
    reader: Option<Waker>,
    /// What pulls messages for it, while that waits to be needed. Boxed, as few inboxes have one.
    feeder: Option<Box<Waker>>,
    failure: Option<Failure>,
    /// Others' messages, and ours.
    dropped: [u64; 2],
    passed_over: u64,
}

impl Inbox {
    pub(crate) fn new(owner: Option<Sender>, expects_unstamped: bool, budget: Arc<Inboxes>) -> Self {
        let messages = VecDeque::new();
        let queue = Queue {
            messages,
            bytes: 0,
            reserved: 0,
            budget,
            reader: None,
            feeder: None,
            failure: None,
            dropped: [0; 2],
            passed_over: 0,
        };
        Self(Arc::new(Shared { owner, expects_unstamped, queue: queue.into(), depth: 0.into(), is_blank: true.into() }))
    }

    #[cfg(test)]
    pub(crate) fn standalone() -> Self {
        Self::new(None, true, Inboxes::new(0))
    }

    /// Under `from: self`, the one sender whose stamped messages are wanted.
    pub fn owner(&self) -> Option<Sender> {
        self.0.owner
    }

    /// Whether some step of this run publishes to the same broker with `stamp: false`.
    pub fn expects_unstamped(&self) -> bool {
        self.0.expects_unstamped
    }

    #[inline(always)]
    pub fn push(&self, message: Message) {
        let is_anothers = matches!((self.0.owner, &message.stamp), (Some(owner), Some(stamp)) if stamp.sender != owner);
        self.offer(message, !is_anothers);
    }

    /// For a message that is known to be its [owner](Self::owner)'s.
    #[inline(always)]
    pub(crate) fn push_own(&self, message: Message) {
        self.offer(message, true);
    }

    #[inline(always)]
    fn offer(&self, message: Message, is_wanted: bool) {
        let reader = self.with(
            #[inline(always)]
            |queue| queue.push(message, is_wanted),
        );
        if let Some(reader) = reader {
            cold_path();
            reader.wake();
        }
    }

    /// Fails the wait for messages that is under way, or else the next one, once it has read what had arrived.
    pub fn fail(&self, failure: Failure) {
        let reader = self.with(|queue| {
            queue.failure = Some(failure);
            queue.reader.take()
        });
        reader.into_iter().for_each(Waker::wake);
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.0.depth.load(Relaxed) as usize
    }

    /// Whether there is nothing to count or to [clear](Queue::clear).
    #[inline]
    pub(crate) fn is_blank(&self) -> bool {
        self.0.is_blank.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn with<T>(&self, use_queue: impl FnOnce(&mut Queue) -> T) -> T {
        let Shared { queue, depth, is_blank, .. } = &*self.0;
        let mut queue = queue.try_lock().unwrap_or_else(|| wait_for(queue));
        let outcome = use_queue(&mut queue);
        let Queue { messages, dropped, passed_over, failure, .. } = &*queue;
        depth.store(messages.len() as u32, Relaxed);
        is_blank.store(messages.is_empty() && *dropped == [0; 2] && *passed_over == 0 && failure.is_none(), Relaxed);
        outcome
    }
}

/// The lock's holder will most likely be done sooner than the kernel could be asked to run someone else.
#[cold]
fn wait_for(queue: &SpinMutex<Queue, Yield>) -> SpinMutexGuard<'_, Queue, Yield> {
    (0..SPINS_BEFORE_YIELDING).take_while(|_| queue.is_locked()).for_each(|_| hint::spin_loop());
    queue.lock()
}

fn weight(message: &Message) -> usize {
    size_of::<Message>() + message.payload.len()
}

impl Queue {
    /// Gives whom to wake. Taken apart, the message goes from registers to its slot: whole, it would be put on the stack
    /// for the rare case, and reading it back from there stalls.
    #[inline(always)]
    fn push(&mut self, message: Message, is_wanted: bool) -> Option<Waker> {
        let (bytes, Message { payload, stamp, arrived, tag }) = (self.bytes + weight(&message), message);
        let (len, slots) = (self.messages.len(), self.messages.capacity());
        if !is_wanted || len == slots || len >= MOST_MESSAGES || bytes > self.reserved {
            return self.grow_or_refuse(Message { payload, stamp, arrived, tag }, is_wanted);
        }
        self.messages.push_back(Message { payload, stamp, arrived, tag });
        self.bytes = bytes;
        self.reader.take()
    }

    #[cold]
    fn grow_or_refuse(&mut self, message: Message, is_wanted: bool) -> Option<Waker> {
        let bytes = self.bytes + weight(&message);
        if !is_wanted {
            self.passed_over += 1;
        } else if self.messages.len() < MOST_MESSAGES && (bytes <= self.reserved || self.reserve(bytes)) {
            self.messages.push_back(message);
            self.bytes = bytes;
            return self.reader.take();
        } else {
            self.dropped[usize::from(self.is_ours(&message))] += 1;
        }
        None
    }

    #[cold]
    fn reserve(&mut self, bytes: usize) -> bool {
        if self.messages.capacity() == 0 {
            self.messages.reserve_exact(2);
        }
        let roomy = bytes + self.reserved.min(1 << 20);
        let granted = [roomy, bytes].into_iter().find(|total| self.budget.take(total - self.reserved));
        self.reserved = granted.unwrap_or(self.reserved);
        granted.is_some()
    }

    /// Ready when there is a message to read.
    #[inline]
    pub fn poll_ready(&mut self, cx: &Context<'_>) -> Poll<Result<(), Failure>> {
        if !self.messages.is_empty() {
            return Poll::Ready(Ok(()));
        }
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Err(failure));
        }
        self.reader = Some(cx.waker().clone());
        if let Some(feeder) = self.feeder.take() {
            feeder.wake();
        }
        Poll::Pending
    }

    pub fn is_awaited(&self) -> bool {
        self.reader.is_some()
    }

    /// Ready when the reader has come for a message and found none.
    pub fn poll_wanted(&mut self, cx: &Context<'_>) -> Poll<()> {
        if self.is_awaited() {
            return Poll::Ready(());
        }
        self.feeder = Some(Box::new(cx.waker().clone()));
        Poll::Pending
    }

    /// Lends the oldest messages to `read` for as long as it wants more, and then forgets them. Moving each one out
    /// whole, even to drop it, would take longer than handling it.
    #[inline(always)]
    pub fn read_while(&mut self, at_most: usize, mut read: impl FnMut(&mut Message) -> bool) {
        for _ in 0..at_most {
            let Some(message) = self.messages.front_mut() else { break };
            self.bytes -= weight(message);
            let wants_more = read(message);
            if let Some(Message { payload, tag, .. }) = self.messages.pop_front() {
                drop(payload);
                drop(tag);
            }
            if !wants_more {
                break;
            }
        }
        if self.reserved > IDLE_BYTES && self.bytes == 0 {
            self.release();
        }
    }

    pub fn pop(&mut self) -> Option<Message> {
        let mut oldest = None;
        self.read_while(1, |message| oldest.replace(mem::take(message)).is_some());
        oldest
    }

    #[cold]
    fn release(&mut self) {
        self.budget.bytes_left.fetch_add(mem::replace(&mut self.reserved, IDLE_BYTES) - IDLE_BYTES, Relaxed);
        self.messages.shrink_to(IDLE_SLOTS);
    }

    /// Forgets what a subscription that has ended left behind.
    #[inline]
    pub fn clear(&mut self) {
        self.read_while(usize::MAX, |_| true);
        self.passed_over = 0;
        self.forget_failure();
    }

    pub fn forget_failure(&mut self) {
        self.failure = None;
    }

    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// Whether this run stamped it.
    #[inline]
    pub fn is_ours(&self, message: &Message) -> bool {
        message.is_from(self.budget.run)
    }

    /// Tells `count` how many of our messages, and how many others, did not fit since this was last asked.
    #[inline(always)]
    pub fn count_dropped(&mut self, mut count: impl FnMut(bool, u64)) {
        if self.dropped != [0; 2] {
            cold_path();
            [false, true]
                .into_iter()
                .zip(mem::take(&mut self.dropped))
                .for_each(|(is_ours, dropped)| count(is_ours, dropped));
        }
    }

    /// How many messages were someone else's, since this was last asked.
    pub fn take_passed_over(&mut self) -> u64 {
        mem::take(&mut self.passed_over)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.budget.bytes_left.fetch_add(self.reserved, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::message::{Stamp, Time};

    fn message(bytes: usize) -> Message {
        Message::new(Bytes::from(vec![0; bytes]), None, Time(0))
    }

    fn dropped(queue: &mut Queue) -> u64 {
        let mut sum = 0;
        queue.count_dropped(|_, count| sum += count);
        sum
    }

    #[test]
    fn overflow_is_counted_and_keeps_the_oldest() {
        let inbox = Inbox::standalone();
        (0..MOST_MESSAGES + 5).for_each(|index| inbox.push(message(usize::from(index == 0))));
        assert_eq!(inbox.depth(), MOST_MESSAGES);
        assert_eq!(inbox.with(dropped), 5);
        assert_eq!(inbox.with(Queue::pop).unwrap().payload.len(), 1);
    }

    #[test]
    fn inboxes_share_one_budget_and_give_it_back() {
        let budget = Arc::new(Inboxes { run: 0, bytes_left: AtomicUsize::new(10_000) });
        let [first, second] = [(); 2].map(|()| Inbox::new(None, true, budget.clone()));
        first.push(message(6000));
        second.push(message(6000));
        assert_eq!((first.depth(), second.depth(), second.with(dropped)), (1, 0, 1));
        first.with(Queue::clear);
        second.push(message(6000));
        assert_eq!(second.depth(), 1);
        drop((first, second));
        assert_eq!(budget.bytes_left.load(Relaxed), 10_000);
    }

    #[test]
    fn other_senders_cannot_crowd_out_the_owner() {
        let [me, other] = [1, 2].map(|vu| Sender { run: 7, vu });
        let inbox = Inbox::new(Some(me), true, Inboxes::new(0));
        for sender in [other, me, other] {
            inbox.push(Message { stamp: Some(Stamp { sender, ..Stamp::default() }), ..message(1) });
        }
        inbox.push(message(1));
        assert_eq!((inbox.depth(), inbox.with(Queue::take_passed_over)), (2, 2));
    }
}
