//! A kept connection. While it is down its steps fail at once, and it redials and restores its subscriptions.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_util::future::try_join_all;
use slab::Slab;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::Topic;
use super::dialer::{Dialer, PATIENCE, REDIAL};
use super::line::Batch;
use super::puller::{Pull, Puller};
use super::window::Window;
use crate::driver::{Connection, Driver, Usage};
use crate::message::{Inbox, Queue, Time};
use crate::metrics::Outage;
use crate::model::{Cause, Failure};

pub type Subscription<D> = <<D as Driver>::Connection as Connection>::Subscription;

pub struct Link<D: Driver> {
    core: Rc<Core<D>>,
    _supervisor: AbortOnDropHandle<()>,
}

struct Core<D: Driver> {
    dialer: Rc<Dialer<D>>,
    state: RefCell<Result<Rc<D::Connection>, Failure>>,
    /// Counts the connections that have been lost.
    losses: Cell<u64>,
    outage: Cell<Option<Outage>>,
    kept: RefCell<Slab<Kept<D>>>,
    attention: Notify,
    window: Window,
}

struct Kept<D: Driver> {
    topic: Topic<D>,
    group: Option<Rc<Membership>>,
    inbox: Inbox,
    subscription: Option<Feed<D>>,
}

pub struct Membership {
    /// The group's, on the broker.
    pub name: Rc<str>,
    pub pull: Option<Pull>,
}

enum Feed<D: Driver> {
    Pushed(Subscription<D>),
    Pulled(Box<Puller>),
}

/// A subscription that outlives the link's connections, until this is dropped.
pub struct Keeper<D: Driver> {
    core: Rc<Core<D>>,
    key: usize,
}

impl<D: Driver> Link<D> {
    /// Returns after the first attempt, whether or not that worked.
    pub async fn open(dialer: Rc<Dialer<D>>) -> Self {
        let (started, state) = (Time::now(), dialer.dial_kept().await.map(Rc::new));
        let outage = state.as_ref().err().and_then(|failure| outage(&dialer, failure, started)).into();
        let (losses, kept, attention, window) = Default::default();
        let core = Rc::new(Core { dialer, state: state.into(), losses, outage, kept, attention, window });
        Self { _supervisor: AbortOnDropHandle::new(core.dialer.worker.spawn(core.clone().supervise())), core }
    }

    #[inline]
    pub fn connection(&self) -> Result<Rc<D::Connection>, Failure> {
        self.core.connection()
    }

    pub fn dialer(&self) -> &Dialer<D> {
        &self.core.dialer
    }

    /// Gives the broker's silence a deadline, and counts it as downtime.
    pub async fn ask<T>(&self, question: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.core.in_time(question).await.inspect_err(|_| self.doubt())
    }

    /// Changes whenever the connection does.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.core.losses.get()
    }

    pub fn keep(&self, topic: Topic<D>, group: Option<Rc<Membership>>, inbox: Inbox) -> Keeper<D> {
        let key = self.core.kept.borrow_mut().insert(Kept { topic, group, inbox, subscription: None });
        Keeper { key, core: self.core.clone() }
    }

    #[inline]
    pub fn window(&self) -> &Window {
        &self.core.window
    }

    /// Counts `batch` against the window, and has the broker pinged if that is due.
    #[inline(always)]
    pub fn note_unconfirmed(&self, batch: &Batch) {
        if self.window().fill(batch.weight(), batch.started) {
            self.doubt();
        }
    }

    /// Has the broker asked, in the background, whether it is still there.
    pub fn doubt(&self) {
        self.core.attention.notify_one();
    }

    /// Gives up `connection`, on which the broker has been silent since `since`.
    pub fn abandon(&self, connection: &Rc<D::Connection>, failure: &Failure, since: Time) {
        self.core.lose(connection, failure, since);
        self.core.attention.notify_one();
    }
}

fn outage<D: Driver>(dialer: &Dialer<D>, failure: &Failure, since: Time) -> Option<Outage> {
    failure.cause().is_outage().then(|| dialer.outage(since))
}

impl<D: Driver> Core<D> {
    #[inline(always)]
    fn connection(&self) -> Result<Rc<D::Connection>, Failure> {
        self.state.borrow().clone()
    }

    fn is_on(&self, connection: &Rc<D::Connection>) -> bool {
        self.state.borrow().as_ref().is_ok_and(|current| Rc::ptr_eq(current, connection))
    }

    async fn supervise(self: Rc<Self>) {
        loop {
            let (next_attempt, was_up) = (Time::now() + REDIAL, self.connection().is_ok());
            if let Ok(connection) = self.connection() {
                self.watch(connection).await;
            }
            tokio::time::sleep_until(next_attempt.instant()).await;
            let closed = self.connection().err().filter(|failure| was_up && failure.cause() == Cause::Disconnected);
            Box::pin(self.redial()).await;
            if let Some(loss) = closed.filter(|_| self.connection().is_ok()) {
                self.note_cut_off(loss);
            }
        }
    }

    /// Brokers hang up on a slow consumer without a word. In a cluster, a lost node looks just the same.
    fn note_cut_off(&self, loss: Failure) {
        let Dialer { broker, worker, meters, .. } = &*self.dialer;
        broker.brief_loss.get_or_init(|| loss);
        worker.recorder.add(meters.cut_off, (!self.kept.borrow().is_empty() && !broker.driver.is_cluster()).into());
    }

    /// Returns when the connection has been lost or given up.
    async fn watch(&self, connection: Rc<D::Connection>) {
        while self.is_on(&connection) {
            tokio::select! {
                failure = connection.lost() => self.lose(&connection, &failure, Time::now()),
                () = self.attention.notified() => if self.is_on(&connection) { self.ping(&connection).await },
            }
        }
    }

    async fn ping(&self, connection: &Rc<D::Connection>) {
        let asked = Time::now();
        match self.in_time(connection.confirm(None)).await {
            Ok(()) => self.window.note_answer(Time::now().since(asked)),
            Err(failure) => self.lose(connection, &failure, asked),
        }
    }

    fn lose(&self, connection: &Rc<D::Connection>, failure: &Failure, since: Time) {
        if self.is_on(connection) {
            self.losses.update(|losses| losses + 1);
            self.go_down(failure, since);
            self.kept.borrow().iter().for_each(|(_, kept)| kept.inbox.fail(failure.clone()));
        }
    }

    fn go_down(&self, failure: &Failure, since: Time) {
        *self.state.borrow_mut() = Err(failure.clone());
        self.outage.set(outage(&self.dialer, failure, since));
        self.window.reset();
        self.kept.borrow_mut().iter_mut().for_each(|(_, kept)| kept.subscription = None);
    }

    async fn redial(&self) {
        let started = Time::now();
        let restored = async {
            let connection = self.dialer.dial_kept().await?;
            self.restore(&connection).await.map(|()| connection)
        };
        match restored.await {
            Ok(connection) => {
                *self.state.borrow_mut() = Ok(Rc::new(connection));
                self.outage.take();
                self.dialer.worker.recorder.add(self.dialer.meters.reconnects, 1);
            }
            Err(failure) => self.go_down(&failure, started),
        }
    }

    /// VUs may join while this waits, so it goes round until none is left out.
    async fn restore(&self, connection: &D::Connection) -> Result<(), Failure> {
        loop {
            let is_missing = |(key, kept): (usize, &Kept<D>)| kept.subscription.is_none().then_some(key);
            let missing: Vec<_> = self.kept.borrow().iter().filter_map(is_missing).collect();
            if missing.is_empty() {
                return Ok(());
            }
            try_join_all(missing.into_iter().map(|key| self.subscribe(connection, key))).await?;
            self.in_time(connection.confirm(None)).await?;
        }
    }

    async fn subscribe(&self, connection: &D::Connection, key: usize) -> Result<(), Failure> {
        let wanted =
            self.kept.borrow().get(key).map(|kept| (kept.topic.clone(), kept.group.clone(), kept.inbox.clone()));
        let Some((topic, group, inbox)) = wanted else { return Ok(()) };
        inbox.with(Queue::forget_failure);
        let subscription = match group.as_deref() {
            Some(Membership { name, pull: Some(pull) }) => {
                let seat = tokio::time::timeout(D::TIME_TO_JOIN, Box::pin(connection.join(&topic, name))).await;
                let seat = seat.unwrap_or_else(|_| Err(self.dialer.silence(D::TIME_TO_JOIN)))?;
                Feed::Pulled(Box::new(Puller::start(seat.into(), pull.clone(), inbox.clone())))
            }
            group => Feed::Pushed(self.in_time(connection.subscribe(&topic, group.map(|it| &*it.name), &inbox)).await?),
        };
        if let Some(kept) = self.kept.borrow_mut().get_mut(key).filter(|kept| kept.inbox == inbox) {
            kept.subscription = Some(subscription);
        }
        Ok(())
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let _question = self.dialer.watchdog.ask();
        let outcome = tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(self.dialer.silence(PATIENCE)));
        outcome.inspect(|_| self.dialer.watchdog.answered())
    }
}

impl<D: Driver> Keeper<D> {
    /// Subscribes, and waits for the broker to confirm it. If the link is down, redialling will.
    pub async fn establish(&self, topic: &Topic<D>) -> Result<(), Failure> {
        let connection = self.core.connection()?;
        let mark = connection.mark();
        if let Err(failure) = self.core.subscribe(&connection, self.key).await {
            // A VU that joins under load must not be left with a link that seems well and no subscription.
            self.core.lose(&connection, &failure, Time::now());
            self.core.attention.notify_one();
            return Err(failure);
        }
        self.core.in_time(connection.confirm(Some((topic, Usage::Subscribe)))).await?;
        connection.refusal(topic, Usage::Subscribe, mark).map_or(Ok(()), Err)
    }

    /// How many messages the broker holds for its group.
    pub fn pending(&self) -> u64 {
        let kept = self.core.kept.borrow();
        kept[self.key].group.as_ref().and_then(|group| group.pull.as_ref()).map_or(0, |pull| pull.queue.pending())
    }

    /// Unsubscribes without losing what is on its way.
    pub async fn leave(self) {
        let subscription = self.core.kept.borrow_mut()[self.key].subscription.take();
        let connection = self.core.connection();
        drop(self);
        match (connection, subscription) {
            // If the connection breaks, the ledger shows what that lost.
            (Ok(connection), Some(Feed::Pushed(subscription))) => drop(connection.leave(subscription).await),
            (_, Some(Feed::Pulled(puller))) => puller.leave().await,
            _ => {}
        }
    }
}

impl<D: Driver> Drop for Keeper<D> {
    fn drop(&mut self) {
        self.core.kept.borrow_mut().remove(self.key);
    }
}
