//! Strings with holes: compiled once, then rendered with no parsing and no lookup by name.

mod dynamic;
pub mod escape;
mod json;
mod output;
mod reference;
mod shape;
mod token;

use std::sync::Arc;

use bytes::Bytes;

pub use dynamic::{Dynamic, Parse};
use escape::Escape;
pub use output::{Field, Output, Wanted};
pub use reference::{Readable, Reference};
use token::Token;

use crate::message::{Sender, Stamp, Time};
use crate::model::{Cause, Failure, limits};
use crate::spec::{Node, Piece, Problem, Value};

/// What a VU's templates read.
#[derive(Debug)]
pub struct Context {
    pub vu: u32,
    pub iteration: u64,
    /// The iteration's number among all of its scenario's, from 0.
    pub ticket: u64,
    pub seq: u64,
    /// When the batch that is being rendered was started.
    pub sent_at: Time,
    pub sender: Sender,
    pub random: fastrand::Rng,
    /// One for each step.
    pub outputs: Box<[Output]>,
    /// One for each `before` step.
    pub config: Arc<[Output]>,
}

impl Context {
    pub fn new(vu: u32, steps: usize, config: Arc<[Output]>) -> Self {
        let (sent_at, sender, random) = (Time(0), Sender::default(), fastrand::Rng::with_seed(0));
        let outputs = (0..steps).map(|_| Output::default()).collect();
        Self { vu, iteration: 0, ticket: 0, seq: 1, sent_at, sender, random, outputs, config }
    }

    /// That of the message numbered `seq`.
    #[inline]
    pub fn stamp(&self) -> Stamp {
        Stamp { sender: self.sender, iteration: self.iteration as u32, seq: self.seq, sent_at: self.sent_at }
    }

    /// Random values depend on the seed and the ticket alone, not on which VU or thread drew them.
    #[inline]
    pub fn begin(&mut self, seed: u64, ticket: u64) {
        self.ticket = ticket;
        self.random.seed(seed ^ ticket.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    }
}

/// How often a template's value can change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Varies {
    #[default]
    Never,
    ByVu,
    Always,
}

#[derive(Debug, Clone, Default)]
pub struct Template {
    parts: Vec<Part>,
    varies: Varies,
}

#[derive(Debug, Clone)]
#[repr(u8)] // A tag of its own is quicker to read than one folded into a field.
enum Part {
    Text(String),
    Token(Token),
    Output(Reference),
    Escaped(Template, Escape),
}

impl Part {
    fn escape_output(&mut self, escape: Escape) {
        if let Self::Output(reference) = self {
            *self = Self::Escaped(Template { varies: reference.varies(), parts: vec![self.clone()] }, escape);
        }
    }
}

impl Template {
    /// A value that is not sent, and so cannot hold `${stamp}`.
    pub fn compile(node: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        match Self::compile_sent(node, readable)? {
            template if template.has_stamp() => {
                Err(node.problem("`${stamp}` works only in what is sent: a message, a body or a request's header"))
            }
            template => Ok(template),
        }
    }

    pub fn compile_sent(node: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        Self::compile_text(node, readable)?.within_limit(node)
    }

    /// A string goes out as it is; a map or a list goes out as JSON.
    pub fn compile_message(node: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        match node.value {
            Value::Map(_) | Value::List(_) => Self::compile_json(node, readable),
            _ => Self::compile_sent(node, readable).map(Self::guarding_strings),
        }
    }

    /// The body of an HTML form, from a map of its fields or from its text.
    pub fn compile_form(node: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        let Value::Map(fields) = &node.value else {
            return Ok(Self::compile_sent(node, readable)?.escaping_outputs(escape::percent));
        };
        let mut form = Self::default();
        for (name, value) in fields.iter().flat_map(|(name, all)| all.one_or_many().iter().map(move |it| (name, it))) {
            for (separator, text) in [(if form.parts.is_empty() { "" } else { "&" }, name), ("=", value)] {
                form.push_text(separator);
                form.push(Part::Escaped(Self::compile_text(text, readable)?, escape::percent));
            }
        }
        form.within_limit(node)
    }

    pub fn compile_json(node: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        let mut template = Self::default();
        json::compile(node, readable, &mut template)?;
        template.within_limit(node)
    }

    fn compile_text(node: &Node, readable: &mut Readable) -> Result<Self, Problem> {
        let mut template = Self::default();
        let Value::Template(pieces) = &node.value else {
            template.push_text(node.text()?);
            return Ok(template);
        };
        for piece in pieces {
            let part = match piece {
                Piece::Literal(text) => Ok(Part::Text(text.clone())),
                Piece::Token(token) => Token::parse(token).map(Part::Token),
                Piece::Reference(path) => readable.field(path).map(Part::Output),
            };
            template.push(part.map_err(|problem| problem.at(node.origin))?);
        }
        readable.has_stamp |= template.has_stamp();
        Ok(template)
    }

    /// One for each token that is wrong.
    pub fn problems(node: &Node) -> impl Iterator<Item = Problem> {
        let pieces = if let Value::Template(pieces) = &node.value { &**pieces } else { &[] };
        let tokens = pieces.iter().filter_map(|piece| if let Piece::Token(token) = piece { Some(token) } else { None });
        tokens.filter_map(|token| Some(Token::parse(token).err()?.at(node.origin)))
    }

    fn within_limit(self, node: &Node) -> Result<Self, Problem> {
        if self.least_len() > limits::MESSAGE_BYTES {
            return Err(node.problem("this is over the limit of 64 MiB for a message"));
        }
        Ok(self)
    }

    fn push(&mut self, part: Part) {
        self.varies = self.varies.max(match &part {
            Part::Text(_) => Varies::Never,
            Part::Token(token) => token.varies(),
            Part::Output(reference) => reference.varies(),
            Part::Escaped(inner, _) => inner.varies,
        });
        self.parts.push(part);
    }

    fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    pub fn escaping_outputs(self, escape: Escape) -> Self {
        self.escaping_outputs_if(|_, _| true, escape)
    }

    /// `is_chosen` gets each output's place among the parts.
    pub fn escaping_outputs_if(mut self, is_chosen: impl Fn(usize, &Reference) -> bool, escape: Escape) -> Self {
        for (place, part) in self.parts.iter_mut().enumerate() {
            if matches!(part, Part::Output(reference) if is_chosen(place, reference)) {
                part.escape_output(escape);
            }
        }
        self
    }

    /// Without the first `bytes` of its [prefix](Self::prefix).
    pub fn without_prefix(&self, bytes: usize) -> Self {
        let rest = self.parts.iter().skip(usize::from(matches!(self.parts.first(), Some(Part::Text(_))))).cloned();
        let start = Some(&self.prefix()[bytes..]).filter(|text| !text.is_empty()).map(|it| Part::Text(it.to_owned()));
        Self { parts: start.into_iter().chain(rest).collect(), varies: self.varies }
    }

    pub fn render(&self, context: &mut Context) -> Result<Bytes, Failure> {
        let mut rendered = Vec::with_capacity(self.least_len() + self.parts.len() * 8);
        self.render_into(context, &mut rendered)?;
        Ok(rendered.into())
    }

    /// Appends to `out`.
    #[inline]
    pub fn render_into(&self, context: &mut Context, out: &mut Vec<u8>) -> Result<(), Failure> {
        for part in &self.parts {
            match part {
                Part::Text(text) => out.extend_from_slice(text.as_bytes()),
                Part::Token(token) => token.render(context, out),
                Part::Output(reference) => reference.render_into(context, out)?,
                Part::Escaped(inner, escape) => {
                    let start = out.len();
                    inner.render_into(context, out)?;
                    escape(out, start)?;
                }
            }
            if out.len() > limits::MESSAGE_BYTES {
                return Err(Failure::new(Cause::TooLarge, "a template rendered to over the limit of 64 MiB"));
            }
        }
        Ok(())
    }
}
