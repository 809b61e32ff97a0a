//! The files that a test names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Node, Problem};
use crate::model::{FormatError, Summary};

/// A path is relative to the YAML file that it is written in, or to the working directory if it came from a flag.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// One for each source.
    pub(super) folders: Vec<PathBuf>,
}

impl Files {
    pub fn folder(&self, node: &Node) -> &Path {
        self.folders.get(node.origin.source as usize).map_or(Path::new(""), PathBuf::as_path)
    }

    pub fn path(&self, name: &Node) -> Result<PathBuf, Problem> {
        Ok(self.folder(name).join(name.text()?))
    }

    pub fn read(&self, name: &Node, limit: usize) -> Result<Vec<u8>, Problem> {
        read(&self.path(name)?, limit).map_err(|problem| problem.at(name.origin))
    }

    pub fn read_text(&self, name: &Node, limit: usize) -> Result<String, Problem> {
        read_text(&self.path(name)?, limit).map_err(|problem| problem.at(name.origin))
    }
}

/// Opens what `--summary-export` wrote, in this release or an earlier one.
pub fn read_summary(path: &Path) -> Result<Summary, FormatError> {
    const MOST_BYTES: usize = 256 << 20;
    Summary::from_json(&read_text(path, MOST_BYTES).map_err(|problem| FormatError::Unreadable(problem.in_words()))?)
}

fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Problem> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::new(format!("cannot read {name}: {error}")))?;
    if bytes.len() > limit {
        return Err(Problem::new(format!("{name} is over the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String, Problem> {
    match encoding_rs::UTF_8.decode(&read(path, limit)?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => {
            Err(Problem::new(format!("{} is not valid {}", path.display(), encoding.name())).hint("save it as UTF-8"))
        }
    }
}
