//! `--log-file`.

use std::fs::File;
use std::io;
use std::path::Path;

use tracing::Level;
use tracing_appender::non_blocking::WorkerGuard;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs through a thread of its own, so that a slow disk cannot hold up the engine, until the guard is dropped.
pub fn start(path: &Path) -> io::Result<WorkerGuard> {
    let (writer, guard) = tracing_appender::non_blocking(File::options().create(true).append(true).open(path)?);
    // Only our own lines: a client library logs every connection, and what it logs is not masked.
    let ours = Targets::new().with_target("perfscale", Level::INFO);
    tracing_subscriber::fmt().with_target(false).with_writer(writer).finish().with(ours).init();
    Ok(guard)
}
