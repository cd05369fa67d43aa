//! The small pieces of parsing that the readers share.

use std::borrow::Cow;

use super::{LONGEST_MESSAGE, LONGEST_NAME, shortened};

const MOST_MESSAGE_LINES: usize = 20;
pub const DEEPEST_SUITE: usize = 32;

pub fn number(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok()).flatten()
}

/// Splits `3 passed`.
pub fn tally(text: &str) -> Option<(u64, &str)> {
    let (count, word) = text.trim().split_once(' ')?;
    Some((number(count)?, word))
}

/// The sum of the tallies that have one of the words.
pub fn total(tallies: &[(u64, &str)], words: &[&str]) -> u64 {
    tallies.iter().filter(|(_, word)| words.contains(word)).fold(0, |sum, (count, _)| sum.saturating_add(*count))
}

/// Takes `5ms`, `0.25s`, `3 ms` and the like.
pub fn is_duration(text: &str) -> bool {
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    unit.len() < text.len() && matches!(unit.trim_start(), "ms" | "s" | "m" | "h" | "seconds")
}

/// The text before a closing ` (5ms)`, if it has one.
pub fn before_duration(text: &str) -> Option<&str> {
    let (before, duration) = text.strip_suffix(')')?.rsplit_once(" (")?;
    is_duration(duration).then_some(before)
}

pub fn without_duration(text: &str) -> &str {
    before_duration(text).unwrap_or(text)
}

pub fn indent(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b' ').count()
}

/// Each line, with those that follow it.
pub fn with_following<'a>(lines: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a [&'a str])> {
    lines.iter().enumerate().map(|(at, line)| (*line, lines.get(at + 1..).unwrap_or_default()))
}

/// Joins the first lines for as long as they belong to a message, without any JavaScript stack.
pub fn message(lines: &[&str], belongs: impl Fn(&str) -> bool) -> String {
    let is_frame = |line: &str| indent(line) >= 4 && line.trim_start().starts_with("at ");
    let own = lines.iter().take(MOST_MESSAGE_LINES).map(|line| shortened(line, LONGEST_MESSAGE));
    own.take_while(|line| belongs(line) && !is_frame(line)).map(str::trim).collect::<Vec<_>>().join("\n")
}

/// The suites that are open at some line of an indented tree of results.
#[derive(Default)]
pub struct Outline<'a> {
    suites: Vec<(usize, &'a str)>,
}

impl<'a> Outline<'a> {
    pub fn enter(&mut self, indent: usize, title: &'a str) {
        self.leave(indent);
        if self.suites.len() < DEEPEST_SUITE {
            self.suites.push((indent, shortened(title, LONGEST_NAME)));
        }
    }

    /// Closes the suites that cannot hold a line of this indent, and gives the outermost of them.
    pub fn leave(&mut self, indent: usize) -> Option<&'a str> {
        let kept = self.suites.partition_point(|(depth, _)| *depth < indent);
        self.suites.drain(kept..).next().map(|(_, title)| title)
    }

    pub fn full_name(&mut self, indent: usize, title: &str) -> String {
        self.leave(indent);
        self.suites.iter().map(|(_, suite)| *suite).chain([title]).collect::<Vec<_>>().join(" > ")
    }
}

/// Drops a terminal's colours, cursor movements and links.
pub fn without_escapes(text: &str) -> Cow<'_, str> {
    let Some((plain, rest)) = text.split_once('\x1b') else { return Cow::Borrowed(text) };
    let mut plain = plain.to_owned();
    for piece in rest.split('\x1b') {
        let mut letters = piece.chars();
        match letters.next() {
            Some('[') => _ = letters.find(|letter| !(' '..='?').contains(letter)),
            Some(']') => _ = letters.find(|letter| matches!(letter, '\x07' | '\n')),
            Some('(') => _ = letters.next(),
            _ => {}
        }
        plain.push_str(letters.as_str());
    }
    Cow::Owned(plain)
}
