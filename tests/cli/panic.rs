//! A panic under the dashboard. The binary has no way to cause one, so this test runs itself in a terminal.

use perfscale_engine::{Input, Options, Plan, Run};
use perfscale_testkit::eventually;
use perfscale_ui::{Dashboard, Look};

use crate::pty::{self, Terminal};
use crate::support::Folder;

const INSIDE: &str = "PERFSCALE_TEST_PANIC";

fn panic_under_the_dashboard() {
    let dashboard = Dashboard::open(Look::new(None, false).unwrap()).unwrap();
    let plan = Plan::load(&Input::from_yaml("steps: [{ use: sleep, with: { ms: 10 } }]")).unwrap();
    let run = Run::start(plan, Options::default()).unwrap();
    let remote = run.remote();
    std::thread::spawn(move || dashboard.show(remote));
    eventually("the word to go", || std::fs::metadata("go").ok());
    panic!("a bug with a message");
}

#[test]
fn a_panic_leaves_the_terminal_as_it_was_with_its_message_readable() {
    if std::env::var_os(INSIDE).is_some() {
        return panic_under_the_dashboard();
    }
    let (folder, this_test) = (Folder::new(), std::env::current_exe().unwrap());
    let mut command = pty::command(&folder, this_test.to_str().unwrap(), "panic:: --nocapture");
    command.env(INSIDE, "1");
    command.env("RUST_BACKTRACE", "0");
    let mut terminal = Terminal::running(command, folder);
    terminal.wait_for("RUNNING");
    terminal.folder.write("go", "");
    assert!(terminal.expect_exit(101).contains("a bug with a message"));
}
