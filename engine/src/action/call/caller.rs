//! What every run of a call does at its end: count itself, and keep track of whether the server is down.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::Call;
use crate::action::{Halt, Locals, Vu, Worker};
use crate::message::Time;
use crate::metrics::{Downtime, Outage};
use crate::model::{Cause, Protocol};
use crate::template::{Field, Wanted};

/// One scenario's view of one server, on one thread.
///
/// A server is down from a call that it left unanswered until the next that it answers. A slow answer is no downtime,
/// and neither is a timeout while it answers other calls.
pub struct Vigil {
    downtime: Downtime,
    last_answer: Cell<Time>,
    slowest_answer: Cell<Duration>,
    outage: Cell<Option<Outage>>,
}

impl Vigil {
    pub fn of(call: &Call, worker: &Worker, locals: &mut Locals) -> Rc<Self> {
        let (downtime, (last_answer, slowest_answer, outage)) =
            (worker.downtimes[call.protocol].clone(), Default::default());
        locals.get_or_insert(call.number, || Self { downtime, last_answer, slowest_answer, outage })
    }
}

/// One VU's part in a [`Vigil`].
pub struct Caller(pub Rc<Vigil>);

/// How a run of a step dealt with its server.
#[derive(Debug, Clone, Copy)]
pub struct Contact {
    pub began: Time,
    /// When it last began to wait for the server.
    pub asked_at: Time,
    /// Whether its connection had served before. A healthy server may close such a one just as it is used.
    pub is_reused: bool,
}

/// One that begins now.
impl Default for Contact {
    fn default() -> Self {
        let began = Time::now();
        Self { began, asked_at: began, is_reused: false }
    }
}

impl Caller {
    #[inline]
    pub fn note_answer(&self, asked_at: Time, now: Time) {
        self.0.last_answer.set(now);
        self.0.slowest_answer.update(|slowest| slowest.max(now.since(asked_at)));
        self.0.outage.take();
    }

    /// Whether a wait that the end of the load has cut short was far longer than any that was answered.
    pub fn was_stuck(&self, asked_at: Time) -> bool {
        Time::now().since(asked_at) > (2 * self.0.slowest_answer.get()).max(Duration::from_secs(1))
    }

    pub fn conclude(&self, call: &Call, result: &Result<(), Halt>, contact: Contact, wanted: Wanted, vu: &mut Vu) {
        if wanted.fields {
            vu.output().fields.push(("duration_ms", Field::Time(Time::now().since(contact.began))));
        }
        let is_silence = match result {
            Ok(()) => false,
            // A WebSocket may well be quiet.
            Err(Halt::Interrupted) => call.protocol != Protocol::Ws && self.was_stuck(contact.asked_at),
            Err(Halt::Failed(failure)) => {
                vu.output().fields.extend(wanted.fields.then(|| ("error", Field::Text(failure.to_string().into()))));
                match failure.cause() {
                    Cause::Disconnected => !contact.is_reused,
                    cause => cause.is_outage() || cause == Cause::Timeout,
                }
            }
        };
        if is_silence {
            let Vigil { downtime, last_answer, outage, .. } = &*self.0;
            outage.set(outage.take().or_else(|| Some(downtime.begin(contact.asked_at.max(last_answer.get())))));
        }
        if *result != Err(Halt::Interrupted) {
            vu.worker.recorder.sample(call.failed, result.is_err());
        }
    }
}

/// With no VU left to ask, nothing would end the outage.
impl Drop for Caller {
    fn drop(&mut self) {
        self.0.outage.take();
    }
}
