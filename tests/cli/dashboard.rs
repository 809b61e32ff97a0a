//! The dashboard, in a real terminal.

use perfscale_testkit::{NatsServer, Signal, eventually};

use crate::headless::SEEDED;
use crate::pty::{self, Terminal};
use crate::support::{BINARY, Folder, on_nats, without_timings};

const SLOW: &str = "vus: 2\nduration: 1h\nsteps:
  - { use: pubsub, with: { subject: s, publish: 'from vu ${vu}', subscribe: } }
  - { use: log, with: { message: '${{ __last__.body }}' } }
  - { use: sleep, with: { ms: 500 } }";

fn running() -> Terminal {
    let terminal = Terminal::start(Folder::with_test(SLOW), "tui -f test.yaml");
    terminal.wait_for("(?s)RUNNING.*from vu 2");
    terminal
}

#[test]
fn plus_grows_the_pool_and_q_gives_the_summary() {
    let mut terminal = running();
    terminal.press("+");
    terminal.wait_for("from vu 3");
    terminal.press("=+-");
    terminal.wait_for("5 -> 4 VUs");
    terminal.press("q");
    assert!(terminal.expect_exit(0).contains("stopped early"));
    let json = terminal.folder.json("out.json");
    assert_eq!((&json["scenarios"]["default"]["vus"], &json["meta"]["ended"]), (&4.into(), &"stopped".into()));
}

#[test]
fn both_modes_print_the_same_summary() {
    let mut terminal = Terminal::start(Folder::with_test(SEEDED), "tui -f test.yaml --seed 7");
    terminal.wait_for("Press any key");
    eventually("the export, before any key", || terminal.folder.json("out.json").as_object().map(drop));
    terminal.press(" ");
    let headless = Folder::with_test(SEEDED).run("run -f test.yaml --seed 7");
    assert_eq!(without_timings(&terminal.expect_exit(0)), without_timings(&headless.stdout));
}

#[test]
fn ctrl_c_and_sigterm_leave_the_terminal_as_it_was() {
    let mut terminal = running();
    terminal.press("\x03");
    assert!(terminal.expect_exit(130).contains("INCOMPLETE"));

    let mut terminal = running();
    terminal.signal(Signal::TERM);
    assert!(terminal.expect_exit(143).contains("INCOMPLETE"));
}

#[test]
fn headless_progress_on_a_terminal_is_one_line_that_is_cleared() {
    let mut terminal = Terminal::start(Folder::new(), "tui --no-tui -f roundtrip.yaml --duration 1h");
    terminal.wait_for(r"\A00:0\d / 1:00:00  4 VUs  published .*\z");
    terminal.signal(Signal::INT);
    assert!(terminal.expect_exit(130).starts_with("perfscale: 4 VUs"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_connect_error_is_readable_on_the_normal_screen() {
    let mut server = NatsServer::start();
    server.kill();
    let mut terminal =
        Terminal::start(Folder::with_test(&on_nats(&server.url(), "subject: s, publish: m")), "tui -f test.yaml");
    assert!(terminal.expect_exit(3).contains("error: cannot connect to"));
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_brings_the_dashboard_back() {
    let folder = Folder::with_test(SLOW);
    let mut shell = pty::command(&folder, "bash", "--norc --noediting -i");
    shell.env("HISTFILE", "/dev/null");
    let mut terminal = Terminal::running(shell, folder);
    terminal.press(&format!("{BINARY} tui -f test.yaml\n"));
    terminal.wait_for("(?s)RUNNING.*from vu 2");
    terminal.press("\x1a");
    terminal.wait_for("Stopped");
    assert!(terminal.is_as_it_was());
    terminal.press("fg; exit\n");
    terminal.wait_for("(?s)perfscale  test.yaml.*RUNNING.*Pools");
    terminal.press("+");
    terminal.wait_for("2 -> 3 VUs");
    terminal.press("q");
    assert!(terminal.expect_exit(0).contains("stopped early"));
}

#[test]
fn a_terminal_that_reads_nothing_holds_up_no_load_and_closing_it_writes_the_exports() {
    let test = "graceful_stop: 1h\nduration: 1h\nsteps:
  - { use: sleep, with: { seconds: 2 } }
  - { use: log, with: { message: 'still going' } }
  - { use: sleep, with: { seconds: 600 } }";
    let (folder, pair) = (Folder::with_test(test), pty::open());
    let command =
        pty::command(&folder, BINARY, "tui -f test.yaml --theme dark --summary-export out.json --log-file out.log");
    let mut child = pair.slave.spawn_command(command).unwrap();
    eventually("the load", || folder.read("out.log").contains("still going").then_some(()));
    drop(pair);
    assert_eq!(eventually("the end", || child.try_wait().unwrap()).exit_code(), 129);
    assert_eq!(folder.json("out.json")["meta"]["ended"], "interrupted");
}

#[test]
fn a_saved_file_reproduces_the_tuned_run_and_overwrites_nothing() {
    let folder = Folder::new();
    folder.write("tuned.yaml", "# mine");
    let mut terminal = Terminal::start(folder, "tui -f pool-sizing.yaml");
    terminal.wait_for("RUNNING");
    terminal.press("n14\r[");
    terminal.wait_for("(?s)2,000/s -> 1,800/s.*8 -> 14 VUs");
    terminal.press("w");
    terminal.wait_for("-c tuned-2.yaml");
    let again = Folder::with_test(&terminal.folder.read("tuned-2.yaml"))
        .run("run -f pool-sizing.yaml -c test.yaml --duration 300ms");
    let scenarios = &again.json["scenarios"];
    assert!(scenarios["consumers"]["vus"] == 14 && scenarios["producers"]["rate"]["target"] == 1800.0, "{again:?}");
    assert_eq!(terminal.folder.read("tuned.yaml"), "# mine");
}

#[test]
fn no_color_and_a_locale_without_utf8_are_heeded() {
    for (name, value, has_colour, is_ascii) in [("NO_COLOR", "1", false, false), ("LC_ALL", "C", true, true)] {
        let folder = Folder::new();
        let mut command = pty::command(&folder, BINARY, "demo");
        command.env(name, value);
        let terminal = Terminal::running(command, folder);
        terminal.wait_for("(?s)RUNNING.*quit");
        assert_eq!((terminal.has_colour(), terminal.screen().is_ascii()), (has_colour, is_ascii), "{name}");
    }
}

#[test]
fn a_broken_theme_gets_a_located_error() {
    Folder::with_test("text: white\naccent: bleu\n").run("demo --theme test.yaml").expect(2, "test.yaml:2:9");
    Folder::new().run("demo --theme drak").expect(2, "terminal, dark, light");
}
