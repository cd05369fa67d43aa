//! Keeping other people's text from driving a terminal, or from hiding part of itself.

/// Control characters, and those that reverse the text around them.
pub fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A command, name or path, on one line, with every hidden character made visible.
pub fn plain_line(text: impl std::fmt::Display) -> String {
    let mut plain = String::new();
    for character in text.to_string().chars() {
        if is_unsafe(character) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// A program's output, keeping its lines and tabs and dropping its colours and cursor moves.
///
/// Every other control is shown. `anstream` would drop it, and with an unclosed title all the text that follows.
pub fn plain_text(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\x1b' if characters.next_if_eq(&'[').is_some() => {
                while characters
                    .next_if(|next| (' '..='?').contains(next))
                    .is_some()
                {}
                characters.next_if(|next| ('@'..='~').contains(next));
            }
            '\r' if characters.peek() == Some(&'\n') => {}
            '\n' | '\t' => plain.push(character),
            _ if is_unsafe(character) => plain.extend(character.escape_default()),
            _ => plain.push(character),
        }
    }
    plain
}

/// A spreadsheet takes a cell for a formula by its first sign, and for text after an apostrophe. Where lists are
/// written with semicolons, each of those begins a cell too.
pub fn spreadsheet_cell(text: impl std::fmt::Display) -> String {
    let plain = plain_line(text);
    let parts = plain.split(';').map(|part| {
        let start = part.trim_start_matches(|first: char| first.is_whitespace() || first == '"');
        match start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            true => format!("'{part}"),
            false => part.to_owned(),
        }
    });
    Vec::from_iter(parts).join(";")
}

/// At most `length` characters, with an ellipsis in place of the rest.
pub fn shortened(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        None => text.to_owned(),
        Some(_) => text
            .chars()
            .take(length.saturating_sub(1))
            .chain(['…'])
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_sequence_survives() {
        assert_eq!(
            plain_text("\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\tend"),
            "red\n\\u{1b}]0;title\\u{7}\tend"
        );
        assert_eq!(plain_line("a\nb\u{202e}\u{9b}"), "a\\nb\\u{202e}\\u{9b}");
    }
}
