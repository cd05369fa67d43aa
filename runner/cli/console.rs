//! The two output streams, their colour, and the shape of a line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write as _};

use crate::model::plain::is_unsafe;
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
        self.write(safe_json(&serde_json::to_string_pretty(document).unwrap_or_default()).as_bytes());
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

/// With a line end. JSON escapes only the first 32 control characters, and a terminal obeys more.
pub fn safe_json(json: &str) -> String {
    let mut text = String::new();
    for character in json.chars() {
        if character != '\n' && is_unsafe(character) {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text + "\n"
}

/// A line with its label in a column of its own.
pub fn field(name: &str, value: impl std::fmt::Display, style: Style) -> String {
    format!("{} {value}", style.paint(format!("{name:9}"), Tone::Faint))
}

pub fn joined(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}
