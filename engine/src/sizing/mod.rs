//! Where a consumer pool stands, and how large it should be. Pure: samples and intervals in, verdicts and moves out.

mod bracket;
mod sample;
mod search;
#[cfg(test)]
mod simulation;
mod trial;
mod verdict;

pub use sample::{Sample, Trend};
pub use search::{Move, SearchPlan, Searcher};
pub use trial::{Gates, Reading, Recording};
pub use verdict::Judge;
