//! The life of a VU: prepare, wait for the start, iterate, settle.

use std::future::poll_fn;
use std::hint::cold_path;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::crew::Crew;
use crate::action::{Alarm, Halt, Leash, Locals, Outcome, Progress, Step, Then, Vu};
use crate::message::{Sender, Time};
use crate::metrics::StepId;
use crate::model::Cause;
use crate::plan::{Duty, PlannedStep};
use crate::template::Context;

/// Iterations in a row that may fail to connect before the VU starts to pause between them.
const FAILURES_BEFORE_BACKOFF: u32 = 2;
const LONGEST_BACKOFF: Duration = Duration::from_millis(100);

type Steps = Box<[Box<dyn Step>]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Went {
    Well,
    Badly,
    Nowhere,
    Unfinished,
}

pub async fn live(crew: Rc<Crew>, number: u32, leash: Rc<Leash>) {
    let (shared, pool) = (&*crew.shared, crew.pool());
    let mut vu = Vu {
        context: Context::new(number, pool.steps.len(), shared.config.lock().clone()),
        alarm: Alarm::new(leash),
        worker: crew.worker.clone(),
        step: 0,
        lateness: 0,
        turn_started: Time(0),
        is_first: number == pool.part.vu(1),
        first_step: pool.steps.first().map_or(StepId(0), |step| step.id),
    };
    let (shard, started) = (shared.plan.identity.shard.unwrap_or_default(), shared.vus_started.fetch_add(1, Relaxed));
    vu.context.sender = Sender { run: shared.inboxes.run, vu: shard.nth(started) };
    let mut steps: Steps = crew.makers.iter().map(|make| make()).collect();
    let is_prepared = Box::pin(prepare(&crew, &mut steps, &mut vu)).await;
    poll_fn(|cx| if crew.has_started.get() { Poll::Ready(()) } else { vu.alarm.leash().poll_ending(cx) }).await;
    if is_prepared && crew.has_started.get() {
        repeat(&crew, &mut steps, &mut vu).await;
    }
    Box::pin(finish(&crew, steps, &mut vu)).await;
    crew.note_left();
}

/// Gives whether it got to the end. What goes wrong here ends the run only if the load has not started.
async fn prepare(crew: &Crew, steps: &mut Steps, vu: &mut Vu) -> bool {
    let leash = vu.alarm.share_leash();
    let all = async {
        let (mut locals, mut first_failure) = (Locals::default(), None);
        for (index, step) in steps.iter_mut().enumerate() {
            vu.step = index as u32;
            if let Err(Halt::Failed(failure)) = step.prepare(vu, &mut locals).await {
                first_failure.get_or_insert(failure);
            }
        }
        first_failure
    };
    let cut_short = async {
        poll_fn(|cx| leash.poll_ending(cx)).await;
        // The broker may already be giving a new member messages, which it can hand back to nobody.
        if crew.pool().can_have_backlog() && leash.ending().is_some_and(|ending| ending.then != Then::Stop) {
            Alarm::new(leash.clone()).outlast_grace().await;
        }
    };
    let prepared = tokio::select! {
        biased;
        failure = all => Some(failure),
        () = cut_short => None,
    };
    let is_prepared = prepared.is_some();
    crew.note_prepared(prepared.flatten());
    is_prepared
}

#[inline]
async fn repeat(crew: &Crew, steps: &mut Steps, vu: &mut Vu) {
    let (pool, tickets) = (crew.pool(), &crew.shared.tickets[crew.index]);
    let seed = crew.shared.plan.seed.wrapping_add((crew.index as u64).wrapping_mul(0xd1b5_4a32_d192_ed03));
    let (mut went, mut unreachable) = (Went::Well, 0);
    loop {
        if vu.alarm.leash().ending().is_some() && !Box::pin(goes_on(crew, steps, went, vu)).await {
            return;
        }
        if !crew.pacer.is_free() && !crew.turn(vu).await {
            return;
        }
        let Some(ticket) = tickets.next(vu.context.vu, &crew.block) else { return crew.run_out(vu) };
        vu.context.begin(seed, ticket);
        went = Went::Well;
        for (index, planned) in pool.steps.iter().enumerate() {
            (vu.step, vu.context.seq) = (index as u32, ticket + 1);
            if !planned.listeners.is_empty() {
                cold_path();
                Box::pin(start_listening(steps, &planned.listeners, vu)).await;
            }
            let outcome = match steps[index].run(vu) {
                Progress::Done(outcome) => outcome,
                Progress::Waiting(rest) => {
                    cold_path();
                    rest.await
                }
            };
            went = went.max(record(outcome, planned, vu));
            if went == Went::Unfinished || (went != Went::Well && pool.duty == Duty::Before) {
                break;
            }
        }
        if went == Went::Unfinished {
            continue;
        }
        vu.worker.recorder.add_all([(pool.iterations, 1), (pool.iterations_failed.counter(went != Went::Well), 1)]);
        vu.context.iteration += 1;
        vu.alarm.spent += steps.len() as u64;
        unreachable = if went == Went::Nowhere && crew.pacer.is_free() { unreachable + 1 } else { 0 };
        if unreachable > FAILURES_BEFORE_BACKOFF {
            cold_path();
            let doubled = Duration::from_millis(1 << (unreachable - FAILURES_BEFORE_BACKOFF).min(7));
            vu.alarm.pause(doubled.min(LONGEST_BACKOFF)).await;
        } else if vu.alarm.spent >= crew.stint.get() {
            cold_path();
            vu.alarm.spent = 0;
            tokio::task::yield_now().await;
        }
    }
}

async fn start_listening(steps: &mut Steps, listeners: &[usize], vu: &mut Vu) {
    for listener in listeners {
        steps[*listener].listen_early(vu).await;
    }
}

/// Whether a VU that has been told to end runs another iteration, its last one having gone as `went` says.
#[cold]
async fn goes_on(crew: &Crew, steps: &mut Steps, went: Went, vu: &mut Vu) -> bool {
    let Some(ending) = vu.alarm.leash().ending().filter(|ending| Time::now() < ending.cut_at) else { return false };
    match (ending.then, steps.first_mut()) {
        (Then::Leave, Some(first)) if crew.pool().can_have_backlog() => {
            let is_stuck = went == Went::Unfinished && first.backlog() > 0;
            first.leave(vu).await;
            first.backlog() > 0 && !is_stuck
        }
        // A short load can be over before a VU that subscribed ahead of it has had its first turn.
        (_, Some(first)) if first.is_under_way() => true,
        (Then::Drain, Some(first)) if went == Went::Unfinished => first.is_owed_messages(),
        (Then::Linger, _) => went != Went::Nowhere,
        (Then::Drain, _) => went < Went::Nowhere,
        _ => went != Went::Unfinished && crew.pacer.has_carried(),
    }
}

/// Applies a step's inline checks, and counts how it ended.
#[inline]
fn record(Outcome { result, rates: [first, second] }: Outcome, step: &PlannedStep, vu: &mut Vu) -> Went {
    let result = match result {
        Ok(()) => step.checks.as_ref().map_or(Ok(()), |checks| checks.apply(vu)),
        Err(Halt::Failed(failure)) => {
            cold_path();
            step.checks.iter().for_each(|checks| checks.fail_all(vu));
            Err(failure)
        }
        Err(Halt::Interrupted) => {
            cold_path();
            vu.worker.recorder.add(step.interrupted, 1);
            return Went::Unfinished;
        }
    };
    let recorder = &vu.worker.recorder;
    first.into_iter().chain(second).for_each(|rate| recorder.sample(rate, result.is_err()));
    recorder.add(if result.is_ok() { step.passed } else { step.failed }, 1);
    let Err(failure) = result else { return Went::Well };
    cold_path();
    let cause = failure.cause();
    vu.fail(failure);
    if cause.is_outage() || cause == Cause::GeneratorLimit { Went::Nowhere } else { Went::Badly }
}

async fn finish(crew: &Crew, mut steps: Steps, vu: &mut Vu) {
    for (index, (step, planned)) in steps.iter_mut().zip(&crew.pool().steps).enumerate() {
        vu.step = index as u32;
        if let Err(failure) = step.finish(vu).await {
            vu.worker.recorder.add(planned.unsettled, 1);
            vu.fail(failure);
        }
    }
    if crew.pool().duty == Duty::Before {
        let answers = vu.context.outputs.iter().flat_map(|output| &output.messages);
        answers.for_each(|answer| crew.shared.plan.secrets.write().learn(&String::from_utf8_lossy(answer)));
        *crew.shared.config.lock() = std::mem::take(&mut vu.context.outputs).into();
    }
}
