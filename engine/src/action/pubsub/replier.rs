//! `subscribe.reply`: answers each request once it is handled.

use std::mem;

use super::held::Access;
use super::line::{Awaited, Batch, Line};
use super::local::Local;
use super::outbox::Outbox;
use crate::action::{Halt, Vu};
use crate::driver::{Driver, Usage};
use crate::model::{Cause, Failure};

impl<D: Driver> Local<D> {
    /// `number` counts the exchange's replies from 0.
    pub async fn reply(
        &self,
        subject: &str,
        number: u64,
        (access, outbox): (&Access<D>, Option<&mut Outbox<D>>),
        vu: &mut Vu,
    ) -> Result<(), Halt> {
        let (Some(reply), meters) = (&self.reply, &self.listener.meters) else { return Ok(()) };
        let topic = self.plan.broker.driver.subject(subject, Usage::Publish);
        let topic =
            topic.map_err(|why| Failure::new(Cause::Template, format!("a request cannot be answered: {why}")))?;
        let connection = match access {
            Access::Direct(connection) => connection.clone(),
            Access::Link(link) => link.connection()?,
            Access::Dial(_) => return Ok(()),
        };
        let (line, mut batch) =
            (Line { connection: &connection, link: access.link(), dialer: &self.dialer }, Batch::default());
        let seq = vu.context.seq + number;
        let first = mem::replace(&mut vu.context.seq, seq);
        let result = line.send((reply, &topic, None), vu, &mut batch, &mut Awaited::default()).await;
        vu.context.seq = first;
        result?;
        let Some(outbox) = outbox else { return Ok(line.credit(&topic, &batch, meters)?) };
        match outbox.post(&line, &topic, &batch, meters, vu) {
            Some(fate) => fate.map(drop),
            None => Box::pin(outbox.ask(&line, &topic, &batch, meters, vu)).await.map(drop),
        }
    }
}
