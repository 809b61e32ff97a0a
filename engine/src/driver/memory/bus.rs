//! Routes a message to the inboxes whose subject or wildcard matches it, from any thread.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use parking_lot::RwLock;

use super::audience::{Audience, Seat};
use crate::message::{Inbox, Message, subject};

const SHARDS: usize = 32;

/// A subject or a wildcard pattern, with what routing needs worked out once.
#[derive(Debug, Clone)]
pub struct Topic(Rc<Route>);

#[derive(Debug)]
struct Route {
    text: Arc<str>,
    hash: u64,
    /// Odd, unless it is [`Topic::PATTERN`].
    key: u32,
    shape: Option<Shape>,
}

/// Where a pattern has its wildcards. Of all the patterns of one shape only one can match a subject, so a publish
/// costs a lookup for each shape in use rather than a comparison for each subscriber.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Shape(Box<[Option<&'static str>]>);

impl Topic {
    pub const PATTERN: u32 = 0;

    pub fn new(text: &str) -> Self {
        let wildcard = |token| ["*", ">"].into_iter().find(|wildcard| *wildcard == token);
        let shape = subject::has_wildcard(text).then(|| Shape(text.split('.').map(wildcard).collect()));
        let hash = hash_of(text);
        let key = if shape.is_some() { Self::PATTERN } else { hash as u32 | 1 };
        Self(Rc::new(Route { text: text.into(), hash, key, shape }))
    }

    /// Equal for equal subjects, and for all patterns.
    #[inline]
    pub fn key(&self) -> u32 {
        self.0.key
    }

    #[inline]
    pub fn matches(&self, topic: &Self) -> bool {
        Rc::ptr_eq(&self.0, &topic.0) || self.matches_text(&topic.0.text)
    }

    #[cold]
    fn matches_text(&self, text: &str) -> bool {
        if self.0.shape.is_some() { subject::matches(&self.0.text, text) } else { *self.0.text == *text }
    }

    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0.text == other.0.text
    }
}

impl AsRef<str> for Topic {
    fn as_ref(&self) -> &str {
        &self.0.text
    }
}

impl Shape {
    fn pattern_for(&self, subject: &str) -> Option<String> {
        let tokens = self.0.iter().zip(subject.split('.')).map(|(wildcard, token)| wildcard.unwrap_or(token));
        let (mut pattern, mut count) = (String::with_capacity(subject.len() + 1), 0);
        for token in tokens {
            pattern.extend([if count == 0 { "" } else { "." }, token]);
            count += 1;
        }
        Some(pattern).filter(|pattern| count == self.0.len() && subject::matches(pattern, subject))
    }
}

fn hash_of(key: &(impl Hash + ?Sized)) -> u64 {
    FixedState::default().hash_one(key)
}

#[derive(Debug, Default)]
pub struct Bus {
    shards: [Watched<Arc<str>, Audience>; SHARDS],
    /// With how many subscriptions have each.
    shapes: Watched<Shape, usize>,
}

/// A map that can be seen to be empty without taking its lock, and searched by a hash that is already known.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Watched<K, V> {
    len: AtomicUsize,
    map: RwLock<HashTable<(K, V)>>,
}

impl<K: Clone + Eq + Hash, V: Default> Watched<K, V> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.len.load(Ordering::Acquire) == 0
    }

    fn add_to<T>(&self, key: &K, add: impl FnOnce(&mut V) -> T) -> T {
        let mut map = self.map.write();
        let entry = map.entry(hash_of(key), |(known, _)| known == key, |(known, _)| hash_of(known));
        let outcome = add(&mut entry.or_insert_with(|| (key.clone(), V::default())).into_mut().1);
        self.len.store(map.len(), Ordering::Release);
        outcome
    }

    /// Removes the entry if `take` says that nothing is left.
    fn take_from(&self, key: &K, take: impl FnOnce(&mut V) -> bool) {
        let mut map = self.map.write();
        if let Ok(mut entry) = map.find_entry(hash_of(key), |(known, _)| known == key)
            && take(&mut entry.get_mut().1)
        {
            entry.remove();
        }
        self.len.store(map.len(), Ordering::Release);
    }
}

/// Leaves the bus when dropped. A subject without subscribers holds no memory.
#[derive(Debug)]
pub struct Membership {
    bus: Arc<Bus>,
    topic: Topic,
    seat: Seat,
}

impl Bus {
    /// By bits of the hash that its map has no use for.
    #[inline]
    fn shard(&self, hash: u64) -> &Watched<Arc<str>, Audience> {
        &self.shards[(hash >> 32) as usize % SHARDS]
    }

    #[cold]
    pub fn join(self: &Arc<Self>, topic: &Topic, group: Option<&str>, inbox: &Inbox) -> Membership {
        let seat = self.shard(topic.0.hash).add_to(&topic.0.text, |audience| audience.join(group, inbox));
        if let Some(shape) = &topic.0.shape {
            self.shapes.add_to(shape, |subscriptions| *subscriptions += 1);
        }
        Membership { bus: self.clone(), topic: topic.clone(), seat }
    }

    /// Gives whether anyone is subscribed to `topic`. If not, the message is never made.
    #[inline(always)]
    pub fn deliver(&self, topic: &Topic, make: impl Fn() -> Message + Copy, unstamped: bool) -> bool {
        let by_pattern = !self.shapes.is_empty() && self.deliver_by_pattern(topic, make, unstamped);
        by_pattern | self.deliver_to(&topic.0.text, topic.0.hash, make, unstamped)
    }

    /// To no wildcard.
    pub fn deliver_exactly(&self, subject: &str, make: impl Fn() -> Message + Copy) {
        self.deliver_to(subject, hash_of(subject), make, true);
    }

    #[cold]
    fn deliver_by_pattern(&self, topic: &Topic, make: impl Fn() -> Message + Copy, unstamped: bool) -> bool {
        let shapes = self.shapes.map.read();
        let patterns = shapes.iter().filter_map(|(shape, _)| shape.pattern_for(&topic.0.text));
        patterns.filter(|pattern| self.deliver_to(pattern, hash_of(pattern), make, unstamped)).count() > 0
    }

    #[inline(always)]
    fn deliver_to(&self, key: &str, hash: u64, make: impl Fn() -> Message, unstamped: bool) -> bool {
        let shard = self.shard(hash);
        if shard.is_empty() {
            return false;
        }
        let topics = shard.map.read();
        topics.find(hash, |(known, _)| **known == *key).map(|(_, audience)| audience.deliver(make, unstamped)).is_some()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Route { text, hash, shape, .. } = &*self.topic.0;
        self.bus.shard(*hash).take_from(text, |audience| audience.leave(self.seat));
        if let Some(shape) = shape {
            self.bus.shapes.take_from(shape, |subscriptions| {
                *subscriptions -= 1;
                *subscriptions == 0
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_matching_subscriber_gets_one_copy_and_leaving_frees_all(
            patterns in prop::collection::vec(r"([ab*]\.){0,3}[ab*>]", 1..12),
            published in r"([ab]\.){0,3}[ab]",
        ) {
            let bus = Arc::new(Bus::default());
            let inboxes: Vec<_> = patterns.iter().map(|_| Inbox::standalone()).collect();
            let join = |(pattern, inbox): (&String, _)| bus.join(&Topic::new(pattern), None, inbox);
            let memberships: Vec<_> = patterns.iter().zip(&inboxes).map(join).collect();
            bus.deliver(&Topic::new(&published), Message::default, true);
            for (pattern, inbox) in patterns.iter().zip(&inboxes) {
                prop_assert_eq!(inbox.depth(), usize::from(subject::matches(pattern, &published)));
            }
            drop(memberships);
            prop_assert!(bus.shards.iter().all(|shard| shard.map.read().is_empty()) && bus.shapes.map.read().is_empty());
        }
    }
}
