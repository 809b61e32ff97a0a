//! Opens one scenario's connections to one broker on one thread, and keeps track of when that cannot be done.

use std::cell::Cell;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::Broker;
use super::link::Link;
use super::meters::Meters;
use super::watchdog::Watchdog;
use crate::action::alarm::{Alarm, Deadline, Wait};
use crate::action::{Halt, Worker};
use crate::driver::{Driver, Lifetime, Usage};
use crate::message::Time;
use crate::metrics::Outage;
use crate::model::{Cause, Failure, Protocol, units};

/// For a connection to open, for a full queue to move, and for a confirmation to come.
pub const PATIENCE: Duration = Duration::from_secs(5);
pub const REDIAL: Duration = Duration::from_millis(100);
const PING_EVERY: Duration = Duration::from_millis(400);
/// Thousands of VUs dialling at once would overflow the broker's queue of connections to accept.
const DIALS_AT_ONCE: usize = 64;

pub struct Dialer<D: Driver> {
    pub broker: Arc<Broker<D>>,
    pub worker: Rc<Worker>,
    pub meters: Meters,
    pub watchdog: Rc<Watchdog>,
    turns: Semaphore,
    is_probing: Cell<bool>,
    next_ping: Cell<Time>,
    /// A flood of publishes would starve the subscriptions on its connection, so the two do not share one.
    publishers: Mutex<Weak<Link<D>>>,
    subscribers: Mutex<Weak<Link<D>>>,
}

pub async fn connect_in_time<D: Driver>(
    driver: &D,
    lifetime: Lifetime,
    patience: Duration,
) -> Result<D::Connection, Failure> {
    let connecting = tokio::time::timeout(patience, driver.connect(lifetime));
    connecting.await.unwrap_or_else(|_| Err(Failure::no_greeting(driver.label(), patience)))
}

impl<D: Driver> Dialer<D> {
    pub fn new(broker: Arc<Broker<D>>, worker: Rc<Worker>, meters: Meters) -> Self {
        let (publishers, subscribers) = Default::default();
        Self {
            watchdog: Watchdog::start(&worker, !D::IN_PROCESS),
            broker,
            worker,
            meters,
            turns: Semaphore::new(DIALS_AT_ONCE),
            is_probing: false.into(),
            next_ping: Cell::default(),
            publishers,
            subscribers,
        }
    }

    /// Held while dialling a connection that is opened ahead of its use.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }

    pub async fn dial_kept(&self) -> Result<D::Connection, Failure> {
        let _turn = self.turn().await;
        let (started, _question) = (Time::now(), self.watchdog.ask());
        connect_in_time(&self.broker.driver, Lifetime::Kept, PATIENCE).await.inspect(|_| self.connected(started))
    }

    pub async fn dial_for_exchange(self: &Rc<Self>, alarm: &mut Alarm) -> Result<Rc<D::Connection>, Halt> {
        let (driver, started, _question) = (&self.broker.driver, Time::now(), self.watchdog.ask());
        let connecting = pin!(driver.connect(Lifetime::OneExchange));
        let outcome = match alarm.guard(Deadline::new(Wait::Work, PATIENCE), connecting).await {
            Ok(outcome) => outcome.map(Rc::new).map_err(Halt::from),
            Err(expiry) => Err(expiry.into_halt(|waited| Failure::no_greeting(driver.label(), waited))),
        };
        match &outcome {
            Ok(_) => self.connected(started),
            Err(Halt::Failed(failure)) if failure.cause().is_outage() => self.down_since(started),
            Err(_) => {}
        }
        outcome
    }

    /// The link that this thread's VUs share for `usage`.
    pub async fn shared_link(self: &Rc<Self>, usage: Usage) -> Rc<Link<D>> {
        let mut slot = (if usage == Usage::Publish { &self.publishers } else { &self.subscribers }).lock().await;
        match slot.upgrade() {
            Some(link) => link,
            None => {
                let link = Rc::new(Link::open(self.clone()).await);
                *slot = Rc::downgrade(&link);
                link
            }
        }
    }

    #[inline]
    pub fn note_ack(&self) {
        if !self.broker.driver.acks_blindly() {
            self.watchdog.answered();
        }
    }

    /// Where acknowledgements would go on coming from a frozen broker, one link now and then asks it for a real answer.
    #[inline]
    pub fn ping_if_due(&self, link: &Link<D>, now: Time) {
        if self.broker.driver.acks_blindly() && now >= self.next_ping.get() {
            self.next_ping.set(now + PING_EVERY);
            link.doubt();
        }
    }

    fn connected(&self, started: Time) {
        self.watchdog.answered();
        self.worker.recorder.time(self.meters.connect, Time::now().nanos_since(started));
    }

    pub fn outage(&self, since: Time) -> Outage {
        self.worker.downtimes[Protocol::PubSub].begin(since)
    }

    /// Counts the broker as down from `since` until it answers a dial again, however seldom the VUs try it.
    pub fn down_since(self: &Rc<Self>, since: Time) {
        let (outage, dialer) = (self.outage(since), self.clone());
        if !self.is_probing.replace(true) {
            self.worker.spawn(async move {
                let driver = &dialer.broker.driver;
                while connect_in_time(driver, Lifetime::OneExchange, PATIENCE)
                    .await
                    .is_err_and(|it| it.cause().is_outage())
                {
                    tokio::time::sleep(REDIAL).await;
                }
                dialer.is_probing.set(false);
                drop(outage);
            });
        }
    }

    pub fn silence(&self, waited: Duration) -> Failure {
        let (label, waited) = (self.broker.driver.label(), units::duration(waited));
        Failure::new(Cause::Unresponsive, format!("{label} gave no answer in {waited} on an open connection"))
    }
}
