//! The summary as GitHub's and GitLab's Markdown, for a pull request or a job summary.

use std::fmt::{self, Display, Formatter, Write};

use perfscale_engine::model::Summary;

use super::outcome::{Outcome, Word, title};
use super::tables::{self, Table};

/// A comment may have 65,536 characters.
const MOST_ROWS: usize = 40;

pub struct Markdown<'a>(pub &'a Summary);

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (summary, Outcome { word, reasons }) = (self.0, Outcome::of(self.0));
        let sign = match word {
            Word::Deferred => '⏳',
            _ if summary.passed() => '✅',
            _ => '❌',
        };
        writeln!(f, "## {sign} {word}: {}\n", Text(title(summary)))?;
        list(f, reasons.iter())?;
        writeln!(f, "{}\n", Text(&tables::facts(summary).join(" · ")))?;
        tables::findings(summary).iter().try_for_each(|it| table(f, it))?;
        let (shown, folded): (Vec<_>, Vec<_>) =
            tables::figures(summary).into_iter().partition(|it| ["Latency", "Trials", "Ledger"].contains(&it.title));
        shown.iter().try_for_each(|it| table(f, it))?;
        writeln!(f, "<details><summary>All figures</summary>\n")?;
        folded.iter().try_for_each(|it| table(f, it))?;
        writeln!(f, "</details>")
    }
}

fn list<'a>(f: &mut Formatter<'_>, mut items: impl Iterator<Item = &'a String>) -> fmt::Result {
    items.try_for_each(|item| writeln!(f, "- {}", Text(item)))?;
    writeln!(f)
}

fn table(f: &mut Formatter<'_>, Table { title, columns, rows }: &Table) -> fmt::Result {
    let (rows, rest) = rows.split_at(rows.len().min(MOST_ROWS));
    writeln!(f, "### {title}\n")?;
    if columns.is_empty() {
        list(f, rows.iter().flatten())?;
    } else {
        columns.iter().try_for_each(|(name, _)| write!(f, "| {name} "))?;
        writeln!(f, "|")?;
        columns.iter().try_for_each(|(_, is_figures)| f.write_str(if *is_figures { "|--:" } else { "|---" }))?;
        for row in rows {
            writeln!(f, "|")?;
            row.iter().try_for_each(|cell| write!(f, "| {} ", Text(cell)))?;
        }
        writeln!(f, "|\n")?;
    }
    if rest.is_empty() { Ok(()) } else { writeln!(f, "And {} more, which the JSON and HTML have.\n", rest.len()) }
}

/// Shown as it is. Only what could be read as markup is escaped, so that the file also reads well unrendered.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = self.0.trim();
        for (at, character) in text.char_indices() {
            let (before, next) = (&text[..at], text[at + character.len_utf8()..].chars().next());
            let is_in_word = before.ends_with(char::is_alphanumeric) && next.is_some_and(char::is_alphanumeric);
            let starts_block = match character {
                '-' | '+' | '>' => {
                    before.is_empty() && text != "-" && !next.is_some_and(|it| it.is_ascii_digit() && character != '>')
                }
                '.' | ')' => before.bytes().all(|it| it.is_ascii_digit()) && next.is_none_or(char::is_whitespace),
                _ => false,
            };
            match character {
                '&' => f.write_str("&amp;")?,
                '<' if !next.is_some_and(|it| it.is_ascii_digit() || it == '=') => f.write_str("&lt;")?,
                // A word joiner, or it would notify someone or link to something.
                '@' | '#' => write!(f, "\\{character}&#8288;")?,
                ':' if names_emoji(&text[at + 1..]) => f.write_str(":&#8288;")?,
                '_' if is_in_word => f.write_char('_')?,
                '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => write!(f, "\\{character}")?,
                _ if starts_block => write!(f, "\\{character}")?,
                _ => f.write_char(character)?,
            }
        }
        Ok(())
    }
}

fn names_emoji(after_colon: &str) -> bool {
    let rest = after_colon.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || "_+-".contains(it));
    rest.starts_with(':') && rest.len() < after_colon.len() && !after_colon.starts_with(|it: char| it.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 4000, ..Default::default() })]

        #[test]
        fn any_text_is_read_back_as_that_text(text in r"[-+<>=&;#@_*`|~$!:./\\\[\]()a1é ]{2,9}") {
            let shown = |markdown: String| {
                let events = Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH);
                let pieces = events.map(|event| match event {
                    Event::Text(text) => text.replace('\u{2060}', ""),
                    Event::Start(Tag::Item | Tag::TableCell) => "^".to_owned(),
                    Event::Start(Tag::List(None) | Tag::Table(_) | Tag::TableHead) | Event::End(_) => String::new(),
                    markup => format!("{markup:?}"),
                });
                pieces.collect::<String>()
            };
            prop_assume!(text.trim() != "-");
            prop_assert_eq!(shown(format!("- {}\n", Text(&text))), format!("^{}", text.trim()));
            prop_assert_eq!(shown(format!("| {} |\n|---|\n", Text(&text))), format!("^{}", text.trim()));
        }
    }
}
