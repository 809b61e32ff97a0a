//! One VU's subscriptions to its own stamped messages.
//!
//! Those skip the bus, so that N VUs making round trips on one subject neither meet at a lock nor cause N² deliveries.

use std::num::NonZeroU32;

use super::bus::Topic;
use crate::message::Inbox;

#[derive(Debug, Default)]
pub struct OwnRoutes {
    /// In the order of their keys, which puts the patterns first.
    routes: Vec<Route>,
    made: u32,
    /// Where the last route to end is. It stays, as a step is likely to subscribe in just the same way again.
    ended: Option<u32>,
}

#[derive(Debug)]
struct Route {
    key: RouteKey,
    pattern: Topic,
    inbox: Inbox,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteKey {
    /// Its topic's [key](Topic::key).
    topic: u32,
    number: NonZeroU32,
}

impl OwnRoutes {
    #[inline(always)]
    pub fn add(&mut self, pattern: &Topic, inbox: &Inbox) -> RouteKey {
        match self.ended.map(|place| &self.routes[place as usize]) {
            Some(route) if route.inbox == *inbox && route.pattern.is(pattern) => {
                self.ended = None;
                route.key
            }
            _ => self.insert(pattern, inbox),
        }
    }

    fn insert(&mut self, pattern: &Topic, inbox: &Inbox) -> RouteKey {
        self.forget_ended();
        self.made = self.made.wrapping_add(1);
        let key = RouteKey { topic: pattern.key(), number: NonZeroU32::MIN.saturating_add(self.made) };
        self.routes.reserve_exact(usize::from(self.routes.is_empty()));
        self.routes.insert(self.place(key), Route { key, pattern: pattern.clone(), inbox: inbox.clone() });
        key
    }

    #[inline(always)]
    pub fn remove(&mut self, key: RouteKey) {
        self.forget_ended();
        self.ended = Some(self.place(key) as u32);
    }

    #[inline(always)]
    fn forget_ended(&mut self) {
        if let Some(place) = self.ended.take() {
            self.routes.remove(place as usize);
        }
    }

    /// Visits the inboxes that want `topic`.
    #[inline(always)]
    pub fn visit(&self, topic: &Topic, mut visit: impl FnMut(&Inbox)) {
        let (routes, wanted, mut next) = (&*self.routes, topic.key(), 0);
        while let Some(route) = routes.get(next).filter(|route| route.key.topic <= wanted) {
            if route.key.topic != wanted && route.key.topic != Topic::PATTERN {
                next = routes.partition_point(|route| route.key.topic < wanted);
                continue;
            }
            if self.ended != Some(next as u32) && route.pattern.matches(topic) {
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
            routes in prop::collection::vec((r"([ab*]\.)?[ab*>]", 0..3, any::<bool>()), 0..12),
            published in r"([ab]\.)?[ab]",
        ) {
            let (mut own, inboxes) = (OwnRoutes::default(), Vec::from_iter(routes.iter().map(|_| Inbox::standalone())));
            let mut ending = Vec::new();
            for ((pattern, earlier_exchanges, ends), inbox) in routes.iter().zip(&inboxes) {
                for _ in 0..*earlier_exchanges {
                    let key = own.add(&Topic::new(pattern), inbox);
                    own.remove(key);
                }
                let key = own.add(&Topic::new(pattern), inbox);
                ending.extend(ends.then_some(key));
            }
            ending.into_iter().for_each(|key| own.remove(key));
            for ((pattern, _, ends), inbox) in routes.iter().zip(&inboxes) {
                let mut visits = 0;
                own.visit(&Topic::new(&published), |visited| visits += usize::from(visited == inbox));
                prop_assert_eq!(visits, usize::from(!ends && subject::matches(pattern, &published)));
            }
        }
    }
}
