//! The `perfscale` command: a thin shell around the engine and the dashboard.

mod args;
mod compare;
mod error;
mod exit;
mod export;
mod logging;
mod offline;
mod progress;
mod prometheus;
mod report;
mod session;
mod signals;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;
use error::Error;
use exit::Exit;
use perfscale_engine::Source;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEMO: &str = include_str!("../examples/pool-sizing.yaml");

fn main() -> ExitCode {
    obey(Cli::parse().command).unwrap_or_else(|error| error.report()).into()
}

fn obey(command: Command) -> Result<Exit, Error> {
    match command {
        Command::Demo(demo) if demo.print => report::to_stdout(DEMO).map(|()| Exit::Passed),
        Command::Demo(demo) => {
            let input = demo.run.input(vec![Source::Text { name: "demo".to_owned(), yaml: DEMO.to_owned() }])?;
            session::run(&input, &demo.run, demo.run.wants_dashboard())
        }
        Command::Tui(test) => session::run(&test.input()?, &test.run, test.run.wants_dashboard()),
        Command::Run(test) => session::run(&test.input()?, &test.run, false),
        Command::Find(find) => {
            find.input().and_then(|(input, args)| session::run(&input, args, args.wants_dashboard()))
        }
        Command::Lint(args) => offline::lint(&args),
        Command::Report(args) => offline::report(&args),
        Command::Compare(args) => offline::compare(&args),
        Command::Merge(args) => offline::merge(&args),
        Command::Schema => offline::schema(),
        Command::Completions { shell } => offline::completions(shell),
    }
}
