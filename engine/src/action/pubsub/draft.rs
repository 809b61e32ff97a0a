//! The messages of one batch, made one at a time, each just before it is queued.

use std::hint::cold_path;
use std::mem;

use super::messages::{Body, Messages};
use crate::action::Vu;
use crate::message::{Envelope, Outgoing, Payload, Stamp, Time};
use crate::metrics::CensusTaker;
use crate::model::Failure;
use crate::template::Context;

pub struct Drafts<'a> {
    messages: &'a Messages,
    /// Where a request's replies are to go.
    inbox: Option<&'a str>,
    pub started: Time,
    /// Its step's, from the first message that needs rendering.
    scratch: Option<Vec<u8>>,
}

pub struct Draft<'a> {
    pub payload: Payload<'a>,
    stamp: Stamp,
    pub stamp_in_payload: bool,
    sends_stamp: bool,
    at: Time,
    envelope: Option<Box<Envelope>>,
}

impl<'a> Drafts<'a> {
    /// The batch is timed from here.
    #[inline(always)]
    pub fn start(messages: &'a Messages, inbox: Option<&'a str>, vu: &mut Vu) -> Self {
        let started = Time::now();
        vu.context.sent_at = Time(started.0 - vu.lateness);
        vu.worker.recorder.mind_the_time(started);
        Self { messages, inbox, started, scratch: None }
    }

    /// The message at `place` in the batch.
    #[inline(always)]
    pub fn make(&mut self, place: u64, body: &'a Body, context: &mut Context) -> Result<Draft<'_>, Failure> {
        let (messages, seq) = (self.messages, context.seq + place);
        let (payload, stamp_in_payload) = match body {
            Body::Lasting(bytes) => (Payload::Lasting(bytes), false),
            Body::Constant(constant) => (Payload::Constant(constant), false),
            Body::Lines(lines) => (Payload::Constant(&lines[context.ticket as usize % lines.len()]), false),
            Body::Template { template, has_stamp } => {
                let scratch = self.scratch.get_or_insert_with(|| messages.scratch.take());
                scratch.clear();
                numbered(seq, context, |context| template.render_into(context, scratch))?;
                (Payload::Rendered(scratch), *has_stamp)
            }
        };
        let envelope = match &messages.labels {
            None => None,
            Some(labels) => {
                cold_path();
                Some(Box::new(numbered(seq, context, |context| labels.render(context, self.inbox))?))
            }
        };
        let stamp = Stamp { seq, ..context.stamp() };
        Ok(Draft { payload, stamp, stamp_in_payload, sends_stamp: messages.stamp, at: self.started, envelope })
    }

    /// Leaves the scratch space for the step's next batch.
    #[inline(always)]
    pub fn finish(self) {
        if let Some(scratch) = self.scratch {
            self.messages.scratch.set(scratch);
        }
    }
}

impl Draft<'_> {
    #[inline(always)]
    pub fn outgoing(&self) -> Outgoing<'_> {
        let Self { payload, stamp_in_payload, at, .. } = *self;
        let (stamp, envelope) = (self.sends_stamp.then_some(&self.stamp), self.envelope.as_deref());
        Outgoing { payload, stamp, stamp_in_payload, at, envelope }
    }

    #[inline(always)]
    pub fn count_in(&self, census: &CensusTaker) {
        if census.is_open() {
            // Its receivers go by the first in the payload, which an output may have put there.
            let first = self.stamp_in_payload.then(|| Stamp::find(self.payload.as_slice())).flatten();
            census.count(&first.unwrap_or(self.stamp));
        }
    }

    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        self.payload.as_slice().len() as u64
    }
}

/// Renders with `${seq}` as one message's own number, not its exchange's first.
#[inline(always)]
fn numbered<T>(seq: u64, context: &mut Context, render: impl FnOnce(&mut Context) -> T) -> T {
    let first = mem::replace(&mut context.seq, seq);
    let rendered = render(context);
    context.seq = first;
    rendered
}
