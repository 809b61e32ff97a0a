//! An exchange that has nothing to ask of a broker: one in process, or one that only listens, on a subscription that is
//! already there. It becomes a future only if one read does not end it.

use std::future::poll_fn;
use std::hint::cold_path;

use futures_util::FutureExt;

use super::Topic;
use super::collect::{Collector, Haul, no_responders};
use super::confirm::Tally;
use super::held::{Access, Held, Subscribed};
use super::line::Line;
use super::local::Local;
use super::outbox::Fate;
use crate::action::{Halt, Progress, Vu};
use crate::driver::{Connection, Driver};
use crate::message::{Tag, Time};
use crate::model::{Cause, Failure};

impl<D: Driver> Local<D> {
    #[inline(always)]
    pub fn exchange_at_hand<'a>(&'a self, held: &'a mut Held<D>, vu: &'a mut Vu) -> Progress<'a> {
        let (mut tally, mut rendered) = (self.tally(), None);
        let mut result = self.subscribe_and_send(held, &mut rendered, &mut tally, vu).map_err(Halt::from);
        if let (Ok(()), Some(inbox), Some(subscribe)) = (&result, &held.inbox, &self.plan.settings.subscribe) {
            let mut collector = Collector::new(&self.listener, subscribe, self.anchor(&held.subscribed, vu));
            collector.stale = held.subscribed.take_passed_over();
            match collector.begin(vu) {
                Ok(()) if collector.skim(inbox, &mut tally.haul, vu) => self.note_handled(held, vu),
                Ok(()) => {
                    cold_path();
                    return Progress::waiting(move || async move {
                        let result = self.wait(&mut collector, held, rendered.as_ref(), &mut tally.haul, vu).await;
                        self.conclude(result, held, &tally, vu)
                    });
                }
                Err(failure) => result = Err(failure.into()),
            }
        }
        Progress::Done(self.conclude(result, held, &tally, vu))
    }

    #[inline(always)]
    fn subscribe_and_send(
        &self,
        held: &mut Held<D>,
        rendered: &mut Option<Topic<D>>,
        tally: &mut Tally,
        vu: &mut Vu,
    ) -> Result<(), Failure> {
        let topic = self.topic(held.topic.as_ref(), rendered, vu)?;
        if self.messages.is_none() {
            held.extra.desk().inspect(|desk| desk.come_back());
        }
        let connection = match &held.access {
            Access::Direct(connection) if D::IN_PROCESS => connection,
            // What arrived before the link went down is still there to be handled.
            Access::Link(_) if held.inbox.iter().any(|inbox| inbox.depth() > 0) => return Ok(()),
            Access::Link(link) => return link.connection().map(drop),
            _ => return Err(not_at_once()),
        };
        let replies = held.extra.reply_inbox();
        if let (Some(inbox), Subscribed::No) = (&held.inbox, &held.subscribed) {
            held.subscribed = Subscribed::ForOneExchange(
                connection
                    .subscribe(replies.unwrap_or(topic), None, inbox)
                    .now_or_never()
                    .ok_or_else(not_at_once)??,
            );
        }
        let Some(messages) = &self.messages else { return Ok(()) };
        let (line, batch) = (Line { connection, link: None, dialer: &self.dialer }, &mut tally.batch);
        let sent = line.send_at_once((messages, topic, replies), vu, batch, drop);
        vu.worker.recorder.add(self.listener.meters.sent.queued, batch.messages);
        line.credit(topic, batch, &self.listener.meters)?;
        tally.fate = Fate::Published;
        sent?.then_some(()).ok_or_else(not_at_once)
    }

    #[inline(always)]
    fn wait(
        &self,
        collector: &mut Collector<'_>,
        held: &mut Held<D>,
        rendered: Option<&Topic<D>>,
        haul: &mut Haul,
        vu: &mut Vu,
    ) -> impl Future<Output = Result<(), Halt>> {
        #[inline(always)]
        async move {
            let (Some(topic), Some(inbox)) = (rendered.or(held.topic.as_ref()), &held.inbox) else { return Ok(()) };
            loop {
                poll_fn(|cx| {
                    collector.stale += held.subscribed.take_passed_over();
                    collector.poll(cx, inbox, held.extra.desk(), haul, vu)
                })
                .await?;
                match haul.errand.take().map(|errand| *errand) {
                    Some(Tag::ReplyTo(subject)) => {
                        let way = (&held.access, held.extra.outbox());
                        Box::pin(self.reply(&subject, haul.received - 1, way, vu)).await?;
                    }
                    Some(_) if self.messages.is_some() => return Err(no_responders(topic.as_ref())),
                    Some(_) => {}
                    None => break,
                }
            }
            self.note_handled(held, vu);
            Ok(())
        }
    }

    #[inline(always)]
    fn note_handled(&self, held: &Held<D>, vu: &mut Vu) {
        if self.messages.is_none() && vu.context.outputs.len() > 1 {
            held.extra.desk().inspect(|desk| desk.step_away(Time::now()));
        } else if !D::IN_PROCESS && held.inbox.iter().any(|inbox| inbox.depth() > 0) {
            // Its connection, on this thread, fetches more in a turn than a stint could handle.
            vu.alarm.spent = 0;
        }
    }
}

#[cold]
fn not_at_once() -> Failure {
    Failure::new(Cause::Unresponsive, "a driver that is in process must connect, subscribe and publish without waiting")
}
