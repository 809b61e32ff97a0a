//! The first signal ends the run gracefully, with its summary. The second ends the process.

use std::io;
use std::time::{Duration, Instant};

use perfscale_engine::Remote;
use perfscale_engine::model::Command;
use perfscale_ui::Handle;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::Exit;

pub const HANGUP: u8 = SignalKind::hangup().as_raw_value() as u8;
pub const INTERRUPT: u8 = SignalKind::interrupt().as_raw_value() as u8;
const TERMINATE: u8 = SignalKind::terminate().as_raw_value() as u8;

const CONTINUE: i32 = rustix::process::Signal::CONT.as_raw();

/// `timeout` and the like signal a process and then its whole group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(20);

/// Signals are held from the moment that this is made.
pub struct Signals {
    runtime: Runtime,
    interrupt: Signal,
    terminate: Signal,
    /// Hang-up and continue, which matter only to a dashboard.
    terminal: Option<(Signal, Signal)>,
}

impl Signals {
    /// A headless run leaves SIGHUP alone, so that `nohup` works.
    pub fn catch(has_dashboard: bool) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().build()?;
        let _inside = runtime.enter();
        let (interrupt, terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let both = || Ok::<_, io::Error>((signal(SignalKind::hangup())?, signal(SignalKind::from_raw(CONTINUE))?));
        let terminal = has_dashboard.then(both).transpose()?;
        Ok(Self { runtime, interrupt, terminate, terminal })
    }

    /// On a thread of its own, which nothing that blocks elsewhere can hold up.
    pub fn forward(self, run: Remote, dashboard: Handle) -> io::Result<()> {
        let Self { runtime, mut interrupt, mut terminate, mut terminal } = self;
        let listen = async move {
            let mut first = None;
            loop {
                let signal = tokio::select! {
                    _ = interrupt.recv() => INTERRUPT,
                    _ = terminate.recv() => TERMINATE,
                    Some(()) = hangup(&mut terminal, &dashboard) => HANGUP,
                };
                dashboard.close_when_finished();
                match first {
                    _ if signal == HANGUP => hang_up(&run),
                    None => run.send(Command::Interrupt { signal }),
                    Some(first) if Instant::now() - first > ECHO => exit_at_once(signal),
                    Some(_) => {}
                }
                first.get_or_insert_with(Instant::now);
            }
        };
        std::thread::Builder::new().name("signals".to_owned()).spawn(move || runtime.block_on(listen)).map(drop)
    }
}

/// While it waits, it has the dashboard drawn anew whenever the process is continued after a stop.
async fn hangup(terminal: &mut Option<(Signal, Signal)>, dashboard: &Handle) -> Option<()> {
    let (hangup, continued) = terminal.as_mut()?;
    loop {
        tokio::select! {
            hung_up = hangup.recv() => return hung_up,
            _ = continued.recv() => dashboard.retake_terminal(),
        }
    }
}

/// The terminal has gone: nobody is left to wait for a graceful stop.
pub fn hang_up(run: &Remote) {
    run.send(Command::Interrupt { signal: HANGUP });
    run.send(Command::Stop);
}

pub fn exit_at_once(signal: u8) -> ! {
    perfscale_ui::restore_terminal();
    std::process::exit(Exit::Signal(signal).code().into())
}
