//! The kinds of step.
//!
//! A step takes three forms, so that nothing is shared more widely than it must be. The plan holds an [`Action`]; each
//! worker thread makes a [`StepMaker`] of it, with copies of its own; and each VU gets a [`Step`] from that.

mod alarm;
mod bell;
mod call;
mod check;
mod leash;
mod log;
pub mod pubsub;
mod site;
mod sleep;
mod vu;

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::{LocalBoxFuture, ready};

pub use alarm::Alarm;
pub use check::Checks;
pub use leash::{Ending, Leash, Then};
pub use site::{Site, Target, Targets};
pub use vu::{Locals, Vu, Worker};

use crate::metrics::{HistogramId, RateId};
use crate::model::Failure;
use crate::spec::{Fields, Key, Problem};
use crate::template::Wanted;

/// A kind of step, as `use:` names it.
#[derive(Debug, Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    /// The keys of its `with`.
    pub keys: &'static [Key],
    /// Keys that belong further down, with where.
    pub nested: &'static [(&'static str, &'static [Key])],
    pub outputs: &'static [&'static str],
    pub compile: fn(Fields<'_>, &mut Site<'_>) -> Compiled,
}

pub type Compiled = Result<Arc<dyn Action>, Problem>;

pub const BUILT_IN: [Kind; 7] =
    [pubsub::KIND, call::http::KIND, call::ws::KIND, call::grpc::KIND, check::KIND, sleep::KIND, log::KIND];

pub trait Action: Send + Sync {
    fn role(&self) -> Role {
        Role::Local
    }

    /// If it only listens, and can [start early](Step::listen_early): how many steps must have run by then.
    fn listens_early(&self) -> Option<usize> {
        None
    }

    /// What it talks about, for a heading.
    fn subject(&self) -> Option<String> {
        None
    }

    /// What of its `url` is part of the workload, and not of the target's address.
    fn path(&self) -> &str {
        ""
    }

    /// The histogram that times this step alone, with the name of the metric that it is part of.
    fn timing(&self) -> Option<(&'static str, HistogramId)> {
        None
    }

    /// What it publishes or takes, for the ledger.
    fn traffic(&self) -> Option<pubsub::Traffic> {
        None
    }

    /// `locals` is shared with the scenario's other steps on this thread.
    fn on_worker(self: Arc<Self>, worker: &Rc<Worker>, locals: &mut Locals, wanted: Wanted) -> StepMaker;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It talks to no target.
    Local,
    Sends,
    /// It only subscribes. A `kept` subscription may hold a backlog when the load ends.
    Listens {
        kept: bool,
    },
}

pub type StepMaker = Box<dyn Fn() -> Box<dyn Step>>;

pub trait Step {
    /// Opens what the step keeps between iterations. `locals` is shared with the VU's other steps.
    fn prepare<'a>(&'a mut self, _vu: &'a mut Vu, _locals: &'a mut Locals) -> LocalBoxFuture<'a, Result<(), Halt>> {
        Box::pin(ready(Ok(())))
    }

    /// Starts listening for its next run. If that goes wrong, the run fails.
    fn listen_early<'a>(&'a mut self, _vu: &'a mut Vu) -> LocalBoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a>;

    /// Has the target stop sending to this VU. It may be called more than once.
    fn leave<'a>(&'a mut self, _vu: &'a mut Vu) -> LocalBoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    /// Whether it began its first run while it prepared.
    fn is_under_way(&self) -> bool {
        false
    }

    /// How many messages are waiting for it.
    fn backlog(&self) -> usize {
        0
    }

    /// Whether it has nothing to do, yet the target holds messages for it.
    fn is_owed_messages(&self) -> bool {
        false
    }

    /// Settles what is outstanding when the VU ends.
    fn finish<'a>(&'a mut self, _vu: &'a mut Vu) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(ready(Ok(())))
    }
}

/// How far a step got when it was run. One that need not wait costs neither an allocation nor a state machine.
pub enum Progress<'a> {
    Done(Outcome),
    Waiting(LocalBoxFuture<'a, Outcome>),
}

impl<'a> Progress<'a> {
    /// `Box::pin` would make the future on the stack and copy all of it, though little of it is yet in use.
    #[inline(always)]
    pub fn waiting<F: Future<Output = Outcome> + 'a>(rest: impl FnOnce() -> F) -> Self {
        Self::Waiting(Box::<F>::into_pin(Box::write(Box::new_uninit(), rest())))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halt {
    Failed(Failure),
    /// Cut short by the end of the load.
    Interrupted,
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub result: Result<(), Halt>,
    /// The failure rates to which this run of the step adds a sample, once its inline checks have had their say.
    pub rates: [Option<RateId>; 2],
}

impl<E: Into<Halt>> From<Result<(), E>> for Outcome {
    fn from(result: Result<(), E>) -> Self {
        Self { result: result.map_err(Into::into), rates: [None; 2] }
    }
}

/// For an action that keeps nothing for each VU.
fn stateless<A: 'static>(action: Arc<A>) -> StepMaker
where
    Arc<A>: Step,
{
    Box::new(move || Box::new(action.clone()))
}
