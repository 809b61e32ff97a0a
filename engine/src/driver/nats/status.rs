//! What the server has said about one connection.
//!
//! NATS answers a forbidden publish or subscription with a line of free text, keeps the connection open and goes on
//! answering. The client passes that line on only as an event, so without this everything would seem to succeed.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use async_nats::{ServerError, Subject};
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;

use crate::driver::{Cause, Failure, Inbox, Mark, Usage};

/// The client queues this many events and drops the rest.
const EVENT_QUEUE: usize = 128;

#[derive(Debug)]
pub struct Status {
    pub label: String,
    is_lost: AtomicBool,
    refused: AtomicU64,
    heard: Mutex<Heard>,
    /// Told of each refusal, of each echo of a barrier, and of the loss.
    pub news: Notify,
}

#[derive(Debug, Default)]
struct Heard {
    /// The latest last.
    refusals: VecDeque<Refusal>,
    last_words: Option<String>,
    subscriptions: Slab<(Subject, Inbox)>,
}

#[derive(Debug)]
struct Refusal {
    usage: Usage,
    /// `None` if the server did not say, or not in a way that we can read: then it may be any.
    subject: Option<String>,
    failure: Failure,
}

impl Refusal {
    fn may_be_about(&self, subject: &str) -> bool {
        self.subject.as_ref().is_none_or(|refused| refused == subject)
    }
}

impl Status {
    pub fn new(label: String) -> Self {
        Self { label, is_lost: false.into(), refused: 0.into(), heard: Mutex::default(), news: Notify::new() }
    }

    pub fn server_error(&self, error: &ServerError) {
        let (text, mut heard) = (error.to_string(), self.heard.lock());
        let text = text.trim_start_matches("nats: ");
        let Some((usage, subject)) = parse_violation(text) else {
            return heard.last_words = Some(text.to_owned());
        };
        let advice = if subject.is_some() { "; change `subject`, or the account's permissions" } else { "" };
        let failure = Failure::new(Cause::Denied, format!("{} refused it: {text}{advice}", self.label));
        let refusal = Refusal { usage, subject, failure };
        for (_, (pattern, inbox)) in &heard.subscriptions {
            // A round trip whose own messages are refused need not wait for them.
            if refusal.may_be_about(pattern) && (usage == Usage::Subscribe || inbox.owner().is_some()) {
                inbox.fail(refusal.failure.clone());
            }
        }
        if heard.refusals.len() == EVENT_QUEUE {
            heard.refusals.pop_front();
        }
        heard.refusals.push_back(refusal);
        self.refused.fetch_add(1, Relaxed);
        self.news.notify_waiters();
    }

    pub fn lose(&self) {
        self.is_lost.store(true, Relaxed);
        let failure = self.loss();
        self.heard.lock().subscriptions.iter().for_each(|(_, (_, inbox))| inbox.fail(failure.clone()));
        self.news.notify_waiters();
    }

    #[inline]
    pub fn ensure_open(&self) -> Result<(), Failure> {
        if self.is_lost.load(Relaxed) { Err(self.loss()) } else { Ok(()) }
    }

    pub fn loss(&self) -> Failure {
        let why = self.heard.lock().last_words.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
        Failure::new(Cause::Disconnected, format!("the connection to {} was lost{why}", self.label))
    }

    /// Waits until `outcome` gives something, asking again at each piece of news.
    pub async fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<T>) -> T {
        loop {
            let news = self.news.notified();
            match outcome() {
                Some(outcome) => return outcome,
                None => news.await,
            }
        }
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark(self.refused.load(Relaxed))
    }

    /// Whether so many refusals have come that the client may have dropped some.
    pub fn is_flooded(&self, since: Mark) -> bool {
        self.mark().0 - since.0 >= EVENT_QUEUE as u64
    }

    #[inline]
    pub fn refusal(&self, subject: &str, usage: Usage, since: Mark) -> Option<Failure> {
        self.latest(since, |refusal| {
            self.is_flooded(since) || (refusal.usage == usage && refusal.may_be_about(subject))
        })
    }

    pub fn has_refused(&self, subject: &str, since: Mark) -> bool {
        self.latest(since, |refusal| refusal.may_be_about(subject)).is_some()
    }

    /// Why a request to `subject` will get no answer, if so. The inbox for answers is refused only once.
    #[cfg(feature = "jetstream")]
    pub fn obstacle_to_answer(&self, subject: &str, since: Mark) -> Option<Failure> {
        let no_inbox = || self.latest(Mark(0), |refusal| refusal.usage == Usage::Subscribe);
        let advised = |refusal: Failure| {
            let why = refusal.message().split(';').next().unwrap_or_default();
            Failure::new(
                Cause::Denied,
                format!("{why}; `options.inbox_prefix` can name an inbox that the account may use"),
            )
        };
        self.refusal(subject, Usage::Publish, since).or_else(|| no_inbox().map(advised))
    }

    #[inline(always)]
    fn latest(&self, since: Mark, is_wanted: impl Fn(&&Refusal) -> bool) -> Option<Failure> {
        let count = NonZeroUsize::new((self.mark().0 - since.0) as usize)?;
        self.heard.lock().refusals.iter().rev().take(count.get()).find(is_wanted).map(|refusal| refusal.failure.clone())
    }

    /// Has `inbox` failed when `subject` is refused or the connection lost.
    pub fn watch(&self, subject: &Subject, inbox: &Inbox) -> usize {
        self.heard.lock().subscriptions.insert((subject.clone(), inbox.clone()))
    }

    pub fn unwatch(&self, key: usize) {
        self.heard.lock().subscriptions.remove(key);
    }
}

/// Reads `Permissions Violation for Publish to "orders.created"`, whose subject is quoted as Go quotes strings.
fn parse_violation(text: &str) -> Option<(Usage, Option<String>)> {
    if text.eq_ignore_ascii_case("maximum subscriptions exceeded") {
        return Some((Usage::Subscribe, None));
    }
    let (what, quoted) = text.strip_prefix("Permissions Violation for ")?.split_once(" to ")?;
    let usage = if what == "Subscription" { Usage::Subscribe } else { Usage::Publish };
    Some((usage, serde_json::Deserializer::from_str(quoted).into_iter().next().and_then(Result::ok)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refuse(status: &Status, what: &str) {
        status.server_error(&ServerError::Other(format!("Permissions Violation for {what}")));
    }

    #[test]
    fn a_refusal_counts_against_its_own_subject_and_use() {
        let status = Status::new("nats://broker".into());
        refuse(&status, r#"Publish to "a\"b""#);
        refuse(&status, r#"Subscription to "c" using queue "q""#);
        assert!(status.refusal("a\"b", Usage::Publish, Mark(0)).is_some());
        assert!(status.refusal("c", Usage::Subscribe, Mark(1)).is_some());
        assert!(status.refusal("c", Usage::Publish, Mark(0)).is_none());
        assert!(status.refusal("a\"b", Usage::Publish, Mark(1)).is_none());
    }

    #[test]
    fn a_refusal_whose_subject_cannot_be_read_counts_against_any() {
        let status = Status::new("nats://broker".into());
        refuse(&status, r#"Publish to "a\U000e0041""#);
        status.server_error(&ServerError::Other("maximum subscriptions exceeded".into()));
        assert!([Usage::Publish, Usage::Subscribe].iter().all(|usage| status.refusal("b", *usage, Mark(0)).is_some()));
    }

    #[test]
    fn a_burst_that_may_have_lost_events_confirms_nothing() {
        let status = Status::new("nats://broker".into());
        (0..EVENT_QUEUE).for_each(|_| refuse(&status, r#"Publish to "a""#));
        assert!(status.refusal("b", Usage::Publish, Mark(0)).is_some());
        assert!(status.refusal("b", Usage::Publish, Mark(1)).is_none());
    }
}
