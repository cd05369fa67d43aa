//! The protected values and token formats, and the search for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use anyhow::Context as _;

use super::committed::{Baseline, Committed, Guess, Scope};
use super::formats::{FORMATS, Format};
use super::{Rules, encodings, variables};
use crate::model::{Blocker, BlockerCode, Digest, Result, matches_name};

/// Which credential was found. It never holds the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Variable(String),
    Policy,
    /// A token in the user's config file.
    Login,
    /// The PIN or the token of the key service.
    Signer,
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
            Self::Login => (
                "a token from proctor's config file".to_owned(),
                "If it is no longer a token, take it out of `[tokens]` there.".to_owned(),
            ),
            Self::Signer => (
                "the PIN or the token of the signing key".to_owned(),
                "If it is there by chance, give the key service another.".to_owned(),
            ),
            Self::Format(name) => (
                format!("what looks like {name}"),
                format_override.to_owned(),
            ),
        };
        Blocker::new(
            BlockerCode::ProtectedCredential,
            format!("{place} holds {what}."),
            format!("Remove it. {way_out}"),
        )
    }
}

pub enum Needle {
    Value(Source),
    Format(&'static Format),
}

pub struct Hit<'a> {
    pub range: Range<usize>,
    pub needle: &'a Needle,
    /// False for a token that reaches the end of the text, and is too short so far.
    pub complete: bool,
}

pub enum Match<'a> {
    Protected(Hit<'a>),
    /// A guessed value that the project has committed.
    Committed,
}

/// Everything that must never be stored, shown or handed to a sandbox.
pub struct Secrets {
    patterns: Vec<Vec<u8>>,
    needles: Vec<Needle>,
    automaton: AhoCorasick,
    pub(super) longest: usize,
    values: BTreeSet<Vec<u8>>,
    /// Each protected variable, with the number of the pattern that is its value.
    variables: BTreeMap<String, usize>,
    guesses: Vec<Guess>,
    committed: Option<Committed>,
}

/// The last one is kept, because a server asks for the same twice in each request.
fn automaton_for(patterns: &[Vec<u8>]) -> Result<AhoCorasick> {
    static LAST: Mutex<Option<(Vec<Vec<u8>>, AhoCorasick)>> = Mutex::new(None);
    let mut last = crate::machine::locked(&LAST);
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
    pub fn new<'a>(
        variables: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        rules: &Rules,
    ) -> Result<Self> {
        Self::with_logins(variables, [], rules)
    }

    /// No rule exempts one of the `logins`.
    pub fn with_logins<'a, 'b>(
        variables: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        logins: impl IntoIterator<Item = (Source, &'b str)>,
        rules: &Rules,
    ) -> Result<Self> {
        let mut protected: Vec<(Source, &[u8])> = Vec::new();
        for (source, token) in logins {
            protected.push((source, token.as_bytes()));
        }
        for (name, value) in variables {
            let secret = if matches_name(&rules.protect, name) {
                Some(value.trim_ascii())
            } else if matches_name(&rules.allow_variables, name) {
                None
            } else {
                variables::secret_in(name, value)
            };
            protected.extend(secret.map(|secret| (Source::Variable(name.to_owned()), secret)));
        }
        protected.extend(
            rules
                .values
                .iter()
                .map(|value| (Source::Policy, value.as_bytes())),
        );
        protected.retain(|(_, value)| !value.is_empty());

        let mut patterns = Vec::new();
        let mut needles = Vec::new();
        let mut variables = BTreeMap::new();
        let mut guesses = Vec::new();
        for (source, value) in &protected {
            let first = patterns.len();
            patterns.push(value.to_vec());
            patterns.extend(encodings::forms(value));
            needles.resize_with(patterns.len(), || Needle::Value(source.clone()));
            if let Source::Variable(name) = source {
                variables.insert(name.clone(), first);
                if !matches_name(&rules.protect, name) {
                    guesses.push(first..patterns.len());
                }
            }
        }
        patterns.extend(
            FORMATS
                .iter()
                .map(|format| format.prefix.as_bytes().to_vec()),
        );
        needles.extend(FORMATS.iter().map(Needle::Format));
        let automaton = automaton_for(&patterns)?;
        let longest = automaton.max_pattern_len();
        let values = protected.iter().map(|(_, value)| value.to_vec()).collect();
        Ok(Self {
            patterns,
            needles,
            automaton,
            longest,
            values,
            variables,
            guesses,
            committed: None,
        })
    }

    /// A value that `baseline` holds is the project's, and no secret of this machine's. What the policy names stays
    /// protected, and so does whatever has the form of a token.
    pub fn except_in(self, baseline: impl Baseline + 'static) -> Self {
        Self {
            committed: Some(Committed::new(Box::new(baseline))),
            ..self
        }
    }

    fn is_committed(&self, pattern: usize, scope: Scope) -> bool {
        self.committed
            .as_ref()
            .is_some_and(|committed| committed.holds(pattern, scope, &self.guesses, &self.patterns))
    }

    pub fn has_values(&self) -> bool {
        !self.values.is_empty()
    }

    pub fn protects_variable(&self, name: &str) -> bool {
        self.variables
            .get(name)
            .is_some_and(|&value| !self.is_committed(value, Scope::Anywhere))
    }

    /// A salted digest of each protected value, so that a cache can tell what its files were searched for.
    pub fn fingerprints(&self, salt: &[u8]) -> BTreeSet<Digest> {
        self.values
            .iter()
            .map(|value| Digest::of([salt, value].concat()))
            .collect()
    }

    /// The first credential in a whole text.
    pub fn find(&self, text: &[u8]) -> Option<Source> {
        self.hits(text, 0)
            .find(|hit| hit.complete)
            .map(|hit| match hit.needle {
                Needle::Value(source) => source.clone(),
                Needle::Format(format) => Source::Format(format.name),
            })
    }

    /// Every protected match from `start` on, in order of position. Matches may overlap.
    pub(super) fn hits<'a>(
        &'a self,
        text: &'a [u8],
        start: usize,
    ) -> impl Iterator<Item = Hit<'a>> {
        self.matches(text, start, Scope::Anywhere)
            .filter_map(|found| match found {
                Match::Protected(hit) => Some(hit),
                Match::Committed => None,
            })
    }

    /// The longest pattern that begins the text and is not committed.
    fn protected_at(&self, text: &[u8], scope: Scope) -> Option<usize> {
        let matching =
            (0..self.patterns.len()).filter(|&number| text.starts_with(&self.patterns[number]));
        matching
            .filter(|&number| !self.is_committed(number, scope))
            .max_by_key(|&number| self.patterns[number].len())
    }

    pub(super) fn matches<'a>(
        &'a self,
        text: &'a [u8],
        mut start: usize,
        scope: Scope<'a>,
    ) -> impl Iterator<Item = Match<'a>> {
        let mut read_to = BTreeMap::new();
        std::iter::from_fn(move || {
            loop {
                let found = self.automaton.find(Input::new(text).range(start..))?;
                let at = found.start();
                start = at + 1;
                let mut number = found.pattern().as_usize();
                if self.is_committed(number, scope) {
                    match self.protected_at(&text[at..], scope) {
                        Some(shorter) => number = shorter,
                        None => return Some(Match::Committed),
                    }
                }
                let hit = |range, needle, complete| {
                    Some(Match::Protected(Hit {
                        range,
                        needle,
                        complete,
                    }))
                };
                let needle = self.needles.get(number)?;
                let Needle::Format(format) = needle else {
                    return hit(at..at + self.patterns[number].len(), needle, true);
                };
                // A protected value may be shorter than the token prefix that begins with it.
                let shadowed =
                    self.patterns
                        .iter()
                        .zip(&self.needles)
                        .filter(|(pattern, other)| {
                            matches!(other, Needle::Value(_))
                                && format.prefix.as_bytes().starts_with(pattern)
                        });
                let shadowed = shadowed.max_by_key(|(pattern, _)| pattern.len());
                match (
                    format.token_at(text, at, read_to.entry(format.prefix).or_default()),
                    shadowed,
                ) {
                    (Some((range, true)), _) => return hit(range, needle, true),
                    (token, Some((pattern, needle))) => {
                        return hit(
                            token.map_or(at..at + pattern.len(), |(range, _)| range),
                            needle,
                            true,
                        );
                    }
                    (Some((range, false)), None) => return hit(range, needle, false),
                    (None, None) if number == found.pattern().as_usize() => {}
                    (None, None) => return Some(Match::Committed),
                }
            }
        })
    }

    /// The first position from which the end of the text could still grow into a pattern.
    pub(super) fn unfinished_from(&self, text: &[u8], start: usize) -> Option<usize> {
        (text.len().saturating_sub(self.longest).max(start)..text.len()).find(|&at| {
            let rest = &text[at..];
            self.patterns.iter().any(|pattern| {
                pattern.first() == rest.first()
                    && pattern.len() > rest.len()
                    && pattern.starts_with(rest)
            })
        })
    }
}
