//! `std/check@v1`, and the inline `check:` of any step.

mod assertion;
mod pattern;

use std::rc::Rc;
use std::sync::Arc;

use assertion::Assertion;
pub use pattern::{Needle, Shape};

use super::{Action, Compiled, Kind, Locals, Progress, Site, Step, StepMaker, Vu, Worker, stateless};
use crate::metrics::RateId;
use crate::model::{Cause, Failure, names};
use crate::spec::{Fields, Key, Node, Problem, keys};
use crate::template::{Dynamic, Output, Reference, Wanted};

pub const KIND: Kind = Kind { name: "check", keys: KEYS, nested: &[], outputs: &[], compile };

const KEYS: &[Key] = keys! {
    "on": Text, "The output to check, or a text in it (the last output)";
    "body_contains": Text, "The body has this text";
    "status": Whole(0), "An HTTP or gRPC step got this status";
    "duration_ms_lt": Number, "The step took less than this";
    "messages_count_gte": Whole(0), "There are at least this many messages";
    "message_contains": Text, "One message has this text";
    "message_matches": Any, "One message is JSON with these fields";
};

pub struct Checks {
    on: Reference,
    /// Whether `on` is one text inside an output, which is then checked as if it were the only message.
    on_text: bool,
    assertions: Box<[Assertion]>,
    failed: RateId,
}

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    Ok(Arc::new(Checks::compile(with.node(), site)?))
}

impl Checks {
    pub const KEYS: &[Key] = KEYS;

    pub fn compile(node: &Node, site: &mut Site<'_>) -> Result<Self, Problem> {
        let fields = node.fields(KEYS)?;
        let at_on = |problem: Problem| problem.at(fields.get("on").unwrap_or(node).origin);
        let on = site.readable.output(fields.read("on", Node::text)?).map_err(at_on)?;
        on.path().first().map(|field| site.readable.want(&on, field)).transpose().map_err(at_on)?;
        let on_text = !on.path().is_empty() && on.path() != ["messages"];

        let mut assertions = Vec::new();
        for (key, value) in node.entries()?.iter().filter(|(key, _)| key.key() != "on") {
            let (assertion, field) = Assertion::compile(key.key(), value, &mut site.readable)?;
            if (on_text && !matches!(field, "body" | "messages")) || site.readable.want(&on, field).is_err() {
                return Err(key.problem(format!("what this checks has no `{field}`")));
            }
            if let Assertion::Status(Dynamic::Fixed(status)) = assertion {
                site.readable.expect_status(&on, status);
            }
            assertions.push(assertion);
        }
        if assertions.is_empty() {
            return Err(node
                .problem("there is nothing to check here")
                .hint(format!("give one of {}", KEYS[1..].iter().map(|key| key.name).collect::<Vec<_>>().join(", "))));
        }
        Ok(Self {
            on,
            on_text,
            assertions: assertions.into(),
            failed: site.registry.rate(site.owner, names::CHECKS_FAILED),
        })
    }

    /// Counts every check, and fails with the first that does not hold.
    #[inline(always)]
    pub fn apply(&self, vu: &mut Vu) -> Result<(), Failure> {
        if self.on_text { self.apply_to_text(vu) } else { self.count(None, vu) }
    }

    #[cold]
    fn apply_to_text(&self, vu: &mut Vu) -> Result<(), Failure> {
        let text = self.on.read(&vu.context).inspect_err(|_| self.fail_all(vu))?;
        self.count(Some(&Output { messages: vec![text], ..Output::default() }), vu)
    }

    #[inline(always)]
    fn count(&self, text: Option<&Output>, vu: &mut Vu) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for assertion in &self.assertions {
            let held = assertion.check(&mut vu.context, &self.on, text);
            vu.worker.recorder.sample(self.failed, held.is_err());
            outcome = outcome.and(held);
        }
        outcome
    }

    /// For a step that failed before its checks: skipping them would leave `checks_failed` looking healthy.
    pub fn fail_all(&self, vu: &Vu) {
        self.assertions.iter().for_each(|_| vu.worker.recorder.sample(self.failed, true));
    }
}

#[cold]
#[inline(never)]
fn failed(complaint: impl FnOnce() -> String) -> Failure {
    Failure::new(Cause::Check, complaint())
}

impl Action for Checks {
    fn on_worker(self: Arc<Self>, _: &Rc<Worker>, _: &mut Locals, _: Wanted) -> StepMaker {
        stateless(self)
    }
}

impl Step for Arc<Checks> {
    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a> {
        Progress::Done(self.apply(vu).into())
    }
}
