//! Text from files and from the network, made safe to show.

/// `text` on one line, with control and direction characters spelt out so that a terminal cannot obey them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// At most `characters` of `text`, with `...` where some were cut.
pub fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The start of a payload, for a failure's message. It is longer than a message is ever shown, so that a secret in it
/// is masked whole before the final cut.
pub(crate) fn preview(payload: &[u8]) -> String {
    String::from_utf8_lossy(&payload[..payload.len().min(4096)]).into_owned()
}

/// `1 VU`, `2 VUs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", super::units::grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_line_breaks_stay_text() {
        assert_eq!(printable("a\u{1b}[2J\nб\u{202e}"), r"a\u{1b}[2J\nб\u{202e}");
    }

    #[test]
    fn shortens_by_character() {
        assert_eq!(shortened("заказы", 3), "зак...");
        assert_eq!(shortened("заказы", 6), "заказы");
    }
}
