//! Test files, the config file and flags, laid over one another: maps merge, lists replace, and gates add up.

use std::path::Path;

use super::keys;
use super::steps::is_gate;
use crate::model::Secrets;
use crate::spec::{Fields, Input, Node, Problem, Problems, Sources, Value, Variables, nearest};

pub struct Layers<'a> {
    /// The weakest first.
    layers: Vec<Layer>,
    secrets: &'a mut Secrets,
}

pub struct Layer {
    pub root: Node,
    name: String,
    kind: LayerKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum LayerKind {
    Test,
    Config,
    Flag,
}

/// Which layer a value came from. A later one overrides an earlier one.
pub type Rank = usize;

pub enum GateSource {
    Map(Node),
    Step(Node),
}

/// Whether a list of steps is more than a place for gates.
pub fn has_steps(list: &Node) -> bool {
    list.list().map_or(true, |steps| !steps.iter().all(is_gate))
}

impl Layer {
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.root.get(key).filter(|value| !value.is_null())
    }

    pub fn is_test(&self) -> bool {
        self.kind == LayerKind::Test
    }

    pub fn is_flag(&self) -> bool {
        self.kind == LayerKind::Flag
    }

    pub fn stem(&self) -> String {
        Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn scenarios(&self) -> &[(Node, Node)] {
        self.get("scenarios").and_then(|scenarios| scenarios.entries().ok()).unwrap_or_default()
    }

    /// Whether it is a test with steps of its own, so that what it says about load is about those alone.
    pub fn has_scenarios(&self) -> bool {
        self.is_test() && self.step_lists().any(has_steps)
    }

    fn step_lists(&self) -> impl Iterator<Item = &Node> {
        self.get("steps").into_iter().chain(self.scenarios().iter().filter_map(|(_, scenario)| scenario.get("steps")))
    }

    fn variables(&self) -> Option<&Node> {
        self.get("variables").or_else(|| self.get("vars"))
    }
}

impl<'a> Layers<'a> {
    /// A file that cannot be read is left out, and the problems say why.
    pub fn read(input: &Input, sources: &mut Sources, secrets: &'a mut Secrets) -> (Self, Problems) {
        let (mut layers, mut problems) = (Self { layers: Vec::new(), secrets }, Problems::default());
        let tests = input.tests.iter().map(|test| (test, LayerKind::Test));
        for (source, kind) in tests.chain(input.config.iter().map(|config| (config, LayerKind::Config))) {
            let read = sources.read(source, &mut problems);
            if let Some((name, root)) = problems.keep(read) {
                problems.keep(check_keys(&root));
                layers.layers.push(Layer { root, name, kind });
            }
        }
        let (defined, mut flags) = (layers.variables(None), Vec::new());
        for (name, value) in &input.variables {
            let root = sources.flag(format!("--var {name}"), ["variables"].into_iter().chain(name.split('.')), value);
            problems.keep(check_spelling(name, defined.as_ref(), sources).map_err(|problem| problem.at(root.origin)));
            flags.push(root);
        }
        for (key, value) in &input.overrides {
            let root = match value.rsplit_once('=') {
                Some((name, value)) => {
                    sources.flag(format!("--{key} {name}"), ["scenarios", name, key].into_iter(), value)
                }
                None => sources.flag(format!("--{key}"), [key.as_str()].into_iter(), value),
            };
            problems.keep(check_keys(&root));
            flags.push(root);
        }
        layers.layers.extend(flags.into_iter().map(|root| Layer { root, name: String::new(), kind: LayerKind::Flag }));
        (layers, problems)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Rank, &Layer)> {
        self.layers.iter().enumerate()
    }

    pub fn has_steps(&self) -> bool {
        self.layers.iter().flat_map(Layer::step_lists).any(has_steps)
    }

    pub fn has_several_tests(&self) -> bool {
        self.layers.iter().filter(|layer| layer.has_scenarios()).count() > 1
    }

    pub fn title(&self) -> String {
        let tests = self.layers.iter().filter(|layer| layer.is_test());
        let names: Vec<_> = tests.filter_map(|layer| Path::new(&layer.name).file_name()?.to_str()).collect();
        names.join(" + ")
    }

    /// A value that the whole run has one of.
    pub fn setting<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&Node) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        let found = self.iter().rev().find_map(|(rank, layer)| Some((rank, layer.get(key)?.clone())));
        found.map(|(rank, value)| read(&self.resolve(rank, &value)?)).transpose()
    }

    /// A list of steps from layer `rank`, without its gates.
    pub fn steps(&mut self, rank: Rank, list: &Node) -> Result<Vec<Node>, Problem> {
        Ok(self.resolve(rank, list)?.list()?.iter().filter(|step| !is_gate(step)).cloned().collect())
    }

    /// The steps of `before` or `after`: the config's, or else those of every test in turn.
    pub fn hook(&mut self, key: &str) -> Result<Vec<Node>, Problem> {
        let lists: Vec<_> = self.iter().filter_map(|(rank, layer)| Some((rank, layer.get(key)?.clone()))).collect();
        let replaces = |(rank, list): &(Rank, Node)| {
            !self.layers[*rank].is_test() && (has_steps(list) || list.list().is_ok_and(<[_]>::is_empty))
        };
        let lists = &lists[lists.iter().rposition(replaces).unwrap_or(0)..];
        Ok(lists.iter().map(|(rank, list)| self.steps(*rank, list)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Every layer's `thresholds` map and `std/thresholds@v1` steps, even those in a list that is replaced.
    pub fn gates(&mut self) -> Result<Vec<GateSource>, Problem> {
        let mut gates = Vec::new();
        for rank in 0..self.layers.len() {
            let layer = &self.layers[rank];
            let lists = layer.get("before").into_iter().chain(layer.step_lists()).chain(layer.get("after"));
            // A step or a list that is a variable may turn out to hold a gate.
            let suspects = lists.flat_map(Node::one_or_many).filter(|step| is_gate(step) || step.entries().is_err());
            let (suspects, map) = (Value::List(suspects.cloned().collect()), layer.get("thresholds").cloned());
            let resolved = self.resolve(rank, &Node { value: suspects, origin: layer.root.origin })?;
            let steps = resolved.one_or_many().iter().flat_map(Node::one_or_many);
            gates.extend(steps.filter(|step| is_gate(step)).cloned().map(GateSource::Step));
            gates.extend(map.map(|map| self.resolve(rank, &map)).transpose()?.map(GateSource::Map));
        }
        Ok(gates)
    }

    /// Fills in the variables of a value from layer `rank`.
    pub fn resolve(&mut self, rank: Rank, value: &Node) -> Result<Node, Problem> {
        if !value.mentions("${") {
            return Ok(value.clone());
        }
        let variables = self.variables(Some(rank));
        Variables::new(variables.as_ref().map_or(Ok(&[][..]), Node::entries)?, self.secrets).resolve(value)
    }

    /// A test's own variables win over those of other tests.
    fn variables(&self, reader: Option<Rank>) -> Option<Node> {
        let mut order: Vec<_> = self.iter().collect();
        if reader.is_some_and(|reader| self.layers[reader].has_scenarios()) {
            order.sort_by_cached_key(|(rank, layer)| Some(*rank) == reader || !layer.has_scenarios());
        }
        let mut maps = order.into_iter().filter_map(|(_, layer)| layer.variables());
        maps.next().map(|weakest| maps.fold(weakest.clone(), Node::merged))
    }
}

fn check_keys(root: &Node) -> Result<(), Problem> {
    if matches!(root.value, Value::List(_)) {
        return Err(root.mismatch("a map of `key: value`").hint("put the list under `steps:`"));
    }
    let fields = Fields::new(root, keys::TOP, &[("in a step, under `steps`", keys::STEP)])?;
    fields.read("scenarios", Node::entries)?;
    fields.either("variables", "vars")?.map(Node::entries).transpose().map(drop)
}

/// A misspelt `--var driver=nats` would quietly test the file's default instead.
fn check_spelling(path: &str, mut defined: Option<&Node>, sources: &Sources) -> Result<(), Problem> {
    for name in path.split('.') {
        let Some(map) = defined else { break };
        defined = map.get(name);
        let siblings: Vec<_> = map.entries().unwrap_or_default().iter().map(|(key, _)| key.key()).collect();
        if let Some(meant) =
            nearest(name, &siblings).filter(|_| defined.is_none() && !sources.mention(&format!(".{name}")))
        {
            return Err(
                Problem::new(format!("nothing reads the variable `{name}`")).hint(format!("did you mean `{meant}`?"))
            );
        }
    }
    Ok(())
}
