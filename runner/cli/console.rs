//! The two output streams, their colour, and keeping other people's text from driving a terminal.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write as _};

use crate::model::{Outcome, Verdict};

#[derive(Clone, Copy)]
pub struct Console {
    pub json: bool,
    pub out: Style,
    pub err: Style,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub is_terminal: bool,
    /// A terminal that can redraw a line.
    pub can_redraw: bool,
    has_colour: bool,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Warning,
    Faint,
}

impl Tone {
    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Good,
            Outcome::Failed => Self::Bad,
            Outcome::Skipped | Outcome::NotRun | Outcome::Running => Self::Faint,
            Outcome::Unknown | Outcome::Blocked | Outcome::TimedOut | Outcome::Cancelled => Self::Warning,
        }
    }

    pub fn of_verdict(verdict: Option<Verdict>) -> Self {
        match verdict {
            Some(Verdict::Pass) => Self::Good,
            Some(Verdict::Fail) => Self::Bad,
            Some(Verdict::Inconclusive) | None => Self::Warning,
        }
    }
}

impl Style {
    pub fn paint(self, text: impl std::fmt::Display, tone: Tone) -> String {
        let code = match tone {
            Tone::Good => "32",
            Tone::Bad => "31",
            Tone::Warning => "33",
            Tone::Faint => "2",
        };
        if self.has_colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_string() }
    }
}

impl Console {
    pub fn new(json: bool, variables: &BTreeMap<String, OsString>) -> Self {
        let is_dumb = variables.get("TERM").is_some_and(|term| term == "dumb");
        let wants_colour = variables.get("NO_COLOR").is_none_or(|value| value.is_empty());
        let style = |is_terminal: bool| {
            let can_redraw = is_terminal && !is_dumb;
            Style { is_terminal, can_redraw, has_colour: can_redraw && wants_colour }
        };
        Self { json, out: style(io::stdout().is_terminal()), err: style(io::stderr().is_terminal()) }
    }

    /// Returns whether anyone is still reading. A closed pipe must not change the exit status.
    pub fn write(self, bytes: &[u8]) -> bool {
        let mut stdout = io::stdout().lock();
        stdout.write_all(bytes).and_then(|()| stdout.flush()).is_ok()
    }

    pub fn eprint(self, text: &str) {
        let _ = io::stderr().write_all(text.as_bytes());
    }

    pub fn print_json(self, document: &impl serde::Serialize) {
        let mut text = String::new();
        // JSON escapes only the first 32 control characters, and a terminal obeys more.
        for character in serde_json::to_string_pretty(document).unwrap_or_default().chars() {
            if character != '\n' && is_unsafe(character) {
                text += &format!("\\u{:04x}", u32::from(character));
            } else {
                text.push(character);
            }
        }
        text.push('\n');
        self.write(text.as_bytes());
    }

    /// Prints the document, or with no `--json` the text made from it.
    pub fn print<T: serde::Serialize>(self, document: &T, as_text: impl FnOnce(&T, Style) -> String) {
        if self.json {
            self.print_json(document);
        } else {
            self.write(as_text(document, self.out).as_bytes());
        }
    }
}

/// Control characters, and those that reverse the text around them.
fn is_unsafe(character: char) -> bool {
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
pub fn plain_text(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\x1b' if characters.next_if_eq(&'[').is_some() => {
                while characters.next_if(|next| (' '..='?').contains(next)).is_some() {}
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

/// At most `length` characters, with an ellipsis in place of the rest.
pub fn shortened(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        None => text.to_owned(),
        Some(_) => text.chars().take(length.saturating_sub(1)).chain(['…']).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_sequence_survives() {
        assert_eq!(plain_text("\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\tend"), "red\n\\u{1b}]0;title\\u{7}\tend");
        assert_eq!(plain_line("a\nb\u{202e}\u{9b}"), "a\\nb\\u{202e}\\u{9b}");
    }
}
