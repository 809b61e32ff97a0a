//! What an action can see and claim while it is compiled.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, ok};

use super::pubsub::DriverEntry;
use crate::metrics::{Owner, Registry};
use crate::model::{Failure, Secrets};
use crate::spec::{Files, Node, Problem};
use crate::template::Readable;

pub struct Site<'a> {
    pub owner: Owner,
    /// Under `scenarios`, steps behave by default as real clients do: they keep their connections, and pipeline.
    pub as_real_clients: bool,
    pub registry: &'a mut Registry,
    pub readable: Readable,
    pub targets: &'a mut Targets,
    pub drivers: &'a [DriverEntry],
    pub files: &'a Files,
    pub secrets: &'a mut Secrets,
    /// See [`Settings`](crate::driver::Settings).
    pub run_id: &'a str,
    pub shared_run_id: Option<&'a str>,
}

type Chore<'a> = LocalBoxFuture<'a, Result<(), Failure>>;

/// Something under test.
pub trait Target: Any + Send + Sync {
    fn label(&self) -> &str;

    /// What it has said that it is.
    fn version(&self) -> Option<&str> {
        None
    }

    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Makes what the steps need there, before any of them runs. It has `patience` to greet us.
    fn set_up(&self, _patience: Duration) -> Chore<'_> {
        Box::pin(ok(()))
    }

    /// Finds out, before the load, whether it can be reached at all.
    fn probe(&self, _patience: Duration) -> Chore<'_> {
        Box::pin(ok(()))
    }

    /// Removes what the run made there.
    fn clean_up(&self) -> Chore<'_> {
        Box::pin(ok(()))
    }
}

/// The run's targets, each made once however many steps name it.
#[derive(Default)]
pub struct Targets(Vec<Entry>);

struct Entry {
    settings: Vec<Option<Node>>,
    target: Arc<dyn Target>,
    under_load: bool,
}

impl Targets {
    /// The target of type `T` that has these `settings`, and its number.
    pub fn get_or_make<T: Target>(
        &mut self,
        owner: Owner,
        settings: Vec<Option<Node>>,
        make: impl FnOnce() -> Result<T, Problem>,
    ) -> Result<(usize, Arc<T>), Problem> {
        let under_load = owner != Owner::Hidden;
        for (number, entry) in self.0.iter_mut().enumerate().filter(|(_, entry)| entry.settings == settings) {
            if let Ok(target) = (entry.target.clone() as Arc<dyn Any + Send + Sync>).downcast() {
                entry.under_load |= under_load;
                return Ok((number, target));
            }
        }
        let target = Arc::new(make()?);
        self.0.push(Entry { settings, target: target.clone(), under_load });
        Ok((self.0.len() - 1, target))
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Target> {
        self.0.iter().map(|entry| &*entry.target)
    }

    /// Without those that only `before` and `after` use.
    pub fn under_load(&self) -> impl Iterator<Item = &dyn Target> {
        self.0.iter().filter(|entry| entry.under_load).map(|entry| &*entry.target)
    }
}
