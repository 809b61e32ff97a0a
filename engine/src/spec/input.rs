//! What a user gives to define a test: files, and the flags that override them.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::model::{RunId, SearchTarget, Shard};

#[derive(Debug, Clone, Default)]
pub struct Input {
    /// `-f`. With several, each one's `steps` become a scenario named after it.
    pub tests: Vec<Source>,
    /// `-c`, which overrides the tests.
    pub config: Option<Source>,
    /// Top-level keys that override both, as `("duration", "30s")`. A value such as `consumers=12` is for one scenario.
    pub overrides: Vec<(String, String)>,
    /// `--var`. A name with dots reaches into a map.
    pub variables: Vec<(String, String)>,
    /// Makes the run a search, which ignores `duration` and ends when it has its result.
    pub find: Option<Find>,
    pub fleet: Fleet,
}

/// What this process has to do with others.
#[derive(Debug, Clone, Default)]
pub struct Fleet {
    /// Runs this part of the load, and leaves the gates to [`merge`](crate::merge).
    pub shard: Option<Shard>,
    /// Processes with the same id share their consumer groups.
    pub run_id: Option<RunId>,
    /// When the load starts. It must be connected by then.
    pub start_at: Option<SystemTime>,
}

#[derive(Debug, Clone)]
pub struct Find {
    pub target: SearchTarget,
    /// The pool to search, where there are several.
    pub scenario: Option<String>,
    /// The time for each trial, as a file would give it.
    pub trial: Option<String>,
    /// The largest size or rate to try.
    pub max: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Source {
    File(PathBuf),
    Text { name: String, yaml: String },
}

impl Input {
    /// One test, given as text.
    pub fn from_yaml(yaml: impl Into<String>) -> Self {
        Self { tests: vec![Source::Text { name: "test.yaml".to_owned(), yaml: yaml.into() }], ..Self::default() }
    }
}
