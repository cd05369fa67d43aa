//! Patterns for paths and names, with git's own matching.

use gix_ignore::glob;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

use super::RepoPath;

/// Lines in the syntax of `.gitignore`.
#[derive(Debug, Default)]
pub struct PathPatterns(Vec<glob::Pattern>);

impl PathPatterns {
    pub const NONE: Self = Self(Vec::new());

    pub fn parse(text: &[u8]) -> Self {
        // git ends the last line itself, and so drops a carriage return there too.
        Self(
            gix_ignore::parse(&[text, b"\n"].concat(), false)
                .map(|(pattern, ..)| pattern)
                .collect(),
        )
    }

    pub fn from_lines(lines: &[String]) -> Self {
        Self::parse(lines.join("\n").as_bytes())
    }

    /// What the last line that matches this very path says, if any does.
    pub fn decide(&self, path: &[u8], is_folder: bool, fold_case: bool) -> Option<bool> {
        let name_at = path.iter().rposition(|&b| b == b'/').map(|slash| slash + 1);
        let case = if fold_case {
            Case::Fold
        } else {
            Case::Sensitive
        };
        self.0
            .iter()
            .rev()
            .find(|pattern| {
                pattern.matches_repo_relative_path(
                    path.into(),
                    name_at,
                    Some(is_folder),
                    case,
                    Mode::NO_MATCH_SLASH_LITERAL,
                )
            })
            .map(|pattern| !pattern.is_negative())
    }

    /// Whether a pattern could match anything in the folder, or the folder itself.
    pub fn may_reach(&self, folder: &RepoPath) -> bool {
        let folder = [folder.as_bytes(), b"/"].concat();
        self.0.iter().any(|pattern| {
            let fixed = &pattern.text[..pattern.first_wildcard_pos.unwrap_or(pattern.text.len())];
            let is_anchored = pattern.text.contains(&b'/')
                || pattern.mode.contains(glob::pattern::Mode::ABSOLUTE);
            !is_anchored || folder.iter().zip(fixed.iter()).all(|(a, b)| a == b)
        })
    }

    /// A pattern that matches this path alone.
    pub fn exactly(path: &RepoPath) -> String {
        let text = String::from_utf8_lossy(path.as_bytes());
        text.chars().fold("/".to_owned(), |pattern, c| {
            pattern + if "*?[\\ ".contains(c) { "\\" } else { "" } + c.encode_utf8(&mut [0; 4])
        })
    }

    /// Whether the file, or a folder above it, is matched.
    pub fn covers(&self, file: &RepoPath) -> bool {
        let path = file.as_bytes();
        let mut folders = (0..path.len())
            .rev()
            .filter(|&at| path[at] == b'/')
            .map(|at| &path[..at]);
        !self.0.is_empty()
            && self
                .decide(path, false, false)
                .or_else(|| folders.find_map(|folder| self.decide(folder, true, false)))
                .unwrap_or(false)
    }
}

/// Whether any pattern, such as `LC_*`, matches the whole name.
pub fn matches_name(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| glob::wildmatch(pattern.as_str().into(), name.into(), Mode::empty()))
}
