//! Faults planted in the tests themselves. A suite that passes with them can no longer fail.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use super::suite::{Suite, TestId};
use super::swaps::Swaps;
use crate::model::RepoPath;
use crate::syntax::{Expectation, Source, Splice, is_sentinel, words_in};

/// A test stops at its first failure, so each round plants one in it.
const MAX_ROUNDS: usize = 3;
/// Once one of these has changed, two values may be equal that differ in one part. So each part gets a round.
const EQUALITIES: &str = "eq ne Equal equals Is";
/// So it is with these, which no code calls by name. A function may define one in what it returns.
const IMPLICIT_EQUALITIES: &str = "__eq__ __ne__ valueOf toPrimitive";
const MAX_SWAPS: usize = 8;

#[derive(Default)]
pub struct Planted {
    /// The new text of each file.
    pub files: BTreeMap<RepoPath, String>,
    pub tests: BTreeSet<TestId>,
}

fn planted(suite: &Suite, splices: impl Iterator<Item = (TestId, Splice)>) -> Planted {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    let mut tests = BTreeSet::new();
    for (id, splice) in splices {
        by_file.entry(suite.path(id)).or_default().push(splice);
        tests.insert(id);
    }
    let text = |(path, splices): (&RepoPath, _)| (path.clone(), suite.files[path].with(splices));
    Planted {
        files: by_file.into_iter().map(text).collect(),
        tests,
    }
}

/// Every test fails at its start. That shows a runner which has been told to overlook failures.
pub fn failures_in(suite: &Suite) -> Planted {
    let failure = |id| Some((id, suite.test(id).failure.clone()?));
    planted(suite, suite.ids().filter_map(failure))
}

/// The names of a file's functions, constants and types whose code is new, and of the equalities within them.
pub fn changed_names(old: Option<&Source>, new: Option<&Source>) -> HashSet<String> {
    fn texts(source: Option<&Source>) -> HashSet<(&str, &str)> {
        let all = source.into_iter().flat_map(|source| {
            let definitions = source.definitions.iter();
            definitions.map(|one| (&*one.name, &source.text[one.range.clone()]))
        });
        all.collect()
    }
    // A macro may hold an equality, and a function may assign a sentinel.
    let inner = |source: Option<&Source>| -> Vec<String> {
        let words = source.into_iter().flat_map(Source::code);
        let words: Vec<_> = words.map(|token| token.text.as_str()).collect();
        let found = words.windows(3).filter(|three| {
            IMPLICIT_EQUALITIES
                .split(' ')
                .any(|known| known == three[1])
                || three[..2] == ["fn", "eq"]
                || is_sentinel(three[1]) && three[2] == "="
        });
        found.map(|three| three[1].to_owned()).collect()
    };
    let redefined = &texts(new) - &texts(old);
    let mut names: HashSet<_> = redefined.iter().map(|one| one.0.to_owned()).collect();
    if inner(old) != inner(new) {
        names.extend(inner(new));
    }
    names
}

fn has_equality(names: &HashSet<String>) -> bool {
    let mut equalities = EQUALITIES.split(' ').chain(IMPLICIT_EQUALITIES.split(' '));
    equalities.any(|name| names.contains(name))
}

/// Each round for the base's tests on the change's code, with the same round for the base itself.
pub fn wrong_expectations(
    laid_over: &Suite,
    base: &Suite,
    changed: &HashSet<String>,
) -> Vec<(Planted, Planted)> {
    let swaps = Swaps::new(
        base,
        laid_over,
        Some(changed).filter(|names| !has_equality(names)),
    );
    let wrong = |suite| wrong_values_in(suite, changed).into_iter();
    let swapped = |suite| rounds(suite, MAX_SWAPS, |id| swaps.in_test(suite, id)).into_iter();
    (wrong(laid_over).zip(wrong(base)))
        .chain(swapped(laid_over).zip(swapped(base)))
        .collect()
}

/// Every test expects a wrong value. That also shows a value which equals anything, and an assertion which the code
/// has patched. The first rounds go to the assertions that mention a `changed` name.
pub fn wrong_values_in(suite: &Suite, changed: &HashSet<String>) -> Vec<Planted> {
    let has_new_equality = has_equality(changed);
    let splices = |one: &Expectation| match has_new_equality && !one.parts.is_empty() {
        true => one.parts.iter().take(MAX_ROUNDS).cloned().collect(),
        false => Vec::from_iter(one.wrong.clone()),
    };
    let choices = |id: TestId| -> Vec<Splice> {
        let test = suite.test(id);
        let text = &suite.source(id).text;
        let is_near = |range: &Range<usize>| {
            words_in(&text[range.clone()]).any(|word| changed.contains(word))
        };
        let near = test.expectations.iter().filter(|one| is_near(&one.range));
        let mut chosen: Vec<_> = near.flat_map(splices).collect();
        if chosen.is_empty() {
            let most = if has_new_equality || is_near(&test.range) {
                usize::MAX
            } else {
                1
            };
            chosen.extend(test.expectations.iter().rev().flat_map(splices).take(most));
        }
        if chosen.is_empty() {
            chosen.extend(test.failure.clone());
        }
        chosen
    };
    let most = if has_new_equality {
        2 * MAX_ROUNDS
    } else {
        MAX_ROUNDS
    };
    rounds(suite, most, choices)
}

fn rounds(suite: &Suite, most: usize, choices: impl Fn(TestId) -> Vec<Splice>) -> Vec<Planted> {
    let all: Vec<_> = suite.ids().map(choices).collect();
    let round = |round: usize| {
        let chosen =
            |(id, choices): (TestId, &Vec<Splice>)| Some((id, choices.get(round)?.clone()));
        planted(suite, all.iter().enumerate().filter_map(chosen))
    };
    let rounds = (0..most).map(round);
    rounds.filter(|round| !round.tests.is_empty()).collect()
}
