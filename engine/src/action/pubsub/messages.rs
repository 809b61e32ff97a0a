//! What a step sends: `publish` or `publish_file`, with their headers and key.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::acks::Acks;
use crate::action::Site;
use crate::message::{Envelope, Stamp, reply};
use crate::metrics::CensusTaker;
use crate::model::{Cause, Failure, limits};
use crate::spec::{Files, Node, Problem};
use crate::template::{Context, Readable, Template};

const LINES_BYTES: usize = 256 << 20;

#[derive(Clone)]
#[repr(u8)] // A tag of its own is quicker to read than one folded into a field.
pub enum Body {
    Lasting(&'static [u8]),
    Constant(Bytes),
    Template {
        template: Template,
        has_stamp: bool,
    },
    /// One for each exchange, in turn.
    Lines(Arc<[Bytes]>),
}

impl Body {
    pub fn compile(message: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        Template::compile_message(message, readable)
            .map(|template| Self::Template { has_stamp: template.has_stamp(), template })
    }

    /// A file's content is data: it is never a template.
    pub fn read(name: &Node, files: &Files) -> Result<Self, Problem> {
        if !files.path(name)?.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl")) {
            return Ok(Self::Constant(files.read(name, limits::MESSAGE_BYTES)?.into()));
        }
        let text = Bytes::from(files.read_text(name, LINES_BYTES)?);
        let lines = text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.trim_ascii().is_empty());
        let lines: Arc<[_]> = lines.map(|line| text.slice_ref(line)).collect();
        match lines.iter().map(Bytes::len).max() {
            None => Err(name.problem("this file has no line to publish")),
            Some(longest) if longest > limits::MESSAGE_BYTES => {
                Err(name.problem("a line is over the limit of 64 MiB for a message"))
            }
            Some(_) => Ok(Self::Lines(lines)),
        }
    }

    pub fn has_stamp(&self) -> bool {
        matches!(self, Self::Template { has_stamp: true, .. })
    }
}

/// What goes beside each payload.
#[derive(Clone, Default)]
pub struct Labels {
    pub headers: Vec<(Arc<str>, Template)>,
    pub key: Option<Template>,
}

impl Labels {
    pub fn compile_headers(map: &Node, site: &mut Site<'_>) -> Result<Vec<(Arc<str>, Template)>, Problem> {
        let compile = |(name, value): &(Node, Node)| {
            let (text, template) = (name.key(), Template::compile(value, &mut site.readable)?);
            if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':') {
                return Err(name.problem("a header's name is ASCII, without spaces or `:`"));
            }
            if text.eq_ignore_ascii_case(Stamp::HEADER) {
                return Err(name.problem("this header is the stamp's own"));
            }
            header_value(text, template.sample().into()).map_err(|why| value.problem(why.message()))?;
            Ok((text.into(), template))
        };
        map.entries()?.iter().map(compile).collect()
    }

    pub fn are_empty(&self) -> bool {
        self.headers.is_empty() && self.key.is_none()
    }

    /// A request has the `inbox` for its reply.
    pub fn render(&self, context: &mut Context, inbox: Option<&str>) -> Result<Envelope, Failure> {
        let key = self.key.as_ref().map(|key| key.render(context)).transpose()?;
        let reply_to = inbox.map(|inbox| reply::subject(inbox, &context.stamp()));
        let header =
            |(name, value): &(Arc<str>, Template)| Ok((name.clone(), header_value(name, value.render(context)?)?));
        Ok(Envelope { headers: self.headers.iter().map(header).collect::<Result<_, Failure>>()?, key, reply_to })
    }
}

fn header_value(name: &str, value: Bytes) -> Result<String, Failure> {
    /// MQTT's limit, which is the lowest.
    const LONGEST: usize = 65_535;
    let is_fit = |text: &String| text.len() <= LONGEST && !text.contains(|it: char| it.is_control() && it != '\t');
    String::from_utf8(value.into()).ok().filter(is_fit).ok_or_else(|| {
        Failure::new(Cause::Template, format!("the header `{name}` must be text on one line, of under 64 KiB"))
    })
}

/// Static bytes are shared without a reference count, which is a tenth of a round trip in process. Each text is kept
/// once for the life of the process, up to a megabyte in all.
fn lasting(bytes: Bytes) -> Body {
    static KEPT: Mutex<(BTreeSet<&[u8]>, usize)> = Mutex::new((BTreeSet::new(), 1 << 20));
    let (kept, room) = &mut *KEPT.lock();
    if let Some(left) = room.checked_sub(bytes.len()).filter(|_| !kept.contains(&*bytes)) {
        *room = left;
        kept.insert(bytes.to_vec().leak());
    }
    kept.get(&*bytes).map_or(Body::Constant(bytes), |kept| Body::Lasting(kept))
}

/// A step's messages as one thread holds them, so that threads do not share a reference count.
pub struct Messages {
    pub bodies: Box<[Body]>,
    pub labels: Option<Labels>,
    pub stamp: bool,
    /// Whether they can be told from others' only by their content, as the broker has no place for a stamp.
    pub are_fingerprinted: bool,
    pub census: Arc<CensusTaker>,
    /// Where messages are rendered. A VU has it only while it sends.
    pub scratch: Cell<Vec<u8>>,
    /// An empty list, from the last exchange that left its own to a clerk.
    pub spare_acks: Cell<Option<Box<Acks>>>,
}

impl Messages {
    pub fn new(bodies: &[Body]) -> Self {
        let least = |body: &Body| if let Body::Template { template, .. } = body { template.least_len() } else { 0 };
        let fits = bodies.iter().map(least).sum::<usize>() <= limits::MESSAGE_BYTES;
        let own = |body: &Body| match body {
            Body::Template { template, .. } if fits => template.constant().map_or_else(|| body.clone(), lasting),
            _ => body.clone(),
        };
        Self {
            bodies: bodies.iter().map(own).collect(),
            labels: None,
            stamp: false,
            are_fingerprinted: false,
            census: Arc::default(),
            scratch: Cell::default(),
            spare_acks: Cell::default(),
        }
    }
}
