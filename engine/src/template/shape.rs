//! What can be said about a template before it is rendered.

use std::sync::Arc;

use bytes::Bytes;

use super::{Context, Part, Reference, Template, Token, Varies};

impl Template {
    pub fn varies(&self) -> Varies {
        self.varies
    }

    pub fn has_stamp(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Escaped(inner, _) => inner.has_stamp(),
            _ => matches!(part, Part::Token(Token::Stamp)),
        })
    }

    /// The bytes that it renders to at the very least.
    pub fn least_len(&self) -> usize {
        let len = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Token(Token::Pad(bytes)) => *bytes,
            Part::Escaped(inner, _) => inner.least_len(),
            _ => 0,
        };
        self.parts.iter().map(len).sum()
    }

    /// Its value, if that never changes.
    pub fn constant(&self) -> Option<Bytes> {
        (self.varies == Varies::Never).then(|| self.render(&mut Context::new(1, 0, Arc::default())).ok())?
    }

    /// The text before its first hole.
    pub fn prefix(&self) -> &str {
        if let Some(Part::Text(text)) = self.parts.first() { text } else { "" }
    }

    /// The template with `word` in each hole, or `path` where the hole could hold a separator.
    pub fn with_holes_as(&self, word: &str, path: &str) -> String {
        let filled = self.parts.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Token(token) if token.is_one_word() => word,
            _ => path,
        });
        filled.collect()
    }

    /// A value that it could have, with `1` for whatever comes from outputs: enough to check a subject's shape.
    pub fn sample(&self) -> String {
        String::from_utf8_lossy(&self.without_outputs().constant().unwrap_or_default()).into_owned()
    }

    fn without_outputs(&self) -> Self {
        let stand_in = |part: &Part| match part {
            Part::Output(_) => Part::Text("1".to_owned()),
            Part::Escaped(inner, escape) => Part::Escaped(inner.without_outputs(), *escape),
            part => part.clone(),
        };
        Self { parts: self.parts.iter().map(stand_in).collect(), varies: Varies::Never }
    }

    pub fn starts_with_output(&self) -> bool {
        matches!(self.parts.first(), Some(Part::Output(_)))
    }

    pub fn reads_outputs(&self) -> bool {
        !self.references().is_empty()
    }

    /// How many of the iteration's steps must have run before it can be rendered.
    pub fn steps_read(&self) -> usize {
        self.references().into_iter().map(Reference::steps_read).max().unwrap_or(0)
    }

    fn references(&self) -> Vec<&Reference> {
        let inside = self.parts.iter().flat_map(|part| match part {
            Part::Output(reference) => vec![reference],
            Part::Escaped(inner, _) => inner.references(),
            _ => Vec::new(),
        });
        inside.collect()
    }
}
