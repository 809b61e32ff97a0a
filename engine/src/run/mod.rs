//! A run in progress: the handle that front ends hold, and the engine task behind it.

mod closing;
mod engine;
mod phases;
mod steering;

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use engine::Engine;
use tokio::sync::{mpsc, oneshot, watch};

use crate::model::{Command, Snapshot, Summary};
use crate::plan::Plan;
use crate::pool::{Shared, Workers};

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// How many threads run VUs. The default is one for each core.
    pub threads: Option<NonZeroUsize>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot start the engine's threads: {0}")]
    Start(#[from] io::Error),
    #[error("internal error: the engine ended without a summary")]
    Crashed,
}

/// The engine has threads of its own, so the caller needs no async runtime, and cannot slow the load.
#[derive(Debug)]
pub struct Run {
    remote: Remote,
    summary: oneshot::Receiver<Summary>,
}

/// Watches and steers a [`Run`]. When the run and all of its remotes are dropped, the load stops.
#[derive(Debug, Clone)]
pub struct Remote {
    /// A new value comes four times a second, and at once after a command.
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    commands: mpsc::Sender<Command>,
}

impl Remote {
    /// Does nothing once the run has ended.
    pub fn send(&self, command: Command) {
        drop(self.commands.try_send(command));
    }

    pub fn latest(&mut self) -> Arc<Snapshot> {
        self.snapshots.borrow_and_update().clone()
    }
}

impl Run {
    pub fn start(plan: Plan, options: Options) -> Result<Self, RunError> {
        let threads =
            options.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let shared = Arc::new(Shared::new(plan));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let workers = Workers::spawn(&shared, threads)?;
        let (publisher, snapshots) = watch::channel(Arc::new(engine::first_snapshot(&shared.plan)));
        let ((commands, inbox), (done, summary)) = (mpsc::channel(4096), oneshot::channel());
        std::thread::Builder::new().name("engine".to_owned()).spawn(move || {
            let summary = runtime.block_on(async { Engine::new(&shared, &workers, inbox, publisher).conduct().await });
            workers.join();
            drop(done.send(summary));
        })?;
        Ok(Self { remote: Remote { snapshots, commands }, summary })
    }

    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    pub async fn finished(self) -> Result<Summary, RunError> {
        let Self { summary, remote: _keeps_running } = self;
        summary.await.map_err(|_| RunError::Crashed)
    }

    /// As [`finished`](Self::finished), for a thread that is not running an async runtime.
    pub fn wait(self) -> Result<Summary, RunError> {
        let Self { summary, remote: _keeps_running } = self;
        summary.blocking_recv().map_err(|_| RunError::Crashed)
    }
}
