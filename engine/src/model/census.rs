//! Messages counted by their stamps, so that one which came twice cannot pass for one which never came.

use serde::{Deserialize, Serialize};

use super::total;

/// A flow's messages in a fixed number of bins. A copy hides a loss only if the two fall in the same one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Census {
    pub sent: Bins,
    pub handled: Bins,
}

/// Stored as one line of numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Bins(Box<[u64]>);

impl Census {
    pub fn join<'a>(shards: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self { sent: Bins::sum(shards.clone().map(|it| &it.sent)), handled: Bins::sum(shards.map(|it| &it.handled)) }
    }

    /// How many of those handled must have been repeats, when each message is due `copies` times.
    pub fn repeats(&self, copies: u64) -> u64 {
        let bins = self.handled.0.iter().zip(&self.sent.0);
        total(bins.map(|(handled, sent)| handled.saturating_sub(sent.saturating_mul(copies))))
    }
}

impl Bins {
    pub const COUNT: usize = 4096;

    pub fn new(count: impl Fn(usize) -> u64) -> Self {
        Self((0..Self::COUNT).map(count).collect())
    }

    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self::new(|bin| total(parts.clone().map(|part| part.0[bin])))
    }
}

impl From<Bins> for String {
    fn from(bins: Bins) -> Self {
        Vec::from_iter(bins.0.iter().map(u64::to_string)).join(" ")
    }
}

impl TryFrom<String> for Bins {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let counts = text.split(' ').map(str::parse).collect::<Result<Box<[_]>, _>>().ok();
        counts.filter(|counts| counts.len() == Self::COUNT).map(Self).ok_or("a census has been altered")
    }
}
