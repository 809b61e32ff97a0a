//! Exit codes.

use std::process::ExitCode;

use perfscale_engine::model::{Ended, Summary};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Passed,
    Failed,
    BadInput,
    CouldNotRun,
    Signal(u8),
}

impl Exit {
    pub fn of(summary: &Summary) -> Self {
        match (summary.meta.signal, summary.meta.ended) {
            (Some(signal), _) => Self::Signal(signal),
            (None, Ended::Aborted) => Self::CouldNotRun,
            _ if summary.passed() => Self::Passed,
            _ => Self::Failed,
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::CouldNotRun => 3,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}
