//! One VU's runs of the step: how each begins and ends, and what is settled after the last.

use std::hint::cold_path;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::confirm::Tally;
use super::held::{Extra, Held, Subscribed};
use super::line::Line;
use super::local::Local;
use super::outbox::Fate;
use super::{Topic, acks};
use crate::action::{Halt, Locals, Outcome, Progress, Step, Then, Vu};
use crate::driver::Driver;
use crate::message::{Inbox, Time};
use crate::model::{Cause, Failure};
use crate::template::Field;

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

    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a> {
        let (local, held) = (&*self.local, &mut self.held);
        vu.context.seq = vu.context.ticket * local.batch_len + 1;
        vu.output().clear();
        if let Subscribed::Failed(failure) = &held.subscribed {
            cold_path();
            return Progress::Done(local.conclude(Err(failure.clone().into()), held, &local.tally(), vu));
        }
        if D::IN_PROCESS || (local.messages.is_none() && held.is_listening()) {
            return local.exchange_at_hand(held, vu);
        }
        if let Some(outcome) = local.exchange_pipelined(held, vu) {
            return Progress::Done(outcome);
        }
        Progress::waiting(move || async move {
            let mut tally = local.tally();
            let result = local.exchange_on_broker(held, &mut tally, vu).await;
            local.conclude(result, held, &tally, vu)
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
                let connection = link.connection();
                let line = connection
                    .as_ref()
                    .map(|connection| Line { connection, link: Some(link), dialer })
                    .map_err(Failure::clone);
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
}

impl<D: Driver> Local<D> {
    #[inline(always)]
    pub fn tally(&self) -> Tally {
        Tally { started: self.wants_fields.then(Time::now), ..Tally::default() }
    }

    /// The exchange's subject. `rendered` is where it lives if the VU has no `fixed` one.
    #[inline(always)]
    pub fn topic<'a>(
        &self,
        fixed: Option<&'a Topic<D>>,
        rendered: &'a mut Option<Topic<D>>,
        vu: &mut Vu,
    ) -> Result<&'a Topic<D>, Failure> {
        let topic = match fixed {
            Some(fixed) => fixed,
            None => {
                cold_path();
                rendered.insert(self.plan.render_topic(&mut vu.context)?)
            }
        };
        if self.wants_fields {
            cold_path();
            vu.output().fields.push(("subject", Field::Text(topic.as_ref().to_owned().into())));
        }
        Ok(topic)
    }

    /// Where the time of a message without a stamp starts. On a kept subscription it may have waited for any time.
    #[inline(always)]
    pub fn anchor(&self, subscribed: &Subscribed<D>, vu: &Vu) -> Option<Time> {
        match self.messages {
            Some(_) => Some(vu.context.sent_at),
            None => (!subscribed.is_kept()).then(Time::now),
        }
    }

    #[inline(always)]
    pub fn conclude(&self, result: Result<(), Halt>, held: &mut Held<D>, tally: &Tally, vu: &mut Vu) -> Outcome {
        let (Tally { started, batch, fate, haul }, meters) = (tally, &self.listener.meters);
        held.end_exchange(self);
        if let Some(started) = *started {
            cold_path();
            vu.output().fields.extend([
                ("published", Field::Count(if *fate == Fate::Published { batch.messages } else { 0 })),
                ("received", Field::Count(haul.received)),
                ("rejected", Field::Count(haul.rejected)),
                ("duration_ms", Field::Time(Time::now().since(started))),
                ("driver", Field::Text(Bytes::from_static(D::NAME.as_bytes()))),
            ]);
        }
        if let Err(Halt::Failed(failure)) = &result {
            cold_path();
            vu.worker.recorder.add(meters.errors, failure.cause().is_transport().into());
            vu.output().fields.extend(started.map(|_| ("error", Field::Text(failure.message().to_owned().into()))));
            if let (Some(link), Cause::Timeout | Cause::Unresponsive) = (held.access.link(), failure.cause()) {
                link.doubt();
            }
        }
        Outcome {
            result,
            rates: [(*fate != Fate::Pending).then_some(meters.failed), haul.was_timed.then_some(meters.e2e_failed)],
        }
    }
}
