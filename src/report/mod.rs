//! A summary in each of its formats, and everything else that the command prints once. A reader that has gone away is
//! no error.

mod chart;
mod html;
mod junit;
mod markdown;
mod outcome;
mod sizing;
mod tables;
mod text;

use std::io::{self, IsTerminal, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use perfscale_engine::model::{Diagnostic, Summary};

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    JUnit,
    Markdown,
    Html,
}

impl Format {
    pub fn of_extension(extension: &str) -> Option<Self> {
        let known = [("json", Self::Json), ("xml", Self::JUnit), ("md", Self::Markdown), ("html", Self::Html)];
        known.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(extension)).map(|(_, format)| format)
    }

    pub fn render(self, summary: &Summary) -> io::Result<String> {
        Ok(match self {
            Self::Text => text::Text(summary).to_string(),
            Self::Json => serde_json::to_string_pretty(summary)? + "\n",
            Self::JUnit => junit::render(summary)?,
            Self::Markdown => markdown::Markdown(summary).to_string(),
            Self::Html => html::render(summary).into_string(),
        })
    }
}

pub fn to_stdout(text: &str) -> Result<(), Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Stdout(error)),
        _ => Ok(()),
    }
}

pub fn error(message: &str) {
    print(Group::with_title(Level::ERROR.primary_title(message)));
}

pub fn diagnostic(diagnostic: &Diagnostic) {
    let snippet = diagnostic.location.as_ref().map(|at| {
        let underline = AnnotationKind::Primary.span(at.span.clone());
        Snippet::source(&at.source_line).path(&at.file).line_start(at.line).annotation(underline)
    });
    let help = diagnostic.hint.as_ref().map(|hint| Level::HELP.message(hint));
    print(Group::with_title(Level::ERROR.primary_title(&diagnostic.message)).elements(snippet).elements(help));
}

fn print(group: Group<'_>) {
    let in_colour = io::stderr().is_terminal() && !perfscale_ui::colour_is_off();
    let renderer = if in_colour { Renderer::styled() } else { Renderer::plain() };
    drop(writeln!(io::stderr(), "{}", renderer.render(&[group])));
}
