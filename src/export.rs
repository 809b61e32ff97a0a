//! Where a summary goes: stdout, and the files that were asked for.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use perfscale_engine::model::{Ended, Summary};
use tempfile::NamedTempFile;

use crate::error::Error;
use crate::exit::Exit;
use crate::report::{self, Format};

pub struct Exports {
    files: Vec<Export>,
    /// Whether `-` was among them.
    pub is_json_wanted: bool,
}

impl Exports {
    /// `flag` gave the `paths`, which must not be among the `inputs`.
    pub fn new(flag: &'static str, paths: &[PathBuf], inputs: &[&Path]) -> Result<Self, Error> {
        let (dashes, files): (Vec<_>, Vec<_>) = paths.iter().partition(|path| path.as_os_str() == "-");
        let files =
            files.into_iter().map(|path| output(flag, path, inputs, Export::check)).collect::<Result<_, _>>()?;
        Ok(Self { files, is_json_wanted: !dashes.is_empty() })
    }

    /// Gives what could not be written.
    pub fn write_files(&self, summary: &Summary) -> Vec<Error> {
        self.files.iter().filter_map(|file| file.write(summary).err()).collect()
    }

    /// Prints the summary, and then what went wrong.
    pub fn conclude(&self, summary: &Summary, unwritten: &[Error]) -> Exit {
        let unprinted = self.print(summary).err();
        if let (Ended::Aborted, Some(fault)) = (summary.meta.ended, summary.faults.first()) {
            report::error(fault);
        }
        let failed_export = unwritten.iter().chain(&unprinted).map(Error::report).fold(None, |_, exit| Some(exit));
        match Exit::of(summary) {
            Exit::Passed => failed_export.unwrap_or(Exit::Passed),
            exit => exit,
        }
    }

    /// The only thing that a run ever writes to stdout.
    pub fn print(&self, summary: &Summary) -> Result<(), Error> {
        let format = if self.is_json_wanted { Format::Json } else { Format::Text };
        report::to_stdout(&format.render(summary).map_err(Error::Stdout)?)
    }
}

/// Opens what `flag` names, unless that would destroy one of the `inputs`.
pub fn output<T>(
    flag: &'static str,
    path: &Path,
    inputs: &[&Path],
    open: fn(&Path) -> io::Result<T>,
) -> Result<T, Error> {
    let is_same = |file: &&Path| file.canonicalize().is_ok_and(|file| path.canonicalize().is_ok_and(|it| it == file));
    let opened = if inputs.iter().any(is_same) {
        Err(io::Error::other("this is one of the files that are read"))
    } else {
        open(path)
    };
    opened.map_err(|source| Error::BadOutput { flag, path: path.to_owned(), source })
}

/// A file that was found to be writable before the run.
struct Export {
    path: PathBuf,
    format: Format,
}

impl Export {
    fn check(path: &Path) -> io::Result<Self> {
        let format = path.extension().and_then(|extension| Format::of_extension(extension.to_str()?));
        let format = format.ok_or_else(|| io::Error::other("the file's name must end in .json, .xml, .md or .html"))?;
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it exists, and is not a regular file"));
        }
        // A link is followed rather than replaced.
        let export = Self { path: path.canonicalize().or_else(|_| std::path::absolute(path))?, format };
        export.draft().map(|_| export)
    }

    /// Replaces the file in one step, so that a reader never sees half of it.
    fn write(&self, summary: &Summary) -> Result<(), Error> {
        let write = || {
            let draft = self.draft()?;
            draft.as_file().write_all(self.format.render(summary)?.as_bytes())?;
            // Some file systems say only now that they are full.
            draft.as_file().sync_data()?;
            Ok(draft.persist(&self.path).map(drop)?)
        };
        write().map_err(|source| Error::Export { path: self.path.clone(), source })
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        // The error would name the temporary file, which means nothing to the user.
        draft.map_err(|error| {
            let why = if error.kind() == io::ErrorKind::NotFound {
                "no such folder".to_owned()
            } else {
                error.kind().to_string()
            };
            io::Error::other(format!("cannot create a file in {}: {why}", folder.display()))
        })
    }
}
