//! An exchange that only adds one message to a pipeline that is going well, and so needs no future.

use super::confirm::Tally;
use super::held::{Access, Extra, Held};
use super::line::Line;
use super::local::Local;
use super::outbox::Fate;
use crate::action::{Halt, Outcome, Vu};
use crate::driver::{Connection, Driver};

impl<D: Driver> Local<D> {
    /// `None` if the exchange has more to do, or would have to wait. It has then sent and counted nothing.
    #[inline(always)]
    pub fn exchange_pipelined(&self, held: &mut Held<D>, vu: &mut Vu) -> Option<Outcome> {
        let (Access::Link(link), Some(topic), None, Some(messages)) =
            (&held.access, &held.topic, &held.inbox, &self.messages)
        else {
            return None;
        };
        let is_going_well = match &held.extra {
            Extra::Outbox(outbox) if !D::ACKS => outbox.is_vouched_for(Some(link)) && !link.window().is_full(),
            // Blind acknowledgements need the pings and the window too.
            Extra::Clerk(clerk) if D::ACKS => {
                clerk.is_going_well() && clerk.has_room() && !self.plan.broker.driver.acks_blindly()
            }
            _ => false,
        };
        if !is_going_well || self.batch_len > 1 || self.wants_fields {
            return None;
        }
        let connection = link.connection().ok()?;
        if !connection.has_room() {
            return None;
        }
        let line = Line { connection: &connection, link: Some(link), dialer: &self.dialer };
        let (mut tally, mut ack, random) = (Tally::default(), None, vu.context.random.clone());
        let (batch, meters) = (&mut tally.batch, &self.listener.meters);
        let sent = line.send_at_once((messages, topic, None), vu, batch, |given| ack = Some(given));
        if sent == Ok(false) {
            // The message is to be made again, with the same random values.
            vu.context.random = random;
            return None;
        }
        vu.worker.recorder.add(meters.sent.queued, batch.messages);
        let fate = match (sent, &mut held.extra, ack) {
            (Err(failure), ..) => Err(failure),
            (_, Extra::Outbox(outbox), _) if !D::ACKS => {
                outbox.credit(&line, topic, batch, meters).inspect(|_| link.note_unconfirmed(batch))
            }
            (_, Extra::Clerk(clerk), Some(ack)) => {
                clerk.post_one(ack, batch, link.generation(), vu);
                Ok(Fate::Pending)
            }
            _ => Ok(Fate::Unpublished),
        };
        let result = fate.map(|fate| tally.fate = fate).map_err(Halt::from);
        Some(self.conclude(result, held, &tally, vu))
    }
}
