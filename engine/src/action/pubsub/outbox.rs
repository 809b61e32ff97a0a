//! `flush: none` on a kept connection: publishing without waiting, yet never counting what the broker refused.
//!
//! The first batch on each connection is confirmed. That vouches for a fixed subject, so later batches count at once.
//! Subjects that vary are confirmed a hundred messages at a time, and their exchanges are counted only then.

use std::mem;
use std::time::Duration;

use super::Topic;
use super::line::{Batch, Line};
use super::link::Link;
use super::meters::Meters;
use crate::action::{Halt, Vu};
use crate::driver::{Connection, Driver, Mark, Usage};
use crate::message::Time;
use crate::model::{Cause, Failure};

const MOST_UNCOUNTED: u64 = 100;
/// How stale the live count of published messages may get.
const LONGEST_UNCOUNTED: Duration = Duration::from_millis(250);

pub struct Outbox<D: Driver> {
    subject_is_fixed: bool,
    /// Whether each batch is an exchange, which a reply is not.
    counts_exchanges: bool,
    trust: Trust,
    uncounted: Vec<(Topic<D>, Batch)>,
    /// Since the broker was last asked for an answer: the messages queued, and when that was.
    unconfirmed: u64,
    asked_at: Time,
    latest: Option<Topic<D>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Trust {
    NotYet,
    /// On the connection of this generation, nothing of ours has been refused up to `mark`.
    Earned {
        generation: u64,
        mark: Mark,
    },
    /// Something was refused, so every batch is confirmed.
    Lost,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Unpublished,
    Published,
    /// The outbox will count the exchange, when it knows how it went.
    Pending,
}

impl<D: Driver> Outbox<D> {
    pub fn for_replies() -> Self {
        Self { counts_exchanges: false, ..Self::new(false) }
    }

    pub fn new(subject_is_fixed: bool) -> Self {
        Self {
            subject_is_fixed,
            counts_exchanges: true,
            trust: Trust::NotYet,
            uncounted: Vec::new(),
            unconfirmed: 0,
            asked_at: Time(0),
            latest: None,
        }
    }

    /// Whether the broker has accepted its one subject, on this connection.
    #[inline(always)]
    pub fn is_vouched_for(&self, link: Option<&Link<D>>) -> bool {
        let current = link.map_or(0, Link::generation);
        self.subject_is_fixed && matches!(self.trust, Trust::Earned { generation, .. } if generation == current)
    }

    /// Counts a batch that [is vouched for](Self::is_vouched_for), unless anything has been refused since.
    #[inline(always)]
    pub fn credit(
        &mut self,
        line: &Line<'_, D>,
        topic: &Topic<D>,
        batch: &Batch,
        meters: &Meters,
    ) -> Result<Fate, Failure> {
        let mut batch = *batch;
        if let Trust::Earned { mark, .. } = &mut self.trust {
            mem::swap(mark, &mut batch.mark);
        }
        self.unconfirmed += batch.messages;
        line.credit(topic, &batch, meters).map(|()| Fate::Published).inspect_err(|_| self.trust = Trust::Lost)
    }

    /// `None` if the broker must first be [asked](Self::ask).
    #[inline(always)]
    pub fn post(
        &mut self,
        line: &Line<'_, D>,
        topic: &Topic<D>,
        batch: &Batch,
        meters: &Meters,
        vu: &Vu,
    ) -> Option<Result<Fate, Halt>> {
        if self.is_vouched_for(line.link) {
            return Some(self.credit(line, topic, batch, meters).map_err(Halt::from));
        }
        let generation = line.link.map_or(0, Link::generation);
        self.unconfirmed += batch.messages;
        match self.trust {
            Trust::Earned { generation: earned, .. } if earned != generation => self.write_off(meters, vu),
            Trust::Earned { .. }
                if self.unconfirmed < MOST_UNCOUNTED && batch.started < self.asked_at + LONGEST_UNCOUNTED =>
            {
                self.uncounted.push((topic.clone(), *batch));
                return Some(Ok(Fate::Pending));
            }
            _ => {}
        }
        None
    }

    pub async fn ask(
        &mut self,
        line: &Line<'_, D>,
        topic: &Topic<D>,
        batch: &Batch,
        meters: &Meters,
        vu: &mut Vu,
    ) -> Result<Fate, Halt> {
        self.latest = Some(topic.clone());
        self.settle(line, meters, vu).await?;
        line.credit(topic, batch, meters).inspect_err(|_| self.trust = Trust::Lost)?;
        Ok(Fate::Published)
    }

    /// Has what is outstanding confirmed, before the connection closes.
    pub async fn close(
        &mut self,
        line: Result<Line<'_, D>, Failure>,
        meters: &Meters,
        vu: &mut Vu,
    ) -> Result<(), Failure> {
        let (cause, why) = match line {
            _ if self.unconfirmed == 0 => return Ok(()),
            Err(failure) => (failure.cause(), failure.to_string()),
            Ok(line) => match self.settle(&line, meters, vu).await {
                Ok(()) => return Ok(()),
                Err(Halt::Failed(failure)) => (failure.cause(), failure.to_string()),
                Err(Halt::Interrupted) => (Cause::Unresponsive, "no answer came before the run ended".to_owned()),
            },
        };
        self.write_off(meters, vu);
        Err(Failure::new(cause, format!("the last messages of a VU went unconfirmed: {why}")))
    }

    async fn settle(&mut self, line: &Line<'_, D>, meters: &Meters, vu: &mut Vu) -> Result<(), Halt> {
        let generation = line.link.map_or(0, Link::generation);
        let Some(topic) = self.latest.clone() else { return Ok(()) };
        if matches!(self.trust, Trust::Earned { generation: earned, .. } if earned != generation) {
            self.write_off(meters, vu);
        }
        self.asked_at = Time::now();
        let answer = line.barrier(&topic, Usage::Publish, self.asked_at, vu).await;
        answer.inspect_err(|_| self.write_off(meters, vu))?;
        self.unconfirmed = 0;
        for (topic, batch) in self.uncounted.drain(..) {
            let refusal = line.credit(&topic, &batch, meters).err();
            if self.counts_exchanges || refusal.is_some() {
                vu.worker.recorder.sample(meters.failed, refusal.is_some());
            }
            if let Some(refusal) = refusal {
                vu.worker.recorder.add(meters.errors, 1);
                vu.fail(refusal);
                self.trust = Trust::Lost;
            }
        }
        if self.trust != Trust::Lost {
            self.trust = Trust::Earned { generation, mark: line.connection.mark() };
        }
        Ok(())
    }

    /// The connection has gone. What it had accepted counts as published, as nothing says that it was refused.
    fn write_off(&mut self, meters: &Meters, vu: &Vu) {
        for (_, batch) in self.uncounted.drain(..) {
            batch.count_as_published(meters, &vu.worker.recorder);
            if self.counts_exchanges {
                vu.worker.recorder.sample(meters.failed, false);
            }
        }
        if self.trust != Trust::Lost {
            self.trust = Trust::NotYet;
        }
    }
}
