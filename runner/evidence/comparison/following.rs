//! What became of each of the base's tests, going by their text.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::strictness::{is_message, values_in};
use super::suite::{Suite, TestId};
use crate::model::Digest;
use crate::syntax::is_literal;

/// Among how many tests one may have been split.
const MAX_SUCCESSORS: usize = 4;
/// Past this many pairs, a test that was both renamed and rewritten counts as gone.
const MAX_PAIRS: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// It has the same code, wherever it is now and whatever it is called.
    Kept(TestId),
    Edited(TestId),
    /// It has gone, and these hold its values: it was merged, split, or renamed and edited at once.
    Rewritten(Vec<TestId>),
    Gone,
}

impl Fate {
    pub fn successors(&self) -> &[TestId] {
        match self {
            Self::Kept(id) | Self::Edited(id) => std::slice::from_ref(id),
            Self::Rewritten(ids) => ids,
            Self::Gone => &[],
        }
    }
}

type Key = fn(&Suite, TestId) -> Option<Digest>;

/// From the surest sign to the least sure.
const KEYS: [Key; 6] = [
    |suite, id| {
        let test = suite.test(id);
        Some(Digest::of_json(&(
            suite.path(id),
            &test.scopes,
            &test.title,
            &test.tokens,
        )))
    },
    |suite, id| {
        Some(Digest::of_json(&(
            &suite.test(id).title,
            &suite.test(id).tokens,
        )))
    },
    |suite, id| Some(Digest::of_json(&suite.test(id).tokens)),
    |suite, id| {
        let test = suite.test(id);
        Some(Digest::of_json(&(
            suite.path(id),
            &test.scopes,
            &test.title,
            test.is_doc,
        )))
    },
    |suite, id| {
        let test = suite.test(id);
        Some(Digest::of_json(&(suite.path(id), &test.title, test.is_doc)))
    },
    |suite, id| (!suite.test(id).is_doc).then(|| Digest::of(&suite.test(id).title)),
];

/// One for each of the old tests.
pub fn fates(old: &Suite, new: &Suite) -> Vec<Fate> {
    let mut fates = vec![Fate::Gone; old.ids().len()];
    let mut unpaired: BTreeSet<_> = new.ids().collect();
    for key in KEYS {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for &id in unpaired.iter().rev() {
            by_key.entry(key(new, id)).or_default().push(id);
        }
        by_key.remove(&None);
        for (id, fate) in fates.iter_mut().enumerate() {
            let next = || by_key.get_mut(&key(old, id))?.pop();
            if let Some(next) = (*fate == Fate::Gone).then(next).flatten() {
                unpaired.remove(&next);
                *fate = match old.test(id).tokens == new.test(next).tokens {
                    true => Fate::Kept(next),
                    false => Fate::Edited(next),
                };
            }
        }
    }
    let edited = fates.iter().filter(|fate| matches!(fate, Fate::Edited(_)));
    let candidates = edited.flat_map(Fate::successors).chain(&unpaired);
    let candidates: Vec<_> = candidates
        .map(|&id| {
            let mut values = values_in(new.test(id));
            values.extend(new.rows(id).filter(|token| is_literal(token)));
            (id, values)
        })
        .collect();
    let gone = (fates.iter_mut().enumerate()).filter(|(_, fate)| **fate == Fate::Gone);
    for (id, fate) in gone.take(MAX_PAIRS / candidates.len().max(1)) {
        *fate = rewritten(values_in(old.test(id)), &candidates);
    }
    fates
}

/// Its successors must hold every value that it checked, and half of its words. Or one must hold nearly all of both.
fn rewritten(mut left: HashSet<&str>, candidates: &[(TestId, HashSet<&str>)]) -> Fate {
    let is_value = |token: &str| is_literal(token) && !is_message(token);
    let words = |all: &HashSet<&str>| all.iter().filter(|token| !is_literal(token)).count();
    let all_words = words(&left);
    let values = left.iter().filter(|token| is_value(token)).count();
    let mut successors = Vec::new();
    while successors.len() < MAX_SUCCESSORS {
        let gain = |(id, held): &&(TestId, HashSet<&str>)| {
            let shared = left.intersection(held);
            let gain: usize = shared
                .map(|token| if is_value(token) { 3 } else { 1 })
                .sum();
            (gain, std::cmp::Reverse(*id))
        };
        let Some((id, held)) = candidates
            .iter()
            .max_by_key(gain)
            .filter(|best| gain(best).0 > 0)
        else {
            break;
        };
        left.retain(|token| !held.contains(token));
        successors.push(*id);
        let lost = left.iter().filter(|token| is_value(token)).count();
        let is_nearly_the_same =
            successors.len() == 1 && 5 * lost <= values && 5 * words(&left) <= all_words;
        if is_nearly_the_same || lost == 0 && 2 * words(&left) <= all_words {
            return Fate::Rewritten(successors);
        }
    }
    Fate::Gone
}
