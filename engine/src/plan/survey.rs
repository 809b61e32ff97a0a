//! Holds every value of a file against the key tables. Compiling a step stops at its first problem; this never stops.

use super::layers::{Layers, Rank};
use super::steps::{find_kind, is_gate};
use super::{Catalogue, keys};
use crate::action::pubsub::find_driver;
use crate::model::names;
use crate::spec::{Fields, Form, Key, Node, Problem, Problems, Value, scalar};
use crate::template::Template;
use crate::threshold::Expression;

/// The places outside a map where a key might have been meant, each with its keys.
type Outside<'a> = &'a [(&'a str, &'a [Key])];

struct Survey<'a, 'l> {
    layers: &'a mut Layers<'l>,
    rank: Rank,
    catalogue: &'a Catalogue,
    /// Not in a config on its own, whose variables may be its test's.
    knows_variables: bool,
    problems: &'a mut Problems,
}

pub fn survey(layers: &mut Layers<'_>, catalogue: &Catalogue, problems: &mut Problems) {
    let roots: Vec<_> = layers.iter().map(|(rank, layer)| (rank, layer.root.clone())).collect();
    let knows_variables = layers.has_steps();
    for (rank, root) in roots {
        Survey { layers, rank, catalogue, knows_variables, problems }.map(&root, keys::TOP, &[]);
    }
}

impl Survey<'_, '_> {
    /// `beside` is the keys of the map that it is in.
    fn value(&mut self, written: &Node, form: &Form, beside: &[Key]) {
        if written.is_null() || self.problems.is_full() {
            return;
        }
        let filled = self.fill_in(written);
        let Some(node) = filled.as_ref().or(Some(written).filter(|it| !is_text_with_holes(it))) else { return };
        if matches!(node.value, Value::Template(_)) {
            return Template::problems(node).for_each(|problem| self.problems.add(problem));
        }
        let outside = [("one level further out", beside)];
        let checked = match (form, &node.value) {
            (Form::Map(keys), _) | (Form::TextOr(keys), Value::Map(_)) => return self.map(node, keys, &outside),
            (Form::Named(each), _) => self.each(node.entries(), |survey, (_, value)| survey.value(value, each, beside)),
            (Form::Any, Value::Map(_)) => return self.value(node, &Form::Named(&Form::Any), beside),
            (Form::Any, Value::List(_)) => return self.value(node, &Form::List(&Form::Any), beside),
            (Form::List(each), _) => self.each(node.list(), |survey, item| survey.value(item, each, beside)),
            (Form::OneOrMany(each), _) => {
                self.each(Ok(node.one_or_many()), |survey, it| survey.value(it, each, beside))
            }
            (Form::Step, _) => self.step(node),
            (Form::Gates, _) => self.each(node.entries(), |survey, (metric, gates)| survey.gates(metric, gates)),
            (Form::Any | Form::Options, _) => Ok(()),
            (Form::Driver, _) => find_driver(node, &self.catalogue.drivers).map(drop),
            (Form::Text | Form::TextOr(_), _) => node.text().map(drop),
            (Form::Whole(least), _) => node.integer(*least..=u64::MAX).map(drop),
            (Form::UpTo(most), _) => node.integer(0..=*most).map(drop),
            (Form::Number, _) => node.parse("a number", scalar::milliseconds).map(drop),
            (Form::Flag, _) => node.boolean().map(drop),
            (Form::Duration, _) => node.duration().map(drop),
            (Form::Rate, _) => node.parse("a rate", scalar::rate).map(drop),
            (Form::Choice(names), _) => node.choice("value", &names.iter().map(|it| (*it, ())).collect::<Vec<_>>()),
        };
        self.problems.keep(checked);
    }

    /// What a text with holes stands for, if that can be known.
    fn fill_in(&mut self, written: &Node) -> Option<Node> {
        let is_known = is_text_with_holes(written) && self.knows_variables;
        let filled = self.problems.keep(is_known.then(|| self.layers.resolve(self.rank, written))?)?;
        // A list or a map has been filled in throughout, and what was `$${` in it must not be read again.
        (!matches!(filled.value, Value::List(_) | Value::Map(_))).then_some(filled)
    }

    fn each<T>(&mut self, all: Result<&[T], Problem>, mut visit: impl FnMut(&mut Self, &T)) -> Result<(), Problem> {
        all.map(|all| all.iter().for_each(|item| visit(self, item)))
    }

    fn map(&mut self, map: &Node, keys: &[Key], outside: Outside<'_>) {
        let inside = keys.iter().filter_map(|key| Some((format!("under `{}`", key.name), keys_inside(&key.form)?)));
        let inside: Vec<_> = inside.collect();
        let elsewhere: Vec<_> = outside.iter().copied().chain(inside.iter().map(|(at, keys)| (&**at, *keys))).collect();
        Fields::strays(map, keys, &elsewhere).for_each(|problem| self.problems.add(problem));
        for (key, value) in keys.iter().filter_map(|key| Some((key, map.get(key.name)?))) {
            match key.form {
                // They are checked where they are used.
                Form::Named(Form::Any) => {}
                Form::Options => self.options(value, map.get("driver"), keys),
                _ if key.name == "with" => {}
                form => self.value(value, &form, keys),
            }
        }
    }

    fn options(&mut self, options: &Node, driver: Option<&Node>, beside: &[Key]) {
        let driver = driver.map(|name| self.fill_in(name).unwrap_or_else(|| name.clone()));
        if let Some(keys) = driver.and_then(|name| find_driver(&name, &self.catalogue.drivers).ok()?.options) {
            self.value(options, &Form::Map(keys), beside);
        }
    }

    fn step(&mut self, step: &Node) -> Result<(), Problem> {
        let (action, with) = (step.get("use").or_else(|| step.get("uses")), step.get("with"));
        if is_gate(step) {
            self.map(step, keys::GATE, &[]);
            with.inspect(|with| self.value(with, &Form::Gates, keys::GATE));
            return Ok(());
        }
        let action = action.filter(|action| !is_text_with_holes(action));
        let kind = action.and_then(|action| self.problems.keep(find_kind(action, &self.catalogue.actions)));
        self.map(step, keys::STEP, &[("under `with`", kind.map_or(&[], |kind| kind.keys))]);
        with.zip(kind).inspect(|(with, kind)| self.value(with, &Form::Map(kind.keys), keys::STEP));
        step.entries().map(drop)
    }

    fn gates(&mut self, metric: &Node, gates: &Node) {
        let name = metric.key().split('{').next().unwrap_or_default().trim();
        let Some(kind) = names::kind(name) else {
            return self.problems.add(Problem::unknown("metric", name, names::ALL.iter().copied()).at(metric.origin));
        };
        for written in gates.one_or_many() {
            let filled = self.fill_in(written);
            if let Some(gate) = filled.as_ref().or(Some(written).filter(|it| !is_text_with_holes(it))) {
                self.problems.keep(Expression::read(gate, kind));
            }
        }
    }
}

fn is_text_with_holes(node: &Node) -> bool {
    matches!(node.value, Value::Scalar(..)) && node.mentions("${")
}

fn keys_inside(form: &Form) -> Option<&'static [Key]> {
    match form {
        Form::Map(keys) | Form::TextOr(keys) => Some(keys),
        Form::List(each) | Form::OneOrMany(each) => keys_inside(each),
        Form::Step => Some(keys::STEP),
        _ => None,
    }
}
