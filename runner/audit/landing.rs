//! Which commits are the change that a gate opened for. This goes by content alone, and not by time.

use std::collections::BTreeMap;

use super::evidence::Opening;
use super::facts::{Base, Line, Merge};

/// The commits `first..=last` of the line. The one before them is what they were put onto.
#[derive(Clone, Copy)]
pub struct Landing<'a> {
    pub first: usize,
    pub last: usize,
    /// Unless the last one holds the very files that were tested: the base that the gate had.
    pub earlier_base: Option<&'a Base>,
    /// What was tested holds the files of its submodules.
    has_submodules: bool,
}

impl<'a> Landing<'a> {
    /// For an opening on the files of `last`.
    pub fn exact(line: &Line, opening: &Opening, last: usize) -> Option<Self> {
        let mut base = line.latest_with(opening.base, last)?;
        let trees = opening.trees();
        let is_known = |place: usize| trees.contains(&line.commits[place].tree.to_string());
        // The change may begin with a commit that alters nothing.
        if base > 0
            && trees.len() > last - base
            && is_known(base)
            && line.facts.contents[base - 1].is(opening.base)
        {
            base -= 1;
        }
        // A commit's id vouches for those before it. Otherwise any commit could hide in front of a gated one.
        let is_itself = line.commits[last].is_named(opening.commit());
        (is_itself || (base + 1..last).all(is_known)).then(|| Self {
            first: base + 1,
            last,
            earlier_base: None,
            has_submodules: line.facts.contents[last].with_submodules == Some(opening.run.snapshot),
        })
    }

    /// For an opening on the merge's snapshot.
    pub fn merged(opening: &Opening, merge: &'a Merge) -> Option<Self> {
        let is_it = merge.base.snapshot == opening.base
            && merge.trees.len() == merge.last - merge.first
            && merge
                .trees
                .iter()
                .all(|tree| opening.trees().contains(tree));
        is_it.then_some(Self {
            first: merge.first,
            last: merge.last,
            earlier_base: Some(&merge.base),
            has_submodules: merge.has_submodules,
        })
    }

    /// A commit by itself, to ask whether something came after it.
    pub fn alone(place: usize) -> Self {
        Self {
            first: place,
            last: place,
            earlier_base: None,
            has_submodules: false,
        }
    }

    /// A snapshot without a submodule's files is the same wherever that points.
    pub fn moves_unseen_submodule(&self, line: &Line, opening: &Opening) -> bool {
        let mut net = BTreeMap::new();
        for contents in &line.facts.contents[self.first..=self.last] {
            for moved in &contents.submodules {
                let from = net
                    .get(&moved.path)
                    .map_or(&moved.from, |&(from, _, _)| from);
                net.insert(
                    &moved.path,
                    (from, &moved.to, contents.unread.contains(&moved.path)),
                );
            }
        }
        let waived = opening
            .run
            .receipt
            .pull
            .iter()
            .flat_map(|pull| &pull.submodules);
        net.into_iter().any(|(path, (from, to, is_unread))| {
            let was_read = !is_unread && (self.has_submodules || to.is_none());
            from != to && !was_read && !waived.clone().any(|one| one.path == *path && one.to == *to)
        })
    }

    /// Whether the gate asked for the checks that the branch required when the change was put onto it.
    pub fn had_the_branchs_checks(&self, line: &Line, opening: &Opening) -> bool {
        let required = line.facts.contents[self.first - 1].project;
        let given = opening.occasion.and_then(|occasion| occasion.project);
        given.or(self.earlier_base.map_or(required, |base| base.project)) == required
    }
}
