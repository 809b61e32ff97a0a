//! What one VU keeps between its exchanges.

use std::mem;
use std::pin::pin;
use std::rc::Rc;

use super::Topic;
use super::clerk::Clerk;
use super::dialer::PATIENCE;
use super::link::{Keeper, Link, Subscription};
use super::local::Local;
use super::member::{Desk, Enrolment, Member};
use super::outbox::Outbox;
use super::sorter::Pigeonhole;
use crate::action::Vu;
use crate::action::alarm::{Deadline, Wait};
use crate::driver::{Connection, Driver};
use crate::message::Inbox;
use crate::model::Failure;

pub struct Held<D: Driver> {
    /// When the subject varies, `None` except in an exchange that has subscribed early.
    pub topic: Option<Topic<D>>,
    pub inbox: Option<Inbox>,
    pub subscribed: Subscribed<D>,
    pub access: Access<D>,
    pub extra: Extra<D>,
}

/// What only some shapes of step need, kept out of line so that the others' VUs stay small.
pub enum Extra<D: Driver> {
    None,
    Outbox(Box<Outbox<D>>),
    Clerk(Box<Clerk>),
    Member(Box<Enrolment>),
    /// A member that replies, on a broker.
    Replier(Box<(Enrolment, Outbox<D>)>),
    /// With the subject that its replies come on.
    Requester(Box<(Topic<D>, Desk)>),
    /// For simulated work outside a flow.
    Desk(Box<Desk>),
}

impl<D: Driver> Extra<D> {
    #[inline]
    pub fn desk(&self) -> Option<&Desk> {
        match self {
            Self::Member(enrolment) => Some(&enrolment.member.desk),
            Self::Replier(replier) => Some(&replier.0.member.desk),
            Self::Requester(requester) => Some(&requester.1),
            Self::Desk(desk) => Some(desk),
            Self::None | Self::Outbox(_) | Self::Clerk(_) => None,
        }
    }

    pub fn member(&self) -> Option<&Rc<Member>> {
        match self {
            Self::Member(enrolment) => Some(&enrolment.member),
            Self::Replier(replier) => Some(&replier.0.member),
            _ => None,
        }
    }

    pub fn outbox(&mut self) -> Option<&mut Outbox<D>> {
        match self {
            Self::Outbox(outbox) => Some(outbox),
            Self::Replier(replier) => Some(&mut replier.1),
            _ => None,
        }
    }

    #[inline]
    pub fn reply_inbox(&self) -> Option<&Topic<D>> {
        if let Self::Requester(requester) = self { Some(&requester.0) } else { None }
    }
}

pub enum Access<D: Driver> {
    /// Each exchange dials, though the first may find its connection open.
    Dial(Option<Rc<D::Connection>>),
    /// In process, where a connection is never lost.
    Direct(Rc<D::Connection>),
    Link(Rc<Link<D>>),
}

pub enum Subscribed<D: Driver> {
    No,
    /// It may be made early: before the load, or before an earlier step sends what it is to hear.
    ForOneExchange(Subscription<D>),
    /// It was to be made early.
    Failed(Failure),
    Directly(Subscription<D>),
    OnLink(Keeper<D>),
    Sorted(Pigeonhole<D>),
    /// It was kept, and the VU is only finishing what it holds.
    Left,
}

impl<D: Driver> Access<D> {
    #[inline]
    pub fn link(&self) -> Option<&Link<D>> {
        if let Self::Link(link) = self { Some(link) } else { None }
    }
}

impl<D: Driver> Subscribed<D> {
    /// How many messages went to the other VUs that share it, since this was last asked.
    #[inline]
    pub fn take_passed_over(&self) -> u64 {
        if let (Self::Sorted(pigeonhole), false) = (self, D::IN_PROCESS) { pigeonhole.take_passed_over() } else { 0 }
    }

    #[inline]
    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Directly(_) | Self::OnLink(_) | Self::Sorted(_) | Self::Left)
    }
}

impl<D: Driver> Default for Held<D> {
    fn default() -> Self {
        Self { topic: None, inbox: None, subscribed: Subscribed::No, access: Access::Dial(None), extra: Extra::None }
    }
}

impl<D: Driver> Held<D> {
    /// Whether its next exchange needs neither a connection nor a subscription made.
    #[inline]
    pub fn is_listening(&self) -> bool {
        !matches!(self.subscribed, Subscribed::No) && !matches!(self.access, Access::Dial(_))
    }

    /// Forgets a subscription that was for one exchange.
    #[inline(always)]
    pub fn end_exchange(&mut self, local: &Local<D>) {
        let (Some(inbox), Subscribed::ForOneExchange(_) | Subscribed::Failed(_)) = (&self.inbox, &self.subscribed)
        else {
            return;
        };
        // Dropping it as a whole would be a call.
        if let Subscribed::ForOneExchange(subscription) = mem::replace(&mut self.subscribed, Subscribed::No) {
            drop(subscription);
        }
        if !inbox.is_blank() {
            local.clear(inbox);
        }
        self.topic.take_if(|_| !local.plan.subject_is_fixed());
    }

    /// Ends a kept subscription, with everything that the broker had sent for it in the inbox.
    pub async fn leave(&mut self, vu: &mut Vu) {
        let subscribed = if self.subscribed.is_kept() { Subscribed::Left } else { Subscribed::No };
        let leaving = async {
            match (mem::replace(&mut self.subscribed, subscribed), &self.access) {
                (Subscribed::OnLink(keeper), _) => keeper.leave().await,
                (
                    Subscribed::Directly(subscription) | Subscribed::ForOneExchange(subscription),
                    Access::Direct(connection),
                ) => {
                    drop(connection.leave(subscription).await);
                }
                _ => {}
            }
        };
        vu.alarm.guard(Deadline::new(Wait::Confirm, PATIENCE), pin!(leaving)).await.ok();
    }
}

impl<D: Driver> Local<D> {
    #[cold]
    fn clear(&self, inbox: &Inbox) {
        inbox.with(|queue| {
            self.listener.meters.count_dropped(queue, &self.dialer.worker.recorder);
            queue.clear();
        });
    }
}
