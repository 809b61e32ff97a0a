//! A member of a pull queue: it asks for messages when its VU is free, and acknowledges them once they are handled.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::dialer::REDIAL;
use super::member::Member;
use super::queue::PullQueue;
use crate::action::Worker;
use crate::driver::{Fetch, Receipt, Seat};
use crate::message::{Inbox, Message, Tag, Time};

const DISCARDED_AT_ONCE: usize = 256;

/// How one VU pulls, on whichever connection it has.
#[derive(Clone)]
pub struct Pull {
    pub queue: Arc<PullQueue>,
    pub batch: usize,
    /// `None` outside a flow.
    pub member: Option<Rc<Member>>,
    pub has_work: bool,
    pub worker: Rc<Worker>,
}

/// Stops at once when dropped.
pub struct Puller {
    stop: CancellationToken,
    has_stopped: oneshot::Receiver<()>,
    task: AbortOnDropHandle<()>,
}

impl Puller {
    pub fn start(seat: Rc<dyn Seat>, pull: Pull, inbox: Inbox) -> Self {
        let (stop, (stopped, has_stopped), worker) =
            (CancellationToken::new(), oneshot::channel(), pull.worker.clone());
        pull.member.iter().for_each(|member| member.sit(&seat));
        let told_to_stop = stop.clone();
        let work = async move {
            let (receipts, handled) = unbounded_channel();
            let fetching = async {
                pull.fetch_until(told_to_stop, &*seat, &inbox, receipts).await;
                stopped.send(()).ok();
            };
            // An acknowledgement goes out ahead of the request that it made room for.
            tokio::join!(biased; acknowledge(&*seat, handled), fetching);
            seat.vacate().await;
        };
        Self { stop, has_stopped, task: AbortOnDropHandle::new(worker.spawn(worker.errands.track_future(work))) }
    }

    /// Returns when no more will come. It stays a member until its VU is done with what it holds.
    pub async fn leave(self) {
        self.stop.cancel();
        self.has_stopped.await.ok();
        self.task.detach();
    }
}

/// Ends when the last receipt is gone.
async fn acknowledge(seat: &dyn Seat, mut handled: UnboundedReceiver<Bytes>) {
    let mut tokens = Vec::new();
    while handled.recv_many(&mut tokens, 1024).await > 0 {
        // What goes wrong here also fails the next fetch.
        seat.acknowledge(&tokens).await.ok();
        tokens.clear();
    }
}

impl Pull {
    async fn fetch_until(
        &self,
        stop: CancellationToken,
        seat: &dyn Seat,
        inbox: &Inbox,
        receipts: UnboundedSender<Bytes>,
    ) {
        let is_fed = Cell::new(false);
        while !stop.is_cancelled() {
            let discarding = self.queue.discarding_begins();
            let (discards, asked_at, is_empty) = (self.queue.is_discarding(), Time::now(), Cell::new(true));
            if is_fed.get() && !discards {
                tokio::select! {
                    biased;
                    () = poll_fn(|cx| inbox.with(|queue| queue.poll_wanted(cx))) => is_fed.set(false),
                    () = discarding => {}
                    () = stop.cancelled() => {}
                }
                continue;
            }
            let deliver = |mut message: Message, Receipt { token, position }| {
                if self.is_unwanted(&message, position) {
                    receipts.send(token).ok();
                } else {
                    if let Some(member) = self.member.as_ref().filter(|_| self.has_work && is_empty.get()) {
                        member.desk.backdate(&mut message, asked_at);
                    }
                    inbox.push(message.tagged(Tag::Receipt(token, receipts.clone())));
                    is_fed.set(true);
                }
                is_empty.set(false);
            };
            let most = if discards { DISCARDED_AT_ONCE } else { self.batch };
            match seat.fetch(Fetch { most, waits: !discards, deliver: &deliver }).await {
                Ok(()) if discards && is_empty.get() => tokio::time::sleep(Duration::from_millis(10)).await,
                Ok(()) => {}
                Err(failure) => {
                    inbox.fail(failure);
                    tokio::time::sleep(REDIAL).await;
                }
            }
        }
    }

    /// Counts it, if it is.
    fn is_unwanted(&self, message: &Message, position: Option<u64>) -> bool {
        let Some(flow) = self.member.as_ref().map(|member| member.flow()) else { return false };
        let is_ours = message.is_from(self.worker.inboxes.run);
        let counter = match message.stamp.zip(position) {
            Some(identity) if is_ours && self.queue.has_given(identity) => flow.duplicates,
            _ if self.queue.is_discarding() => flow.discarded.of(is_ours),
            _ => return false,
        };
        self.worker.recorder.add(counter, 1);
        true
    }
}
