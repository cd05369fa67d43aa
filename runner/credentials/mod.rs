//! Finding protected credentials in requests and files, and redacting them from output.

mod encodings;
mod files;
mod formats;
mod redactor;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use anyhow::Context as _;
use serde::{Deserialize, Serialize};

pub use files::{FileScanner, Treatment, is_withheld_by_name};
use formats::{FORMATS, Format};
pub use redactor::Redactor;

use crate::model::{Blocker, BlockerCode, Digest, Result, matches_name};

/// The `[credentials]` section of a policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Rules {
    pub protect: Vec<String>,
    /// Only their number reaches a store, a digest or a receipt.
    #[serde(serialize_with = "serialize_count")]
    pub values: Vec<String>,
    pub allow_variables: Vec<String>,
    pub allow_paths: Vec<String>,
}

fn serialize_count<S: serde::Serializer>(values: &[String], to: S) -> Result<S::Ok, S::Error> {
    values.len().serialize(to)
}

/// Which credential was found. It never holds the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Variable(String),
    Policy,
    Format(&'static str),
}

impl Source {
    /// The refusal for finding this in `place`, such as "The command of check 1".
    pub fn refusal(&self, place: &str, format_override: &str) -> Blocker {
        let (what, way_out) = match self {
            Self::Variable(name) => (
                format!("the value of the protected variable {name}"),
                format!(
                    "If it is no secret, unset {name}, or list it under `credentials.allow_variables` in a policy file."
                ),
            ),
            Self::Policy => (
                "a value that the policy protects".to_owned(),
                "If it is no secret, take it out of `credentials.values` in the policy.".to_owned(),
            ),
            Self::Format(name) => (format!("what looks like {name}"), format_override.to_owned()),
        };
        Blocker::new(
            BlockerCode::ProtectedCredential,
            format!("{place} holds {what}."),
            format!("Remove it. {way_out}"),
        )
    }
}

enum Needle {
    Value(Source),
    Format(&'static Format),
}

struct Hit<'a> {
    range: Range<usize>,
    needle: &'a Needle,
    /// False for a token that reaches the end of the text, and is too short so far.
    complete: bool,
}

/// Everything that must never be stored, shown or handed to a sandbox.
pub struct Secrets {
    patterns: Vec<Vec<u8>>,
    needles: Vec<Needle>,
    automaton: AhoCorasick,
    longest: usize,
    values: BTreeSet<Vec<u8>>,
    variables: BTreeSet<String>,
}

/// The last one is kept, because a server asks for the same twice in each request.
fn automaton_for(patterns: &[Vec<u8>]) -> Result<AhoCorasick> {
    static LAST: Mutex<Option<(Vec<Vec<u8>>, AhoCorasick)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, automaton)) = last.as_ref().filter(|(known, _)| known == patterns) {
        return Ok(automaton.clone());
    }
    let automaton = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        // A DFA takes longer to build than most runs spend searching.
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .build(patterns)
        .context("indexing the protected values")?;
    *last = Some((patterns.to_vec(), automaton.clone()));
    Ok(automaton)
}

impl Secrets {
    pub fn new<'a>(variables: impl IntoIterator<Item = (&'a str, &'a [u8])>, rules: &Rules) -> Result<Self> {
        let mut protected: Vec<(Source, &[u8])> = Vec::new();
        let mut names = BTreeSet::new();
        for (name, value) in variables {
            let secret = if matches_name(&rules.protect, name) {
                Some(value.trim_ascii())
            } else if matches_name(&rules.allow_variables, name) {
                None
            } else {
                variables::secret_in(name, value)
            };
            if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
                names.insert(name.to_owned());
                protected.push((Source::Variable(name.to_owned()), secret));
            }
        }
        let values = protected.iter().map(|(_, value)| value.to_vec());
        let listed = rules.values.iter().filter(|value| !value.is_empty());
        let values = values.chain(listed.clone().map(|value| value.as_bytes().to_vec())).collect();
        protected.extend(listed.map(|value| (Source::Policy, value.as_bytes())));

        let (patterns, needles): (Vec<_>, Vec<_>) = protected
            .iter()
            .flat_map(|(source, value)| {
                encodings::forms(value).into_iter().map(|form| (form, Needle::Value(source.clone())))
            })
            .chain(FORMATS.iter().map(|format| (format.prefix.as_bytes().to_vec(), Needle::Format(format))))
            .unzip();
        let automaton = automaton_for(&patterns)?;
        let longest = automaton.max_pattern_len();
        Ok(Self { patterns, needles, automaton, longest, values, variables: names })
    }

    pub fn has_values(&self) -> bool {
        !self.values.is_empty()
    }

    pub fn protects_variable(&self, name: &str) -> bool {
        self.variables.contains(name)
    }

    /// A salted digest of each protected value, so that a cache can tell what its files were searched for.
    pub fn fingerprints(&self, salt: &[u8]) -> BTreeSet<Digest> {
        self.values.iter().map(|value| Digest::of([salt, value].concat())).collect()
    }

    /// The first credential in a whole text.
    pub fn find(&self, text: &[u8]) -> Option<Source> {
        self.hits(text, 0).find(|hit| hit.complete).map(|hit| match hit.needle {
            Needle::Value(source) => source.clone(),
            Needle::Format(format) => Source::Format(format.name),
        })
    }

    pub fn redact(&self, text: &str) -> String {
        let (mut redactor, mut safe) = (Redactor::new(self), Vec::new());
        redactor.push(text.as_bytes(), &mut safe);
        redactor.finish(&mut safe);
        String::from_utf8_lossy(&safe).into_owned()
    }

    /// Every match from `start` on, in order of position. Matches may overlap.
    fn hits<'a>(&'a self, text: &'a [u8], mut start: usize) -> impl Iterator<Item = Hit<'a>> {
        let mut read_to = BTreeMap::new();
        std::iter::from_fn(move || {
            loop {
                let found = self.automaton.find(Input::new(text).range(start..))?;
                start = found.start() + 1;
                let needle = self.needles.get(found.pattern().as_usize())?;
                let Needle::Format(format) = needle else {
                    return Some(Hit { range: found.range(), needle, complete: true });
                };
                // A protected value may be shorter than the token prefix that begins with it.
                let shadowed = self.patterns.iter().zip(&self.needles).filter(|(pattern, other)| {
                    matches!(other, Needle::Value(_)) && format.prefix.as_bytes().starts_with(pattern)
                });
                let shadowed = shadowed.max_by_key(|(pattern, _)| pattern.len());
                match (format.token_at(text, found.start(), read_to.entry(format.prefix).or_default()), shadowed) {
                    (Some((range, true)), _) => return Some(Hit { range, needle, complete: true }),
                    (token, Some((pattern, needle))) => {
                        let range = token.map_or(found.start()..found.start() + pattern.len(), |(range, _)| range);
                        return Some(Hit { range, needle, complete: true });
                    }
                    (Some((range, false)), None) => return Some(Hit { range, needle, complete: false }),
                    (None, None) => {}
                }
            }
        })
    }

    /// The first position from which the end of the text could still grow into a pattern.
    fn unfinished_from(&self, text: &[u8], start: usize) -> Option<usize> {
        (text.len().saturating_sub(self.longest).max(start)..text.len()).find(|&at| {
            let rest = &text[at..];
            self.patterns.iter().any(|pattern| {
                pattern.first() == rest.first() && pattern.len() > rest.len() && pattern.starts_with(rest)
            })
        })
    }
}

#[cfg(test)]
fn secrets_of(values: &[&str]) -> Secrets {
    let rules = Rules { values: values.iter().map(|value| (*value).to_owned()).collect(), ..Rules::default() };
    Secrets::new([], &rules).unwrap()
}
