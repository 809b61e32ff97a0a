//! `std/sleep@v1`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Action, Compiled, Halt, Kind, Locals, Progress, Site, Step, StepMaker, Vu, Worker, stateless};
use crate::spec::{Fields, Key, keys, scalar};
use crate::template::{Dynamic, Wanted};

pub const KIND: Kind = Kind { name: "sleep", keys: KEYS, nested: &[], outputs: &[], compile };

const KEYS: &[Key] = keys! {
    "ms": Number, "How long, in milliseconds";
    "seconds": Number, "How long, in seconds";
};

struct Sleep(Dynamic<Duration>);

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let time = with.either("ms", "seconds")?.ok_or_else(|| with.node().problem("`ms` or `seconds` is missing"))?;
    let time = match with.get("ms") {
        Some(_) => Dynamic::compile(time, &mut site.readable, scalar::rendered_ms),
        None => Dynamic::compile(time, &mut site.readable, |text| scalar::seconds(&String::from_utf8_lossy(text))),
    };
    Ok(Arc::new(Sleep(time?)))
}

impl Action for Sleep {
    fn on_worker(self: Arc<Self>, _: &Rc<Worker>, _: &mut Locals, _: Wanted) -> StepMaker {
        stateless(self)
    }
}

impl Step for Arc<Sleep> {
    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a> {
        Progress::waiting(move || async move {
            match self.0.get(&mut vu.context) {
                Ok(time) => vu.alarm.pause(time).await.then_some(()).ok_or(Halt::Interrupted).into(),
                Err(failure) => Err(failure).into(),
            }
        })
    }
}
