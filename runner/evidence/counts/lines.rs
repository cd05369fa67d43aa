//! The small pieces of parsing that the readers share.

use std::borrow::Cow;

use super::{MAX_NAME_BYTES, shortened};

pub const MAX_SUITE_DEPTH: usize = 32;

pub fn number(text: &str) -> Option<u64> {
    text.bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| text.parse().ok())
        .flatten()
}

/// Splits `3 passed`.
pub fn tally(text: &str) -> Option<(u64, &str)> {
    let (count, word) = text.trim().split_once(' ')?;
    Some((number(count)?, word))
}

/// Reads `4 runs, 1 failure`, if every part is a tally.
pub fn all_tallies(text: &str) -> Option<Vec<(u64, &str)>> {
    text.split(", ").map(tally).collect()
}

pub fn strip_any<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix))
}

/// The sum of the tallies that have one of the words.
pub fn total(tallies: &[(u64, &str)], words: &[&str]) -> u64 {
    tallies
        .iter()
        .filter(|(_, word)| words.contains(word))
        .fold(0, |sum, (count, _)| sum.saturating_add(*count))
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

/// Whether the line is a row of a runner's one-letter results, such as `..F.`.
pub fn is_marks(line: &str, marks: &str) -> bool {
    !line.is_empty() && line.chars().all(|letter| marks.contains(letter))
}

/// Reads `Failed: 1, Passed: 2, Duration: 4 ms` into tallies, leaving out what is no number.
pub fn labelled_tallies(text: &str) -> Vec<(u64, &str)> {
    let parts = text.split(", ").filter_map(|part| part.split_once(':'));
    parts
        .filter_map(|(label, count)| Some((number(count.trim())?, label.trim())))
        .collect()
}

/// Splits `1) title`.
pub fn numbered(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) =
        text.split_at_checked(text.bytes().take_while(u8::is_ascii_digit).count())?;
    Some((number(digits)?, rest.strip_prefix(") ")?))
}

pub fn starts_with_digit(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

/// The suites that are open at some line of an indented tree of results.
#[derive(Default)]
pub struct Outline {
    suites: Vec<(usize, String)>,
}

impl Outline {
    pub fn enter(&mut self, indent: usize, title: &str) {
        self.leave(indent);
        if self.suites.len() < MAX_SUITE_DEPTH {
            self.suites
                .push((indent, shortened(title, MAX_NAME_BYTES).to_owned()));
        }
    }

    /// Closes the suites that cannot hold a line of this indent, and gives the outermost of them.
    pub fn leave(&mut self, indent: usize) -> Option<String> {
        let kept = self.suites.partition_point(|(depth, _)| *depth < indent);
        self.suites.drain(kept..).next().map(|(_, title)| title)
    }

    pub fn full_name(&mut self, indent: usize, title: &str) -> String {
        self.leave(indent);
        self.suites
            .iter()
            .map(|(_, suite)| suite.as_str())
            .chain([title])
            .collect::<Vec<_>>()
            .join(" > ")
    }
}

/// Drops a terminal's colours, cursor movements and links.
pub fn without_escapes(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') {
        Cow::Owned(anstream::adapter::strip_str(text).collect())
    } else {
        Cow::Borrowed(text)
    }
}
