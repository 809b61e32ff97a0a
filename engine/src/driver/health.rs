//! Whether a connection is still there.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::{Cause, Failure};

/// Shared by the tasks and the sockets that make up one connection: when one of them is lost, so is the whole.
#[derive(Debug, Clone, Default)]
pub struct Health {
    loss: Arc<OnceLock<Failure>>,
    is_lost: CancellationToken,
}

impl Health {
    /// Gives the failure, which is that of the first loss.
    pub fn lose(&self, label: &str, why: impl std::fmt::Display) -> Failure {
        let failure = || Failure::new(Cause::Disconnected, format!("the connection to {label} was lost: {why}"));
        let failure = self.loss.get_or_init(failure).clone();
        self.is_lost.cancel();
        failure
    }

    #[inline]
    pub fn check(&self) -> Result<(), Failure> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    pub async fn lost(&self) -> Failure {
        loop {
            match self.check() {
                Ok(()) => self.is_lost.cancelled().await,
                Err(failure) => return failure,
            }
        }
    }

    /// Cuts `work` short if the connection is lost.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            done = work => done,
            failure = self.lost() => Err(failure),
        }
    }
}
