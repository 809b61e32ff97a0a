//! Runs a test given as text, and reads the result.

use std::num::NonZeroUsize;

use perfscale_engine::model::{Cause, EventKind, Metric, Snapshot, Summary};
use perfscale_engine::{Input, Options, Plan, Remote, Run, Source};
use perfscale_testkit::eventually;

pub struct Finished {
    pub summary: Summary,
    /// What `std/log@v1` wrote.
    pub log: Vec<String>,
}

pub fn source(name: &str, yaml: &str) -> Source {
    Source::Text { name: name.to_owned(), yaml: yaml.to_owned() }
}

pub fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

pub fn start(input: &Input) -> Run {
    let plan = Plan::load(input).unwrap_or_else(|error| panic!("{error}"));
    Run::start(plan, Options { threads: NonZeroUsize::new(2) }).unwrap()
}

pub fn finish(run: Run) -> Finished {
    let mut remote = run.remote();
    let summary = run.wait().unwrap();
    let events = remote.latest().events.clone();
    Finished {
        summary,
        log: events.iter().filter(|event| event.kind == EventKind::Log).map(|event| event.text.clone()).collect(),
    }
}

pub fn run(yaml: &str) -> Finished {
    finish(start(&Input::from_yaml(yaml)))
}

#[track_caller]
pub fn until(remote: &mut Remote, what: &str, holds: impl Fn(&Snapshot) -> bool) {
    eventually(what, || holds(&remote.latest()).then_some(()));
}

impl Finished {
    #[track_caller]
    pub fn count(&self, metric: &str) -> u64 {
        self.summary.metrics[metric].count()
    }

    /// Of a rate: how many samples failed, and how many there were.
    #[track_caller]
    pub fn failed(&self, metric: &str) -> (u64, u64) {
        let Metric::Rate { count, failed, .. } = self.summary.metrics[metric] else { panic!("{metric} is no rate") };
        (failed, count)
    }

    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        assert!(
            self.summary.errors.is_empty() && self.summary.passed(),
            "{:#?} {:#?}",
            self.summary.errors,
            self.summary.faults
        );
        self
    }

    /// The example of the one kind of failure that the run had.
    #[track_caller]
    pub fn only_failure(&self, cause: Cause) -> &str {
        let [group] = &self.summary.errors[..] else { panic!("{:#?}", self.summary.errors) };
        assert_eq!(group.kind, cause, "{group:?}");
        &group.example
    }
}
