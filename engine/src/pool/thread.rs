//! One worker thread: it runs its share of every pool, and answers the engine between its VUs' turns.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::{Arc, mpsc as blocking};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem};

use futures_util::future::{join_all, try_join_all};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, Handle, LocalOptions};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::crew::Crew;
use super::{Chore, Order, Report, Request, Shared};
use crate::action::{Target, Worker};
use crate::driver::Portion;
use crate::load::Share;
use crate::message::Time;
use crate::metrics::Recorder;
use crate::model::Failure;
use crate::plan::{Plan, Pool};

pub fn spawn(
    shared: Arc<Shared>,
    index: usize,
    count: usize,
) -> io::Result<(UnboundedSender<Request>, JoinHandle<()>)> {
    let ((sender, requests), (built, has_runtime)) = (unbounded_channel(), blocking::channel());
    let thread = std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
        match Builder::new_current_thread().enable_all().build_local(LocalOptions::default()) {
            Err(error) => drop(built.send(error)),
            Ok(runtime) => {
                drop(built);
                runtime.block_on(serve(shared, index, count, requests));
                // Dropping it would wait for any name lookup that is stuck.
                runtime.shutdown_background();
            }
        }
    })?;
    has_runtime.recv().map_or(Ok((sender, thread)), Err)
}

/// This is the runtime's main future, which is polled ahead of its tasks: an order never waits behind all the VUs.
async fn serve(shared: Arc<Shared>, index: usize, count: usize, mut requests: UnboundedReceiver<Request>) {
    let worker = Rc::new(worker(&shared));
    let crew = |(number, pool): (usize, &Pool)| {
        // A paced pool grows on the threads that its first VUs are on.
        let threads =
            if pool.load.rate.is_some() { count.min(pool.load.size.at(Duration::ZERO) as usize) } else { count };
        // Pools start on different threads, so that a producer and a consumer of one VU each do not share one.
        Rc::new(Crew::new(shared.clone(), worker.clone(), number, Share::new((index + number) % count, threads)))
    };
    let crews: Vec<_> = shared.plan.pools.iter().enumerate().map(crew).collect();
    let (mut last_report, mut last_cpu) = (Time::now(), cpu_time());
    while let Some(request) = requests.recv().await {
        match request {
            Request::Order(Order::Resize { pool, size }) => crews[pool].resize(size),
            Request::Order(Order::Start { pool }) => crews[pool].start(),
            Request::Order(Order::End { pool, ending }) => crews[pool].end(ending),
            Request::Order(Order::Pace { pool, mode, at }) => crews[pool].pace(mode, at),
            Request::Order(Order::Restart(time)) => worker.recorder.restart_at(time),
            Request::Order(Order::DiscardBacklog) => {
                worker.members.borrow().iter().for_each(|(_, member)| member.discard_queue(&worker.recorder));
                worker.gauges.borrow().iter().for_each(|gauge| gauge.discard());
            }
            Request::Report(now, reply) => {
                worker.recorder.mind_the_time(now);
                let report = report(&worker, &crews, now.since(mem::replace(&mut last_report, now)));
                let earlier = mem::replace(&mut last_cpu, cpu_time());
                drop(reply.send(Report { cpu: last_cpu.saturating_sub(earlier), ..report }));
            }
            Request::Chore(chore, reply) => {
                let (shared, doer) = (shared.clone(), worker.clone());
                worker.spawn(async move {
                    drop(reply.send(do_chore(chore, &shared.plan, &doer).await));
                    shared.news.notify_one();
                });
            }
        }
    }
}

async fn do_chore(chore: Chore, plan: &Plan, worker: &Worker) -> Vec<Failure> {
    const LONGEST_GOODBYE: Duration = Duration::from_secs(3);
    // A short run does not wait for a greeting for much longer than it was to last.
    let whole_run = plan.duration().map_or(Duration::MAX, |duration| duration + plan.graceful_stop);
    let (targets, patience) = (&plan.targets, whole_run.clamp(Duration::from_secs(2), Duration::from_secs(5)));
    match chore {
        Chore::SetUp => {
            // In turn, as one may need what another makes.
            for target in targets.all() {
                if let Err(failure) = target.set_up(patience).await {
                    return vec![failure];
                }
            }
        }
        Chore::Probe => {
            return Vec::from_iter(try_join_all(targets.under_load().map(|it| it.probe(patience))).await.err());
        }
        Chore::SeeOff => {
            worker.errands.close();
            tokio::time::timeout(LONGEST_GOODBYE, worker.errands.wait()).await.ok();
        }
        Chore::Survey => {
            let gauges = worker.gauges.borrow().clone();
            join_all(gauges.iter().map(|gauge| gauge.read())).await;
        }
        Chore::CleanUp => {
            return join_all(targets.all().map(Target::clean_up)).await.into_iter().filter_map(Result::err).collect();
        }
    }
    Vec::new()
}

fn report(
    Worker { recorder, leftovers, members, gauges, .. }: &Worker,
    crews: &[Rc<Crew>],
    elapsed: Duration,
) -> Report {
    const MOST_MEMBERS: usize = 128;
    let members = members.borrow();
    let unready = gauges.borrow().iter().filter(|gauge| !gauge.report(recorder)).count();
    let is_unsettled = unready > 0 || members.iter().any(|(_, member)| member.portion() == Portion::Unsettled);
    let mut members: Vec<_> =
        members.iter().map(|(_, member)| (member.flow().backlog, member.report(elapsed, recorder))).collect();
    if members.len() > MOST_MEMBERS {
        members.select_nth_unstable_by_key(MOST_MEMBERS, |(_, member)| (Reverse(member.queue), member.vu));
        members.truncate(MOST_MEMBERS);
    }
    let pools = crews.iter().map(|crew| crew.muster()).collect();
    Report {
        unmeasured: recorder.take_unmeasured(),
        leftovers: leftovers.take(),
        interval: recorder.take(),
        members,
        events: recorder.take_events(),
        pools,
        is_unsettled,
        cpu: Duration::ZERO,
        tasks: Handle::current().metrics().num_alive_tasks(),
    }
}

/// This thread's, so far.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn worker(shared: &Arc<Shared>) -> Worker {
    let told = shared.clone();
    Worker {
        recorder: Recorder::new(&shared.plan.registry),
        leftovers: Recorder::new(&shared.plan.registry),
        downtimes: shared.downtimes.clone(),
        inboxes: shared.inboxes.clone(),
        members: RefCell::default(),
        gauges: RefCell::default(),
        errands: Default::default(),
        on_panic: Box::new(move |message| {
            told.panic.lock().get_or_insert_with(|| message.to_owned());
            told.news.notify_one();
        }),
    }
}
