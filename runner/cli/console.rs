//! The two output streams, their colour, and the shape of a line.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write as _};

use serde_json::Value;

use crate::model::plain::{is_unsafe, plain_line};
use crate::model::{Outcome, Verdict};
use crate::service::remedies;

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
    /// The flag that chose the store or the server.
    place: Option<&'static str>,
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
            Outcome::Unknown | Outcome::Blocked | Outcome::TimedOut | Outcome::Cancelled => {
                Self::Warning
            }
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
    /// Advice of proctor's own, with its commands made to reach the same store or server as this one.
    pub fn placed(self, advice: &str) -> String {
        self.place.map_or_else(
            || advice.to_owned(),
            |flag| remedies::with_flag(advice, flag),
        )
    }

    pub fn render<T>(self, document: &T, view: impl FnOnce(&T, &mut Page)) -> String {
        let mut page = Page {
            style: self,
            text: String::new(),
        };
        view(document, &mut page);
        page.text
    }

    pub fn paint(self, text: impl Display, tone: Tone) -> String {
        let code = match tone {
            Tone::Good => "32",
            Tone::Bad => "31",
            Tone::Warning => "33",
            Tone::Faint => "2",
        };
        if self.has_colour {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.to_string()
        }
    }
}

impl Console {
    pub fn new(json: bool, variables: &BTreeMap<String, OsString>) -> Self {
        let is_dumb = variables.get("TERM").is_some_and(|term| term == "dumb");
        let wants_colour = variables
            .get("NO_COLOR")
            .is_none_or(|value| value.is_empty());
        let style = |is_terminal: bool| {
            let can_redraw = is_terminal && !is_dumb;
            Style {
                is_terminal,
                can_redraw,
                has_colour: can_redraw && wants_colour,
                place: None,
            }
        };
        Self {
            json,
            out: style(io::stdout().is_terminal()),
            err: style(io::stderr().is_terminal()),
        }
    }

    pub fn with_place(self, flag: Option<String>) -> Self {
        let place = flag.map(|flag| &*flag.leak());
        Self {
            out: Style { place, ..self.out },
            err: Style { place, ..self.err },
            ..self
        }
    }

    /// Returns whether anyone is still reading. A closed pipe must not change the exit status.
    pub fn write(self, bytes: &[u8]) -> bool {
        let mut stdout = io::stdout().lock();
        stdout
            .write_all(bytes)
            .and_then(|()| stdout.flush())
            .is_ok()
    }

    pub fn eprint(self, text: &str) {
        let _ = io::stderr().write_all(text.as_bytes());
    }

    pub fn print_json(self, document: &impl serde::Serialize) {
        let mut json = serde_json::to_string_pretty(document).unwrap_or_default();
        for remedy in self.remedies_to_place(document) {
            json = json.replace(
                &Value::from(&*remedy).to_string(),
                &Value::from(self.out.placed(&remedy)).to_string(),
            );
        }
        self.write(safe_json(&json).as_bytes());
    }

    /// Prints the document, or with no `--json` the text made from it.
    pub fn print<T: serde::Serialize>(self, document: &T, view: impl FnOnce(&T, &mut Page)) {
        if self.json {
            return self.print_json(document);
        }
        let mut text = self.out.render(document, view);
        for remedy in self.remedies_to_place(document) {
            text = text.replace(&remedy, &self.out.placed(&remedy));
        }
        self.write(text.as_bytes());
    }

    fn remedies_to_place(self, document: &impl serde::Serialize) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut to_visit = Vec::from_iter(
            self.out
                .place
                .and_then(|_| serde_json::to_value(document).ok()),
        );
        while let Some(value) = to_visit.pop() {
            match value {
                Value::Array(items) => to_visit.extend(items),
                Value::Object(fields) => {
                    found.extend(
                        fields
                            .get("remedy")
                            .and_then(Value::as_str)
                            .map(str::to_owned),
                    );
                    to_visit.extend(fields.into_values());
                }
                _ => {}
            }
        }
        found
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

/// Text for people, written a line at a time.
pub struct Page {
    pub style: Style,
    pub text: String,
}

impl Page {
    pub fn line(&mut self, line: impl Display) {
        self.text += &format!("{line}\n");
    }

    /// A line with its label in a column of its own.
    pub fn field(&mut self, name: &str, value: impl Display) {
        let mut value = value.to_string();
        if let (Some(flag), "next", Some(command)) =
            (self.style.place, name, value.strip_prefix("proctor "))
        {
            value = format!("proctor {flag} {command}");
        }
        self.line(format!(
            "{} {value}",
            self.paint(format!("{name:9}"), Tone::Faint)
        ));
    }

    /// A field for each of these, which may hold anyone's text.
    pub fn plain_fields(&mut self, name: &str, values: impl IntoIterator<Item: Display>) {
        values
            .into_iter()
            .for_each(|value| self.field(name, plain_line(value)));
    }

    pub fn paint(&self, text: impl Display, tone: Tone) -> String {
        self.style.paint(text, tone)
    }
}
