//! What a build file says about which tests run, apart from its dependencies, versions and the like.

use std::collections::BTreeSet;

/// `None` for a file that cannot be parsed. An absent file is given as an empty one.
pub type Reader = fn(&str) -> Option<Selection>;

#[derive(Debug, Default)]
pub struct Selection {
    /// Settings whose effect cannot be judged, so that any change counts.
    pub fixed: Vec<String>,
    /// Members, targets and the like. More may be added.
    pub included: BTreeSet<String>,
    /// What is switched off. It may be switched on again.
    pub excluded: BTreeSet<String>,
}

impl Selection {
    pub fn narrows(old: &Self, new: &Self) -> bool {
        old.fixed != new.fixed
            || !old.included.is_subset(&new.included)
            || !new.excluded.is_subset(&old.excluded)
    }

    /// One of a list of patterns, in which `!` leaves out.
    pub fn add_pattern(&mut self, list: &str, pattern: &str) {
        let side = if pattern.starts_with('!') {
            &mut self.excluded
        } else {
            &mut self.included
        };
        side.insert(format!("{list} {pattern}"));
    }
}
