//! Expecting one named value in place of another, which shows two that the change has made alike.
//!
//! Such a value is an enum's member, or a sentinel error in Go. It has no literal to alter.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::literals::is_argument_of;
use super::suite::{Suite, TestId};
use crate::syntax::{Source, Splice, Token, is_sentinel};

/// A sentinel may have become this.
const NO_ERROR: &str = "error(nil)";

pub struct Swaps<'a> {
    /// The members that both versions of the code have, by their enum or their package.
    families: BTreeMap<String, BTreeSet<&'a str>>,
    /// How many more times the change's code has each word. The bug is likeliest where that is not 0.
    growth: HashMap<&'a str, isize>,
    /// A member that is passed to one of these is an input, and no expectation.
    functions: HashSet<&'a str>,
    /// `None` if equality itself has changed, so that any two may be alike.
    redefined: Option<&'a HashSet<String>>,
}

struct Mention<'a> {
    family: String,
    name: &'a Token,
    /// Where its type or its package is named.
    start: usize,
}

impl<'a> Swaps<'a> {
    pub fn new(old: &'a Suite, new: &'a Suite, redefined: Option<&'a HashSet<String>>) -> Self {
        let mut families = families_in(old);
        let mut growth = HashMap::new();
        let mut kept = HashSet::new();
        for token in code_of(new).filter(|_| !families.is_empty()) {
            *growth.entry(token).or_default() += 1;
            kept.insert(token);
        }
        for token in code_of(old).filter(|_| !families.is_empty()) {
            *growth.entry(token).or_default() -= 1;
        }
        for members in families.values_mut() {
            members.retain(|member| kept.contains(member));
        }
        let functions = old.files.values().flat_map(|source| {
            let all = source.definitions.iter();
            all.filter(|one| !one.is_type && !source.is_among_tests(one.range.start))
        });
        Self {
            families,
            functions: functions.map(|one| &*one.name).collect(),
            growth,
            redefined,
        }
    }

    /// The likeliest first.
    pub fn in_test(&self, suite: &Suite, id: TestId) -> Vec<Splice> {
        let source = suite.source(id);
        let may_be_alike = |name: &str| self.redefined.is_none_or(|names| names.contains(name));
        let is_untouched = |name: &str| self.growth.get(name) == Some(&0);
        let mut swaps = Vec::new();
        let tokens = source.tokens_in(&suite.test(id).range);
        for Mention {
            family,
            name,
            start,
        } in mentions(source, tokens)
        {
            let members = self.families.get(&family);
            let Some(members) = members.filter(|all| all.contains(name.text.as_str())) else {
                continue;
            };
            if is_argument_of(&self.functions, tokens, name.at) {
                continue;
            }
            let end = name.at + name.text.len();
            if source.language() == "go" && may_be_alike(&name.text) {
                swaps.push((1, Splice::new(start..end, NO_ERROR)));
            }
            for other in members.iter().filter(|other| **other != name.text) {
                let rank = u8::from(is_untouched(&name.text)) + u8::from(is_untouched(other));
                let is_wanted = may_be_alike(&name.text) || may_be_alike(other);
                swaps.extend(is_wanted.then(|| (rank, Splice::new(name.at..end, *other))));
            }
        }
        swaps.sort_by_key(|(rank, _)| *rank);
        swaps.into_iter().map(|(_, splice)| splice).collect()
    }
}

fn code_of(suite: &Suite) -> impl Iterator<Item = &str> {
    let tokens = suite.files.values().flat_map(|source| source.code());
    tokens.map(|token| token.text.as_str())
}

/// An enum's members are those that are named somewhere, and need no arguments there.
fn families_in(suite: &Suite) -> BTreeMap<String, BTreeSet<&str>> {
    let mut families = BTreeMap::<_, BTreeSet<_>>::new();
    let mut types = HashSet::new();
    for source in suite.files.values() {
        if source.language() == "go" {
            let names = source.definitions.iter().map(|one| one.name.as_str());
            for name in names.filter(|name| is_sentinel(name) && !source.is_test_file) {
                let family = sentinels_of(package_of(source), name);
                families.entry(family).or_default().insert(name);
            }
            continue;
        }
        let tokens = source.tokens_in(&(0..source.text.len()));
        let declared = tokens.windows(2).filter(|two| {
            ["enum", "class"].contains(&&*two[0].text) && !source.is_among_tests(two[0].at)
        });
        types.extend(declared.map(|two| two[1].text.as_str()));
        for Mention { family, name, .. } in mentions(source, tokens) {
            families.entry(family).or_default().insert(&*name.text);
        }
    }
    families.retain(|family, _| family.contains(' ') || types.contains(family.as_str()));
    families
}

fn mentions<'a>(source: &Source, tokens: &'a [Token]) -> Vec<Mention<'a>> {
    let mention = |four: &'a [Token]| {
        let [owner, dot, name, next] = four else {
            return None;
        };
        if name.is_import || ["(", "{", "::"].contains(&&*next.text) && source.language() != "go" {
            return None;
        }
        let is_qualified = [".", "::"].contains(&&*dot.text);
        let family = match source.language() {
            "go" if !is_sentinel(&name.text) => return None,
            "go" if is_qualified => sentinels_of(&owner.text, &name.text),
            "go" => sentinels_of(package_of(source), &name.text),
            _ if is_qualified && name.text.starts_with(char::is_uppercase) => owner.text.clone(),
            _ => return None,
        };
        let start = if is_qualified { owner.at } else { name.at };
        Some(Mention {
            family,
            name,
            start,
        })
    };
    tokens.windows(4).filter_map(mention).collect()
}

/// Another package's tests cannot name the unexported ones.
fn sentinels_of(package: &str, member: &str) -> String {
    format!("{package} {}", &member[..1])
}

fn package_of(source: &Source) -> &str {
    let clause = source.tokens_in(&(0..source.text.len())).get(1);
    clause.map_or("", |name| &name.text)
}
