//! Counting. Names become dense ids at plan time, each worker thread records into its own [`Recorder`], and the
//! [`Interval`]s taken from the recorders add up in any order.

mod census;
mod distribution;
mod downtime;
mod flow;
mod interval;
mod recorder;
mod registry;

pub use census::CensusTaker;
pub use distribution::Distribution;
pub use downtime::{Downtime, Outage};
pub use flow::{FlowCounters, SentCounters, Split};
pub use interval::{Figures, Interval};
pub use recorder::Recorder;
pub use registry::{CounterId, HistogramId, Owner, RateId, Registry, StepId};
