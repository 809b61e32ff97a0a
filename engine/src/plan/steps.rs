//! A list of steps, compiled into a pool.

use super::Identity;
use super::outline::Outline;
use super::{Catalogue, Duty, Pacing, PlannedStep, Pool, early, fingerprint, keys};
use crate::action::{Checks, Kind, Role, Site, Targets};
use crate::load::{Load, Part};
use crate::metrics::{Owner, Registry, StepId};
use crate::model::RunId;
use crate::model::{Secrets, names};
use crate::spec::{Fields, Files, Node, Problem, Problems};
use crate::template::{Readable, Wanted};

pub const GATE: &str = "thresholds";

pub fn full_name(short: &str) -> String {
    format!("std/{short}@v1")
}

fn names_action(written: &str, short: &str) -> bool {
    written == short || written == full_name(short)
}

/// Whether the step is a `std/thresholds@v1`, which is judged once rather than run.
pub fn is_gate(step: &Node) -> bool {
    step.get("use").or_else(|| step.get("uses")).is_some_and(|action| names_action(action.key(), GATE))
}

pub struct Compiler<'a> {
    catalogue: &'a Catalogue,
    files: &'a Files,
    identity: &'a Identity,
    pub registry: Registry,
    pub targets: Targets,
    pub problems: Problems,
    pub secrets: Secrets,
    before: Readable,
    steps: u32,
}

impl<'a> Compiler<'a> {
    pub fn new(catalogue: &'a Catalogue, files: &'a Files, identity: &'a Identity) -> Self {
        let (registry, targets, problems, secrets, before) = Default::default();
        Self { catalogue, files, identity, registry, targets, problems, secrets, before, steps: 0 }
    }

    /// Its load is left for the caller to fill in.
    pub fn scenario(&mut self, index: usize, outline: &Outline, steps: &[Node]) -> Pool {
        let (pool, _) = self.pool(Owner::Scenario(index), &outline.name, outline.is_named, steps);
        let listens = pool.steps.first().is_some_and(|step| matches!(step.action.role(), Role::Listens { .. }));
        Pool { duty: if listens { Duty::Consumer } else { Duty::Producer }, ..pool }
    }

    /// `before` must be compiled first, as the others can read its outputs.
    pub fn hook(&mut self, duty: Duty, steps: &[Node]) -> Pool {
        let name = if duty == Duty::Before { "before" } else { "after" };
        let (mut pool, readable) = self.pool(Owner::Hidden, name, false, steps);
        (pool.duty, pool.load.iterations) = (duty, Some(1));
        if duty == Duty::Before {
            pool.steps
                .iter_mut()
                .for_each(|step| step.wanted = Wanted { messages: true, fields: true, headers: true, ..step.wanted });
            self.before = readable;
        }
        pool
    }

    fn pool(&mut self, owner: Owner, name: &str, as_real_clients: bool, nodes: &[Node]) -> (Pool, Readable) {
        let Catalogue { actions, drivers } = self.catalogue;
        let (registry, targets, files) = (&mut self.registry, &mut self.targets, self.files);
        let mut site = Site {
            owner,
            as_real_clients,
            registry,
            targets,
            drivers,
            files,
            secrets: &mut self.secrets,
            run_id: &self.identity.own,
            shared_run_id: self.identity.shared.as_ref().map(RunId::as_str),
            readable: self.before.as_config(),
        };
        let mut steps = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let step =
                read_head(node, actions).and_then(|head| compile_step(head, index, StepId(self.steps), &mut site));
            self.steps += 1;
            steps.extend(self.problems.keep(step));
            // Without this step's outputs, later steps would be blamed for reading them.
            if site.readable.len() <= index || self.problems.is_full() {
                break;
            }
        }
        steps.iter_mut().enumerate().for_each(|(index, step)| step.wanted = site.readable.wanted(index));
        early::arrange(&mut steps);
        let iterations = site.registry.counter(owner, names::ITERATIONS);
        let iterations_failed = site.registry.rate(owner, names::ITERATIONS_FAILED);
        let (name, pacing) = (name.to_owned(), Pacing::register(site.registry, Owner::Hidden));
        let (load, part) = (Load::default(), Part::default());
        (Pool { name, duty: Duty::Producer, load, part, steps, iterations, iterations_failed, pacing }, site.readable)
    }
}

struct Head<'a> {
    kind: Kind,
    fields: Fields<'a>,
    outputs: Option<&'a str>,
}

fn read_head<'a>(step: &'a Node, actions: &[Kind]) -> Result<Head<'a>, Problem> {
    let written = step.get("use").or_else(|| step.get("uses"));
    let kind = written.map(|written| find_kind(written, actions)).transpose()?;
    let mut elsewhere = vec![("under `with`", kind.map_or(&[][..], |kind| kind.keys)), ("under `check`", Checks::KEYS)];
    elsewhere.extend(kind.iter().flat_map(|kind| kind.nested));
    let fields = Fields::new(step, keys::STEP, &elsewhere)?;
    fields.either("use", "uses")?;
    let kind =
        kind.ok_or_else(|| step.problem("`use` is missing").hint("name an action, as in `use: std/pubsub@v1`"))?;
    let outputs = fields.read("outputs", |name| match name.text()? {
        _ if kind.outputs.is_empty() => Err(name.problem(format!("`{}` has no outputs", full_name(kind.name)))),
        "vars" | "variables" | "env" | "config" | "__last__" => Err(name.problem("this name is reserved")),
        text if text.is_empty() || text.contains(['.', '}']) => {
            Err(name.problem("a name cannot be empty or hold `.` or `}`"))
        }
        text => Ok(text),
    })?;
    Ok(Head { kind, fields, outputs })
}

pub fn find_kind(written: &Node, actions: &[Kind]) -> Result<Kind, Problem> {
    let name = written.text()?;
    actions.iter().find(|kind| names_action(name, kind.name)).copied().ok_or_else(|| {
        let spell = |short: &str| if name.contains('/') { full_name(short) } else { short.to_owned() };
        let known: Vec<_> = actions.iter().map(|kind| kind.name).chain([GATE]).map(spell).collect();
        written.problem(format!("unknown action `{name}`")).hint(format!("this build has: {}", known.join(", ")))
    })
}

fn compile_step(head: Head<'_>, index: usize, id: StepId, site: &mut Site<'_>) -> Result<PlannedStep, Problem> {
    let Head { kind, fields, outputs } = head;
    let nothing = fields.node().empty_map();
    let elsewhere = [&[("beside `with`, not under it", keys::STEP)], kind.nested].concat();
    let with = Fields::new(fields.get("with").unwrap_or(&nothing), kind.keys, &elsewhere);
    let action = with.and_then(|with| Ok((with.node(), (kind.compile)(with, site)?)));
    site.readable.declare(outputs, kind.outputs);
    let name = fields.read("name", Node::text)?.map(str::to_owned);
    let (with, action) = action?;
    Ok(PlannedStep {
        id,
        canonical: fingerprint::canonical(&kind, with, &*action, site.as_real_clients),
        label: name.unwrap_or_else(|| format!("step {} ({})", index + 1, kind.name)),
        action,
        checks: fields.node().get("check").map(|check| Checks::compile(check, site)).transpose()?,
        wanted: Wanted::default(),
        listeners: Vec::new(),
        passed: site.registry.tally(),
        failed: site.registry.tally(),
        interrupted: site.registry.tally(),
        unsettled: site.registry.tally(),
    })
}
