//! `std/log@v1`.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{Action, Compiled, Kind, Locals, Progress, Site, Step, StepMaker, Vu, Worker, stateless};
use crate::message::Time;
use crate::model::Failure;
use crate::model::text::preview;
use crate::spec::{Fields, Key, keys};
use crate::template::{Template, Wanted, escape};

pub const KIND: Kind = Kind { name: "log", keys: KEYS, nested: &[], outputs: &[], compile };

const KEYS: &[Key] = keys! { "message": Text, "Shown on stderr, or among the dashboard's events"; };

/// A step may log this many lines at once, and then one each `GAP`.
const BURST: u32 = 100;
const GAP: Duration = Duration::from_millis(100);

struct Log {
    message: Template,
    /// When the lines logged so far will have been paid for, at one each `GAP`.
    paid_at: AtomicU64,
    skipped: AtomicU64,
    warned: AtomicBool,
}

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let message = Template::compile(with.require("message")?, &mut site.readable)?;
    let message = message.escaping_outputs_if(|_, output| output.is_secret(), escape::mask);
    Ok(Arc::new(Log { message, paid_at: 0.into(), skipped: 0.into(), warned: false.into() }))
}

impl Log {
    fn write(&self, vu: &mut Vu) -> Result<(), Failure> {
        // Rendered even when skipped, so that whether the step fails does not depend on timing.
        let line = self.message.render(&mut vu.context)?;
        let now = Time::now();
        let pay = |paid_at| Some((Time(paid_at).max(now) + GAP).0).filter(|paid_at| *paid_at <= (now + GAP * BURST).0);
        if self.paid_at.try_update(Relaxed, Relaxed, pay).is_ok() {
            vu.worker.recorder.event(match self.skipped.swap(0, Relaxed) {
                0 => preview(&line),
                skipped => format!("[{skipped} skipped] {}", preview(&line)),
            });
        } else if self.skipped.fetch_add(1, Relaxed) == 0 && !self.warned.swap(true, Relaxed) {
            vu.worker.recorder.event("std/log@v1 is now skipping lines, to keep to 10 a second".to_owned());
        }
        Ok(())
    }
}

impl Action for Log {
    fn on_worker(self: Arc<Self>, _: &Rc<Worker>, _: &mut Locals, _: Wanted) -> StepMaker {
        stateless(self)
    }
}

impl Step for Arc<Log> {
    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a> {
        Progress::Done(self.write(vu).into())
    }
}
