//! What a step runs in: its VU, and that VU's thread.

use std::any::Any;
use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use slab::Slab;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use super::Alarm;
use super::pubsub::{Gauge, Member};
use crate::message::{Inboxes, Time};
use crate::metrics::{Downtime, Recorder, StepId};
use crate::model::{Failure, PerProtocol};
use crate::template::{Context, Output};

pub struct Vu {
    pub context: Context,
    pub alarm: Alarm,
    pub worker: Rc<Worker>,
    /// The index of the step that is running.
    pub step: u32,
    /// How much of this iteration's lateness is charged to its messages, in nanoseconds.
    pub lateness: u64,
    /// When its paced iteration began, or 0.
    pub turn_started: Time,
    pub first_step: StepId,
    /// Whether it has the lowest number of its pool, in this process.
    pub is_first: bool,
}

impl Vu {
    #[inline]
    pub fn output(&mut self) -> &mut Output {
        &mut self.context.outputs[self.step as usize]
    }

    /// That of the step that is running.
    pub fn step_id(&self) -> StepId {
        StepId(self.first_step.0 + self.step)
    }

    /// Counts a failure of the step that is running.
    pub fn fail(&self, failure: Failure) {
        self.worker.recorder.failure(self.step_id(), self.context.ticket, failure);
    }
}

pub struct Worker {
    pub recorder: Recorder,
    /// For messages sent before the measurement began: they are in the live figures, but in no total and no gate.
    pub leftovers: Recorder,
    pub(crate) downtimes: PerProtocol<Downtime>,
    pub inboxes: Arc<Inboxes>,
    pub members: RefCell<Slab<Rc<Member>>>,
    pub gauges: RefCell<Vec<Rc<Gauge>>>,
    /// What VUs leave to be finished after they have gone.
    pub errands: TaskTracker,
    pub on_panic: Box<dyn Fn(&str)>,
}

impl Worker {
    /// Where to count, `now`, something that was sent at `sent_at`.
    #[inline]
    pub fn recorder_for(&self, sent_at: Time, now: Time) -> &Recorder {
        self.recorder.mind_the_time(now);
        if self.recorder.measures(sent_at) { &self.recorder } else { &self.leftovers }
    }

    /// Runs a task on this thread. A panic in it ends the run.
    pub fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        let worker = self.clone();
        // Combinators, because an `async` block would hold two copies of every VU's future.
        tokio::task::spawn_local(AssertUnwindSafe(task).catch_unwind().map(move |outcome| {
            if let Err(panic) = outcome {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                (worker.on_panic)(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic"));
            }
        }))
    }
}

/// Values that steps share, such as a connection, found by their type and a key.
#[derive(Default)]
pub struct Locals(Vec<(usize, Rc<dyn Any>)>);

impl Locals {
    pub fn get<T: 'static>(&self, key: usize) -> Option<Rc<T>> {
        self.0.iter().filter(|(known, _)| *known == key).find_map(|(_, value)| value.clone().downcast().ok())
    }

    pub fn get_or_insert<T: 'static>(&mut self, key: usize, make: impl FnOnce() -> T) -> Rc<T> {
        self.get(key).unwrap_or_else(|| self.insert(key, make()))
    }

    pub fn insert<T: 'static>(&mut self, key: usize, value: T) -> Rc<T> {
        let value = Rc::new(value);
        self.0.push((key, value.clone()));
        value
    }
}
