//! A step that sends one request and reads its response, on a connection that its VU keeps.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::Call;
use super::caller::{Caller, Contact, Vigil};
use super::connection::{Connection, Payload};
use crate::action::alarm::{Deadline, Wait};
use crate::action::{Halt, Locals, Progress, Step, StepMaker, Vu, Worker};
use crate::message::Time;
use crate::metrics::CounterId;
use crate::model::{Cause, Failure, units};
use crate::template::{Context, Output, Wanted};

pub(super) trait Request: 'static {
    type Body: Payload;
    const NEEDS_HTTP2: bool;

    fn call(&self) -> &Call;

    /// What counts a request, once it has been sent and is over.
    fn counter(&self) -> CounterId;

    /// Whether it must [learn](Self::learn) something from the server before it can be sent.
    fn is_unready(&self) -> bool {
        false
    }

    async fn learn(&self, _connection: &mut Connection<Self::Body>, _context: &mut Context) -> Result<(), Failure> {
        Ok(())
    }

    /// Renders the request, sends it, and reads the whole response.
    async fn make(&self, connection: &mut Connection<Self::Body>, attempt: &mut Attempt<'_>) -> Result<(), Failure>;
}

pub struct Attempt<'a> {
    pub context: &'a mut Context,
    pub worker: &'a Worker,
    pub wanted: Wanted,
    /// Whether a check asked for this failure, which then counts in the rate but does not fail the step.
    pub is_excused: bool,
    step: usize,
    lateness: u64,
    is_connected: bool,
    sent_at: Option<Time>,
    /// When the response was whole.
    answered_at: Option<Time>,
}

impl Attempt<'_> {
    pub fn output(&mut self) -> &mut Output {
        &mut self.context.outputs[self.step]
    }

    /// For once the request is rendered.
    pub fn note_sent(&mut self) {
        self.sent_at = Some(Time(self.context.sent_at.0 + self.lateness));
    }

    /// For before the response is looked into, which is not the server's time.
    pub fn note_answered(&mut self) {
        self.answered_at = Some(Time::now());
    }
}

type Slot<B> = Cell<Option<Box<Connection<B>>>>;

struct Requester<R: Request> {
    request: Arc<R>,
    wanted: Wanted,
    caller: Caller,
    /// Shared with the VU's other steps to that host. It is empty while in use, so a request that is abandoned takes
    /// its connection with it.
    slot: Rc<Slot<R::Body>>,
}

pub(super) fn maker<R: Request>(request: Arc<R>, worker: &Worker, locals: &mut Locals, wanted: Wanted) -> StepMaker {
    let vigil = Vigil::of(request.call(), worker, locals);
    Box::new(move || {
        Box::new(Requester { request: request.clone(), wanted, caller: Caller(vigil.clone()), slot: Rc::default() })
    })
}

impl<R: Request> Step for Requester<R> {
    /// The first VU learns ahead of the load, so that a request that cannot be made ends the run before it starts.
    fn prepare<'a>(&'a mut self, vu: &'a mut Vu, locals: &'a mut Locals) -> LocalBoxFuture<'a, Result<(), Halt>> {
        self.slot = locals.get_or_insert(self.request.call().number, Cell::default);
        Box::pin(async {
            if !vu.is_first || !self.request.is_unready() {
                return Ok(());
            }
            let patience = self.request.call().timeout.get(&mut vu.context).unwrap_or(super::USUAL_TIMEOUT);
            let learning = Box::pin(async {
                let mut connection = Connection::open(self.request.call().server(), R::NEEDS_HTTP2).await?;
                self.request.learn(&mut connection, &mut vu.context).await
            });
            match vu.alarm.guard(Deadline::new(Wait::Work, patience), learning).await {
                Ok(Err(failure)) if matches!(failure.cause(), Cause::Schema | Cause::UnknownMethod) => {
                    Err(failure.into())
                }
                _ => Ok(()),
            }
        })
    }

    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a> {
        vu.output().clear();
        Progress::waiting(move || async move {
            let mut contact = Contact::default();
            let (result, is_excused) = match self.request.call().timeout.get(&mut vu.context) {
                Ok(timeout) => self.run_within(timeout, &mut contact, vu).await,
                Err(failure) => (Err(failure.into()), false),
            };
            self.caller.conclude(self.request.call(), &result, contact, self.wanted, vu);
            if is_excused { Ok(()) } else { result }.into()
        })
    }
}

impl<R: Request> Requester<R> {
    /// Also gives whether a failure is [excused](Attempt::is_excused).
    async fn run_within(&self, timeout: Duration, contact: &mut Contact, vu: &mut Vu) -> (Result<(), Halt>, bool) {
        let (call, deadline) = (self.request.call(), Deadline::since(contact.began, Wait::Work, timeout));
        let mut attempt = Attempt {
            context: &mut vu.context,
            worker: &vu.worker,
            wanted: self.wanted,
            step: vu.step as usize,
            lateness: vu.lateness,
            is_excused: false,
            is_connected: false,
            sent_at: None,
            answered_at: None,
        };
        let ended = vu.alarm.guard(deadline, pin!(self.attempt(&mut attempt, contact))).await;
        let result = match ended {
            Ok(result) => result.map_err(Halt::from),
            Err(expiry) if attempt.is_connected => Err(expiry.into_halt(|waited| no_response(call, waited))),
            Err(expiry) => Err(expiry.into_halt(|waited| Failure::no_greeting(call.server().label(), waited))),
        };
        self.count(&attempt, &result);
        (result, attempt.is_excused)
    }

    async fn attempt(&self, attempt: &mut Attempt<'_>, contact: &mut Contact) -> Result<(), Failure> {
        loop {
            let mut connection = match self.slot.take() {
                Some(kept) => kept,
                None => Box::pin(self.connect(attempt)).await?,
            };
            (attempt.is_connected, contact.is_reused) = (true, connection.has_answered);
            let mut result = Ok(());
            if self.request.is_unready() {
                result = Box::pin(self.request.learn(&mut connection, attempt.context)).await;
            }
            if result.is_ok() {
                attempt.context.sent_at = Time(Time::now().0 - attempt.lateness);
                result = self.request.make(&mut connection, attempt).await;
            }
            if connection.was_stale {
                (attempt.is_connected, attempt.sent_at) = (false, None);
                continue;
            }
            let is_own_fault =
                |it: &Failure| matches!(it.cause(), Cause::Template | Cause::Schema | Cause::UnknownMethod);
            if attempt.answered_at.is_some() || result.as_ref().is_err_and(is_own_fault) {
                self.slot.set(Some(connection));
            }
            return result;
        }
    }

    async fn connect(&self, attempt: &Attempt<'_>) -> Result<Box<Connection<R::Body>>, Failure> {
        let (call, started) = (self.request.call(), Time::now());
        let connection = Connection::open(call.server(), R::NEEDS_HTTP2).await?;
        attempt.worker.recorder.time(call.connecting, Time::now().nanos_since(started));
        Ok(Box::new(connection))
    }

    /// A request that was given up on has a sample, as the slowest requests must not be missing from the percentiles.
    /// A quick failure has none, as it would flatter them.
    fn count(&self, attempt: &Attempt<'_>, result: &Result<(), Halt>) {
        let Some(sent_at) = attempt.sent_at else { return };
        attempt.answered_at.inspect(|now| self.caller.note_answer(sent_at, *now));
        let gave_up = match result {
            Err(Halt::Interrupted) if !self.caller.was_stuck(sent_at) => return,
            Err(Halt::Failed(failure)) => failure.cause() == Cause::Timeout,
            other => other.is_err(),
        };
        let ended_at = attempt.answered_at.or_else(|| gave_up.then(Time::now));
        let recorder = attempt.worker.recorder_for(sent_at, ended_at.unwrap_or(sent_at));
        recorder.add(self.request.counter(), 1);
        ended_at.inspect(|now| recorder.time(self.request.call().latency, now.nanos_since(attempt.context.sent_at)));
    }
}

#[cold]
fn no_response(call: &Call, waited: Duration) -> Failure {
    let (label, waited) = (call.server().label(), units::duration(waited));
    Failure::new(Cause::Timeout, format!("timed out after {waited}, with no whole response from {label}"))
}
