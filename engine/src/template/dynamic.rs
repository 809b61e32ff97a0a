//! A typed setting that a template may supply.

use std::borrow::Cow;

use bytes::Bytes;

use super::{Context, Readable, Template};
use crate::model::{Cause, Failure};
use crate::spec::{Node, Problem};

pub type Parse<T> = fn(&[u8]) -> Result<T, String>;

/// Parsed at load when it can be, and otherwise each time it is used.
#[derive(Debug, Clone)]
pub enum Dynamic<T> {
    Fixed(T),
    Rendered(Box<Template>, Parse<T>),
}

impl<T> Dynamic<T> {
    pub fn compile(node: &Node, readable: &mut Readable, parse: Parse<T>) -> Result<Self, Problem> {
        Self::of(Template::compile(node, readable)?, node, parse)
    }

    pub fn of(template: Template, node: &Node, parse: Parse<T>) -> Result<Self, Problem> {
        match template.constant() {
            Some(text) => parse(&text).map(Self::Fixed).map_err(|why| node.problem(why)),
            None => Ok(Self::Rendered(Box::new(template), parse)),
        }
    }

    pub fn fixed(&self) -> Option<&T> {
        match self {
            Self::Fixed(value) => Some(value),
            Self::Rendered(..) => None,
        }
    }

    /// The value for this use. `rendered` is where it lives if it had to be made.
    #[inline(always)]
    pub fn borrow<'a>(&'a self, context: &mut Context, rendered: &'a mut Option<Box<T>>) -> Result<&'a T, Failure> {
        match self {
            Self::Fixed(value) => Ok(value),
            Self::Rendered(template, parse) => Ok(rendered.insert(render_boxed(template, *parse, context)?)),
        }
    }

    #[inline]
    pub fn get(&self, context: &mut Context) -> Result<T, Failure>
    where
        T: Clone,
    {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Rendered(template, parse) => render(template, *parse, context),
        }
    }
}

impl<T: Clone> Dynamic<T> {
    /// As [`borrow`](Self::borrow), where the size of what is held does not matter.
    pub fn lend(&self, context: &mut Context) -> Result<Cow<'_, T>, Failure> {
        self.fixed().map_or_else(|| self.get(context).map(Cow::Owned), |value| Ok(Cow::Borrowed(value)))
    }
}

impl Dynamic<Bytes> {
    pub fn bytes(template: Template) -> Self {
        let copy = |text: &[u8]| Ok(Bytes::copy_from_slice(text));
        template.constant().map_or_else(|| Self::Rendered(Box::new(template), copy), Self::Fixed)
    }
}

/// Out of line, so that a fixed value's user needs no room on its stack for another.
#[cold]
fn render_boxed<T>(template: &Template, parse: Parse<T>, context: &mut Context) -> Result<Box<T>, Failure> {
    render(template, parse, context).map(Box::new)
}

#[cold]
fn render<T>(template: &Template, parse: Parse<T>, context: &mut Context) -> Result<T, Failure> {
    parse(&template.render(context)?).map_err(|why| Failure::new(Cause::Template, why))
}
