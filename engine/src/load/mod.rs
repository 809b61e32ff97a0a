//! How much load a scenario makes: how many VUs it has when, and which iterations each one runs.

mod part;
mod schedule;
mod share;
mod stages;
mod tickets;
mod work;

use std::time::Duration;

pub use part::Part;
pub use schedule::{Rate, Schedule, Timetable};
pub use share::Share;
pub use stages::{Stage, Stages};
pub use tickets::{Block, Tickets};
pub use work::Work;

use crate::model::Shard;

#[derive(Debug, Clone)]
pub struct Load {
    pub size: Size,
    /// `None` when something else ends it: its `iterations`, or the end of the producers.
    pub duration: Option<Duration>,
    pub iterations: Option<u64>,
    /// `None` when each VU starts its next iteration as soon as it can.
    pub rate: Option<Rate>,
    /// Whether the gaps between paced iterations are random.
    pub poisson: bool,
    /// How far a paced pool may grow when all its VUs are busy.
    pub max_vus: u32,
}

impl Default for Load {
    fn default() -> Self {
        Self { size: Size::Fixed(1), duration: None, iterations: None, rate: None, poisson: false, max_vus: 1000 }
    }
}

#[derive(Debug, Clone)]
pub enum Size {
    Fixed(u32),
    /// The stages are the whole run's.
    Ramped(Stages, Shard),
}

impl Size {
    pub fn at(&self, elapsed: Duration) -> u32 {
        match self {
            Self::Fixed(vus) => *vus,
            Self::Ramped(stages, shard) => shard.part_of(stages.level_at(elapsed).round() as u32),
        }
    }
}
