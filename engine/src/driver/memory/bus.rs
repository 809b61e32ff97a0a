//! Routes a message to the inboxes whose subject or wildcard matches it, from any thread.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use foldhash::fast::FixedState;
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
    hash: u32,
    shape: Option<Shape>,
}

/// Where a pattern has its wildcards. Of all the patterns of one shape only one can match a subject, so a publish
/// costs a lookup for each shape in use rather than a comparison for each subscriber.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Shape(Box<[Option<&'static str>]>);

impl Topic {
    pub const PATTERN: u32 = 0;

    pub fn new(text: &str) -> Self {
        let wildcard = |token| ["*", ">"].into_iter().find(|wildcard| *wildcard == token);
        let shape = subject::has_wildcard(text).then(|| Shape(text.split('.').map(wildcard).collect()));
        Self(Rc::new(Route { text: text.into(), hash: hash_of(text), shape }))
    }

    /// Equal for equal subjects, and for all patterns.
    #[inline]
    pub fn key(&self) -> u32 {
        if self.0.shape.is_some() { Self::PATTERN } else { self.0.hash }
    }

    #[inline]
    pub fn matches(&self, topic: &Self) -> bool {
        match self.0.shape {
            Some(_) => subject::matches(&self.0.text, &topic.0.text),
            None => self.is(topic),
        }
    }

    #[inline]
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

/// Never [`Topic::PATTERN`].
fn hash_of(text: &str) -> u32 {
    FixedState::default().hash_one(text) as u32 | 1 << 31
}

#[derive(Debug, Default)]
pub struct Bus {
    shards: [Watched<HashMap<Arc<str>, Audience>>; SHARDS],
    /// With how many subscriptions have each.
    shapes: Watched<HashMap<Shape, usize>>,
}

/// A map that can be seen to be empty without taking its lock.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Watched<M> {
    len: AtomicUsize,
    map: RwLock<M>,
}

impl<K, V> Watched<HashMap<K, V>> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.len.load(Ordering::Acquire) == 0
    }

    fn change<T>(&self, change: impl FnOnce(&mut HashMap<K, V>) -> T) -> T {
        let mut map = self.map.write();
        let outcome = change(&mut map);
        self.len.store(map.len(), Ordering::Release);
        outcome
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
    #[inline]
    fn shard(&self, hash: u32) -> &Watched<HashMap<Arc<str>, Audience>> {
        &self.shards[hash as usize % SHARDS]
    }

    pub fn join(self: &Arc<Self>, topic: &Topic, group: Option<&str>, inbox: &Inbox) -> Membership {
        let seat = self
            .shard(topic.0.hash)
            .change(|topics| topics.entry(topic.0.text.clone()).or_default().join(group, inbox));
        if let Some(shape) = &topic.0.shape {
            self.shapes.change(|shapes| *shapes.entry(shape.clone()).or_default() += 1);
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

    fn deliver_by_pattern(&self, topic: &Topic, make: impl Fn() -> Message + Copy, unstamped: bool) -> bool {
        let shapes = self.shapes.map.read();
        let patterns = shapes.keys().filter_map(|shape| shape.pattern_for(&topic.0.text));
        patterns.filter(|pattern| self.deliver_to(pattern, hash_of(pattern), make, unstamped)).count() > 0
    }

    #[inline(always)]
    fn deliver_to(&self, key: &str, hash: u32, make: impl Fn() -> Message, unstamped: bool) -> bool {
        let shard = self.shard(hash);
        !shard.is_empty() && shard.map.read().get(key).map(|audience| audience.deliver(make, unstamped)).is_some()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.bus.shard(self.topic.0.hash).change(|topics| {
            if topics.get_mut(&self.topic.0.text).is_some_and(|audience| audience.leave(self.seat)) {
                topics.remove(&self.topic.0.text);
            }
        });
        if let Some(shape) = &self.topic.0.shape {
            self.bus.shapes.change(|shapes| {
                shapes.entry(shape.clone()).and_modify(|subscriptions| *subscriptions -= 1);
                shapes.retain(|_, subscriptions| *subscriptions > 0);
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
