//! Maps with a fixed set of keys.

use super::{Key, Node, Problem};

/// A map that is known to have no stray key.
#[derive(Debug, Clone, Copy)]
pub struct Fields<'a>(&'a Node);

impl<'a> Fields<'a> {
    /// `elsewhere` pairs a place ("under `with`") with its keys, so that a misplaced key is told where it belongs.
    pub(crate) fn new(map: &'a Node, known: &[impl AsRef<str>], elsewhere: &[(&str, &[Key])]) -> Result<Self, Problem> {
        Self::strays(map, known, elsewhere).next().map_or(Ok(Self(map)), Err)
    }

    /// A problem for each key that is not `known`.
    pub(crate) fn strays(
        map: &Node,
        known: &[impl AsRef<str>],
        elsewhere: &[(&str, &[Key])],
    ) -> impl Iterator<Item = Problem> {
        let names = || known.iter().map(AsRef::as_ref);
        let keys = map.entries().unwrap_or_default().iter().map(|(key, _)| key);
        let strays = keys.filter(move |key| names().all(|name| name != key.key())).map(move |stray| {
            let name = stray.key();
            match elsewhere.iter().find(|(_, keys)| keys.iter().any(|key| key.name == name)) {
                Some((place, _)) => stray.problem(format!("`{name}` is misplaced")).hint(format!("it belongs {place}")),
                None => Problem::unknown("key", name, names()).at(stray.origin),
            }
        });
        map.entries().err().into_iter().chain(strays)
    }

    /// The value under `key`. A key left empty is the same as no key.
    pub fn get(self, key: &str) -> Option<&'a Node> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn require(self, key: &str) -> Result<&'a Node, Problem> {
        self.get(key).ok_or_else(|| self.0.problem(format!("`{key}` is missing")))
    }

    /// Decodes the value under `key`, if there is one.
    pub fn read<T>(self, key: &str, read: impl FnOnce(&'a Node) -> Result<T, Problem>) -> Result<Option<T>, Problem> {
        self.get(key).map(read).transpose()
    }

    /// The value of a key that has two spellings.
    pub(crate) fn either(self, first: &str, second: &str) -> Result<Option<&'a Node>, Problem> {
        match (self.get(first), self.get(second)) {
            (Some(_), Some(twin)) => Err(twin.problem(format!("give `{first}` or `{second}`, not both"))),
            (first, second) => Ok(first.or(second)),
        }
    }

    pub(crate) fn node(self) -> &'a Node {
        self.0
    }
}
