//! An exchange that has something to ask of a broker: connect, subscribe, publish, collect and confirm.

use std::future::poll_fn;
use std::task::Poll;

use super::collect::{Collector, no_responders};
use super::confirm::Tally;
use super::held::{Access, Held, Subscribed};
use super::line::{Awaited, Line};
use super::local::Local;
use crate::action::{Halt, Vu};
use crate::driver::Driver;

/// A larger batch may take a while to come back from a healthy broker.
const QUICK_TO_ECHO: u64 = 1 << 20;

impl<D: Driver> Local<D> {
    #[inline(always)]
    pub fn exchange_on_broker(
        &self,
        held: &mut Held<D>,
        tally: &mut Tally,
        vu: &mut Vu,
    ) -> impl Future<Output = Result<(), Halt>> {
        #[inline(always)]
        async move {
            let mut rendered = None;
            let topic = self.topic(held.topic.as_ref(), &mut rendered, vu)?;
            let connection = match &mut held.access {
                Access::Direct(connection) => connection.clone(),
                Access::Link(link) => link.connection()?,
                Access::Dial(opened) => match opened.take() {
                    Some(connection) => connection,
                    None => Box::pin(self.dialer.dial_for_exchange(&mut vu.alarm)).await?,
                },
            };
            let line = Line { connection: &connection, link: held.access.link(), dialer: &self.dialer };
            if let (Some(inbox), Subscribed::No) = (&held.inbox, &held.subscribed) {
                held.subscribed = Subscribed::ForOneExchange(
                    line.subscribe(held.extra.reply_inbox().unwrap_or(topic), inbox, vu).await?,
                );
            }

            let (mut result, mut question, meters) = (Ok(()), None, &self.listener.meters);
            let mut awaited = Awaited::default();
            if let Some(messages) = &self.messages {
                question = Some(self.dialer.watchdog.ask());
                result =
                    line.send((messages, topic, held.extra.reply_inbox()), vu, &mut tally.batch, &mut awaited).await;
                vu.worker.recorder.add(meters.sent.queued, tally.batch.messages);
                // A service that is slow to reply is no broker that is down.
                let is_prompt = || held.extra.reply_inbox().is_none() && tally.batch.bytes <= QUICK_TO_ECHO;
                question.take_if(|_| !(D::ACKS || (self.listener.echo.is_some() && is_prompt())));
                if !D::ACKS && self.listener.echo.is_none() {
                    tally.fate = self.confirm(&line, topic, &mut held.extra, tally, vu).await?;
                }
            }
            if let (Ok(()), Some(inbox), Some(subscribe)) = (&result, &held.inbox, &self.plan.settings.subscribe) {
                let mut collector = Collector::new(&self.listener, subscribe, self.anchor(&held.subscribed, vu));
                collector.fingerprints = awaited.fingerprints.as_deref_mut();
                result = collector.begin(vu).map_err(Halt::from);
                let collected = poll_fn(|cx| {
                    // The verdicts are heard meanwhile, so that neither they nor the messages are timed late.
                    if let Some(acks) = awaited.acks.as_mut().filter(|_| D::ACKS)
                        && acks.poll(cx, meters, &vu.worker.recorder).is_ready()
                    {
                        self.dialer.note_ack();
                        question.take_if(|_| acks.are_in());
                        if acks.refusal.is_some() {
                            return Poll::Ready(Ok(()));
                        }
                    }
                    let collected = collector.poll(cx, inbox, held.extra.desk(), &mut tally.haul, vu);
                    question.take_if(|_| tally.haul.echoed_at.is_some()).inspect(|_| self.dialer.watchdog.answered());
                    collected
                });
                if result.is_ok() {
                    result = collected.await;
                }
            }
            // If the confirmation fails too, it has the deeper cause.
            if D::ACKS {
                tally.fate =
                    self.hear(&line, &held.extra, result.is_ok(), (&tally.batch, awaited.acks.take()), vu).await?;
            } else if self.listener.echo.is_some() {
                tally.fate = self.confirm(&line, topic, &mut held.extra, tally, vu).await?;
            }
            self.keep_pace(line.link, &held.extra, &tally.batch, vu).await;
            if tally.haul.errand.is_some() { Err(no_responders(topic.as_ref())) } else { result }
        }
    }
}
