//! The tree, and the typed values that its scalars can be read as.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Fields, Problem, scalar};

/// A value in a test file.
#[derive(Debug, Clone)]
pub struct Node {
    pub(crate) value: Value,
    pub(crate) origin: Origin,
}

/// Wherever each was written.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    /// As written: `42.50` keeps its zero.
    Scalar(Box<str>, Kind),
    /// A string with holes that are filled while the test runs.
    Template(Box<[Piece]>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Scalar(text.into(), Kind::Text)
    }
}

/// What YAML takes a scalar for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Bool,
    Number,
    Text,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Piece {
    Literal(String),
    /// What is inside `${…}`.
    Token(String),
    /// What is inside `${{ … }}`.
    Reference(String),
}

/// The `ordinal`th node, in document order, of one of the [sources](super::Sources).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub source: u32,
    pub ordinal: u32,
}

impl Node {
    /// A problem that points at this value.
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.origin)
    }

    /// Stands in for a map that was left out of this one.
    pub(crate) fn empty_map(&self) -> Self {
        Self { value: Value::Map(Vec::new()), origin: self.origin }
    }

    /// Whether the key was left without a value.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(_, Kind::Null))
    }

    pub fn text(&self) -> Result<&str, Problem> {
        self.scalar("text")
    }

    pub fn integer(&self, range: RangeInclusive<u64>) -> Result<u64, Problem> {
        self.parse("a whole number", |text| scalar::integer(text, range))
    }

    pub fn boolean(&self) -> Result<bool, Problem> {
        self.parse("`true` or `false`", scalar::boolean)
    }

    pub fn duration(&self) -> Result<Duration, Problem> {
        self.parse("a duration", scalar::duration)
    }

    /// The value that goes with whichever of the names is written here. `what` is what they are names of.
    pub fn choice<T: Clone>(&self, what: &str, choices: &[(&str, T)]) -> Result<T, Problem> {
        let name = self.text()?;
        let chosen = choices.iter().find(|(choice, _)| *choice == name).map(|(_, value)| value.clone());
        chosen.ok_or_else(|| Problem::unknown(what, name, choices.iter().map(|(choice, _)| *choice)).at(self.origin))
    }

    /// Reads a scalar with `parse`, which says in words what is wrong with it.
    pub fn parse<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Problem> {
        parse(self.scalar(expected)?).map_err(|message| self.problem(message))
    }

    pub fn list(&self) -> Result<&[Node], Problem> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Map(_) => Err(self.mismatch("a list").hint("start each item with `- `")),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.mismatch("a list")),
        }
    }

    /// The items of a list, or else this value as the only item.
    pub fn one_or_many(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The keys and values of a map, in the order written.
    pub fn entries(&self) -> Result<&[(Node, Node)], Problem> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.mismatch("a map of `key: value`")),
        }
    }

    /// A map whose keys must all be among `known`.
    pub fn fields(&self, known: &[impl AsRef<str>]) -> Result<Fields<'_>, Problem> {
        Fields::new(self, known, &[])
    }

    /// The value under `key`, if this is a map that has one.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        let (_, value) = self.entries().ok()?.iter().find(|(name, _)| name.key() == key)?;
        Some(value)
    }

    /// The text of a map's key, which is always a scalar.
    pub(crate) fn key(&self) -> &str {
        match &self.value {
            Value::Scalar(text, _) => text,
            _ => "",
        }
    }

    /// The text of a scalar or a template, with its holes in braces.
    pub(crate) fn written(&self) -> String {
        let Value::Template(pieces) = &self.value else { return self.key().to_owned() };
        let text = |piece: &Piece| match piece {
            Piece::Literal(text) => text.clone(),
            Piece::Token(hole) | Piece::Reference(hole) => format!("${{{hole}}}"),
        };
        pieces.iter().map(text).collect()
    }

    /// Whether any scalar in it holds these `words`.
    pub(crate) fn mentions(&self, words: &str) -> bool {
        match &self.value {
            Value::Scalar(text, _) => text.contains(words),
            Value::Template(_) => false,
            Value::List(items) => items.iter().any(|item| item.mentions(words)),
            Value::Map(entries) => entries.iter().any(|(_, value)| value.mentions(words)),
        }
    }

    /// With `over` laid on top: maps merge deeply, and anything else replaces.
    pub(crate) fn merged(mut self, over: &Node) -> Self {
        self.merge(over);
        self
    }

    fn merge(&mut self, over: &Node) {
        let (Value::Map(entries), Value::Map(overrides)) = (&mut self.value, &over.value) else {
            return self.clone_from(over);
        };
        let places: foldhash::HashMap<String, usize> =
            entries.iter().enumerate().map(|(place, (key, _))| (key.key().to_owned(), place)).collect();
        for (key, value) in overrides {
            match places.get(key.key()) {
                Some(&place) => entries[place].1.merge(value),
                None => entries.push((key.clone(), value.clone())),
            }
        }
    }

    fn scalar(&self, expected: &str) -> Result<&str, Problem> {
        match &self.value {
            Value::Scalar(text, kind) if *kind != Kind::Null => Ok(text),
            Value::Template(_) => Err(self
                .problem("this value must be known before the run starts")
                .hint("of the templates, only `${{ vars.NAME }}` and `${{ env.NAME }}` work here")),
            _ => Err(self.mismatch(expected)),
        }
    }

    pub(crate) fn mismatch(&self, expected: &str) -> Problem {
        let found = match &self.value {
            Value::Scalar(_, Kind::Null) => "nothing",
            Value::Scalar(..) | Value::Template(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.problem(format!("expected {expected}, found {found}"))
    }
}
