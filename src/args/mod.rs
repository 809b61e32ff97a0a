//! The command line.

mod fleet;
mod help;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};
use clap_complete::Shell;
use fleet::FleetArgs;
use perfscale_engine::model::SearchTarget;
use perfscale_engine::{Find, Input, Options, Source};

use crate::error::Error;

#[derive(Debug, Parser)]
#[command(version, about, after_help = help::TOP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Size a consumer pool live, with no file and no broker
    Demo(DemoArgs),
    /// Run a test on the live dashboard
    #[command(after_help = help::TUI)]
    Tui(TestArgs),
    /// Run a test headless, as in CI
    #[command(after_help = help::RUN)]
    Run(TestArgs),
    /// Search for the smallest consumer pool, or the highest rate, that passes the gates
    #[command(subcommand)]
    Find(FindCommand),
    /// Report every problem in test files, and connect to nothing
    #[command(after_help = help::LINT)]
    Lint(LintArgs),
    /// Turn a JSON summary into any of the other formats
    #[command(after_help = help::REPORT)]
    Report(ReportArgs),
    /// Compare a run with an earlier one, and fail on a regression
    #[command(after_help = help::COMPARE)]
    Compare(CompareArgs),
    /// Add up the summaries of a run's shards, and judge its gates
    #[command(after_help = help::MERGE)]
    Merge(MergeArgs),
    /// Print the JSON Schema of test files, for editors
    #[command(after_help = help::SCHEMA)]
    Schema,
    /// Print a script that completes commands in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions { shell: Shell },
}

#[derive(Debug, Args)]
pub struct LintArgs {
    /// Tests or configs, each checked on its own
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub overlay: Overlay,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// What --summary-export wrote
    #[arg(value_name = "RUN.json")]
    pub summary: PathBuf,

    /// A .html, .md, .xml or .json file to write, or - for JSON on stdout [default: the text summary on stdout]
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub struct MergeArgs {
    /// What --summary-export wrote, for every shard
    #[arg(value_name = "SHARD.json", required = true)]
    pub shards: Vec<PathBuf>,

    #[command(flatten)]
    pub export: ExportArgs,
}

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// Also write the summary to a .json, .xml (JUnit), .md or .html file. With -, print JSON in place of the text
    #[arg(long = "summary-export", value_name = "FILE")]
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub struct CompareArgs {
    #[arg(value_name = "OLD.json", help = "The summary of the last good run")]
    pub old: PathBuf,

    #[arg(value_name = "NEW.json", help = "The summary of the run to judge")]
    pub new: PathBuf,

    /// How much worse a figure may be
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = parse_tolerance)]
    pub tolerance: f64,
}

/// A bare `10` could be meant as a percentage or as a share, and as a share it would pass anything.
fn parse_tolerance(text: &str) -> Result<f64, String> {
    let number = |digits: &str| digits.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => number(percent).map(|percent| percent / 100.0),
        None => number(text).filter(|share| *share < 1.0),
    };
    share.ok_or_else(|| "give a percentage, such as 10%".to_owned())
}

/// What is laid over a test.
#[derive(Debug, Args)]
pub struct Overlay {
    /// Settings that override the test's
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Set a variable, which the test reads as ${{ vars.NAME }}
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum FindCommand {
    /// How many consumers do I need?
    #[command(after_help = help::FIND)]
    Pool(FindArgs),
    /// How many messages a second can they take?
    #[command(after_help = help::FIND)]
    Rate(FindArgs),
}

#[derive(Debug, Args)]
pub struct DemoArgs {
    /// Write the demo's YAML to stdout, as a starting point
    #[arg(long)]
    pub print: bool,

    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub struct FindArgs {
    /// The scenario to search, where there are several
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,

    /// The time for each trial; a close call gets longer [default: 5s]
    #[arg(long, value_name = "TIME")]
    trial: Option<String>,

    /// The largest pool or rate to try [default: 1000 consumers; any rate]
    #[arg(long, value_name = "N")]
    max: Option<String>,

    #[command(flatten)]
    pub test: TestArgs,
}

#[derive(Debug, Args)]
pub struct TestArgs {
    /// The test. Given several times, each file's steps run side by side
    #[arg(short, long = "file", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    overlay: Overlay,

    /// How many virtual users, in every scenario or in one
    #[arg(long, value_name = "[NAME=]N")]
    vus: Vec<String>,

    /// Start iterations on a schedule, such as 2000/s or 120/m
    #[arg(long, value_name = "[NAME=]RATE")]
    rate: Vec<String>,

    /// How long the load lasts, such as 30s or 1m30s
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,

    /// End after this many iterations
    #[arg(long, value_name = "[NAME=]N")]
    iterations: Vec<String>,

    /// Repeat the random values of an earlier run
    #[arg(long, value_name = "N")]
    seed: Option<String>,

    /// How many threads run virtual users [default: one per core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    #[command(flatten)]
    pub export: ExportArgs,

    /// Append the run's events to this file
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,

    /// Run headless, as when stdout is no terminal
    #[arg(long)]
    no_tui: bool,

    /// The dashboard's colours: terminal, dark, light, high-contrast, mono, or a theme file
    #[arg(long, value_name = "NAME|FILE")]
    pub theme: Option<String>,

    /// Draw the dashboard in ASCII only
    #[arg(long)]
    pub ascii: bool,

    /// Show no progress when headless
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten)]
    pub fleet: FleetArgs,
}

impl FindCommand {
    pub fn input(&self) -> Result<(Input, &RunArgs), Error> {
        let (target, FindArgs { test, scenario, trial, max }) = match self {
            Self::Pool(args) => (SearchTarget::Pool, args),
            Self::Rate(args) => (SearchTarget::Rate, args),
        };
        let find = Find { target, scenario: scenario.clone(), trial: trial.clone(), max: max.clone() };
        Ok((Input { find: Some(find), ..test.input()? }, &test.run))
    }
}

impl TestArgs {
    pub fn input(&self) -> Result<Input, Error> {
        self.run.input(self.files.iter().cloned().map(Source::File).collect())
    }
}

impl Overlay {
    pub fn input(&self, tests: Vec<Source>) -> Result<Input, Error> {
        // Not left to clap, whose error would quote what may be a password.
        let variables = self.variables.iter().map(|text| match text.split_once('=') {
            Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
            _ => Err(Error::BadVariable),
        });
        let (config, variables) = (self.config.clone().map(Source::File), variables.collect::<Result<_, _>>()?);
        Ok(Input { tests, config, variables, ..Input::default() })
    }
}

impl RunArgs {
    pub fn wants_dashboard(&self) -> bool {
        !self.no_tui && io::stdout().is_terminal()
    }

    pub fn input(&self, tests: Vec<Source>) -> Result<Input, Error> {
        let flags = [
            ("vus", self.vus.as_slice()),
            ("rate", &self.rate),
            ("iterations", &self.iterations),
            ("duration", self.duration.as_slice()),
            ("seed", self.seed.as_slice()),
        ];
        let overrides =
            flags.into_iter().flat_map(|(key, values)| values.iter().map(move |value| (key.to_owned(), value.clone())));
        Ok(Input { overrides: overrides.collect(), fleet: self.fleet.fleet(), ..self.overlay.input(tests)? })
    }

    pub fn options(&self) -> Options {
        Options { threads: self.threads.and_then(|threads| usize::from(threads).try_into().ok()) }
    }
}
