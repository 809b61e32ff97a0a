//! Reads files and flags into trees, and keeps their text in order to show where a problem is.

use std::path::Path;

use super::files::read_text;
use super::problem::Place;
use super::{Files, Kind, Node, Origin, Problem, Problems, Source, Value, syntax, yaml};
use crate::model::text::{is_unprintable, printable, shortened};
use crate::model::{Diagnostic, LoadError, Location, Secrets, limits};

#[derive(Default)]
pub(crate) struct Sources(Vec<Entry>);

enum Entry {
    File { name: String, text: String },
    Flag(String),
}

impl Sources {
    /// The name of `source`, and its tree. What can be left out of the tree goes to `problems`.
    pub fn read(&mut self, source: &Source, problems: &mut Problems) -> Result<(String, Node), Problem> {
        let (name, text) = match source {
            Source::File(path) => (path.display().to_string(), read_text(path, limits::FILE_BYTES)?),
            Source::Text { name, yaml } => (name.clone(), yaml.clone()),
        };
        let index = self.0.len() as u32;
        let parsed = syntax::check_size(&text).and_then(|()| yaml::parse(&text, index));
        let parsed = parsed.map_err(|error| syntax::explain(&error, &text, index));
        self.0.push(Entry::File { name: name.clone(), text });
        let mut root = parsed?;
        yaml::settle_maps(&mut root, problems);
        Ok((name, root))
    }

    /// The tree that sets `path` to `value`, as the flag called `flag` does.
    pub fn flag<'a>(&mut self, flag: String, path: impl DoubleEndedIterator<Item = &'a str>, value: &str) -> Node {
        let origin = Origin { source: self.0.len() as u32, ordinal: 0 };
        self.0.push(Entry::Flag(flag));
        let scalar = |text: &str, kind| Node { value: Value::Scalar(text.into(), kind), origin };
        let kind = match serde_json::from_str(value) {
            Ok(serde_json::Value::Number(_)) => Kind::Number,
            Ok(serde_json::Value::Bool(_)) => Kind::Bool,
            _ => Kind::Text,
        };
        let nest = |inner, key| Node { value: Value::Map(vec![(scalar(key, Kind::Text), inner)]), origin };
        path.rev().fold(scalar(value, kind), nest)
    }

    pub fn files(&self) -> Files {
        let folder = |entry: &Entry| match entry {
            Entry::File { name, .. } => Path::new(name).parent().map(Path::to_owned).unwrap_or_default(),
            Entry::Flag(_) => Default::default(),
        };
        Files { folders: self.0.iter().map(folder).collect() }
    }

    pub fn mention(&self, words: &str) -> bool {
        self.0.iter().any(|entry| matches!(entry, Entry::File { text, .. } if text.contains(words)))
    }

    pub fn explain(&self, problems: Problems, secrets: &Secrets) -> LoadError {
        // Locating each one parses its file again.
        let bytes: usize =
            self.0.iter().map(|entry| if let Entry::File { text, .. } = entry { text.len() } else { 0 }).sum();
        let (all, most) = (problems.0.len(), (2 * limits::FILE_BYTES / bytes.max(1)).max(5));
        let located = problems.0.into_iter().take(most).map(|problem| self.diagnose(problem, secrets));
        let mut diagnostics: Vec<_> = located.collect();
        diagnostics.dedup();
        if all > most || all == Problems::MOST {
            let (message, hint) = ("there are more problems".to_owned(), Some("mend these to see the rest".to_owned()));
            diagnostics.push(Diagnostic { message, hint, location: None });
        }
        LoadError { diagnostics }
    }

    fn diagnose(&self, Problem { mut message, hint, place }: Problem, secrets: &Secrets) -> Diagnostic {
        let location = place.and_then(|place| {
            let (Place::Node(Origin { source, .. }) | Place::Byte { source, .. }) = place;
            match (self.0.get(source as usize)?, place) {
                (Entry::File { name, text }, Place::Byte { offset, .. }) => Some(locate(name, text, offset, secrets)),
                (Entry::File { name, text }, Place::Node(origin)) => {
                    Some(locate(name, text, yaml::locate(text, origin.ordinal).unwrap_or(0), secrets))
                }
                (Entry::Flag(flag), _) => {
                    message = format!("`{flag}`: {message}");
                    None
                }
            }
        });
        let safe = |text: String| printable(&shortened(&secrets.mask(&text), 600));
        Diagnostic { message: safe(message), hint: hint.map(safe), location }
    }
}

/// Reads some other YAML file with the same limits and the same located errors as a test.
pub fn read_yaml<T>(source: &Source, read: impl FnOnce(&Node) -> Result<T, Problem>) -> Result<T, LoadError> {
    let (mut sources, mut problems) = (Sources::default(), Problems::default());
    let value = sources.read(source, &mut problems).and_then(|(_, root)| read(&root));
    problems.keep(value).filter(|_| problems.is_empty()).ok_or_else(|| sources.explain(problems, &Secrets::default()))
}

/// Where the line that holds byte `offset` starts, and that line.
pub(super) fn line_at(text: &str, offset: usize) -> (usize, &str) {
    let before = &text.as_bytes()[..offset.min(text.len())];
    let start = memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1);
    (start, text[start..].split(['\n', '\r']).next().unwrap_or_default())
}

fn locate(name: &str, text: &str, offset: usize, secrets: &Secrets) -> Location {
    let (start, line) = line_at(text, offset);
    let column = line.char_indices().take_while(|(at, _)| start + at < offset).count();
    let source_line = secrets.mask_source(&text[..start], line).replace(is_unprintable, " ");
    let from = source_line.char_indices().nth(column).map_or(source_line.len(), |(at, _)| at);
    let word = source_line[from..].split([' ', ',']).next().unwrap_or_default().trim_end_matches([':', ']']);
    let breaks = text[..start].matches(['\n', '\r']).count() - text[..start].matches("\r\n").count();
    Location { file: printable(name), line: breaks + 1, column: column + 1, span: from..from + word.len(), source_line }
}
