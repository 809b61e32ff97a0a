//! One run, from its arguments to its exit code. Whether a dashboard watches changes nothing about the load.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use perfscale_engine::{Input, Plan, Remote, Run, Source};
use perfscale_ui::{Dashboard, Left, Look};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::RunArgs;
use crate::error::Error;
use crate::exit::Exit;
use crate::export::{Exports, output};
use crate::prometheus::Monitor;
use crate::signals::{self, Signals};
use crate::{logging, progress};

pub fn run(input: &Input, args: &RunArgs, has_dashboard: bool) -> Result<Exit, Error> {
    let plan = Plan::load(input)?;
    let look = Look::new(args.theme.as_deref(), args.ascii)?;
    let sources = input.tests.iter().chain(&input.config);
    let files = Vec::from_iter(sources.filter_map(|it| if let Source::File(path) = it { Some(&**path) } else { None }));
    let exports = Exports::new("--summary-export", &args.export.paths, &files)?;
    let _log = args.log_file.as_ref().map(|path| output("--log-file", path, &files, logging::start)).transpose()?;
    let monitor = args.fleet.prometheus.as_deref().map(Monitor::bind).transpose()?;
    allow_all_descriptors();

    let signals = Signals::catch(has_dashboard)?;
    let dashboard = has_dashboard.then(|| Dashboard::open(look)).transpose()?;
    let handle = dashboard.as_ref().map(Dashboard::handle).unwrap_or_default();
    let run = Run::start(plan, args.options())?;
    signals.forward(run.remote(), handle)?;
    monitor.map(|monitor| monitor.serve(run.remote())).transpose()?;
    let front = watch(dashboard, run.remote(), args.quiet)?;

    let summary = run.wait();
    let unwritten: Vec<_> = summary.iter().flat_map(|summary| exports.write_files(summary)).collect();
    // The dashboard waits for a key. Progress must only get off its line, and may be stuck on a full pipe.
    let _closed = front.recv_timeout(if has_dashboard { Duration::MAX } else { Duration::from_secs(1) });
    Ok(exports.conclude(&summary?, &unwritten))
}

/// Each connection takes one, and the usual soft limit is 1,024. If this fails, the run says what it ran out of.
fn allow_all_descriptors() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

/// Shows the run on a thread of its own. The channel closes when that is over.
fn watch(dashboard: Option<Dashboard>, run: Remote, quiet: bool) -> io::Result<mpsc::Receiver<()>> {
    let (open, closed) = mpsc::channel();
    std::thread::Builder::new().name("front".to_owned()).spawn(move || {
        let _open = open;
        match dashboard.map(|dashboard| dashboard.show(run.clone())) {
            None => progress::show(run, quiet),
            Some(Ok(Left::Finished)) => {}
            Some(Ok(Left::AtOnce)) => signals::exit_at_once(signals::INTERRUPT),
            Some(Err(_)) => signals::hang_up(&run),
        }
    })?;
    Ok(closed)
}
