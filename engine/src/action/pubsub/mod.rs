//! `std/pubsub@v1`: one exchange of connect, subscribe, publish and collect, written once for every driver.

#![expect(clippy::manual_async_fn, reason = "`#[inline]` on an `async fn` does not reach its body")]

mod acks;
mod at_hand;
mod broker;
mod clerk;
mod collect;
mod confirm;
mod dialer;
mod draft;
mod exchange;
mod held;
mod line;
mod link;
mod local;
mod member;
mod messages;
mod meters;
mod on_broker;
mod outbox;
mod pipelined;
mod puller;
mod queue;
mod replier;
mod settings;
mod sorter;
mod subscribe;
mod traffic;
mod watchdog;
mod window;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use broker::Broker;
use dialer::Dialer;
use exchange::Exchange;
use foldhash::HashMap;
use local::Local;
pub use member::Member;
use meters::Meters;
use parking_lot::Mutex;
pub use queue::Gauge;
use queue::PullQueue;
use settings::{Abilities, Settings};
pub use traffic::{Intake, Outflow, Source, Traffic};

use super::{Action, Compiled, Kind, Locals, Role, Site, StepMaker, Worker};
use crate::driver::{self, Driver, Usage, Use};
use crate::metrics::{CensusTaker, HistogramId};
use crate::model::{Cause, Failure};
use crate::spec::{Fields, Key, Node, Problem, Value};
use crate::template::{Context, Varies, Wanted};

pub const KIND: Kind = Kind {
    name: "pubsub",
    keys: settings::KEYS,
    nested: &[("under `subscribe`", subscribe::KEYS)],
    outputs: &["published", "received", "rejected", "duration_ms", "messages", "body", "driver", "subject", "error"],
    compile,
};

/// The drivers that are cargo features of the same names.
pub const OPTIONAL_DRIVERS: [&str; 4] = ["jetstream", "kafka", "mqtt", "redis"];

/// A driver as the catalogue holds it.
#[derive(Debug, Clone, Copy)]
pub struct DriverEntry {
    pub name: &'static str,
    /// `None` if it takes any, and ignores them.
    pub options: Option<&'static [Key]>,
    compile: fn(Fields<'_>, &mut Site<'_>) -> Compiled,
}

impl DriverEntry {
    pub fn of<D: Driver>() -> Self {
        Self { name: D::NAME, options: (!D::IN_PROCESS).then_some(D::OPTIONS), compile: compile_for::<D> }
    }
}

pub fn find_driver(written: &Node, drivers: &[DriverEntry]) -> Result<DriverEntry, Problem> {
    let name = written.text()?;
    drivers.iter().find(|driver| driver.name == name).copied().ok_or_else(|| {
        let known = drivers.iter().map(|driver| driver.name).collect::<Vec<_>>().join(", ");
        if OPTIONAL_DRIVERS.contains(&name) {
            let build = format!("build it in with `cargo install --locked --path . --features {name}`");
            written.problem(format!("the `{name}` driver was left out of this build, which has: {known}")).hint(build)
        } else {
            written.problem(format!("unknown driver `{name}`")).hint(format!("this build has: {known}"))
        }
    })
}

fn compile(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let usual = Node { value: Value::text(driver::Memory::NAME), origin: with.node().origin };
    (find_driver(with.get("driver").unwrap_or(&usual), site.drivers)?.compile)(with, site)
}

fn compile_for<D: Driver>(with: Fields<'_>, site: &mut Site<'_>) -> Compiled {
    let (number, broker) = Broker::<D>::of(with, site)?;
    let abilities = Abilities { driver: D::NAME, supports: &|feature| broker.driver.supports(feature) };
    let mut settings = Settings::compile(with, abilities, site)?;
    let (subject, usage) = (with.require("subject")?, settings.usage());
    if usage == Usage::Subscribe {
        settings.subject = settings.subject.escaping_outputs(refuse_wildcards::<D>);
    }
    broker.driver.subject(&settings.subject.sample(), usage).map_err(|why| subject.problem(why))?;
    broker.uses.lock().push(Use { subject: settings.subject.with_holes_as(Use::WORD, Use::PATH), usage });
    broker.has_unstamped.fetch_or(settings.publish.as_ref().is_some_and(|publish| !publish.stamp), Relaxed);
    let meters = Meters::register(&settings, D::IN_PROCESS, site);
    Ok(Arc::new(PubSub { number, broker, settings, meters, census: Arc::default(), queues: Mutex::default() }))
}

#[expect(clippy::ptr_arg, reason = "it is an `Escape`")]
fn refuse_wildcards<D: Driver>(subject: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
    match String::from_utf8_lossy(&subject[start..]).matches(D::WILDCARDS).next() {
        Some(wildcard) => {
            Err(Failure::new(Cause::Template, format!("an output in `subject` holds the wildcard `{wildcard}`")))
        }
        None => Ok(()),
    }
}

struct PubSub<D> {
    /// The broker's, among the run's targets.
    number: usize,
    broker: Arc<Broker<D>>,
    settings: Settings,
    meters: Meters,
    /// Of what it sends to flows, or of what it handles as one.
    census: Arc<CensusTaker>,
    /// Its group's, by subject, if the members pull.
    queues: Mutex<HashMap<String, Arc<PullQueue>>>,
}

impl<D: Driver> Action for PubSub<D> {
    fn role(&self) -> Role {
        match self.settings.usage() {
            Usage::Publish => Role::Sends,
            Usage::Subscribe => Role::Listens { kept: self.settings.keeps_subscription() },
        }
    }

    fn listens_early(&self) -> Option<usize> {
        (self.role() == Role::Listens { kept: false }).then(|| self.settings.subject.steps_read())
    }

    fn subject(&self) -> Option<String> {
        Some(self.settings.subject.with_holes_as("…", "…"))
    }

    fn timing(&self) -> Option<(&'static str, HistogramId)> {
        self.meters.timing
    }

    fn traffic(&self) -> Option<Traffic> {
        Traffic::of(self)
    }

    fn on_worker(self: Arc<Self>, worker: &Rc<Worker>, locals: &mut Locals, wanted: Wanted) -> StepMaker {
        let dialer =
            locals.get_or_insert(self.number, || Dialer::new(self.broker.clone(), worker.clone(), self.meters));
        let local = Rc::new(Local::new(self, dialer, wanted));
        Box::new(move || Box::new(Exchange::new(local.clone())))
    }
}

type Topic<D> = <D as Driver>::Subject;

impl<D: Driver> PubSub<D> {
    fn topic(&self, text: &[u8]) -> Result<Topic<D>, Failure> {
        let topic = self.broker.driver.subject(&String::from_utf8_lossy(text), self.settings.usage());
        topic.map_err(|why| Failure::new(Cause::Template, why))
    }

    fn render_topic(&self, context: &mut Context) -> Result<Topic<D>, Failure> {
        self.topic(&self.settings.subject.render(context)?)
    }

    fn subject_is_fixed(&self) -> bool {
        self.settings.subject.varies() < Varies::Always
    }
}
