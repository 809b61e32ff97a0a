//! The end of an exchange's publishing: whether its batch counts as published, and how long that took.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::Topic;
use super::acks::Acks;
use super::collect::Haul;
use super::held::Extra;
use super::line::{Batch, Line};
use super::link::Link;
use super::local::Local;
use super::outbox::Fate;
use crate::action::alarm::{Deadline, Wait};
use crate::action::{Halt, Vu};
use crate::driver::{Driver, Usage};
use crate::message::Time;

/// What one exchange has done so far.
#[derive(Default)]
pub struct Tally {
    /// Only if something reads the output's fields.
    pub started: Option<Time>,
    pub batch: Batch,
    pub fate: Fate,
    pub haul: Haul,
}

impl<D: Driver> Local<D> {
    /// Counts the batch as published once the broker has confirmed it, by its echo or else by a barrier.
    #[inline(always)]
    pub fn confirm(
        &self,
        line: &Line<'_, D>,
        topic: &Topic<D>,
        extra: &mut Extra<D>,
        tally: &Tally,
        vu: &mut Vu,
    ) -> impl Future<Output = Result<Fate, Halt>> {
        #[inline(always)]
        async move {
            let (Tally { batch, haul, .. }, meters) = (tally, &self.listener.meters);
            match extra {
                _ if batch.messages == 0 => return Ok(Fate::Unpublished),
                Extra::Outbox(outbox) => {
                    return match outbox.post(line, topic, batch, meters, vu) {
                        Some(fate) => fate,
                        None => Box::pin(outbox.ask(line, topic, batch, meters, vu)).await,
                    };
                }
                _ if haul.echoed_at.is_none() => {
                    Box::pin(line.barrier(topic, Usage::Publish, batch.started, vu)).await?
                }
                _ => {}
            }
            line.credit(topic, batch, meters)?;
            // A barrier that follows a wait in vain says nothing about how long the publish took.
            let confirmed_at = if self.listener.echo.is_some() { haul.echoed_at } else { Some(Time::now()) };
            if let (Some(publish_ms), Some(confirmed_at)) = (meters.publish, confirmed_at) {
                vu.worker.recorder.time(publish_ms, confirmed_at.nanos_since(batch.started));
            }
            Ok(Fate::Published)
        }
    }

    /// Waits for the broker's verdicts on the batch, or leaves that to the clerk if all has gone well so far.
    pub async fn hear(
        &self,
        line: &Line<'_, D>,
        extra: &Extra<D>,
        is_well: bool,
        (batch, acks): (&Batch, Option<Box<Acks>>),
        vu: &mut Vu,
    ) -> Result<Fate, Halt> {
        let (Some(mut acks), meters) = (acks, &self.listener.meters) else { return Ok(Fate::Unpublished) };
        line.link.inspect(|link| self.dialer.ping_if_due(link, batch.started));
        let clerk = if let Extra::Clerk(clerk) = extra { Some(clerk) } else { None };
        if let Some((clerk, link)) = clerk.filter(|clerk| is_well && clerk.is_going_well()).zip(line.link) {
            clerk.post(&mut acks, batch, link.generation(), vu).await;
            self.messages.as_ref().inspect(|messages| messages.spare_acks.set(Some(acks)));
            return Ok(Fate::Pending);
        }
        line.hear(&mut acks, batch.started, meters, vu).await?;
        clerk.inspect(|clerk| clerk.note_success());
        if let Some((publish_ms, confirmed_at)) = meters.publish.zip(acks.ended_at) {
            vu.worker.recorder.time(publish_ms, confirmed_at.nanos_since(batch.started));
        }
        Ok(Fate::Published)
    }

    /// Waits while too much that the broker will not confirm is ahead of `batch`, which a ping's own deadline ends.
    /// It comes last in an exchange, so that it is in none of its times.
    #[inline(always)]
    pub fn keep_pace(
        &self,
        link: Option<&Link<D>>,
        extra: &Extra<D>,
        batch: &Batch,
        vu: &mut Vu,
    ) -> impl Future<Output = Option<()>> {
        let is_on_trust = matches!(extra, Extra::Outbox(_)) || self.plan.broker.driver.acks_blindly();
        let link = link.filter(|_| is_on_trust && batch.messages > 0);
        link.inspect(|link| link.note_unconfirmed(batch));
        OptionFuture::from(link.map(Link::window).filter(|window| window.is_full()).map(|window| {
            Box::pin(async {
                vu.alarm.guard(Deadline::new(Wait::Work, Duration::MAX), pin!(window.room())).await.ok();
            })
        }))
    }
}
