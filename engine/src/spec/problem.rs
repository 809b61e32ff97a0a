//! A mistake in a test, before its place in the file has been looked up.

use super::Origin;

pub(super) const NO_BREAK_SPACE: char = '\u{a0}';
pub(super) const NO_BREAK_HINT: &str = "there is a no-break space here, as in text from a web page: type a plain one";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub(super) message: String,
    pub(super) hint: Option<String>,
    pub(super) place: Option<Place>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Node(Origin),
    Byte { source: u32, offset: usize },
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, place: None }
    }

    /// `name` is no `what` that we know. The hint has the nearest of `known`, or else all of them.
    pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let problem = Self::new(format!("unknown {what} `{name}`"));
        match nearest(name, &known) {
            _ if name.contains(NO_BREAK_SPACE) => problem.hint(NO_BREAK_HINT),
            Some(nearest) => problem.hint(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => problem,
            None => problem.hint(format!("known here: {}", known.join(", "))),
        }
    }

    /// Sets the likely fix.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// For where there is no place in a file to point at.
    pub(crate) fn in_words(self) -> String {
        [self.message].into_iter().chain(self.hint).collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn at(mut self, origin: Origin) -> Self {
        self.place = Some(Place::Node(origin));
        self
    }
}

pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase());
    let alike = known.iter().map(|candidate| (likeness(candidate), *candidate)).filter(|(score, _)| *score >= 0.6);
    alike.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Gathers independent problems, so that a user sees several at once.
#[derive(Debug, Default)]
pub(crate) struct Problems(pub(super) Vec<Problem>);

impl Problems {
    pub const MOST: usize = 200;

    pub fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    pub fn add(&mut self, problem: Problem) {
        if !self.is_full() && !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// Adds those that are about other places, and puts all in the order of their files.
    pub fn join(&mut self, others: Self) {
        let taken: Vec<_> = self.0.iter().map(|problem| problem.place).collect();
        let is_new = |problem: &Problem| !taken.contains(&problem.place);
        others.0.into_iter().filter(is_new).for_each(|problem| self.add(problem));
        self.0.sort_by_key(|problem| problem.place);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= Self::MOST
    }

    pub fn finish(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}
