//! Messages on their way: the clock that times them, the stamp they carry, and the inbox they arrive in.

mod clock;
mod inbox;
pub(crate) mod reply;
mod stamp;
pub(crate) mod subject;

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tokio::sync::mpsc::UnboundedSender;

pub(crate) use clock::TIMER_GRANULARITY;
pub use clock::Time;
pub use inbox::Inbox;
pub(crate) use inbox::{Inboxes, Queue};
pub use stamp::{Sender, Stamp};

/// A message as a driver sends it.
#[derive(Debug, Clone, Copy)]
pub struct Outgoing<'a> {
    pub payload: Payload<'a>,
    /// `None` under `stamp: false`.
    pub stamp: Option<&'a Stamp>,
    /// Whether the payload already holds the stamp. If not, the driver sends it as the [`Stamp::HEADER`].
    pub stamp_in_payload: bool,
    /// The time now, or near enough to stand as the arrival time in process.
    pub at: Time,
    pub envelope: Option<&'a Envelope>,
}

/// What few messages have. A driver gets only the parts that it supports.
#[derive(Debug, Clone, Default)]
pub struct Envelope {
    /// Names of visible ASCII without `:`, and values with no control character.
    pub headers: Vec<(Arc<str>, String)>,
    pub key: Option<Bytes>,
    pub reply_to: Option<String>,
}

impl<'a> Outgoing<'a> {
    /// The user's, and the stamp's unless the payload has it.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> + use<'a> {
        let own = self.envelope.into_iter().flat_map(|envelope| &envelope.headers);
        let stamp = self.stamp_for_header().map(|stamp| (Stamp::HEADER, stamp.to_string().into()));
        own.map(|(name, value)| (&**name, value.into())).chain(stamp)
    }

    #[inline]
    pub fn stamp_for_header(&self) -> Option<&'a Stamp> {
        self.stamp.filter(|_| !self.stamp_in_payload)
    }
}

/// Borrowed, so that a transport that copies it anyway, or has nobody to give it to, allocates nothing.
#[derive(Debug, Clone, Copy)]
pub enum Payload<'a> {
    Lasting(&'static [u8]),
    Constant(&'a Bytes),
    Rendered(&'a [u8]),
}

impl<'a> Payload<'a> {
    #[inline]
    pub fn as_slice(self) -> &'a [u8] {
        match self {
            Self::Constant(bytes) => bytes,
            Self::Lasting(bytes) => bytes,
            Self::Rendered(bytes) => bytes,
        }
    }

    #[inline]
    pub fn to_bytes(self) -> Bytes {
        match self {
            Self::Lasting(bytes) => Bytes::from_static(bytes),
            Self::Constant(bytes) => bytes.clone(),
            Self::Rendered(bytes) => Bytes::copy_from_slice(bytes),
        }
    }

    /// For a client that lets go of it once it is sent. Small ones share an allocation, which any one of them would pin.
    #[inline]
    pub fn to_short_lived(self) -> Bytes {
        const SHARED: usize = 16 << 10;
        thread_local!(static ARENA: RefCell<BytesMut> = BytesMut::with_capacity(SHARED).into());
        match self {
            Self::Rendered(bytes) if bytes.len() <= SHARED / 8 => ARENA.with_borrow_mut(|arena| {
                arena.extend_from_slice(bytes);
                arena.split().freeze()
            }),
            _ => self.to_bytes(),
        }
    }
}

/// A message as a driver delivers it.
#[derive(Debug, Clone, Default)]
pub struct Message {
    pub payload: Bytes,
    pub stamp: Option<Stamp>,
    pub arrived: Time,
    pub(crate) tag: Option<Box<Tag>>,
}

/// What a message asks of whoever takes it.
#[derive(Debug, Clone)]
pub(crate) enum Tag {
    /// It is a request, to be answered on this subject.
    ReplyTo(String),
    /// It is no message, but the broker's word that a request reached nobody.
    NoResponders,
    /// It came from a pull queue, which is to be given this token once it is handled.
    Receipt(Bytes, UnboundedSender<Bytes>),
}

impl Tag {
    pub fn acknowledge(self) {
        if let Self::Receipt(token, queue) = self {
            // If the connection has gone, the broker will find out by itself.
            queue.send(token).ok();
        }
    }
}

impl Message {
    /// A message whose stamp is the one that came beside the payload, or else the one inside it.
    #[inline]
    pub fn new(payload: Bytes, beside: Option<Stamp>, arrived: Time) -> Self {
        Self { stamp: beside.or_else(|| Stamp::find(&payload)), payload, arrived, tag: None }
    }

    /// Makes it a request.
    pub fn replying_to(self, subject: String) -> Self {
        self.tagged(Tag::ReplyTo(subject))
    }

    /// What comes in place of a reply when nobody got the `request`.
    pub fn no_responders(request: Stamp, arrived: Time) -> Self {
        Self::new(Bytes::new(), Some(request), arrived).tagged(Tag::NoResponders)
    }

    pub(crate) fn tagged(self, tag: Tag) -> Self {
        Self { tag: Some(Box::new(tag)), ..self }
    }

    #[inline]
    pub(crate) fn is_from(&self, run: u64) -> bool {
        self.stamp.is_some_and(|stamp| stamp.sender.run == run)
    }
}
