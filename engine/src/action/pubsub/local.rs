//! The step as one thread holds it, and what each VU opens before its first exchange.

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Mutex;

use super::clerk::Clerk;
use super::collect::Listener;
use super::dialer::Dialer;
use super::held::{Access, Extra, Held, Subscribed};
use super::line::Line;
use super::link::{Link, Membership};
use super::member::{Desk, Enrolment, Member};
use super::messages::Messages;
use super::outbox::Outbox;
use super::puller::Pull;
use super::queue::Gauge;
use super::settings::{Flush, Scope};
use super::sorter::Sorter;
use super::{PubSub, Topic};
use crate::action::alarm::Wait;
use crate::action::{Halt, Locals, Vu};
use crate::driver::{Connection, Driver, Lifetime, Usage};
use crate::message::{Inbox, Time};
use crate::model::Failure;
use crate::template::Wanted;

/// For a member that has nothing to do but take messages.
const USUAL_BATCH: usize = 256;
const TOO_LATE: &str = "it subscribes only after the step whose output is in `subject`, and misses what came sooner";

pub struct Local<D: Driver> {
    pub plan: Arc<PubSub<D>>,
    pub dialer: Rc<Dialer<D>>,
    pub messages: Option<Messages>,
    pub reply: Option<Messages>,
    pub listener: Listener,
    pub batch_len: u64,
    pub wants_fields: bool,
    constant_topic: Option<Topic<D>>,
    group: Option<Rc<Membership>>,
    sorter: Mutex<Weak<Sorter<D>>>,
}

impl<D: Driver> Local<D> {
    pub fn new(plan: Arc<PubSub<D>>, dialer: Rc<Dialer<D>>, wanted: Wanted) -> Self {
        let (settings, census) = (&plan.settings, plan.census.clone());
        Self {
            messages: settings.messages().map(|messages| Messages { census: census.clone(), ..messages }),
            reply: settings.reply().map(|reply| Messages::new(std::slice::from_ref(reply))),
            listener: Listener {
                meters: plan.meters,
                census,
                wait: if settings.is_owed_messages() { Wait::Work } else { Wait::Listen },
                keeps_messages: wanted.messages,
                echo: (!D::IN_PROCESS && !D::ACKS && settings.expects_echo()).then(|| settings.batch_len() - 1),
                replies: settings.reply().is_some(),
                needs_stamps: settings.needs_stamps(),
                times_arrivals: settings.awaits_effects(),
                blind_spot: (settings.publish.is_none() && settings.subject.steps_read() > 0)
                    .then_some(TOO_LATE)
                    .or(plan.broker.driver.blind_spot()),
            },
            constant_topic: settings.subject.constant().and_then(|text| plan.topic(&text).ok()),
            group: settings
                .subscribe
                .iter()
                .find_map(|it| it.group.as_ref())
                .map(|group| Rc::new(Membership { name: group.name_on_broker.as_str().into(), pull: None })),
            sorter: Mutex::default(),
            batch_len: settings.batch_len(),
            wants_fields: wanted.fields,
            plan,
            dialer,
        }
    }

    /// Even when it fails, `held` is fit for use: a link that is down redials.
    pub async fn prepare(&self, held: &mut Held<D>, vu: &mut Vu, locals: &mut Locals) -> Result<(), Halt> {
        let (plan, settings) = (&self.plan, &self.plan.settings);
        // A subject that cannot be rendered is left to fail each exchange, with the reason.
        let own_topic = || plan.subject_is_fixed().then(|| plan.render_topic(&mut vu.context).ok())?;
        held.topic = self.constant_topic.clone().or_else(own_topic);
        held.inbox = settings.subscribe.as_ref().map(|subscribe| {
            let owner = (subscribe.from_self && !settings.is_request()).then_some(vu.context.sender);
            Inbox::new(owner, plan.broker.has_unstamped.load(Relaxed), vu.worker.inboxes.clone())
        });
        held.access = self.access(locals).await?;
        held.extra = self.extra(held, vu);
        let is_consumer = vu.step == 0 && settings.publish.is_none();
        match (held.extra.reply_inbox().or(held.topic.as_ref()), &held.inbox, &mut held.access) {
            (Some(topic), Some(inbox), Access::Link(link)) if self.shares_subscription() => {
                let (sorter, established) = Box::pin(self.share_subscription(link, topic)).await;
                held.subscribed = Subscribed::Sorted(sorter.pigeonhole(vu.context.sender.vu, inbox.clone()));
                established?;
            }
            (Some(topic), Some(inbox), Access::Link(link)) => {
                let keeper = link.keep(
                    topic.clone(),
                    Box::pin(self.membership(topic, held.extra.member(), vu)).await,
                    inbox.clone(),
                );
                let established = keeper.establish(topic).await;
                held.subscribed = Subscribed::OnLink(keeper);
                established?;
            }
            (_, _, Access::Link(link)) => drop(link.connection()?),
            (Some(topic), Some(inbox), Access::Direct(connection)) if settings.keeps_subscription() => {
                held.subscribed = Subscribed::Directly(
                    connection.subscribe(topic, self.group.as_ref().map(|it| &*it.name), inbox).await?,
                );
            }
            (Some(_), Some(_), _) if is_consumer => {
                let _turn = self.dialer.turn().await;
                Box::pin(self.subscribe_early(held, vu)).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The first member of a pull queue, on whichever thread, starts the gauge for all.
    async fn membership(&self, topic: &Topic<D>, member: Option<&Rc<Member>>, vu: &Vu) -> Option<Rc<Membership>> {
        let (subscribe, name) = (self.plan.settings.subscribe.as_ref()?, self.group.as_ref()?.name.clone());
        let Some(group) = subscribe.group.as_ref().filter(|group| group.pulls) else { return self.group.clone() };
        let mut is_new = false;
        let queue = self
            .plan
            .queues
            .lock()
            .entry(topic.as_ref().to_owned())
            .or_insert_with(|| {
                is_new = true;
                Arc::default()
            })
            .clone();
        if let Some(flow) = self.plan.meters.flow.filter(|_| is_new) {
            let (queue, dialer, topic, name) = (queue.clone(), self.dialer.clone(), topic.clone(), name.clone());
            vu.worker.spawn(async move {
                Gauge::start(queue, flow.pending, dialer.shared_link(Usage::Subscribe).await, topic, name)
            });
        }
        let has_work = subscribe.work.is_some();
        let batch = group.batch.unwrap_or(if has_work || vu.context.outputs.len() > 1 { 1 } else { USUAL_BATCH });
        let pull = Pull { queue, batch, member: member.cloned(), has_work, worker: vu.worker.clone() };
        Some(Rc::new(Membership { name, pull: Some(pull) }))
    }

    fn extra(&self, held: &Held<D>, vu: &Vu) -> Extra<D> {
        let PubSub { settings, meters, .. } = &*self.plan;
        let pipelines = settings.publish.as_ref().is_some_and(|publish| publish.flush == Flush::None);
        // A verdict that comes late is of no use to a check or an output.
        let can_wait = settings.subscribe.is_none() && !self.wants_fields;
        if let Some(inbox) = settings.is_request().then(|| self.plan.broker.driver.reply_inbox()).flatten() {
            return Extra::Requester(Box::new((inbox, Desk::default())));
        }
        match (meters.flow, &held.inbox, &held.access) {
            (Some(flow), Some(inbox), _) => match Enrolment::new(flow, vu.context.vu, inbox.clone(), &vu.worker) {
                enrolment if self.reply.is_some() && !D::IN_PROCESS => {
                    Extra::Replier(Box::new((enrolment, Outbox::for_replies())))
                }
                enrolment => Extra::Member(Box::new(enrolment)),
            },
            (.., Access::Link(link)) if D::ACKS && pipelines && can_wait => {
                Extra::Clerk(Box::new(Clerk::new(link.clone(), *meters, vu)))
            }
            _ if settings.subscribe.as_ref().is_some_and(|subscribe| subscribe.work.is_some()) => {
                Extra::Desk(Box::default())
            }
            (.., Access::Link(_))
                if pipelines && !D::ACKS && self.listener.echo.is_none() && (can_wait || held.topic.is_some()) =>
            {
                Extra::Outbox(Box::new(Outbox::new(held.topic.is_some())))
            }
            _ => Extra::None,
        }
    }

    /// The steps of one VU share its connection to a broker.
    async fn access(&self, locals: &mut Locals) -> Result<Access<D>, Failure> {
        let PubSub { number, broker, settings, .. } = &*self.plan;
        Ok(match settings.scope {
            _ if D::IN_PROCESS => Access::Direct(match locals.get(*number) {
                Some(connection) => connection,
                None => locals.insert(*number, broker.driver.connect(Lifetime::Kept).await?),
            }),
            Scope::Exchange => Access::Dial(None),
            Scope::Vu if !self.shares_subscription() => Access::Link(match locals.get(*number) {
                Some(link) => link,
                None => locals.insert(*number, Box::pin(Link::open(self.dialer.clone())).await),
            }),
            Scope::Vu | Scope::Shared => Access::Link(Box::pin(self.dialer.shared_link(settings.usage())).await),
        })
    }

    /// Subscribes for the next exchange, and returns once any publish would reach it.
    pub async fn subscribe_early(&self, held: &mut Held<D>, vu: &mut Vu) -> Result<(), Halt> {
        let topic = match held.topic.clone() {
            Some(fixed) => fixed,
            None => self.plan.render_topic(&mut vu.context)?,
        };
        let Some(inbox) = &held.inbox else { return Ok(()) };
        let connection = match &held.access {
            Access::Direct(connection) => connection.clone(),
            Access::Link(link) => link.connection()?,
            Access::Dial(_) => Box::pin(self.dialer.dial_for_exchange(&mut vu.alarm)).await?,
        };
        let (mark, line) =
            (connection.mark(), Line { connection: &connection, link: held.access.link(), dialer: &self.dialer });
        let subscription = line.subscribe(&topic, inbox, vu).await?;
        if !D::IN_PROCESS {
            line.barrier(&topic, Usage::Subscribe, Time::now(), vu).await?;
            line.connection.refusal(&topic, Usage::Subscribe, mark).map_or(Ok(()), Err)?;
        }
        if let Access::Dial(opened) = &mut held.access {
            *opened = Some(connection);
        }
        (held.topic, held.subscribed) = (Some(topic), Subscribed::ForOneExchange(subscription));
        Ok(())
    }

    async fn share_subscription(&self, link: &Link<D>, topic: &Topic<D>) -> (Rc<Sorter<D>>, Result<(), Failure>) {
        let mut shared = self.sorter.lock().await;
        if let Some(sorter) = shared.upgrade() {
            return (sorter, Ok(()));
        }
        let (sorter, established) = Sorter::open(link, topic, self.plan.meters).await;
        *shared = Rc::downgrade(&sorter);
        (sorter, established)
    }

    fn shares_subscription(&self) -> bool {
        self.listener.times_arrivals && self.plan.settings.keeps_subscription() && self.constant_topic.is_some()
    }
}
