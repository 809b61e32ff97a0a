//! Which scenarios a test has, and which of the layers' load keys apply to each.

use super::keys;
use super::layers::{Layers, Rank, has_steps};
use crate::model::text::printable;
use crate::spec::{Fields, Node, Problem};

const MOST_SCENARIOS: usize = 1000;

pub struct Outline {
    pub name: String,
    /// Whether it stands under `scenarios`, rather than being a file's `steps`.
    pub is_named: bool,
    /// The layer that brought it in.
    home: Rank,
    steps: (Rank, Node),
}

/// The value that a load key has for one scenario.
pub struct Given {
    pub value: Node,
    /// Of two keys that compete, the stronger wins: a flag, then what names the scenario, then the later layer.
    pub strength: (bool, bool, Rank),
    /// Whether it was written for this scenario, rather than being a default.
    pub is_own: bool,
}

impl Layers<'_> {
    pub fn outlines(&self) -> Result<Vec<Outline>, Problem> {
        let with_steps = || {
            self.iter().filter_map(|(rank, layer)| Some((rank, layer, layer.get("steps").filter(|it| has_steps(it))?)))
        };
        let is_replaced = with_steps().any(|(_, layer, _)| !layer.is_test());
        let files: Vec<_> = with_steps().filter(|(_, layer, _)| layer.is_test() != is_replaced).collect();
        let mut outlines: Vec<Outline> = Vec::new();
        for (rank, layer, steps) in &files {
            let name = if files.len() == 1 && !self.has_several_tests() {
                "default".to_owned()
            } else {
                unique(&layer.stem(), &outlines)
            };
            outlines.push(Outline { name, is_named: false, home: *rank, steps: (*rank, (*steps).clone()) });
        }
        for (rank, layer) in self.iter() {
            for (name, scenario) in layer.scenarios() {
                let fields = Fields::new(scenario, keys::SCENARIO, &[("in a step, under `steps`", keys::STEP)])?;
                let Some(steps) = fields.get("steps").filter(|steps| has_steps(steps)) else { continue };
                if layer.get("steps").is_some_and(has_steps) {
                    return Err(name
                        .problem("`scenarios` takes the place of `steps`")
                        .hint("move the top-level steps into a scenario"));
                }
                let is_full = outlines.len() == MOST_SCENARIOS;
                match outlines.iter_mut().find(|outline| outline.name == name.key()) {
                    Some(outline) if !layer.is_test() => outline.steps = (rank, steps.clone()),
                    Some(_) => return Err(name.problem("another test file has a scenario of this name")),
                    None if is_full => return Err(name.problem("a test has at most 1,000 scenarios")),
                    None if name.key().is_empty() || printable(name.key()) != name.key() => {
                        return Err(name.problem("a scenario's name must be printable"));
                    }
                    None => outlines.push(Outline {
                        name: name.key().to_owned(),
                        is_named: true,
                        home: rank,
                        steps: (rank, steps.clone()),
                    }),
                }
            }
        }
        self.check_names(&outlines).map(|()| outlines)
    }

    fn check_names(&self, outlines: &[Outline]) -> Result<(), Problem> {
        let names = || outlines.iter().map(|outline| outline.name.as_str());
        let mut mentioned = self.iter().flat_map(|(_, layer)| layer.scenarios()).map(|(name, _)| name);
        match (mentioned.find(|name| names().all(|known| known != name.key())), self.iter().next()) {
            (Some(name), _) if outlines.is_empty() => Err(name.problem("this scenario has no `steps`")),
            (Some(name), _) => Err(Problem::unknown("scenario", name.key(), names()).at(name.origin)),
            _ if !outlines.is_empty() => Ok(()),
            (None, None) => Err(Problem::new("no test was given")),
            (None, Some((_, first))) if first.root.is_null() => {
                Err(first.root.problem("the file is empty").hint("a test needs `steps`"))
            }
            (None, Some((_, first))) => {
                let problem = first.root.problem("the test has no `steps` to run");
                Err(problem.hint("a config file goes after `-c`, with the test after `-f`"))
            }
        }
    }

    /// The scenario's steps, without its gates.
    pub fn steps_of(&mut self, outline: &Outline) -> Result<Vec<Node>, Problem> {
        self.steps(outline.steps.0, &outline.steps.1)
    }

    pub fn given(&mut self, key: &str, outline: &Outline) -> Result<Option<Given>, Problem> {
        let is_homed_in_test = self.iter().any(|(rank, layer)| rank == outline.home && layer.is_test());
        let candidates = self.iter().flat_map(|(rank, layer)| {
            let named = layer
                .get("scenarios")
                .and_then(|all| all.get(&outline.name)?.get(key))
                .filter(|value| !value.is_null());
            let applies = rank == outline.home || !layer.has_scenarios() || !is_homed_in_test;
            [(false, layer.get(key).filter(|_| applies)), (true, named)]
                .into_iter()
                .filter_map(move |(is_named, value)| Some(((layer.is_flag(), is_named, rank), value?)))
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(|(strength, _)| *strength);
        let Some(&(strength @ (_, is_named, rank), _)) = candidates.last() else { return Ok(None) };
        let mut values = candidates.into_iter().map(|(_, value)| value);
        let merged = values.next().map(|weakest| values.fold(weakest.clone(), Node::merged));
        let is_own = is_named || (rank == outline.home && !outline.is_named);
        merged.map(|value| Ok(Given { value: self.resolve(rank, &value)?, strength, is_own })).transpose()
    }
}

fn unique(stem: &str, taken: &[Outline]) -> String {
    let mut names = (1..).map(|copy| if copy == 1 { printable(stem) } else { format!("{}-{copy}", printable(stem)) });
    names.find(|name| taken.iter().all(|outline| outline.name != *name)).unwrap_or_default()
}
