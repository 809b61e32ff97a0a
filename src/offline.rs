//! The commands that connect to nothing.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use perfscale_engine::model::Summary;
use perfscale_engine::model::text::{counted, printable};
use perfscale_engine::{Catalogue, Linted, Plan, Source, read_summary};

use crate::args::{Cli, CompareArgs, LintArgs, MergeArgs, ReportArgs};
use crate::compare::Comparison;
use crate::error::Error;
use crate::exit::Exit;
use crate::export::Exports;
use crate::report::{self, to_stdout};

pub fn lint(args: &LintArgs) -> Result<Exit, Error> {
    let mut exit = Exit::Passed;
    for file in &args.files {
        let finding = match Plan::lint(&args.overlay.input(vec![Source::File(file.clone())])?, &Catalogue::default()) {
            Ok(Linted::Test) => "ok".to_owned(),
            Ok(Linted::Config) => "ok as a config for `-c`; it has no steps".to_owned(),
            Err(error) => {
                error.diagnostics.iter().for_each(report::diagnostic);
                exit = Exit::BadInput;
                counted(error.diagnostics.len() as u64, "problem")
            }
        };
        to_stdout(&format!("{}: {finding}\n", printable(&file.to_string_lossy())))?;
    }
    Ok(exit)
}

/// Whether the run passed is not its business.
pub fn report(args: &ReportArgs) -> Result<Exit, Error> {
    let summary = open(&args.summary)?;
    let exports = Exports::new("-o", &args.output, &[])?;
    let unwritten = exports.write_files(&summary);
    if args.output.is_empty() || exports.is_json_wanted {
        exports.print(&summary)?;
    }
    Ok(unwritten.iter().map(Error::report).fold(Exit::Passed, |_, exit| exit))
}

pub fn compare(args: &CompareArgs) -> Result<Exit, Error> {
    let (old, new) = (open(&args.old)?, open(&args.new)?);
    let comparison = Comparison::new(&old, &new, args.tolerance).map_err(Error::Incomparable)?;
    to_stdout(&comparison.to_string())?;
    Ok(if comparison.regressions().next().is_some() { Exit::Failed } else { Exit::Passed })
}

pub fn merge(args: &MergeArgs) -> Result<Exit, Error> {
    let files: Vec<_> = args.shards.iter().map(|path| &**path).collect();
    let exports = Exports::new("--summary-export", &args.export.paths, &files)?;
    let shards = files.iter().map(|path| Ok((path.display().to_string(), open(path)?)));
    let summary = perfscale_engine::merge(&shards.collect::<Result<Vec<_>, Error>>()?)?;
    Ok(exports.conclude(&summary, &exports.write_files(&summary)))
}

pub fn schema() -> Result<Exit, Error> {
    to_stdout(&format!("{:#}\n", Catalogue::default().schema())).map(|()| Exit::Passed)
}

pub fn completions(shell: Shell) -> Result<Exit, Error> {
    // Not straight to stdout, as the generator panics when its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "perfscale", &mut script);
    to_stdout(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
}

fn open(path: &Path) -> Result<Summary, Error> {
    read_summary(path).map_err(|source| Error::BadSummary { path: path.into(), source })
}
