//! The items of `messages`.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use tokio_tungstenite::tungstenite::Message;

use crate::action::call::from_base64;
use crate::action::check::{Needle, Shape};
use crate::model::{Cause, Failure};
use crate::spec::{Key, Node, Problem, Value, keys, scalar};
use crate::template::{Context, Dynamic, Readable, Template};

pub const KEYS: &[Key] = keys! {
    "send": Any, "A text message: a string, or a map that goes as JSON";
    "send_base64": Text, "A binary message";
    "repeat": Whole(1), "How many times to send it (1)";
    "interval_ms": Number, "How far apart (0)";
    "until_contains": Text, "Then wait for the first message with this text";
    "until_json": Any, "Then wait for the first message with these fields";
};

/// Sends, and then waits. It has at least one of the two.
pub struct Turn {
    pub send: Option<Send>,
    pub until: Option<Dynamic<Wish>>,
}

pub struct Send {
    payload: Dynamic<Bytes>,
    is_text: bool,
    pub repeat: u64,
    pub interval: Dynamic<Duration>,
}

/// What a turn waits for.
#[derive(Clone)]
pub enum Wish {
    Text(Box<Needle>),
    Json(Shape),
}

impl Turn {
    pub fn compile(item: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        let once = |payload, is_text| Send { payload, is_text, repeat: 1, interval: Dynamic::Fixed(Duration::ZERO) };
        let text = |node, readable: &mut _| Template::compile_message(node, readable).map(Dynamic::bytes);
        if !matches!(item.value, Value::Map(_)) {
            return Ok(Self { send: Some(once(text(item, readable)?, true)), until: None });
        }
        let idle =
            || item.problem("this item neither sends nor waits").hint("to send a map as JSON, put it under `send`");
        if KEYS.iter().all(|key| item.get(key.name).is_none()) {
            return Err(idle());
        }
        let fields = item.fields(KEYS)?;
        fields.either("send", "send_base64")?;
        fields.either("until_contains", "until_json")?;
        let mut send = match (fields.get("send"), fields.get("send_base64")) {
            (Some(message), _) => Some(once(text(message, readable)?, true)),
            (_, Some(encoded)) => Some(once(Dynamic::compile(encoded, readable, from_base64)?, false)),
            _ => None,
        };
        match (&mut send, fields.get("repeat").or(fields.get("interval_ms"))) {
            (None, Some(stray)) => return Err(stray.problem("this needs `send` or `send_base64`")),
            (None, None) => {}
            (Some(send), _) => {
                send.repeat = fields.read("repeat", |repeat| repeat.integer(1..=1_000_000_000))?.unwrap_or(1);
                if let Some(interval) = fields.get("interval_ms") {
                    send.interval = Dynamic::compile(interval, readable, scalar::rendered_ms)?;
                }
            }
        }
        let until = match (fields.get("until_contains"), fields.get("until_json")) {
            (Some(text), _) => Some(Dynamic::compile(text, readable, Wish::text)?),
            (_, Some(shape)) => Some(Shape::compile(shape, readable, |json| Shape::parse(json).map(Wish::Json))?),
            _ if send.is_none() => return Err(idle()),
            _ => None,
        };
        Ok(Self { send, until })
    }

    pub fn messages(&self) -> u64 {
        self.send.as_ref().map_or(0, |send| send.repeat)
    }
}

impl Send {
    pub fn render(&self, context: &mut Context) -> Result<Message, Failure> {
        let payload = self.payload.get(context)?;
        if !self.is_text {
            return Ok(Message::Binary(payload));
        }
        let not_text = |_| Failure::new(Cause::Template, "`send` must be UTF-8 text; `send_base64` takes any bytes");
        payload.try_into().map(Message::Text).map_err(not_text)
    }
}

impl Wish {
    fn text(text: &[u8]) -> Result<Self, String> {
        Needle::parse(text).map(|needle| Self::Text(needle.into()))
    }

    pub fn is_met_by(&self, payload: &[u8]) -> bool {
        match self {
            Self::Text(needle) => needle.is_in(payload),
            Self::Json(shape) => shape.is_in(payload),
        }
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(needle) => needle.fmt(f),
            Self::Json(shape) => shape.fmt(f),
        }
    }
}
