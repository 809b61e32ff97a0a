//! One VU's subscriptions to its own stamped messages.
//!
//! Those skip the bus, so that N VUs making round trips on one subject neither meet at a lock nor cause N² deliveries.

use std::rc::Rc;

use super::bus::Topic;
use crate::message::Inbox;

#[derive(Debug, Default)]
pub struct OwnRoutes {
    /// In the order of their patterns' [keys](Topic::key), which puts the wildcards first. One that has ended stays
    /// until its room is needed.
    routes: Vec<(u32, Rc<OwnRoute>)>,
    /// Its step is likely to subscribe in just the same way again.
    newest: usize,
}

/// It ends when its subscriber drops it.
#[derive(Debug)]
pub struct OwnRoute {
    pattern: Topic,
    inbox: Inbox,
}

#[inline(always)]
fn has_ended(route: &Rc<OwnRoute>) -> bool {
    Rc::strong_count(route) == 1
}

impl OwnRoutes {
    #[inline(always)]
    pub fn add(&mut self, pattern: &Topic, inbox: &Inbox) -> Rc<OwnRoute> {
        match self.routes.get(self.newest) {
            Some((_, route)) if route.inbox == *inbox && route.pattern.is(pattern) => route.clone(),
            _ => self.insert(pattern, inbox),
        }
    }

    #[cold]
    fn insert(&mut self, pattern: &Topic, inbox: &Inbox) -> Rc<OwnRoute> {
        if self.routes.len() == self.routes.capacity() {
            self.routes.retain(|(_, route)| !has_ended(route));
            self.routes.reserve_exact(self.routes.len().max(1));
        }
        let route = Rc::new(OwnRoute { pattern: pattern.clone(), inbox: inbox.clone() });
        self.newest = self.routes.partition_point(|(key, _)| *key <= pattern.key());
        self.routes.insert(self.newest, (pattern.key(), route.clone()));
        route
    }

    /// Visits the inboxes that want `topic`.
    #[inline(always)]
    pub fn visit(&self, topic: &Topic, mut visit: impl FnMut(&Inbox)) {
        let (routes, wanted, mut next) = (&*self.routes, topic.key(), 0);
        while let Some((key, route)) = routes.get(next).filter(|(key, _)| *key <= wanted) {
            if *key != wanted && *key != Topic::PATTERN {
                next = routes.partition_point(|(key, _)| *key < wanted);
                continue;
            }
            if !has_ended(route) && route.pattern.matches(topic) {
                visit(&route.inbox);
            }
            next += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::subject;

    #[test]
    fn routes_that_have_ended_do_not_pile_up() {
        let (mut own, inbox) = (OwnRoutes::default(), Inbox::standalone());
        let _kept = [1, 2, 3].map(|number| own.add(&Topic::new(&format!("kept.{number}")), &inbox));
        (0..1000).for_each(|number| drop(own.add(&Topic::new(&number.to_string()), &inbox)));
        assert!(own.routes.capacity() <= 6);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn finds_each_route_that_matches_and_has_not_ended(
            routes in prop::collection::vec((r"([ab*]\.)?[ab*>]", 0..3, any::<bool>()), 0..12),
            published in r"([ab]\.)?[ab]",
        ) {
            let (mut own, inboxes) = (OwnRoutes::default(), Vec::from_iter(routes.iter().map(|_| Inbox::standalone())));
            let mut held = Vec::new();
            for ((pattern, earlier_exchanges, ends), inbox) in routes.iter().zip(&inboxes) {
                (0..*earlier_exchanges).for_each(|_| drop(own.add(&Topic::new(pattern), inbox)));
                held.push((own.add(&Topic::new(pattern), inbox), *ends));
            }
            held.retain(|(_, ends)| !ends);
            for ((pattern, _, ends), inbox) in routes.iter().zip(&inboxes) {
                let mut visits = 0;
                own.visit(&Topic::new(&published), |visited| visits += usize::from(visited == inbox));
                prop_assert_eq!(visits, usize::from(!ends && subject::matches(pattern, &published)));
            }
        }
    }
}
