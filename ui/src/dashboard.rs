//! The loop that redraws on each snapshot and each key.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crossterm::event::{self, Event, KeyEventKind};
use perfscale_engine::Remote;

use crate::app::{App, Effect};
use crate::terminal::Terminal;
use crate::{Look, tuned, views};

/// How long a new snapshot may go unnoticed.
const POLL: Duration = Duration::from_millis(20);

pub struct Dashboard {
    terminal: Terminal,
    look: Look,
    handle: Handle,
}

/// Passes on to a [`Dashboard`] what signals ask of it.
#[derive(Debug, Clone, Default)]
pub struct Handle(Arc<Requests>);

#[derive(Debug, Default)]
struct Requests {
    close: AtomicBool,
    retake: AtomicBool,
}

impl Handle {
    /// It will not wait for a key once the run has finished.
    pub fn close_when_finished(&self) {
        self.0.close.store(true, Relaxed);
    }

    /// The process was stopped, and a shell may have had the terminal meanwhile.
    pub fn retake_terminal(&self) {
        self.0.retake.store(true, Relaxed);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Left {
    Finished,
    /// A second Ctrl-C: the user will not wait for a summary.
    AtOnce,
}

impl Dashboard {
    pub fn open(look: Look) -> io::Result<Self> {
        Ok(Self { terminal: Terminal::take()?, look, handle: Handle::default() })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Shows `run` until it has finished, and restores the terminal. An error means that the terminal has gone.
    pub fn show(self, mut run: Remote) -> io::Result<Left> {
        let Self { mut terminal, look, handle: Handle(requests) } = self;
        let (events, mut app, mut is_stale) = (read_events()?, App::new(run.latest(), look), true);
        loop {
            if requests.retake.swap(false, Relaxed) {
                terminal.retake()?;
                is_stale = true;
            }
            if is_stale {
                terminal.draw(|frame| views::draw(frame.buffer_mut(), &app))?;
            }
            let first = match events.recv_timeout(POLL) {
                Ok(event) => Some(event?),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::UnexpectedEof.into()),
            };
            let has_engine = run.snapshots.has_changed().is_ok();
            is_stale = app.update(run.latest()) || first.is_some();
            if (app.has_finished() || !has_engine) && (!app.lingers() || requests.close.load(Relaxed)) {
                return Ok(Left::Finished);
            }
            let keys = first.into_iter().chain(events.try_iter().flatten()).filter_map(|event| event.as_key_event());
            for key in keys.filter(|key| key.kind != KeyEventKind::Release) {
                is_stale = true;
                match app.press(key) {
                    Some(Effect::Send(command)) => run.send(command),
                    Some(Effect::Save) => save(&mut app),
                    Some(Effect::Suspend) => terminal.suspend()?,
                    Some(Effect::Leave(left)) => return Ok(left),
                    None => {}
                }
            }
        }
    }
}

fn save(app: &mut App) {
    match tuned::save(app.live(), Path::new(".")) {
        Ok(name) => app.notify(format!("Saved: run it again with -c {name}")),
        Err(error) => app.notify(format!("Cannot save in this folder: {error}")),
    }
}

/// On a thread that is never joined: when its terminal vanishes, crossterm's read may never return.
fn read_events() -> io::Result<Receiver<io::Result<Event>>> {
    let (sender, events) = mpsc::sync_channel(256);
    std::thread::Builder::new().name("keys".to_owned()).spawn(move || while sender.send(event::read()).is_ok() {})?;
    Ok(events)
}
