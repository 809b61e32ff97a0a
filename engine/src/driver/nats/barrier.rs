//! Proof that the server has dealt with everything sent so far.
//!
//! The client's `flush` only hands bytes to the kernel, and it has no ping. But the server takes one connection's
//! commands in order, so the echo of a message to our own inbox comes after whatever it had to say about the rest.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_nats::{Client, Subject};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::status::Status;
use crate::driver::{Failure, Mark};

pub struct Barrier {
    inbox: Subject,
    /// From before the inbox was subscribed to.
    mark: Mark,
    asked: Cell<u64>,
    answered: Rc<Cell<u64>>,
    _listener: AbortOnDropHandle<()>,
}

/// How the server answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Echo,
    /// It refused the inbox. That too comes in order, but it writes an error to the server's log.
    InboxRefused,
    /// With so many refusals that its answer may have been dropped. Everything sent counts as refused.
    Flood,
}

impl Barrier {
    pub async fn open(client: &Client, status: &Arc<Status>) -> Result<Self, Failure> {
        let (inbox, mark) = (Subject::from(client.new_inbox()), status.mark());
        let mut echoes = client.subscribe(inbox.clone()).await.map_err(|_| status.loss())?;
        let answered = Rc::new(Cell::new(0));
        let (latest, status) = (answered.clone(), status.clone());
        let listener = tokio::task::spawn_local(async move {
            while let Some(echo) = echoes.next().await {
                let number = echo.payload.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
                latest.set(latest.get().max(number));
                status.news.notify_waiters();
            }
        });
        Ok(Self { inbox, mark, asked: Cell::new(0), answered, _listener: AbortOnDropHandle::new(listener) })
    }

    pub async fn pass(&self, client: &Client, status: &Status) -> Result<Answer, Failure> {
        let (number, asked_at) = (self.asked.get() + 1, status.mark());
        self.asked.set(number);
        client.publish(self.inbox.clone(), number.to_be_bytes().to_vec().into()).await.map_err(|_| status.loss())?;
        let answer = status.wait_for(|| match status.ensure_open() {
            _ if self.answered.get() >= number => Some(Ok(Answer::Echo)),
            Err(lost) => Some(Err(lost)),
            Ok(()) if status.has_refused(&self.inbox, self.mark) => Some(Ok(Answer::InboxRefused)),
            Ok(()) => status.is_flooded(asked_at).then_some(Ok(Answer::Flood)),
        });
        answer.await
    }
}

/// What a driver remembers once it knows that its account has no inbox: the subjects that the server has been seen to
/// accept. For those, a socket flush stands in for the barrier, rather than one more error in the server's log.
#[derive(Debug, Default)]
pub struct WithoutInbox {
    needed: AtomicBool,
    accepted: Mutex<foldhash::HashSet<String>>,
}

impl WithoutInbox {
    const MOST_SUBJECTS: usize = 65_536;

    pub fn was_needed(&self) -> bool {
        self.needed.load(Relaxed)
    }

    pub fn note_need(&self) {
        self.needed.store(true, Relaxed);
    }

    pub fn accept(&self, subject: &Subject) {
        let mut accepted = self.accepted.lock();
        if accepted.len() < Self::MOST_SUBJECTS {
            accepted.insert(subject.to_string());
        }
    }

    pub fn accepts(&self, subject: &Subject) -> bool {
        self.accepted.lock().contains(subject.as_str())
    }
}
