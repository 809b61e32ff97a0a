//! One VU's run of the script.

use std::borrow::Cow;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::WebSocket;
use super::script::{Send, Turn, Wish};
use super::socket::Socket;
use crate::action::alarm::{Deadline, Wait};
use crate::action::call::caller::{Caller, Contact};
use crate::action::call::connection::too_large;
use crate::action::{Halt, Locals, Progress, Step, Vu};
use crate::message::{Message, Queue, Time};
use crate::model::text::{counted, preview};
use crate::model::{Cause, Failure, limits, units};
use crate::template::{Field, Wanted};

/// A server that does not answer a goodbye has failed at nothing that was asked of it.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

type Dialled = Result<Box<Socket>, Halt>;

pub struct Conversation {
    step: Arc<WebSocket>,
    caller: Caller,
    wanted: Wanted,
    /// A connection made ahead of this run, or why there is none. A kept one is shared with the VU's other steps.
    slot: Rc<Cell<Option<Dialled>>>,
}

#[derive(Default)]
struct Tally {
    contact: Contact,
    is_connected: bool,
    sent: u64,
    received: u64,
    kept_bytes: usize,
    last: Option<Bytes>,
    /// When the latest turn that sends began to. Nothing that came earlier answers it.
    spoke_at: Option<Time>,
}

impl Step for Conversation {
    fn prepare<'a>(&'a mut self, vu: &'a mut Vu, locals: &'a mut Locals) -> LocalBoxFuture<'a, Result<(), Halt>> {
        if self.step.is_kept {
            self.slot = locals.get_or_insert(self.step.call.number, Cell::default);
        }
        Box::pin(async {
            if self.step.only_listens() && vu.step == 0 && self.step.has_fixed_handshake() {
                self.listen_early(vu).await;
            }
            Ok(())
        })
    }

    fn listen_early<'a>(&'a mut self, vu: &'a mut Vu) -> LocalBoxFuture<'a, ()> {
        Box::pin(async { self.slot.set(Some(self.connect(self.slot.take(), vu).await)) })
    }

    fn run<'a>(&'a mut self, vu: &'a mut Vu) -> Progress<'a> {
        vu.output().clear();
        vu.context.seq = vu.context.ticket.wrapping_mul(self.step.length.max(1)).wrapping_add(1);
        Progress::waiting(move || async move {
            let (first_seq, mut tally) = (vu.context.seq, Tally::default());
            let result = self.converse(&mut tally, vu).await;
            vu.context.seq = first_seq;
            if self.wanted.fields {
                let connected = Bytes::from_static(if tally.is_connected { b"true" } else { b"false" });
                let [sent, received] = [tally.sent, tally.received].map(Field::Count);
                vu.output().fields.extend([
                    ("connected", Field::Text(connected)),
                    ("sent", sent),
                    ("received", received),
                ]);
            }
            self.caller.conclude(&self.step.call, &result, tally.contact, self.wanted, vu);
            result.into()
        })
    }

    fn finish<'a>(&'a mut self, vu: &'a mut Vu) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(async {
            let Some(Ok(mut socket)) = self.slot.take() else { return Ok(()) };
            close(&mut socket, vu).await;
            Ok(())
        })
    }
}

impl Conversation {
    pub fn new(step: Arc<WebSocket>, caller: Caller, wanted: Wanted) -> Self {
        Self { step, caller, wanted, slot: Rc::default() }
    }

    async fn converse(&self, tally: &mut Tally, vu: &mut Vu) -> Result<(), Halt> {
        let kept = self.slot.take();
        tally.contact.is_reused = matches!(kept, Some(Ok(_)));
        let mut socket = self.connect(kept, vu).await?;
        tally.is_connected = true;
        if self.step.is_kept && self.step.script.first().is_some_and(|turn| turn.send.is_some()) {
            socket.inbox.with(|queue| while queue.pop().is_some() {});
        }
        let mut result = Ok(());
        for turn in &self.step.script {
            result = self.take(turn, &mut socket, tally, vu).await;
            if result.is_err() {
                break;
            }
        }
        // A wait in vain leaves the connection fit for use, and a client would not give it up.
        if self.step.is_kept && (result.is_ok() || socket.end().is_none()) {
            self.slot.set(Some(Ok(socket)));
            return result;
        }
        result?;
        Box::pin(close(&mut socket, vu)).await;
        self.look(&socket, None, tally, vu)?;
        // What the server thought of messages that awaited no reply shows only now.
        let complaint = socket.end().filter(|end| !end.is_orderly && self.ends_unanswered());
        complaint.map_or(Ok(()), |end| Err(end.failure.clone().into()))
    }

    fn ends_unanswered(&self) -> bool {
        self.step.script.last().is_some_and(|turn| turn.until.is_none())
    }

    /// A kept connection that the server has closed in good order is opened again. One that broke fails this run.
    async fn connect(&self, kept: Option<Dialled>, vu: &mut Vu) -> Dialled {
        if let Some(socket) = kept.transpose()? {
            match socket.end() {
                Some(_) if self.step.only_listens() && socket.inbox.depth() > 0 => return Ok(socket),
                Some(end) if end.is_orderly => {}
                Some(end) => return Err(end.failure.clone().into()),
                None => return Ok(socket),
            }
        }
        let deadline = Deadline::new(Wait::Work, self.step.call.timeout.get(&mut vu.context)?);
        let opened = vu.alarm.guard(deadline, Box::pin(Socket::open(&self.step, &mut vu.context, &vu.worker))).await;
        let label = self.step.call.server().label();
        let socket = opened.map_err(|expiry| expiry.into_halt(|waited| Failure::no_greeting(label, waited)))?;
        if !socket.as_ref().is_err_and(|failure| failure.cause() != Cause::Status) {
            let now = Time::now();
            self.caller.note_answer(now, now);
        }
        Ok(Box::new(socket?))
    }

    async fn take(&self, turn: &Turn, socket: &mut Socket, tally: &mut Tally, vu: &mut Vu) -> Result<(), Halt> {
        let timeout = self.step.call.timeout.get(&mut vu.context)?;
        let mut wish = turn.until.as_ref().map(|until| until.lend(&mut vu.context)).transpose()?;
        if let Some(send) = &turn.send {
            let interval = send.interval.get(&mut vu.context)?;
            let began = Time::now();
            (tally.spoke_at, tally.contact.asked_at) = (Some(began), began);
            for index in 0..send.repeat {
                if index > 0 {
                    // Or a long turn would overflow the inbox.
                    if wish.is_some() && self.look(socket, wish.as_deref(), tally, vu)? {
                        wish = None;
                    }
                    pause_until(began + interval.saturating_mul(index as u32), vu).await?;
                    tally.contact.asked_at = Time::now();
                }
                let is_flushed = !interval.is_zero() || index + 1 == send.repeat;
                self.say(send, is_flushed, timeout, socket, tally, vu).await?;
            }
        }
        let Some(wish) = wish else { return Ok(()) };
        if turn.send.is_none() {
            tally.contact.asked_at = Time::now();
        }
        // What an earlier step of this iteration has caused is owed, even when the load has ended.
        let is_owed = !self.step.only_listens() || (vu.step > 0 && matches!(wish, Cow::Owned(_)));
        let kind = if is_owed { Wait::Work } else { Wait::Listen };
        let deadline = Deadline::since(tally.contact.asked_at, kind, timeout);
        // Each look empties the inbox, so messages that keep coming cannot put off the timeout.
        while !self.look(socket, Some(&wish), tally, vu)? {
            let arrival = poll_fn(|cx| socket.inbox.with(|queue| queue.poll_ready(cx)));
            let arrived = vu.alarm.guard(deadline, arrival).await;
            arrived.map_err(|expiry| expiry.into_halt(|waited| unmet(&wish, waited, socket, tally)))??;
        }
        Ok(())
    }

    async fn say(
        &self,
        send: &Send,
        is_flushed: bool,
        timeout: Duration,
        socket: &mut Socket,
        tally: &mut Tally,
        vu: &mut Vu,
    ) -> Result<(), Halt> {
        let (server, now) = (self.step.call.server(), tally.contact.asked_at);
        vu.context.sent_at = Time(now.0 - vu.lateness);
        let frame = send.render(&mut vu.context)?;
        let sent =
            vu.alarm.guard(Deadline::new(Wait::Work, timeout), pin!(socket.send(frame, is_flushed, server))).await;
        let stalled = |waited| format!("{} took no more data for {}", server.label(), units::duration(waited));
        sent.map_err(|expiry| expiry.into_halt(|waited| Failure::new(Cause::Unresponsive, stalled(waited))))??;
        vu.worker.recorder_for(now, now).add(self.step.sent, 1);
        (tally.sent, vu.context.seq) = (tally.sent + 1, vu.context.seq.wrapping_add(1));
        Ok(())
    }

    /// Goes through what has arrived, as far as the first message that meets `wish`. Gives whether one did.
    fn look(&self, socket: &Socket, wish: Option<&Wish>, tally: &mut Tally, vu: &mut Vu) -> Result<bool, Failure> {
        while let Some(message) = socket.inbox.with(Queue::pop) {
            tally.received += 1;
            if self.wanted.messages {
                tally.kept_bytes += message.payload.len() + size_of::<Bytes>();
                if tally.received > 1 && tally.kept_bytes > limits::MESSAGE_BYTES {
                    return Err(too_large(self.step.call.server()));
                }
                vu.output().messages.push(message.payload.clone());
            }
            self.caller.note_answer(tally.contact.asked_at, message.arrived);
            if Some(message.arrived) >= tally.spoke_at && wish.is_some_and(|wish| wish.is_met_by(&message.payload)) {
                self.time(&message, tally, vu);
                return Ok(true);
            }
            tally.last = Some(message.payload);
        }
        Ok(false)
    }

    /// A message that answers nothing of this step's is timed by its stamp, if it has one.
    fn time(&self, Message { stamp, arrived, .. }: &Message, tally: &Tally, vu: &Vu) {
        let stamped_at = stamp.map(|stamp| stamp.sent_at).filter(|sent_at| sent_at <= arrived);
        if let Some(start) = tally.spoke_at.map(|at| Time(at.0 - vu.lateness)).or(stamped_at) {
            vu.worker.recorder_for(start, *arrived).time(self.step.call.latency, arrived.nanos_since(start));
        }
    }
}

async fn pause_until(time: Time, vu: &mut Vu) -> Result<(), Halt> {
    let time = time.since(Time::now());
    if time.is_zero() {
        tokio::task::coop::consume_budget().await;
        return Deadline::new(Wait::Work, limits::RUN)
            .check(vu.alarm.leash(), Time::now())
            .map_err(|_| Halt::Interrupted);
    }
    vu.alarm.pause(time).await.then_some(()).ok_or(Halt::Interrupted)
}

async fn close(socket: &mut Socket, vu: &mut Vu) {
    vu.alarm.guard(Deadline::new(Wait::Confirm, TIME_TO_CLOSE), pin!(socket.close())).await.ok();
}

#[cold]
fn unmet(wish: &Wish, waited: Duration, socket: &Socket, tally: &Tally) -> Failure {
    let mut dropped = 0;
    socket.inbox.with(|queue| queue.count_dropped(|_, count| dropped += count));
    if dropped > 0 {
        let why = format!("{} did not fit in the inbox, and none of the rest had {wish}", counted(dropped, "message"));
        return Failure::new(Cause::GeneratorLimit, why);
    }
    let last = tally.last.as_ref().map(|last| format!(", the last being `{}`", preview(last))).unwrap_or_default();
    let (waited, got) = (units::duration(waited), counted(tally.received, "message"));
    Failure::new(Cause::Timeout, format!("timed out after {waited} waiting for {wish}: got {got}{last}"))
}
