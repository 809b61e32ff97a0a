//! Subscriptions on a protocol whose messages do not say which subscription they are for.
//!
//! There a broker merges one client's equal subscriptions, and may merge those that overlap. So that each of ours is
//! real, one that could be confused with another gets a session of its own.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Failure, Inbox, Message};

/// Where one session's messages go.
#[derive(Debug, Clone, Default)]
pub struct Routes(Arc<Mutex<Table>>);

#[derive(Debug, Default)]
struct Table {
    exact: HashMap<Box<[u8]>, Inbox>,
    /// A pattern or a member of a group, which has the session to itself.
    sole: Option<(Box<str>, Inbox)>,
}

/// Frees its place when dropped.
#[derive(Debug)]
pub struct Route {
    routes: Routes,
    key: Box<[u8]>,
}

impl Routes {
    /// `None` if the session has no room for it.
    fn claim(&self, subject: &str, is_exact: bool, inbox: &Inbox) -> Option<Route> {
        let (mut table, key) = (self.0.lock(), Box::from(subject.as_bytes()));
        if table.sole.is_some() || table.exact.contains_key(&key) || (!is_exact && !table.exact.is_empty()) {
            return None;
        }
        if is_exact {
            table.exact.insert(key.clone(), inbox.clone());
        } else {
            table.sole = Some((subject.into(), inbox.clone()));
        }
        Some(Route { routes: self.clone(), key })
    }

    /// `matches` is given the pattern, if there is one: what an earlier subscription left on its way is not for it.
    #[inline]
    pub fn deliver(&self, subject: &[u8], message: Message, matches: impl FnOnce(&str) -> bool) {
        let table = self.0.lock();
        let sole = table.sole.as_ref().filter(|(pattern, _)| matches(pattern)).map(|(_, inbox)| inbox);
        if let Some(inbox) = sole.or_else(|| table.exact.get(subject)) {
            inbox.push(message);
        }
    }

    pub fn fail(&self, failure: &Failure) {
        let table = self.0.lock();
        table.exact.values().chain(table.sole.iter().map(|(_, inbox)| inbox)).for_each(|it| it.fail(failure.clone()));
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        let mut table = self.routes.0.lock();
        table.exact.remove(&self.key);
        table.sole = None;
    }
}

/// The sessions of one connection. The first also publishes; the others close with their last subscription.
pub struct Switchboard<S> {
    pub first: Rc<S>,
    latest: RefCell<std::rc::Weak<S>>,
}

impl<S: AsRef<Routes>> Switchboard<S> {
    pub fn new(first: S) -> Self {
        Self { first: Rc::new(first), latest: RefCell::default() }
    }

    pub async fn place(
        &self,
        subject: &str,
        is_exact: bool,
        inbox: &Inbox,
        open: impl AsyncFn() -> Result<S, Failure>,
    ) -> Result<(Rc<S>, Route), Failure> {
        let claim = |session: Rc<S>| (*session).as_ref().claim(subject, is_exact, inbox).map(|route| (session, route));
        let mut placed = claim(self.first.clone()).or_else(|| claim(self.latest.borrow().upgrade()?));
        loop {
            match placed {
                Some(placed) => return Ok(placed),
                None => placed = claim(Rc::new(open().await?)),
            }
            placed.iter().for_each(|(session, _)| drop(self.latest.replace(Rc::downgrade(session))));
        }
    }
}
