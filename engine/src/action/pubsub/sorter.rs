//! One subscription for all of a thread's VUs that only listen, each for its own messages.
//!
//! With a subscription each, the broker would send N VUs N² messages, and the test would measure that instead.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;

use foldhash::HashMap;
use tokio::task::coop::consume_budget;
use tokio_util::task::AbortOnDropHandle;

use super::Topic;
use super::link::{Keeper, Link};
use super::meters::Meters;
use crate::action::Worker;
use crate::driver::Driver;
use crate::message::{Inbox, Message, Queue};
use crate::model::Failure;

pub struct Sorter<D: Driver> {
    rack: Rc<Rack>,
    _keeper: Keeper<D>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Rack {
    /// By VU, each with how many of `sorted` it has been given or told of.
    inboxes: RefCell<HashMap<u32, (Inbox, Cell<u64>)>>,
    sorted: Cell<u64>,
}

/// A VU gets its messages for as long as it holds this.
pub struct Pigeonhole<D: Driver> {
    sorter: Rc<Sorter<D>>,
    vu: u32,
}

impl<D: Driver> Sorter<D> {
    /// It works once the link is up, even if this also gives a failure.
    pub async fn open(link: &Link<D>, topic: &Topic<D>, meters: Meters) -> (Rc<Self>, Result<(), Failure>) {
        let worker = &link.dialer().worker;
        let (rack, all) = (Rc::<Rack>::default(), Inbox::new(None, true, worker.inboxes.clone()));
        let keeper = link.keep(topic.clone(), None, all.clone());
        let task = AbortOnDropHandle::new(worker.spawn(rack.clone().sort(all, meters, worker.clone())));
        let established = keeper.establish(topic).await;
        (Rc::new(Self { rack, _keeper: keeper, _task: task }), established)
    }

    pub fn pigeonhole(self: Rc<Self>, vu: u32, inbox: Inbox) -> Pigeonhole<D> {
        self.rack.inboxes.borrow_mut().insert(vu, (inbox, self.rack.sorted.clone()));
        Pigeonhole { sorter: self, vu }
    }
}

impl Rack {
    async fn sort(self: Rc<Self>, all: Inbox, meters: Meters, worker: Rc<Worker>) {
        let take = |queue: &mut Queue| {
            meters.count_dropped(queue, &worker.recorder);
            queue.pop()
        };
        loop {
            match poll_fn(|cx| all.with(|queue| queue.poll_ready(cx).map_ok(|()| take(queue)))).await {
                Ok(message) => message.into_iter().for_each(|message| self.deliver(message)),
                // A VU that is not waiting sees for itself whether the link is still down.
                Err(failure) => {
                    let inboxes = self.inboxes.borrow();
                    let awaited = inboxes.values().filter(|(inbox, _)| inbox.with(|queue| queue.is_awaited()));
                    awaited.for_each(|(inbox, _)| inbox.fail(failure.clone()));
                }
            }
            consume_budget().await;
        }
    }

    /// A message without a stamp may be anyone's.
    fn deliver(&self, message: Message) {
        let inboxes = self.inboxes.borrow();
        let Some(stamp) = message.stamp else {
            return inboxes.values().for_each(|(inbox, _)| inbox.push(message.clone()));
        };
        self.sorted.update(|sorted| sorted + 1);
        if let Some((inbox, known)) = inboxes.get(&{ stamp.sender.vu }) {
            known.update(|known| known + 1);
            inbox.push(message);
        }
    }
}

impl<D: Driver> Pigeonhole<D> {
    /// How many messages were other VUs', since this was last asked.
    pub fn take_passed_over(&self) -> u64 {
        let Rack { inboxes, sorted } = &*self.sorter.rack;
        inboxes.borrow().get(&self.vu).map_or(0, |(_, known)| sorted.get() - known.replace(sorted.get()))
    }
}

impl<D: Driver> Drop for Pigeonhole<D> {
    fn drop(&mut self) {
        self.sorter.rack.inboxes.borrow_mut().remove(&self.vu);
    }
}
