//! One VU's run of the step, phase by phase.

use std::future::{poll_fn, ready};
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::collect::{Collector, Haul};
use super::confirm::Tally;
use super::held::{Access, Extra, Held, Subscribed};
use super::line::Line;
use super::link::Link;
use super::local::Local;
use super::outbox::Fate;
use super::{Topic, acks};
use crate::action::{Halt, Locals, Outcome, Step, Then, Vu};
use crate::driver::Driver;
use crate::message::{Inbox, Tag, Time};
use crate::model::{Cause, Failure};
use crate::template::Field;

/// A larger batch may take a while to come back from a healthy broker.
const QUICK_TO_ECHO: u64 = 1 << 20;

pub struct Exchange<D: Driver> {
    local: Rc<Local<D>>,
    held: Held<D>,
}

impl<D: Driver> Step for Exchange<D> {
    fn prepare<'a>(&'a mut self, vu: &'a mut Vu, locals: &'a mut Locals) -> LocalBoxFuture<'a, Result<(), Halt>> {
        Box::pin(self.local.prepare(&mut self.held, vu, locals))
    }

    fn listen_early<'a>(&'a mut self, vu: &'a mut Vu) -> LocalBoxFuture<'a, ()> {
        self.held.end_exchange(&self.local);
        Box::pin(async {
            if let Err(Halt::Failed(failure)) = self.local.subscribe_early(&mut self.held, vu).await {
                self.held.subscribed = Subscribed::Failed(failure);
            }
        })
    }

    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> LocalBoxFuture<'a, Outcome> {
        vu.context.seq = vu.context.ticket * self.local.batch_len + 1;
        vu.output().clear();
        if let Subscribed::Failed(failure) = &self.held.subscribed {
            let (failed, started) = (Err(failure.clone().into()), self.local.wants_fields.then(Time::now));
            return Box::pin(ready(self.conclude(failed, (Fate::Unpublished, 0), &Haul::default(), started, vu)));
        }
        if self.local.messages.is_none() && self.held.is_listening() {
            return pin_in_place(move || async move {
                let started = self.local.wants_fields.then(Time::now);
                let mut haul = Haul::default();
                let result = self.consume(vu, &mut haul).await;
                self.conclude(result, (Fate::Unpublished, 0), &haul, started, vu)
            });
        }
        pin_in_place(move || async move {
            let started = self.local.wants_fields.then(Time::now);
            let mut tally = Tally::default();
            let result = self.exchange(vu, &mut tally).await;
            self.conclude(result, (tally.fate, tally.sent.batch.messages), &tally.haul, started, vu)
        })
    }

    fn leave<'a>(&'a mut self, vu: &'a mut Vu) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.held.leave(vu))
    }

    fn is_under_way(&self) -> bool {
        matches!(self.held.subscribed, Subscribed::ForOneExchange(_))
    }

    fn backlog(&self) -> usize {
        self.held.inbox.as_ref().map_or(0, Inbox::depth)
    }

    fn is_owed_messages(&self) -> bool {
        let is_free = self.backlog() == 0 && self.held.extra.desk().is_none_or(|desk| desk.due().is_none());
        is_free && matches!(&self.held.subscribed, Subscribed::OnLink(keeper) if keeper.pending() > 0)
    }

    fn finish<'a>(&'a mut self, vu: &'a mut Vu) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(async {
            let (dialer, meters) = (&self.local.dialer, &self.local.listener.meters);
            if self.held.extra.member().is_some() {
                self.held.leave(vu).await;
            }
            self.held
                .inbox
                .iter()
                .for_each(|inbox| inbox.with(|queue| meters.count_dropped(queue, &vu.worker.recorder)));
            if let Some(member) = self.held.extra.member() {
                let is_leaving = vu.alarm.leash().ending().is_some_and(|ending| ending.then == Then::Leave);
                member.give_up_all(is_leaving, &vu.worker.recorder);
            }
            if let Some((outbox, link)) = self.held.extra.outbox().zip(self.held.access.link()) {
                let line = link.connection().map(|connection| Line { connection, link: Some(link), dialer });
                Box::pin(outbox.close(line, meters, vu)).await?;
            }
            if let Extra::Clerk(clerk) = &mut self.held.extra {
                Box::pin(clerk.close(vu)).await?;
            }
            let has_sent_blindly = D::ACKS && self.local.messages.is_some() && dialer.broker.driver.acks_blindly();
            match self.held.access.link().filter(|_| has_sent_blindly) {
                Some(link) => Box::pin(acks::settle(link, vu)).await,
                None => Ok(()),
            }
        })
    }
}

impl<D: Driver> Exchange<D> {
    pub fn new(local: Rc<Local<D>>) -> Self {
        Self { local, held: Held::default() }
    }

    /// The exchange of a step that only listens, on a subscription that is already there.
    #[inline(always)]
    fn consume(&mut self, vu: &mut Vu, haul: &mut Haul) -> impl Future<Output = Result<(), Halt>> {
        #[inline(always)]
        async move {
            let (local, held) = (&*self.local, &mut self.held);
            let (Some(topic), Some(inbox), Some(subscribe)) =
                (&held.topic, &held.inbox, &local.plan.settings.subscribe)
            else {
                return Ok(());
            };
            local.note_subject(topic, vu);
            held.extra.desk().inspect(|desk| desk.come_back());
            // What arrived before the link went down is still there to be handled.
            if let Some(Err(failure)) = held.access.link().map(Link::connection)
                && inbox.depth() == 0
            {
                return Err(failure.into());
            }
            let mut collector =
                Collector::new(&local.listener, subscribe, (!held.subscribed.is_kept()).then(Time::now));
            collector.begin(vu)?;
            poll_fn(|cx| {
                if let (Subscribed::Sorted(pigeonhole), false) = (&held.subscribed, D::IN_PROCESS) {
                    collector.stale += pigeonhole.take_passed_over();
                }
                collector.poll(cx, inbox, held.extra.desk(), haul, vu)
            })
            .await?;
            while let Some(errand) = haul.errand.take() {
                if let Tag::ReplyTo(subject) = *errand {
                    Box::pin(local.reply(&subject, haul.received - 1, (&held.access, held.extra.outbox()), vu)).await?;
                }
                poll_fn(|cx| collector.poll(cx, inbox, held.extra.desk(), haul, vu)).await?;
            }
            if vu.context.outputs.len() > 1 {
                held.extra.desk().inspect(|desk| desk.step_away(Time::now()));
            } else if !D::IN_PROCESS && inbox.depth() > 0 {
                // Its connection, on this thread, fetches more in a turn than a stint could handle.
                vu.alarm.spent = 0;
            }
            Ok(())
        }
    }

    #[inline(always)]
    fn exchange(&mut self, vu: &mut Vu, tally: &mut Tally) -> impl Future<Output = Result<(), Halt>> {
        #[inline(always)]
        async move {
            let (local, held) = (&*self.local, &mut self.held);
            let rendered;
            let topic = match &held.topic {
                Some(fixed) => fixed,
                None => {
                    rendered = local.plan.topic(&local.plan.settings.subject.render(&mut vu.context)?)?;
                    &rendered
                }
            };
            local.note_subject(topic, vu);
            let connection = match &mut held.access {
                Access::Direct(connection) => connection.clone(),
                Access::Link(link) => link.connection()?,
                Access::Dial(opened) => match opened.take() {
                    Some(connection) => connection,
                    None => Box::pin(local.dialer.dial_for_exchange(&mut vu.alarm)).await?,
                },
            };
            let line = Line { connection, link: held.access.link(), dialer: &local.dialer };
            if let (Some(inbox), Subscribed::No) = (&held.inbox, &held.subscribed) {
                held.subscribed = Subscribed::ForOneExchange(
                    line.subscribe(held.extra.reply_inbox().unwrap_or(topic), inbox, vu).await?,
                );
            }

            let (mut result, mut question, meters) = (Ok(()), None, &local.listener.meters);
            if let Some(messages) = &local.messages {
                question = (!D::IN_PROCESS).then(|| local.dialer.watchdog.ask());
                result = line.send(messages, topic, held.extra.reply_inbox(), vu, &mut tally.sent).await;
                vu.worker.recorder.add(meters.sent.queued, tally.sent.batch.messages);
                // A service that is slow to reply is no broker that is down.
                let is_prompt = || held.extra.reply_inbox().is_none() && tally.sent.batch.bytes <= QUICK_TO_ECHO;
                question.take_if(|_| !(D::ACKS || (local.listener.echo.is_some() && is_prompt())));
                if D::IN_PROCESS {
                    tally.fate = line.credit(topic, &tally.sent.batch, meters).map(|()| Fate::Published)?;
                } else if !D::ACKS && local.listener.echo.is_none() {
                    tally.fate = local.confirm(&line, topic, &mut held.extra, tally, vu).await?;
                }
            }
            if let (Ok(()), Some(inbox), Some(subscribe)) = (&result, &held.inbox, &local.plan.settings.subscribe) {
                let anchor = if local.messages.is_some() { vu.context.sent_at } else { Time::now() };
                let mut collector = Collector::new(&local.listener, subscribe, Some(anchor));
                collector.fingerprints = tally.sent.fingerprints.take();
                result = collector.begin(vu).map_err(Halt::from);
                let collected = poll_fn(|cx| {
                    // The verdicts are heard meanwhile, so that neither they nor the messages are timed late.
                    if let Some(acks) = tally.sent.acks.as_mut().filter(|_| D::ACKS)
                        && acks.poll(cx, meters, &vu.worker.recorder).is_ready()
                    {
                        local.dialer.note_ack();
                        question.take_if(|_| acks.are_in());
                        if acks.refusal.is_some() {
                            return Poll::Ready(Ok(()));
                        }
                    }
                    let collected = collector.poll(cx, inbox, held.extra.desk(), &mut tally.haul, vu);
                    question.take_if(|_| tally.haul.echoed_at.is_some()).inspect(|_| local.dialer.watchdog.answered());
                    collected
                });
                if result.is_ok() {
                    result = collected.await;
                }
            }
            // If the confirmation fails too, it has the deeper cause.
            if D::ACKS {
                tally.fate = local.hear(&line, &held.extra, result.is_ok(), &mut tally.sent, vu).await?;
            } else if local.listener.echo.is_some() {
                tally.fate = local.confirm(&line, topic, &mut held.extra, tally, vu).await?;
            }
            local.keep_pace(line.link, &held.extra, &tally.sent.batch, vu).await;
            if tally.haul.errand.is_some() { Err(no_responders(topic.as_ref())) } else { result }
        }
    }

    #[inline(always)]
    fn conclude(
        &mut self,
        result: Result<(), Halt>,
        (fate, queued): (Fate, u64),
        haul: &Haul,
        started: Option<Time>,
        vu: &mut Vu,
    ) -> Outcome {
        let meters = &self.local.listener.meters;
        self.held.end_exchange(&self.local);
        if let Some(started) = started {
            vu.output().fields.extend([
                ("published", Field::Count(if fate == Fate::Published { queued } else { 0 })),
                ("received", Field::Count(haul.received)),
                ("rejected", Field::Count(haul.rejected)),
                ("duration_ms", Field::Time(Time::now().since(started))),
                ("driver", Field::Text(Bytes::from_static(D::NAME.as_bytes()))),
            ]);
        }
        if let Err(Halt::Failed(failure)) = &result {
            vu.worker.recorder.add(meters.errors, failure.cause().is_transport().into());
            vu.output().fields.extend(started.map(|_| ("error", Field::Text(failure.message().to_owned().into()))));
            if let (Some(link), Cause::Timeout | Cause::Unresponsive) = (self.held.access.link(), failure.cause()) {
                link.doubt();
            }
        }
        Outcome {
            result,
            rates: [(fate != Fate::Pending).then_some(meters.failed), haul.was_timed.then_some(meters.e2e_failed)],
        }
    }
}

impl<D: Driver> Local<D> {
    #[inline]
    fn note_subject(&self, topic: &Topic<D>, vu: &mut Vu) {
        if self.wants_fields {
            vu.output().fields.push(("subject", Field::Text(topic.as_ref().to_owned().into())));
        }
    }
}

/// `Box::pin` would make the future on the stack and copy all of it, though little of it is yet in use.
#[inline(always)]
fn pin_in_place<F>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}

#[cold]
fn no_responders(subject: &str) -> Halt {
    Failure::new(Cause::NoResponders, format!("no responders: nobody is subscribed to `{subject}`")).into()
}
