//! The subscribers of one subject or pattern.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use slab::Slab;

use crate::message::{Inbox, Message};

#[derive(Debug, Default)]
pub struct Audience {
    everyone: Slab<Inbox>,
    /// Few, and never removed: a group's place is its members' key.
    groups: Box<[Group]>,
}

#[derive(Debug, Clone)]
struct Group {
    name: Box<str>,
    /// By key, and without gaps, so that one can be picked at random.
    members: IndexMap<usize, Inbox, RandomState>,
    joined: usize,
}

#[derive(Debug, Clone, Copy)]
pub enum Seat {
    Listener(usize),
    Member { group: u32, key: usize },
}

impl Audience {
    pub fn join(&mut self, group: Option<&str>, inbox: &Inbox) -> Seat {
        let Some(name) = group else {
            self.everyone.reserve_exact(usize::from(self.everyone.is_empty()));
            return Seat::Listener(self.everyone.insert(inbox.clone()));
        };
        let group = self.groups.iter().position(|group| *group.name == *name).unwrap_or_else(|| {
            self.groups = self
                .groups
                .iter()
                .cloned()
                .chain([Group { name: name.into(), members: IndexMap::default(), joined: 0 }])
                .collect();
            self.groups.len() - 1
        });
        let Group { members, joined, .. } = &mut self.groups[group];
        *joined += 1;
        members.insert(*joined, inbox.clone());
        Seat::Member { group: group as u32, key: *joined }
    }

    /// Gives whether nobody is left.
    pub fn leave(&mut self, seat: Seat) -> bool {
        match seat {
            Seat::Listener(key) => {
                self.everyone.remove(key);
                // A publish walks the empty places too.
                if self.everyone.len().is_power_of_two() && self.everyone.capacity() > 8 * self.everyone.len().max(8) {
                    self.everyone.shrink_to_fit();
                }
            }
            Seat::Member { group, key } => drop(self.groups[group as usize].members.swap_remove(&key)),
        }
        self.everyone.is_empty() && self.groups.iter().all(|group| group.members.is_empty())
    }

    /// As in core NATS, a group's message goes to a random member, busy or not.
    ///
    /// An inbox with an owner gets that VU's messages from its port. From here it gets only those that were sent
    /// `unstamped`, which may be anyone's, or hold a copy of its owner's stamp.
    #[inline(always)]
    pub fn deliver(&self, make: impl Fn() -> Message, unstamped: bool) {
        let listeners =
            self.everyone.iter().map(|(_, inbox)| inbox).filter(|inbox| unstamped || inbox.owner().is_none());
        let groups = self.groups.iter().map(|group| &group.members).filter(|members| !members.is_empty());
        let mut inboxes = listeners.chain(groups.map(|members| &members[fastrand::usize(..members.len())]));
        match (inboxes.next(), inboxes.next()) {
            (None, _) => {}
            // Sharing a payload costs an allocation.
            (Some(only), None) => only.push(make()),
            (Some(first), Some(second)) => {
                let message = make();
                [first, second].into_iter().chain(inboxes).for_each(|inbox| inbox.push(message.clone()));
            }
        }
    }
}
