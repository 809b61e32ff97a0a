//! The engine of perfscale: it loads a test, runs its virtual users, and streams snapshots of their metrics.
//!
//! It never prints, and knows no terminal.
//!
//! ```
//! use perfscale_engine::model::Phase;
//! use perfscale_engine::{Input, Options, Plan, Run};
//!
//! let test = "
//! iterations: 100
//! steps:
//!   - use: std/pubsub@v1
//!     with: { subject: greetings, publish: hello, subscribe: { count: 1 } }
//! ";
//! let run = Run::start(Plan::load(&Input::from_yaml(test))?, Options::default())?;
//! let mut remote = run.remote();
//! // In async code, `remote.snapshots.changed().await` waits for the next one, as in `examples/watch.rs`.
//! while !matches!(remote.latest().phase, Phase::Finished { .. }) {
//!     println!("{:.0}%", remote.latest().progress * 100.0);
//!     std::thread::sleep(std::time::Duration::from_millis(100));
//! }
//! let summary = run.wait()?;
//!
//! assert!(summary.passed());
//! assert_eq!(summary.metrics["pubsub_msgs_received"].count(), 100);
//! assert_eq!(remote.latest().progress, 1.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each module uses only those above it.
pub mod model;

mod spec;

mod message;
mod net;

mod load;
mod template;
mod threshold;

mod metrics;

mod sizing;

pub mod driver;

mod action;

mod plan;

mod pool;

mod observe;

mod run;

mod merge;

#[cfg(any(fuzzing, test))]
pub mod fuzzing;

pub use merge::{MergeError, merge};
pub use plan::{Catalogue, Linted, Plan};
pub use run::{Options, Remote, Run, RunError};
pub use spec::{Find, Fleet, Input, Node, Problem, Source, read_summary, read_yaml};

/// Property tests draw the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
