//! Takes the terminal over, and gives it back as it was however the program ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crossterm::style::ResetColor;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use rustix::process::{Signal, kill_current_process_group};

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Safe to call at any time, from any thread.
pub fn restore_terminal() {
    if IS_TAKEN.swap(false, SeqCst) {
        drop(disable_raw_mode());
        drop(execute!(io::stdout(), ResetColor, LeaveAlternateScreen, cursor::Show));
    }
}

fn take_over() -> io::Result<()> {
    enable_raw_mode()?;
    IS_TAKEN.store(true, SeqCst);
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))
}

/// ratatui's own `Drop` prints when it fails, which panics on a terminal that has gone.
pub struct Terminal(ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let terminal = Self(ManuallyDrop::new(ratatui::Terminal::new(backend)?));
        let print_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            print_panic(panic);
        }));
        take_over().map(|()| terminal)
    }

    /// Draws nothing once the terminal has been given back.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        // Held throughout, so that another thread cannot give the terminal back in the middle of a frame.
        let _stdout = io::stdout().lock();
        if IS_TAKEN.load(SeqCst) { self.0.draw(draw).map(drop) } else { Ok(()) }
    }

    /// What Ctrl-Z does outside raw mode. It returns once the job has been continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        restore_terminal();
        kill_current_process_group(Signal::TSTP)?;
        // The signal may go to another thread, and stop this one a moment later.
        std::thread::sleep(Duration::from_millis(100));
        self.retake()
    }

    pub fn retake(&mut self) -> io::Result<()> {
        restore_terminal();
        take_over()?;
        // Both of ratatui's frames are now as blank as the screen, so the next is drawn whole.
        self.0.swap_buffers();
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore_terminal();
    }
}
