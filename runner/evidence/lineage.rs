//! Whether one change is another under a new name, going by the lines that each of them edits.

use std::collections::BTreeSet;

use crate::model::{Digest, RepoPath, Result, Size};
use crate::snapshot::{Files, compare};

/// A larger file counts as one edit.
const MAX_FILE_BYTES: Size = Size(1 << 20);

/// The lines that a change adds to each file, or removes from one to which it adds none.
#[derive(Default)]
pub struct Edits(BTreeSet<(RepoPath, bool, Digest)>);

impl Edits {
    pub fn between(base: Files, change: Files) -> Result<Self> {
        let mut edits = Self::default();
        for difference in compare(base, change)? {
            let old = base
                .small_file(&difference.path, MAX_FILE_BYTES)?
                .unwrap_or_default();
            let new = change
                .small_file(&difference.path, MAX_FILE_BYTES)?
                .unwrap_or_default();
            if !edits.add_lines(&difference.path, &old, &new) {
                edits.0.extend(
                    difference
                        .new
                        .map(|entry| (difference.path, true, entry.id)),
                );
            }
        }
        Ok(edits)
    }

    /// Returns whether any line differs.
    fn add_lines(&mut self, path: &RepoPath, old: &[u8], new: &[u8]) -> bool {
        let old = lines(old);
        let new = lines(new);
        let is_addition = !new.is_subset(&old);
        let edited = if is_addition {
            new.difference(&old)
        } else {
            old.difference(&new)
        };
        self.0
            .extend(edited.map(|line| (path.clone(), is_addition, Digest::of(line))));
        old != new
    }

    /// Half of the smaller change, so that neither padding nor trimming hides one in the other.
    pub fn overlap(&self, other: &Self) -> bool {
        let shared = self.0.intersection(&other.0).count();
        shared > 0 && 2 * shared >= self.0.len().min(other.0.len())
    }
}

/// Blank lines and lone brackets are in every change.
fn lines(text: &[u8]) -> BTreeSet<&[u8]> {
    let has_words = |line: &&[u8]| {
        line.iter()
            .any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
    };
    text.split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(has_words)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edits(new: &str) -> Edits {
        let mut edits = Edits::default();
        edits.add_lines(
            &RepoPath::root().join(b"cart.py"),
            b"def total():\n    return 1\n",
            new.as_bytes(),
        );
        edits
    }

    #[test]
    fn a_change_is_known_when_it_is_padded_or_indented_anew() {
        let rejected = edits("def total():\n    return 2\n");
        assert!(rejected.overlap(&edits("# a\n# b\n# c\ndef total():\r\n\treturn 2\r\n\r\n")));
        assert!(edits("def total():\n").overlap(&edits("def total():\n\n")));
    }

    #[test]
    fn another_edit_of_the_same_line_is_another_change() {
        assert!(
            !edits("def total():\n    return 2\n").overlap(&edits("def total():\n    return 3\n"))
        );
    }
}
