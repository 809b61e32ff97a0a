//! The in-process bus. It behaves as core NATS does, so that comparing the two isolates the broker's cost.

mod audience;
mod bus;
mod own;

use std::cell::RefCell;
use std::future::{poll_fn, ready};
use std::hint::cold_path;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use bus::{Bus, Membership, Topic};
use own::{OwnRoute, OwnRoutes};

use super::{
    Ack, Bytes, Connection, Driver, Failure, Feature, Inbox, Lifetime, Message, Outgoing, Payload, Problem, Settings,
    Support, Usage,
};
use crate::message::{Stamp, reply, subject};

const INBOX: &str = "_INBOX.";

#[derive(Debug, Default)]
pub struct Memory(Arc<Bus>);

impl Driver for Memory {
    const NAME: &str = "memory";
    const IN_PROCESS: bool = true;
    const WILDCARDS: &[char] = &['*', '>'];

    type Subject = Topic;
    type Connection = Port;

    fn new(_: Settings<'_>) -> Result<Self, Problem> {
        Ok(Self::default())
    }

    fn label(&self) -> &str {
        Self::NAME
    }

    /// It takes headers so that one file serves every driver. Nothing could read them.
    fn supports(&self, feature: Feature) -> Support {
        matches!(feature, Feature::Headers | Feature::Requests | Feature::Groups).into()
    }

    fn reply_inbox(&self) -> Option<Topic> {
        Some(Topic::new(&format!("{INBOX}{:016x}", fastrand::u64(..))))
    }

    fn subject(&self, text: &str, usage: Usage) -> Result<Topic, String> {
        subject::check(text, usage == Usage::Subscribe).map(|()| Topic::new(text))
    }

    fn matches(pattern: &str, subject: &str) -> bool {
        subject::matches(pattern, subject)
    }

    async fn connect(&self, _: Lifetime) -> Result<Port, Failure> {
        Ok(Port { bus: self.0.clone(), own: RefCell::default() })
    }
}

/// One VU's access to the bus.
#[derive(Debug)]
pub struct Port {
    bus: Arc<Bus>,
    own: RefCell<OwnRoutes>,
}

#[derive(Debug)]
pub struct Subscription {
    _own: Option<Rc<OwnRoute>>,
    _on_bus: Option<Box<Membership>>,
}

impl Connection for Port {
    type Subject = Topic;
    type Subscription = Subscription;

    #[inline(always)]
    fn subscribe(
        &self,
        topic: &Topic,
        group: Option<&str>,
        inbox: &Inbox,
    ) -> impl Future<Output = Result<Subscription, Failure>> {
        let Self { bus, own } = self;
        let own = if inbox.owner().is_some() { Some(own.borrow_mut().add(topic, inbox)) } else { None };
        let on_bus = (own.is_none() || inbox.expects_unstamped()).then(|| Box::new(bus.join(topic, group, inbox)));
        ready(Ok(Subscription { _own: own, _on_bus: on_bus }))
    }

    #[inline(always)]
    fn publish(&self, topic: &Topic, outgoing: Outgoing<'_>) -> impl Future<Output = Result<Option<Ack>, Failure>> {
        let (Self { bus, own }, Outgoing { payload, stamp, at, envelope, .. }) = (self, outgoing);
        let stamp = stamp.copied();
        let message = move || Message::new(payload.to_bytes(), stamp, at);
        if let Some(reply_to) = envelope.and_then(|envelope| envelope.reply_to.as_ref()) {
            cold_path();
            let is_heard = bus.deliver(topic, move || message().replying_to(reply_to.clone()), stamp.is_none());
            if let (false, Some((inbox, request))) = (is_heard, reply::split(reply_to)) {
                bus.deliver_exactly(inbox, move || Message::no_responders(request, at));
            }
        } else if let Some((inbox, request)) =
            (envelope.is_some() || stamp.is_none()).then(|| answered_by(topic)).flatten()
        {
            cold_path();
            bus.deliver_exactly(inbox, move || Message::new(payload.to_bytes(), Some(request), at));
        } else if let Some(stamp) = stamp {
            let stamped = move |payload| Message::new(payload, Some(stamp), at);
            bus.deliver(topic, move || stamped(payload.to_bytes()), false);
            own.borrow().visit(
                topic,
                // Bytes that may come of either arm would go by way of the stack, and reading them back stalls.
                #[inline(always)]
                |inbox| match payload {
                    Payload::Lasting(bytes) => inbox.push_own(stamped(Bytes::from_static(bytes))),
                    _ => inbox.push_own(stamped(payload.to_bytes())),
                },
            );
        } else {
            bus.deliver(topic, message, true);
        }
        // Unlike `ready`, it leaves nothing to be dropped.
        poll_fn(|_| Poll::Ready(Ok(None)))
    }

    async fn confirm(&self, _: Option<(&Topic, Usage)>) -> Result<(), Failure> {
        Ok(())
    }

    async fn lost(&self) -> Failure {
        std::future::pending().await
    }
}

/// The inbox and the request, if `topic` is that of a reply.
fn answered_by(topic: &Topic) -> Option<(&str, Stamp)> {
    Some(topic.as_ref()).filter(|subject| subject.starts_with(INBOX)).and_then(reply::split)
}
