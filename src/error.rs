//! What keeps the command from doing its job.

use std::io;
use std::path::PathBuf;

use perfscale_engine::model::text::printable;
use perfscale_engine::model::{FormatError, LoadError};
use perfscale_engine::{MergeError, RunError};

use crate::exit::Exit;
use crate::report;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("`--var` takes NAME=VALUE")]
    BadVariable,
    #[error("{}: {source}", path.display())]
    BadSummary { path: PathBuf, source: FormatError },
    #[error("cannot compare these runs: {0}")]
    Incomparable(String),
    #[error("cannot merge: {0}")]
    Merge(#[from] MergeError),
    #[error("--prometheus {address}: {source}")]
    BadAddress { address: String, source: io::Error },
    #[error("cannot write to stdout: {0}")]
    Stdout(io::Error),
    #[error("{flag} {}: {source}", path.display())]
    BadOutput { flag: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Export { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("cannot start: {0}")]
    Start(#[from] io::Error),
}

impl Error {
    /// Tells the user.
    pub fn report(&self) -> Exit {
        match self {
            Self::Load(error) => error.diagnostics.iter().for_each(report::diagnostic),
            other => report::error(&printable(&other.to_string())),
        }
        match self {
            Self::Load(_)
            | Self::BadVariable
            | Self::BadOutput { .. }
            | Self::BadSummary { .. }
            | Self::BadAddress { .. }
            | Self::Merge(_)
            | Self::Incomparable(_) => Exit::BadInput,
            Self::Export { .. } | Self::Stdout(_) | Self::Run(_) | Self::Start(_) => Exit::CouldNotRun,
        }
    }
}
