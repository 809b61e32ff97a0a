//! One run, spread over several processes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Census, Entries, Severity, limits};

/// Part `index` of `count`. It has every `count`th of whatever the run numbers, starting with number `index`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u32,
    count: u32,
}

/// What the processes of one run have in common. It ends the names of their consumer groups.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunId(String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FleetError {
    #[error("a shard is written I/N, such as 0/3")]
    NoShard,
    #[error("a run has 1 to {} shards", limits::SHARDS)]
    ShardCount,
    #[error("shards are numbered from 0, so the last of {0} is {last}/{0}", last = .0 - 1)]
    ShardIndex(u32),
    #[error("a run's id is 1 to 64 of `a-z A-Z 0-9 _ -`")]
    RunId,
}

/// What a shard's summary holds for [`merge`](crate::merge), besides its figures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShardRecord {
    pub part: Shard,
    /// The time agreed for the start.
    pub(crate) start_at: Option<String>,
    /// What the fingerprint leaves out, for each scenario.
    pub(crate) extent: Vec<Extent>,
    pub(crate) gates: Vec<UnjudgedGate>,
    /// One for each flow.
    pub(crate) ledger: Vec<Entries>,
    /// One for each flow too, where only the merge can go by it.
    pub(crate) censuses: Vec<Option<Census>>,
    /// For each step, the fault that it is unless it succeeded in another shard.
    pub(crate) idle_steps: Vec<Option<String>>,
}

/// How long a scenario of the whole run was meant to go on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub duration_s: Option<f64>,
    pub iterations: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnjudgedGate {
    pub metric: String,
    pub scenario: Option<String>,
    pub expr: String,
    pub severity: Severity,
    pub message: Option<String>,
    pub implied_by: Option<String>,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub fn new(index: u32, count: u32) -> Result<Self, FleetError> {
        match count {
            1..=limits::SHARDS if index < count => Ok(Self { index, count }),
            1..=limits::SHARDS => Err(FleetError::ShardIndex(count)),
            _ => Err(FleetError::ShardCount),
        }
    }

    pub fn index(self) -> u32 {
        self.index
    }

    pub fn count(self) -> u32 {
        self.count
    }

    /// How many of the numbers below `whole` are its own.
    pub(crate) fn part_of(self, whole: u32) -> u32 {
        whole.saturating_sub(self.index).div_ceil(self.count)
    }

    /// The `n`th of its own numbers.
    pub(crate) fn nth(self, n: u32) -> u32 {
        n.wrapping_mul(self.count).wrapping_add(self.index)
    }

    pub(crate) fn has(self, number: u64) -> bool {
        number % u64::from(self.count) == u64::from(self.index)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self::WHOLE
    }
}

impl FromStr for Shard {
    type Err = FleetError;

    fn from_str(text: &str) -> Result<Self, FleetError> {
        let (index, count) = text.split_once('/').ok_or(FleetError::NoShard)?;
        let number = |digits: &str| digits.trim().parse().map_err(|_| FleetError::NoShard);
        Self::new(number(index)?, number(count)?)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = FleetError;

    fn try_from(text: String) -> Result<Self, FleetError> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl RunId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RunId {
    type Err = FleetError;

    /// Every broker allows these characters in a group's name.
    fn from_str(text: &str) -> Result<Self, FleetError> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        (is_plain && (1..=64).contains(&text.len())).then(|| Self(text.to_owned())).ok_or(FleetError::RunId)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_a_part_of_a_whole_is_a_shard(text in r"[0-9 -]{0,5}/?[0-9 /]{0,5}") {
            if let Ok(shard) = text.parse::<Shard>() {
                prop_assert!(shard.index < shard.count);
                prop_assert_eq!(shard.to_string().parse(), Ok(shard));
            }
        }

        #[test]
        fn shards_share_out_every_number_once(whole in 0..100_u32, count in 1..9_u32) {
            let shards = (0..count).map(|index| Shard { index, count });
            let mut numbers: Vec<_> = shards.flat_map(|it| (0..it.part_of(whole)).map(move |n| it.nth(n))).collect();
            numbers.sort_unstable();
            prop_assert_eq!(numbers, (0..whole).collect::<Vec<_>>());
        }
    }
}
