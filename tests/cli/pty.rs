//! `perfscale` in a real pseudo-terminal, with an emulator to read its screen.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use perfscale_testkit::{Signal, eventually, signal};
use portable_pty::{Child, CommandBuilder, MasterPty, PtyPair, PtySize, native_pty_system};

use crate::support::{BINARY, Folder};

const ROWS: u16 = 60;
const COLUMNS: u16 = 140;

pub fn command(folder: &Folder, program: &str, arguments: &str) -> CommandBuilder {
    let mut command = CommandBuilder::new(program);
    command.args(arguments.split_whitespace());
    command.cwd(folder.path(""));
    command.env("TERM", "xterm-256color");
    command.env("LC_ALL", "C.UTF-8");
    command.env_remove("NO_COLOR");
    command
}

pub fn open() -> PtyPair {
    native_pty_system().openpty(PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() }).unwrap()
}

/// Killed when dropped.
pub struct Terminal {
    pub folder: Folder,
    child: Box<dyn Child>,
    master: Box<dyn MasterPty>,
    keyboard: Box<dyn Write>,
    emulator: Arc<Mutex<vt100::Parser>>,
    reader: JoinHandle<()>,
    settings_before: String,
}

impl Terminal {
    pub fn start(folder: Folder, arguments: &str) -> Self {
        Self::running(command(&folder, BINARY, &format!("{arguments} --summary-export out.json")), folder)
    }

    pub fn running(command: CommandBuilder, folder: Folder) -> Self {
        let pair = open();
        let settings_before = format!("{:?}", pair.master.get_termios());
        let child = pair.slave.spawn_command(command).unwrap();
        let emulator =
            Arc::new(Mutex::new(vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0)));
        let (mut output, screen) = (pair.master.try_clone_reader().unwrap(), emulator.clone());
        let reader = std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().process(&bytes[..read]);
            }
        });
        Self {
            folder,
            child,
            keyboard: pair.master.take_writer().unwrap(),
            master: pair.master,
            emulator,
            reader,
            settings_before,
        }
    }

    pub fn screen(&self) -> String {
        self.emulator.lock().unwrap().screen().contents()
    }

    /// Waits for the screen to match a regular expression.
    #[track_caller]
    pub fn wait_for(&self, pattern: &str) {
        let regex = regex::Regex::new(pattern).unwrap();
        eventually(pattern, || regex.is_match(&self.screen()).then_some(()));
    }

    pub fn has_colour(&self) -> bool {
        let cells = self.emulator.lock().unwrap().screen().contents_formatted();
        regex::Regex::new(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]").unwrap().is_match(&cells)
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.process_id().unwrap(), which);
    }

    pub fn is_as_it_was(&self) -> bool {
        let emulator = self.emulator.lock().unwrap();
        let screen = emulator.screen();
        !screen.alternate_screen()
            && !screen.hide_cursor()
            && format!("{:?}", self.master.get_termios()) == self.settings_before
    }

    /// Asserts the exit code and that the terminal is as it was, and gives what is left on the screen.
    #[track_caller]
    pub fn expect_exit(&mut self, code: u32) -> String {
        let status = eventually("perfscale to exit", || self.child.try_wait().unwrap());
        eventually("the last of the output", || self.reader.is_finished().then_some(()));
        assert!(status.exit_code() == code && self.is_as_it_was(), "{status}:\n{}", self.screen());
        self.screen()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let (Ok(None), Some(pid)) = (self.child.try_wait(), self.child.process_id()) {
            signal(pid, Signal::KILL);
            drop(self.child.wait());
        }
    }
}
