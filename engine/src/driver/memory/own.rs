//! One VU's subscriptions to its own stamped messages.
//!
//! Those skip the bus, so that N VUs making round trips on one subject neither meet at a lock nor cause N² deliveries.

use std::num::NonZeroU64;

use super::bus::Topic;
use crate::message::Inbox;

#[derive(Debug, Default)]
pub struct OwnRoutes {
    /// In the order of their keys, which puts the patterns first.
    routes: Vec<Route>,
    made: u32,
    /// The last route to end keeps its place, as a step is likely to subscribe in just the same way again.
    ended: Option<RouteKey>,
}

#[derive(Debug)]
struct Route {
    key: RouteKey,
    pattern: Topic,
    inbox: Inbox,
}

/// Its topic's [key](Topic::key) in the high half, and a number of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteKey(NonZeroU64);

impl RouteKey {
    fn new(topic_key: u32, number: u32) -> Self {
        Self(NonZeroU64::MIN.saturating_add(u64::from(topic_key) << 32 | u64::from(number)))
    }
}

impl OwnRoutes {
    #[inline(always)]
    pub fn add(&mut self, pattern: &Topic, inbox: &Inbox) -> RouteKey {
        let is_same = |route: &Route| route.inbox == *inbox && route.pattern.is(pattern);
        let revived = self.ended.filter(|key| is_same(&self.routes[self.place(*key)]));
        revived.inspect(|_| self.ended = None).unwrap_or_else(|| self.insert(pattern, inbox))
    }

    fn insert(&mut self, pattern: &Topic, inbox: &Inbox) -> RouteKey {
        self.made = self.made.wrapping_add(1);
        let key = RouteKey::new(pattern.key(), self.made);
        self.routes.reserve_exact(usize::from(self.routes.is_empty()));
        self.routes.insert(self.place(key), Route { key, pattern: pattern.clone(), inbox: inbox.clone() });
        key
    }

    #[inline(always)]
    pub fn remove(&mut self, key: RouteKey) {
        if let Some(earlier) = self.ended.replace(key) {
            self.routes.remove(self.place(earlier));
        }
    }

    /// Visits the inboxes that want `topic`.
    #[inline(always)]
    pub fn visit(&self, topic: &Topic, mut visit: impl FnMut(&Inbox)) {
        let (first, last) = (RouteKey::new(topic.key(), 0), RouteKey::new(topic.key(), u32::MAX));
        let mut next = 0;
        while let Some(route) = self.routes.get(next).filter(|route| route.key <= last) {
            if route.key < first && route.pattern.key() != Topic::PATTERN {
                next = self.place(first);
                continue;
            }
            if Some(route.key) != self.ended && route.pattern.matches(topic) {
                visit(&route.inbox);
            }
            next += 1;
        }
    }

    #[inline(always)]
    fn place(&self, key: RouteKey) -> usize {
        self.routes.partition_point(|route| route.key < key)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::subject;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn finds_each_route_that_matches_and_has_not_ended(
            routes in prop::collection::vec((r"([ab*]\.)?[ab*>]", any::<bool>()), 0..12),
            published in r"([ab]\.)?[ab]",
        ) {
            let (mut own, inboxes) = (OwnRoutes::default(), Vec::from_iter(routes.iter().map(|_| Inbox::standalone())));
            for ((pattern, ends), inbox) in routes.iter().zip(&inboxes) {
                let key = own.add(&Topic::new(pattern), inbox);
                if *ends {
                    own.remove(key);
                    let again = own.add(&Topic::new(pattern), inbox);
                    own.remove(again);
                }
            }
            for ((pattern, ends), inbox) in routes.iter().zip(&inboxes) {
                let mut visits = 0;
                own.visit(&Topic::new(&published), |visited| visits += usize::from(visited == inbox));
                prop_assert_eq!(visits, usize::from(!ends && subject::matches(pattern, &published)));
            }
        }
    }
}
