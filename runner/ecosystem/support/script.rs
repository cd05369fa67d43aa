//! Reading the selection of tests from a build file, a line at a time.

use std::sync::LazyLock;

use regex::Regex;

use super::Selection;

static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+(\.\d+)+([-.+][0-9A-Za-z]+)*"));

#[expect(
    clippy::unwrap_used,
    reason = "the patterns are constants, and the tests use each"
)]
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// The trimmed lines that are not empty or comments.
pub fn code<'a>(text: &'a str, comment: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .map(str::trim)
        .filter(move |line| !line.is_empty() && !line.starts_with(comment))
}

pub fn without_versions(line: &str) -> String {
    VERSION.replace_all(line, "N").into_owned()
}

/// Makefiles and the like, where any line may be part of the command that runs the tests.
pub fn recipes(text: &str) -> Option<Selection> {
    // A backslash carries a comment over to the next line.
    let lines = text
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty());
    let lines = lines.filter(|line| !line.starts_with('#') || line.ends_with('\\'));
    let is_about_version =
        |line: &str| line.to_lowercase().contains("version") && !line.starts_with(['\t', ' ']);
    let fixed = lines
        .map(|line| {
            if is_about_version(line) {
                without_versions(line)
            } else {
                line.to_owned()
            }
        })
        .collect();
    Some(Selection {
        fixed,
        ..Selection::default()
    })
}
