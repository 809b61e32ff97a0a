//! Fills in `${{ vars.… }}` and `${{ env.… }}`, and splits what remains of each string into text and holes.

use foldhash::HashMap;

use super::yaml::NODE_WEIGHT;
use super::{Kind, Node, Piece, Problem, Value};
use crate::model::{Secrets, limits};

/// How many variables may be defined through one another.
const DEEPEST: usize = 16;

pub(crate) struct Variables<'a> {
    by_name: HashMap<&'a str, &'a Node>,
    secrets: &'a mut Secrets,
    /// The variables whose values are being filled in, outermost first.
    open: Vec<String>,
    weight: usize,
}

impl<'a> Variables<'a> {
    pub fn new(definitions: &'a [(Node, Node)], secrets: &'a mut Secrets) -> Self {
        let by_name = definitions.iter().map(|(name, value)| (name.key(), value)).collect();
        Self { by_name, secrets, open: Vec::new(), weight: 0 }
    }

    pub fn resolve(&mut self, node: &Node) -> Result<Node, Problem> {
        self.charge(node, NODE_WEIGHT)?;
        let value = match &node.value {
            Value::Scalar(text, Kind::Text) if text.contains("${") => match whole_variable(text) {
                Some(path) => return self.variable(node, path),
                None => match self.split(node, text)?.as_slice() {
                    [] => Value::Scalar(Box::default(), Kind::Text),
                    [Piece::Literal(text)] => Value::Scalar(text.as_str().into(), Kind::Text),
                    pieces => Value::Template(pieces.into()),
                },
            },
            Value::Scalar(text, _) => self.charge(node, text.len()).map(|()| node.value.clone())?,
            Value::Template(_) => node.value.clone(),
            Value::List(items) => Value::List(items.iter().map(|item| self.resolve(item)).collect::<Result<_, _>>()?),
            Value::Map(entries) => {
                let resolve = |(key, value): &(Node, Node)| {
                    self.charge(key, key.key().len())?;
                    Ok((key.clone(), self.resolve(value)?))
                };
                Value::Map(entries.iter().map(resolve).collect::<Result<_, Problem>>()?)
            }
        };
        Ok(Node { value, origin: node.origin })
    }

    fn split(&mut self, node: &Node, mut rest: &str) -> Result<Vec<Piece>, Problem> {
        self.charge(node, rest.len())?;
        let mut pieces = Vec::new();
        while let Some((text, hole)) = rest.split_once("${") {
            if let Some(text) = text.strip_suffix('$') {
                push(&mut pieces, Piece::Literal(format!("{text}${{")));
                rest = hole;
                continue;
            }
            push(&mut pieces, Piece::Literal(text.to_owned()));
            let unclosed = || node.problem("a `${` is never closed").hint("write `$${` for a literal `${`");
            if let Some(reference) = hole.strip_prefix('{') {
                let (path, after) = reference.split_once("}}").ok_or_else(unclosed)?;
                self.reference(node, path.trim())?.into_iter().for_each(|piece| push(&mut pieces, piece));
                rest = after;
            } else {
                let end = token_end(hole).ok_or_else(unclosed)?;
                pieces.push(self.token(node, &hole[..end])?);
                rest = &hole[end + 1..];
            }
        }
        push(&mut pieces, Piece::Literal(rest.to_owned()));
        Ok(pieces)
    }

    /// A token's arguments may come from variables: `${pad(${{ vars.size }})}`.
    fn token(&mut self, node: &Node, text: &str) -> Result<Piece, Problem> {
        let nested = text.match_indices("${").any(|(at, _)| !text[at..].starts_with("${{"));
        let pieces = if nested { Vec::new() } else { self.split(node, text)? };
        match pieces.as_slice() {
            [Piece::Literal(text)] => Ok(Piece::Token(text.trim().to_owned())),
            _ => Err(node.problem(format!("`${{{text}}}` must be a name, with arguments known before the run starts"))),
        }
    }

    fn reference(&mut self, node: &Node, path: &str) -> Result<Vec<Piece>, Problem> {
        if let Some(name) = path.strip_prefix("env.") {
            let value = std::env::var(name).map_err(|error| node.problem(format!("`{name}`: {error}")))?;
            self.charge(node, value.len())?;
            self.note_secret(name, &value);
            return Ok(vec![Piece::Literal(value)]);
        }
        let Some(path) = variable_path(path) else {
            return Ok(vec![Piece::Reference(path.to_owned())]);
        };
        match self.variable(node, path)?.value {
            Value::Scalar(_, Kind::Null) => Ok(Vec::new()),
            Value::Scalar(text, _) => Ok(vec![Piece::Literal(text.into())]),
            Value::Template(pieces) => Ok(pieces.into()),
            Value::List(_) | Value::Map(_) => {
                Err(node.problem(format!("`vars.{path}` is not text, so it must stand alone")))
            }
        }
    }

    fn variable(&mut self, node: &Node, path: &str) -> Result<Node, Problem> {
        if self.open.iter().any(|open| open == path) || self.open.len() >= DEEPEST {
            return Err(node.problem(format!("`vars.{path}` is defined in terms of itself, or too indirectly")));
        }
        let definition = self.look_up(path).map_err(|problem| problem.at(node.origin))?;
        self.open.push(path.to_owned());
        let value = self.resolve(definition);
        self.open.pop();
        value.inspect(|value| self.note_secret(path, value.text().unwrap_or_default()))
    }

    fn look_up(&self, path: &str) -> Result<&'a Node, Problem> {
        let mut keys = path.split('.');
        let name = keys.next().unwrap_or_default();
        let Some(&top) = self.by_name.get(name) else {
            let mut known: Vec<_> = self.by_name.keys().copied().collect();
            known.sort_unstable();
            let problem = Problem::unknown("variable", name, known);
            let how = format!("define it under `variables`, or pass `--var {name}=VALUE`");
            return Err(if problem.hint.is_some() { problem } else { problem.hint(how) });
        };
        keys.try_fold(top, |parent, key| {
            let child = parent.get(key).or_else(|| parent.list().ok()?.get(key.parse::<usize>().ok()?));
            child.ok_or_else(|| Problem::new(format!("unknown variable `{path}`: there is no `{key}`")))
        })
    }

    fn note_secret(&mut self, name: &str, value: &str) {
        if Secrets::is_secret_name(name) {
            self.secrets.add(value);
        }
    }

    fn charge(&mut self, node: &Node, bytes: usize) -> Result<(), Problem> {
        self.weight += bytes;
        if self.weight > limits::FILE_BYTES {
            return Err(node.problem("the test is over the limit of 16 MiB once its variables are filled in"));
        }
        Ok(())
    }
}

fn variable_path(reference: &str) -> Option<&str> {
    reference.strip_prefix("vars.").or_else(|| reference.strip_prefix("variables."))
}

/// The path in a string that is one variable and nothing else. It stands for the variable's value, of whatever type.
fn whole_variable(text: &str) -> Option<&str> {
    let inside = text.strip_prefix("${{")?.strip_suffix("}}")?;
    variable_path(inside.trim()).filter(|path| !path.contains('}'))
}

fn token_end(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

fn push(pieces: &mut Vec<Piece>, piece: Piece) {
    match (pieces.last_mut(), piece) {
        (_, Piece::Literal(text)) if text.is_empty() => {}
        (Some(Piece::Literal(last)), Piece::Literal(text)) => last.push_str(&text),
        (_, piece) => pieces.push(piece),
    }
}
