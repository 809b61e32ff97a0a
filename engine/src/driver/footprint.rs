//! What a run has touched on a broker, and which of it the run made and so must remove.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::{Cause, Failure};

#[derive(Debug, Default)]
pub struct Footprint {
    is_ours: RwLock<HashMap<String, bool>>,
    left: Mutex<BTreeSet<String>>,
}

/// The name that one connection last found in a [`Footprint`], so that threads do not meet at its lock for each message.
#[derive(Debug, Default)]
pub struct LastKnown(RefCell<Option<Rc<str>>>);

impl LastKnown {
    #[inline]
    pub fn is_in(&self, footprint: &Footprint, name: &Rc<str>) -> bool {
        let mut last = self.0.borrow_mut();
        if last.as_ref() != Some(name) {
            *last = footprint.knows(name).then(|| name.clone());
        }
        last.is_some()
    }
}

impl Footprint {
    const MOST: usize = 100_000;

    #[inline]
    pub fn knows(&self, name: &str) -> bool {
        self.is_ours.read().contains_key(name)
    }

    /// To be called before making the thing, so that a run that ends just then still removes it.
    pub fn note(&self, name: &str, is_ours: bool) -> Result<(), Failure> {
        let mut known = self.is_ours.write();
        if known.len() >= Self::MOST && !known.contains_key(name) {
            return Err(Failure::new(
                Cause::GeneratorLimit,
                "a run can keep track of at most 100,000 streams or topics",
            ));
        }
        *known.entry(name.to_owned()).or_default() |= is_ours;
        Ok(())
    }

    pub fn is_ours(&self, name: &str) -> bool {
        self.is_ours.read().get(name) == Some(&true)
    }

    /// For a thing that someone else made first after all.
    pub fn disown(&self, name: &str) {
        self.is_ours.write().insert(name.to_owned(), false);
    }

    /// Each name, and whether it is ours.
    pub fn all(&self) -> Vec<(String, bool)> {
        self.is_ours.read().iter().map(|(name, is_ours)| (name.clone(), *is_ours)).collect()
    }

    /// For a thing of ours that others are using.
    pub fn leave(&self, what: String) {
        self.left.lock().insert(what);
    }

    /// Tells of what was left.
    pub fn notes(&self, label: &str) -> Vec<String> {
        let left = self.left.lock();
        let named: Vec<_> = left.iter().take(5).map(String::as_str).collect();
        let more =
            if left.len() > named.len() { format!(" and {} more", left.len() - named.len()) } else { String::new() };
        let note = format!("{label}: left in place, as other processes may use it: {}{more}", named.join(", "));
        Vec::from_iter((!left.is_empty()).then_some(note))
    }
}
