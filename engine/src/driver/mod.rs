//! The seam between the pub/sub step and a transport.
//!
//! A driver only moves bytes. Matching, deadlines, stamps, redialling and metrics are written once, above it. Its
//! futures need not be `Send`: a connection lives and dies on the thread of the VUs that use it.

#![allow(async_fn_in_trait, reason = "the futures stay on one thread, so they need no `Send` bound")]

mod footprint;
mod health;
#[cfg(feature = "jetstream")]
mod jetstream;
#[cfg(feature = "kafka")]
mod kafka;
mod memory;
#[cfg(feature = "mqtt")]
mod mqtt;
mod nats;
mod pull;
#[cfg(feature = "redis")]
mod redis;
mod settings;
#[cfg(any(feature = "mqtt", feature = "redis"))]
mod switchboard;

use std::time::Duration;

pub use bytes::Bytes;
pub use footprint::{Footprint, LastKnown};
pub use futures_util::future::LocalBoxFuture;
pub use health::Health;
#[cfg(feature = "jetstream")]
pub use jetstream::JetStream;
#[cfg(feature = "kafka")]
pub use kafka::Kafka;
pub use memory::Memory;
#[cfg(feature = "mqtt")]
pub use mqtt::Mqtt;
pub use nats::Nats;
pub use pull::{Fetch, Portion, Receipt, Seat};
#[cfg(feature = "redis")]
pub use redis::Redis;
pub use settings::Settings;

pub use crate::message::{Envelope, Inbox, Message, Outgoing, Payload, Sender, Stamp, Time};
pub use crate::model::{Cause, Failure};
pub use crate::spec::{Fields, Files, Form, Key, Node, Problem};

/// The option with which a user names a driver's groups exactly.
pub const GROUP_ID: Key = Key::new("group_id", Form::Text, "The group's exact name, to share it between processes");
#[cfg(any(feature = "jetstream", feature = "redis"))]
const BATCH: Key = Key::new("batch", Form::Whole(1), "How many messages a member asks for at once (1 or 256)");

/// One broker, as one `url` and one set of `options` reach it. All the steps that name it share the value.
pub trait Driver: Sized + Send + Sync + 'static {
    /// What `driver:` calls it.
    const NAME: &str;
    /// The keys that it takes under `options`. A driver with groups should take [`GROUP_ID`].
    const OPTIONS: &[Key] = &[];
    /// Whether there is no broker: a run has one instance whatever the `url`, connections are free and never lost,
    /// and a publish is final as soon as it returns. A publish or a subscription that has to wait fails its step.
    const IN_PROCESS: bool = false;
    /// Whether [`Connection::publish`] gives an [`Ack`] for each message.
    const ACKS: bool = false;
    /// The characters that can make a subject a pattern.
    const WILDCARDS: &[char] = &[];
    /// How long it may take to become a member of a group.
    const TIME_TO_JOIN: Duration = Duration::from_secs(5);

    /// A checked subject, in the form that the transport wants.
    type Subject: AsRef<str> + Clone;
    type Connection: Connection<Subject = Self::Subject>;

    /// Checks the settings, and connects to nothing.
    fn new(settings: Settings<'_>) -> Result<Self, Problem>;

    /// What to call the broker on screen: no credentials.
    fn label(&self) -> &str;

    /// The credentials that it was given, so that they can be masked wherever they turn up.
    fn secrets(&self) -> Vec<&str> {
        Vec::new()
    }

    /// A step that needs what it lacks is refused at load.
    fn supports(&self, _feature: Feature) -> Support {
        Support::No
    }

    /// Checks a subject, or says in words what is wrong with it.
    fn subject(&self, text: &str, usage: Usage) -> Result<Self::Subject, String>;

    /// Whether a subscription to `pattern` gets what is published to `subject`.
    fn matches(pattern: &str, subject: &str) -> bool {
        pattern == subject
    }

    /// With [`Feature::Requests`], a new subject on which one VU gets its replies.
    fn reply_inbox(&self) -> Option<Self::Subject> {
        None
    }

    /// Checks, or makes, what the steps need on the broker. It is called once, before any step runs.
    async fn set_up(&self, _uses: &[Use]) -> Result<(), Failure> {
        Ok(())
    }

    /// The caller sets the deadline.
    async fn connect(&self, lifetime: Lifetime) -> Result<Self::Connection, Failure>;

    /// Removes from the broker what this run made there. It is called once, however the run ended.
    async fn clean_up(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether an [`Ack`] says only that the message was written, and so not that the broker is there. A kept
    /// connection is then asked to [confirm](Connection::confirm) now and then, and before it closes.
    fn acks_blindly(&self) -> bool {
        false
    }

    /// Whether another server may take the place of one that is lost.
    fn is_cluster(&self) -> bool {
        false
    }

    /// Why a wait might get nothing although the broker has complained of nothing.
    fn blind_spot(&self) -> Option<&'static str> {
        None
    }

    /// What the summary should say about how the run went.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The broker's verdict on one message. The message is sent whether or not this is polled.
pub type Ack = LocalBoxFuture<'static, Result<(), Failure>>;

/// Closes when dropped. It never reconnects by itself: once lost, it stays lost.
pub trait Connection: 'static {
    type Subject;
    /// Unsubscribes when dropped.
    type Subscription;

    /// Delivers to `inbox` whatever is published on this connection from now on, and on any other once
    /// [`confirm`](Self::confirm) has returned. If the connection is lost or the subscription refused, it
    /// [fails](Inbox::fail) the inbox.
    async fn subscribe(
        &self,
        subject: &Self::Subject,
        group: Option<&str>,
        inbox: &Inbox,
    ) -> Result<Self::Subscription, Failure>;

    /// Unsubscribes, and returns once whatever the broker had already sent is in the inbox.
    async fn leave(&self, subscription: Self::Subscription) -> Result<(), Failure> {
        drop(subscription);
        Ok(())
    }

    /// With [`Feature::PullGroups`], becomes a member of `group`, which starts with what is published from now on.
    async fn join(&self, _subject: &Self::Subject, _group: &str) -> Result<Box<dyn Seat>, Failure> {
        Err(Failure::new(Cause::Denied, "this driver has no pull groups"))
    }

    /// With [`Feature::PullGroups`], how many messages the broker has yet to give to any member of `group`.
    async fn pending(&self, _subject: &Self::Subject, _group: &str) -> Result<u64, Failure> {
        Ok(0)
    }

    /// Queues one message. It waits only when the queue is full.
    async fn publish(&self, subject: &Self::Subject, message: Outgoing<'_>) -> Result<Option<Ack>, Failure>;

    /// Whether the next [`publish`](Self::publish) to the same subject is unlikely to wait, which makes a pipelined
    /// one cheaper. It may reserve a place. A publish that waits after all is dropped and made again, so it must not
    /// have sent anything by then.
    fn has_room(&self) -> bool {
        false
    }

    /// Waits for an answer from the broker. Without [`Driver::ACKS`], that must come after the broker has dealt with
    /// everything sent so far, the last of it about `subject`, so that [`refusal`](Self::refusal) knows.
    async fn confirm(&self, subject: Option<(&Self::Subject, Usage)>) -> Result<(), Failure>;

    /// The broker's name and version, if it tells. It is asked once, on a connection that is then closed.
    async fn version(&self) -> Option<String> {
        None
    }

    /// A point in the history of the broker's refusals.
    fn mark(&self) -> Mark {
        Mark::default()
    }

    /// Why the broker has refused this use of `subject` since `mark`, if it has.
    fn refusal(&self, _subject: &Self::Subject, _usage: Usage, _since: Mark) -> Option<Failure> {
        None
    }

    /// Waits until the connection is lost.
    async fn lost(&self) -> Failure;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Without them, only a stamp in the payload travels.
    Headers,
    /// The template in `options.key`.
    Keys,
    Requests,
    /// Subscribers can compete, so that each message goes to one of them.
    Groups,
    /// Members of a group [ask](Connection::join) for their messages.
    PullGroups,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Yes,
    No,
    /// Not as it is set up. This says what to change.
    OnlyIf(&'static str),
}

impl From<bool> for Support {
    fn from(is_supported: bool) -> Self {
        if is_supported { Self::Yes } else { Self::No }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    Publish,
    Subscribe,
}

/// A subject that some step uses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Use {
    pub subject: String,
    pub usage: Usage,
}

impl Use {
    /// Stands in `subject` for a template's hole whose value has no separator.
    pub const WORD: &str = "\u{1}";
    /// Stands for any other hole.
    pub const PATH: &str = "\u{2}";

    /// The subject, unless it varies.
    pub fn fixed(&self) -> Option<&str> {
        Some(self.subject.as_str()).filter(|subject| !subject.contains(Self::WORD) && !subject.contains(Self::PATH))
    }
}

/// How long a connection is wanted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    OneExchange,
    Kept,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark(pub u64);
