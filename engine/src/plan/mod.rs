//! From files to a plan that is valid by construction. Everything that can be known is checked here, before any
//! connection is opened.

mod catalogue;
mod early;
mod find;
mod fingerprint;
mod flows;
mod gates;
mod identity;
mod keys;
mod layers;
mod outline;
mod scenario;
mod schema;
mod steps;
mod survey;

use std::sync::Arc;
use std::time::Duration;

pub use catalogue::Catalogue;
pub(crate) use find::usual_pool_search;
pub(crate) use flows::PlannedFlow;
use identity::Identity;
use layers::Layers;
use parking_lot::RwLock;
use steps::Compiler;

use crate::action::{Action, Checks, Role, Targets};
use crate::load::{Load, Part};
use crate::metrics::{CounterId, HistogramId, Owner, RateId, Registry, StepId};
use crate::model::{LoadError, Protocol, Secrets, Shard, names, units};
use crate::sizing::SearchPlan;
use crate::spec::{Files, Input, Node, Problem, Problems, Sources};
use crate::template::Wanted;
use crate::threshold::Gate;

/// A test that is ready to [run](crate::Run::start).
pub struct Plan {
    pub(crate) title: String,
    /// The scenarios, then `before`, then `after`.
    pub(crate) pools: Vec<Pool>,
    pub(crate) flows: Vec<PlannedFlow>,
    pub(crate) search: Option<SearchPlan>,
    pub(crate) warmup: Option<Duration>,
    pub(crate) gates: Vec<Gate>,
    pub(crate) registry: Registry,
    pub(crate) targets: Targets,
    /// Of each protocol that is under load.
    pub(crate) downtimes: Vec<(Protocol, RateId)>,
    /// It gains those that `before` fetches.
    pub(crate) secrets: RwLock<Secrets>,
    pub(crate) seed: u64,
    pub(crate) identity: Identity,
    pub(crate) graceful_stop: Duration,
}

/// What a file with no problems is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linted {
    Test,
    /// It has no steps, so it is for `-c`.
    Config,
}

/// VUs that repeat the same steps. `before` and `after` are pools too, of one VU and one iteration.
pub(crate) struct Pool {
    pub name: String,
    pub duty: Duty,
    /// What this process runs.
    pub load: Load,
    pub part: Part,
    pub steps: Vec<PlannedStep>,
    pub iterations: CounterId,
    pub iterations_failed: RateId,
    pub pacing: Pacing,
}

/// What a pool counts while it is paced.
pub(crate) struct Pacing {
    pub lag: HistogramId,
    pub dropped: CounterId,
    pub started: CounterId,
    pub late: CounterId,
    /// Nanoseconds that its VUs spent in iterations.
    pub busy: CounterId,
}

impl Pacing {
    /// A pool that is given a rate only while it runs keeps its counts, but has no metrics for them.
    fn register(registry: &mut Registry, owner: Owner) -> Self {
        let dropped =
            if owner == Owner::Hidden { registry.tally() } else { registry.counter(owner, names::DROPPED_ITERATIONS) };
        let [started, late, busy] = [(); 3].map(|()| registry.tally());
        Self { lag: registry.histogram(owner, names::SCHEDULE_LAG), dropped, started, late, busy }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    Producer,
    /// Its first step only subscribes.
    Consumer,
    Before,
    After,
}

pub(crate) struct PlannedStep {
    pub id: StepId,
    pub label: String,
    /// For the fingerprint.
    canonical: String,
    pub action: Arc<dyn Action>,
    pub checks: Option<Checks>,
    pub wanted: Wanted,
    /// The later steps that start listening before this one runs.
    pub listeners: Vec<usize>,
    pub passed: CounterId,
    pub failed: CounterId,
    pub interrupted: CounterId,
    /// VUs that ended with something of this step's unconfirmed.
    pub unsettled: CounterId,
}

impl Plan {
    /// Loads a test that uses the built-in drivers.
    pub fn load(input: &Input) -> Result<Self, LoadError> {
        Self::load_with(input, &Catalogue::default())
    }

    pub fn load_with(input: &Input, catalogue: &Catalogue) -> Result<Self, LoadError> {
        let (mut sources, mut secrets) = (Sources::default(), Secrets::default());
        let (mut layers, problems) = Layers::read(input, &mut sources, &mut secrets);
        let plan = problems.finish().and_then(|()| Self::compile(&mut layers, input, catalogue, &sources.files()));
        match plan {
            Ok(mut plan) => {
                plan.secrets.get_mut().add_all(secrets);
                Ok(plan)
            }
            Err(problems) => Err(sources.explain(problems, &secrets)),
        }
    }

    /// Finds all the problems that it can, where [`load`](Self::load) may stop at a step's first. It also takes a config
    /// on its own.
    pub fn lint(input: &Input, catalogue: &Catalogue) -> Result<Linted, LoadError> {
        let (mut sources, mut secrets, mut surveyed) = (Sources::default(), Secrets::default(), Problems::default());
        let (mut layers, mut problems) = Layers::read(input, &mut sources, &mut secrets);
        let is_blank = |node: &Node| node.list().is_ok_and(<[_]>::is_empty);
        let is_empty = layers.iter().any(|(_, layer)| is_blank(layer.root.get("steps").unwrap_or(&layer.root)));
        let linted = if layers.has_steps() || is_empty { Linted::Test } else { Linted::Config };
        if linted == Linted::Test {
            match Self::compile(&mut layers, input, catalogue, &sources.files()) {
                // The survey also sees values that are overridden, which are no problem.
                Ok(_) if problems.is_empty() => return Ok(linted),
                compiled => problems.join(compiled.err().unwrap_or_default()),
            }
        }
        survey::survey(&mut layers, catalogue, &mut surveyed);
        problems.join(surveyed);
        problems.finish().map(|()| linted).map_err(|problems| sources.explain(problems, &secrets))
    }

    /// The same for two runs whose figures can be compared.
    pub(crate) fn fingerprint(&self) -> String {
        fingerprint::of(self.scenarios(), self.search.as_ref(), &self.secrets.read())
    }

    fn compile(layers: &mut Layers<'_>, input: &Input, catalogue: &Catalogue, files: &Files) -> Result<Self, Problems> {
        let (identity, find) = (Identity::of(input)?, input.find.as_ref());
        let mut compiler = Compiler::new(catalogue, files, &identity);
        let before = compiler.hook(Duty::Before, &layers.hook("before")?);
        let mut pools = scenario::compile_all(layers, &mut compiler)?;
        let after = compiler.hook(Duty::After, &layers.hook("after")?);
        let Compiler { mut registry, targets, mut problems, secrets, .. } = compiler;

        let seed = problems.keep(layers.setting("seed", |seed| seed.integer(0..=u64::MAX))).flatten();
        let graceful_stop = problems.keep(layers.setting("graceful_stop", |time| time.duration())).flatten();
        let warmup = problems.keep(layers.setting("warmup", |time| read_warmup(time, &pools))).flatten();
        // A step that did not compile registered no metrics, and its gates would be refused for that.
        problems.finish()?;
        if find.is_some() {
            find::unbound(&mut pools);
        }
        let flows = flows::compile(&pools, find.is_some(), &identity)?;
        let search = find.map(|find| find::compile(find, &mut pools, &flows)).transpose()?;
        for (index, pool) in pools.iter_mut().enumerate().filter(|(_, pool)| pool.load.rate.is_some()) {
            pool.pacing = Pacing::register(&mut registry, Owner::Scenario(index));
        }
        let mut gates = gates::compile(layers, &registry, &pools)?;
        gates.retain(|gate| search.is_none() || gate.judges_trials());
        let scenarios = pools.into_iter().map(|pool| pool.part_for(identity.shard.unwrap_or_default()));
        let pools = scenarios.chain([before, after].map(|hook| hook.part_for(Shard::WHOLE))).collect();

        let loaded = Protocol::ALL.into_iter().filter(|it| registry.has(it.downtime())).collect::<Vec<_>>();
        let downtimes = loaded.into_iter().map(|it| (it, registry.rate(Owner::Run, it.downtime()))).collect();
        Ok(Self {
            title: layers.title(),
            pools,
            flows,
            search,
            warmup: warmup.filter(|warmup| !warmup.is_zero() && search.is_none()),
            gates,
            registry,
            targets,
            downtimes,
            secrets: secrets.into(),
            seed: seed.unwrap_or(identity.usual_seed()),
            identity,
            graceful_stop: graceful_stop.unwrap_or(Duration::from_secs(5)),
        })
    }

    /// The histogram that says most about how long the targets take.
    pub(crate) fn latency(&self) -> Option<&'static str> {
        Protocol::ALL.into_iter().map(Protocol::latency).find(|name| self.registry.has(name))
    }

    /// Those that this process can judge.
    pub(crate) fn own_gates(&self) -> &[Gate] {
        if self.identity.shard.is_some() { &[] } else { &self.gates }
    }

    pub(crate) fn scenarios(&self) -> &[Pool] {
        &self.pools[..self.pools.len() - 2]
    }

    /// The index of the pool that runs `before` or `after`.
    pub(crate) fn hook(&self, duty: Duty) -> usize {
        self.scenarios().len() + usize::from(duty == Duty::After)
    }

    /// Whether the end of this scenario's load is one that the run waits for. Consumers follow their producers.
    pub(crate) fn leads(&self, pool: &Pool) -> bool {
        pool.duty == Duty::Producer || self.scenarios().iter().all(|pool| pool.duty == Duty::Consumer)
    }

    /// `None` when only `iterations` ends the load.
    pub(crate) fn duration(&self) -> Option<Duration> {
        let mut leaders = self.scenarios().iter().filter(|pool| self.leads(pool));
        leaders.try_fold(Duration::ZERO, |longest, pool| Some(longest.max(pool.load.duration?)))
    }

    /// Whether it works off its backlog after the producers have stopped.
    pub(crate) fn drains(&self, pool: &Pool) -> bool {
        pool.can_have_backlog() && !self.leads(pool)
    }
}

fn read_warmup(node: &Node, scenarios: &[Pool]) -> Result<Duration, Problem> {
    let (warmup, longest) = (node.duration()?, scenarios.iter().filter_map(|pool| pool.load.duration).max());
    match longest.filter(|duration| *duration <= warmup) {
        Some(duration) => {
            Err(node.problem(format!("the warm-up is part of the run, which lasts only {}", units::duration(duration))))
        }
        None => Ok(warmup),
    }
}

impl Pool {
    fn part_for(self, shard: Shard) -> Self {
        let part = Part { whole: self.load, shard };
        Self { load: part.load(), part, ..self }
    }

    pub fn sends(&self) -> bool {
        self.steps.iter().any(|step| step.action.role() == Role::Sends)
    }

    pub fn can_have_backlog(&self) -> bool {
        self.steps.first().is_some_and(|step| step.action.role() == Role::Listens { kept: true })
    }
}
