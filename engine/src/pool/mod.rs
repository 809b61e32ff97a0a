//! The threads that run VUs.
//!
//! Each has a runtime of its own, so a VU, its connections and its recorder share one thread and need no locks. The
//! engine sends them orders, and asks them for reports.

mod crew;
mod pacer;
mod thread;
mod vu_loop;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::thread::JoinHandle;
use std::time::Duration;

pub use crew::Muster;
pub use pacer::Mode;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::action::Ending;
use crate::load::Tickets;
use crate::message::{Inboxes, Time};
use crate::metrics::{CounterId, Downtime, Interval};
use crate::model::PerProtocol;
use crate::model::{Failure, Member};
use crate::plan::{Duty, Plan};
use crate::template::Output;

/// What the engine and all of its workers have in common.
pub struct Shared {
    pub plan: Plan,
    /// One for each pool.
    pub tickets: Vec<Tickets>,
    pub(crate) downtimes: PerProtocol<Downtime>,
    /// Told when a report is worth asking for before the next tick.
    pub news: Notify,
    pub panic: Mutex<Option<String>>,
    /// The outputs of `before`.
    config: Mutex<Arc<[Output]>>,
    inboxes: Arc<Inboxes>,
    vus_started: AtomicU32,
}

impl Shared {
    pub(crate) fn time_down(&self, now: Time) -> PerProtocol<Duration> {
        PerProtocol::new(|protocol| self.downtimes[protocol].total(now))
    }

    pub fn new(plan: Plan) -> Self {
        let tickets = plan.pools.iter().map(|pool| pool.part.tickets());
        let config = plan.pools[plan.hook(Duty::Before)].steps.iter().map(|_| Output::default()).collect();
        Self {
            tickets: tickets.collect(),
            downtimes: PerProtocol::default(),
            news: Notify::new(),
            panic: Mutex::default(),
            config: Mutex::new(config),
            inboxes: Inboxes::new(plan.identity.run),
            vus_started: AtomicU32::new(0),
            plan,
        }
    }
}

#[derive(Debug, Clone)]
pub enum Order {
    /// New VUs prepare, then wait for `Start`. Those beyond the size finish their iteration and leave.
    Resize {
        pool: usize,
        size: u32,
    },
    Start {
        pool: usize,
    },
    End {
        pool: usize,
        ending: Ending,
    },
    /// Changes, as of `at`, when the pool's VUs start their iterations.
    Pace {
        pool: usize,
        mode: Mode,
        at: Time,
    },
    /// Has the recorders start afresh at this time.
    Restart(Time),
    /// Empties the inboxes and the pull queues of all flows.
    DiscardBacklog,
}

enum Request {
    Order(Order),
    Report(Time, oneshot::Sender<Report>),
    Chore(Chore, oneshot::Sender<Vec<Failure>>),
}

/// What the engine needs done on the network, which only workers can reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chore {
    SetUp,
    /// Tries each target once.
    Probe,
    /// Lets members that have left say goodbye.
    SeeOff,
    /// Reads the pull queues once more.
    Survey,
    CleanUp,
}

/// What happened since the last report, and where each pool stands now.
#[derive(Debug, Default)]
pub struct Report {
    /// What came before the recorders started afresh, if they have.
    pub unmeasured: Option<Interval>,
    /// See [`Worker::leftovers`](crate::action::Worker::leftovers).
    pub leftovers: Interval,
    pub interval: Interval,
    /// Those with the longest queues, each with its flow's backlog counter.
    pub members: Vec<(CounterId, Member)>,
    pub events: Vec<String>,
    pub pools: Vec<Muster>,
    /// Whether a broker is still being emptied, or is dealing out a group's partitions.
    pub is_unsettled: bool,
    /// The CPU time of the busiest worker.
    pub cpu: Duration,
    pub tasks: usize,
}

pub struct Workers {
    requests: Vec<mpsc::UnboundedSender<Request>>,
    threads: Vec<JoinHandle<()>>,
}

/// A worker thread has died, so nothing that it counted can be trusted.
#[derive(Debug, Clone, Copy)]
pub struct WorkerLost;

impl Workers {
    pub fn spawn(shared: &Arc<Shared>, count: usize) -> io::Result<Self> {
        let spawned = (0..count).map(|index| thread::spawn(shared.clone(), index, count));
        let (requests, threads) = spawned.collect::<io::Result<_>>()?;
        Ok(Self { requests, threads })
    }

    pub fn order(&self, order: Order) {
        // A worker that is gone is noticed by the next report.
        self.requests.iter().for_each(|worker| drop(worker.send(Request::Order(order.clone()))));
    }

    /// Every earlier order has been carried out by the time of the report.
    pub async fn report(&self, now: Time) -> Result<Report, WorkerLost> {
        let replies: Vec<_> =
            self.requests.iter().map(|worker| ask(worker, |reply| Request::Report(now, reply))).collect();
        let mut sum = Report::default();
        for reply in replies {
            let Report { unmeasured, leftovers, interval, members, events, pools, is_unsettled, cpu, tasks } =
                reply.await.map_err(|_| WorkerLost)?;
            sum.interval.add(&interval);
            unmeasured.inspect(|unmeasured| sum.unmeasured.get_or_insert_default().add(unmeasured));
            sum.leftovers.add(&leftovers);
            sum.members.extend(members);
            sum.events.extend(events);
            sum.cpu = sum.cpu.max(cpu);
            sum.tasks += tasks;
            sum.is_unsettled |= is_unsettled;
            sum.pools.resize_with(pools.len(), Muster::default);
            sum.pools.iter_mut().zip(pools).for_each(|(sum, muster)| sum.add(muster));
        }
        Ok(sum)
    }

    /// Gives what goes wrong, from each worker that has a part in it.
    pub fn start_on(&self, chore: Chore) -> Vec<oneshot::Receiver<Vec<Failure>>> {
        let workers =
            if matches!(chore, Chore::SeeOff | Chore::Survey) { &self.requests[..] } else { &self.requests[..1] };
        workers.iter().map(|worker| ask(worker, |reply| Request::Chore(chore, reply))).collect()
    }

    pub fn join(self) {
        drop(self.requests);
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn ask<T>(
    worker: &mpsc::UnboundedSender<Request>,
    request: impl FnOnce(oneshot::Sender<T>) -> Request,
) -> oneshot::Receiver<T> {
    let (reply, answer) = oneshot::channel();
    drop(worker.send(request(reply)));
    answer
}
