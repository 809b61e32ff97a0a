//! YAML text to a tree. The one place that names the YAML crate.
//!
//! serde_yaml gives either a scalar's type or its text, and a position only with an error. So one walk notes each
//! node's shape, a second takes the texts, and a node is located by walking up to it and failing there on purpose.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use super::{Kind, Node, Origin, Problems, Value};
use crate::model::limits;

/// What a node counts for against the size limit, beside its text.
pub(super) const NODE_WEIGHT: usize = 8;

pub(super) const CURLY_QUOTES: [char; 6] = ['“', '”', '‘', '’', '„', '‚'];

pub(super) struct SyntaxError {
    pub message: String,
    pub offset: Option<usize>,
}

impl From<serde_yaml::Error> for SyntaxError {
    fn from(error: serde_yaml::Error) -> Self {
        Self { message: error.to_string(), offset: error.location().map(|location| location.index()) }
    }
}

/// The document as written, with aliases expanded. [`settle_maps`] finishes it.
pub(super) fn parse(text: &str, source: u32) -> Result<Node, SyntaxError> {
    let mut survey = Survey { text, ..Survey::default() };
    survey.deserialize(serde_yaml::Deserializer::from_str(text))?;
    let mut builder = Builder { shapes: survey.shapes, next: Origin { source, ordinal: 0 } };
    Ok(builder.deserialize(serde_yaml::Deserializer::from_str(text))?)
}

/// The byte at which a node starts.
pub(super) fn locate(text: &str, ordinal: u32) -> Option<usize> {
    let mut survey = Survey { text, stop_at: Some(ordinal as usize), ..Survey::default() };
    SyntaxError::from(survey.deserialize(serde_yaml::Deserializer::from_str(text)).err()?).offset
}

#[derive(Clone, Copy)]
enum Shape {
    Empty,
    Scalar(Kind),
    List,
    Map,
}

#[derive(Default)]
struct Survey<'a> {
    text: &'a str,
    shapes: Vec<Shape>,
    weight: usize,
    stop_at: Option<usize>,
}

impl Survey<'_> {
    fn note<E: de::Error>(&mut self, shape: Shape, bytes: usize) -> Result<(), E> {
        self.weight += NODE_WEIGHT + bytes;
        if self.weight > limits::FILE_BYTES || self.stop_at == Some(self.shapes.len()) {
            return Err(E::custom("the file is over the limit of 16 MiB once its aliases are expanded"));
        }
        self.shapes.push(shape);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Survey<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! note_scalars {
    ($($visit:ident($value:ty) => $kind:ident),*) => {$(
        fn $visit<E: de::Error>(self, _: $value) -> Result<(), E> {
            self.note(Shape::Scalar(Kind::$kind), 0)
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Survey<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    note_scalars!(
        visit_bool(bool) => Bool, visit_f64(f64) => Number,
        visit_i64(i64) => Number, visit_i128(i128) => Number,
        visit_u64(u64) => Number, visit_u128(u128) => Number
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.note(Shape::Scalar(Kind::Text), text.len())
    }

    /// To YAML a curly quote is a letter like any other, so it would be sent along with what it was meant to enclose.
    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<(), E> {
        let before = self.text.get(..text.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr()));
        if text.starts_with(CURLY_QUOTES) && before.is_some_and(|before| !before.ends_with(['"', '\''])) {
            return Err(E::custom("a value starts with a curly quote"));
        }
        self.visit_str(text)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Scalar(Kind::Null), 0)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Empty, 0)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        Err(de::Error::custom("a value that starts with `!` must be quoted"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.note(Shape::List, 0)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.note(Shape::Map, 0)?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            entries.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}

struct Builder {
    shapes: Vec<Shape>,
    next: Origin,
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let origin = self.next;
        self.next.ordinal += 1;
        let value = match self.shapes.get(origin.ordinal as usize) {
            Some(Shape::Scalar(kind)) => Value::Scalar(Box::deserialize(deserializer)?, *kind),
            Some(Shape::List | Shape::Map) => deserializer.deserialize_any(self)?,
            Some(Shape::Empty) | None => Value::Scalar(Box::default(), Kind::Null),
        };
        Ok(Node { value, origin })
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| access.next_element_seed(&mut *self).transpose());
        items.collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            entries.push((key, access.next_value_seed(&mut *self)?));
        }
        Ok(Value::Map(entries))
    }
}

/// Applies `<<` merges, and leaves out duplicate keys as problems.
pub(super) fn settle_maps(node: &mut Node, problems: &mut Problems) {
    let mut written = match &mut node.value {
        Value::List(items) => return items.iter_mut().for_each(|item| settle_maps(item, problems)),
        Value::Map(entries) => std::mem::take(entries),
        _ => return,
    };
    let mut names = foldhash::HashSet::default();
    written.retain(|(key, _)| {
        let problem = match key.value {
            Value::Scalar(..) if names.insert(key.key().to_owned()) => return true,
            Value::Scalar(..) => key.problem(format!("duplicate key `{}`", key.key())).hint("keep one of them"),
            _ => key.mismatch("a key").hint("put quotes around a value that starts with `{`"),
        };
        problems.add(problem);
        false
    });
    let mut entries = Vec::with_capacity(written.len());
    for (key, mut value) in written {
        settle_maps(&mut value, problems);
        if key.key() != "<<" {
            entries.push((key, value));
            continue;
        }
        for base in value.one_or_many().iter().filter_map(|base| problems.keep(base.entries())) {
            entries.extend(base.iter().filter(|(key, _)| names.insert(key.key().to_owned())).cloned());
        }
    }
    node.value = Value::Map(entries);
}
