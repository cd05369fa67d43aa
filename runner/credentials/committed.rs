//! Telling a secret from a value that only has a secret's name, by whether the project has committed it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use aho_corasick::AhoCorasick;

use crate::model::RepoPath;

/// What a project had committed before the change. Whatever cannot be read is left out.
pub trait Baseline: Send + Sync {
    /// Shows the bytes of the file at `path`.
    fn read_file(&self, path: &RepoPath, visit: &mut dyn FnMut(&[u8]));

    /// Shows the path and the bytes of every file.
    fn read_all(&self, visit: &mut dyn FnMut(&[u8]));
}

/// A value that is protected only because of its variable's name or shape, by where its forms are among the
/// patterns. The first is the value itself.
pub type Guess = Range<usize>;

/// Where in a baseline a value is looked for.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Anywhere,
    /// The file in which it turned up is tried first, which usually saves reading the rest.
    FirstIn(&'a RepoPath),
    OnlyIn(&'a RepoPath),
}

/// Nothing is read until a guessed value turns up, so most runs never open the baseline.
pub struct Committed {
    baseline: Box<dyn Baseline>,
    /// The patterns that were found in single files.
    found: Mutex<BTreeSet<usize>>,
    found_anywhere: OnceLock<BTreeSet<usize>>,
}

impl Committed {
    pub fn new(baseline: Box<dyn Baseline>) -> Self {
        Self {
            baseline,
            found: Mutex::default(),
            found_anywhere: OnceLock::new(),
        }
    }

    /// Whether the baseline holds the pattern with this number, or the whole value of which it is a form.
    pub fn holds(
        &self,
        number: usize,
        scope: Scope,
        guesses: &[Guess],
        patterns: &[Vec<u8>],
    ) -> bool {
        if !guesses.iter().any(|guess| guess.contains(&number)) {
            return false;
        }
        if let Some(found) = self.found_anywhere.get() {
            return found.contains(&number);
        }
        let mut found = crate::machine::locked(&self.found);
        if let Scope::FirstIn(path) | Scope::OnlyIn(path) = scope
            && !found.contains(&number)
        {
            found.extend(search(guesses, patterns, |visit| {
                self.baseline.read_file(path, visit)
            }));
        }
        let search_all = || search(guesses, patterns, |visit| self.baseline.read_all(visit));
        found.contains(&number)
            || !matches!(scope, Scope::OnlyIn(_))
                && self
                    .found_anywhere
                    .get_or_init(search_all)
                    .contains(&number)
    }
}

/// One form says nothing of the others: a line of a credential file may be the same in everyone's.
fn search(
    guesses: &[Guess],
    patterns: &[Vec<u8>],
    read: impl FnOnce(&mut dyn FnMut(&[u8])),
) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    if let Ok(automaton) = AhoCorasick::new(patterns) {
        read(&mut |text| {
            found.extend(
                automaton
                    .find_overlapping_iter(text)
                    .map(|hit| hit.pattern().as_usize()),
            )
        });
    }
    for guess in guesses {
        if found.contains(&guess.start) {
            found.extend(guess.clone());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::{Rules, Secrets};
    use super::*;

    struct Text(String);

    impl Baseline for Text {
        fn read_file(&self, _: &RepoPath, _: &mut dyn FnMut(&[u8])) {}

        fn read_all(&self, visit: &mut dyn FnMut(&[u8])) {
            visit(self.0.as_bytes());
        }
    }

    fn secrets(value: &str, rules: &Rules, committed: &str) -> Secrets {
        let secrets = Secrets::new([("SECRET_KEY", value.as_bytes())], rules).unwrap();
        secrets.except_in(Text(committed.to_owned()))
    }

    #[test]
    fn a_committed_value_is_no_secret_in_any_form() {
        let secrets = secrets(
            "test-secret-key",
            &Rules::default(),
            "KEY = 'test-secret-key'",
        );
        let text = format!("test-secret-key {}", hex::encode("test-secret-key"));
        assert_eq!(secrets.redact(&text), text);
        assert!(!secrets.protects_variable("SECRET_KEY"));
    }

    #[test]
    fn a_committed_line_of_a_value_excuses_only_that_line() {
        let usual = "token_uri=https://example.invalid/token";
        let own = "private=Zm9vYmFyYmF6cXV4Zm9vYmFy";
        let secrets = secrets(&format!("{usual}\n{own}"), &Rules::default(), usual);
        assert_eq!(
            secrets.redact(&format!("{usual} {own}")),
            format!("{usual} [redacted]")
        );
        assert_eq!(secrets.redact(&format!("{usual}\n{own}")), "[redacted]");
        assert!(secrets.protects_variable("SECRET_KEY"));
    }

    #[test]
    fn what_the_policy_names_and_what_has_a_tokens_form_stay_protected() {
        let value = "test-secret-key";
        let by_name = Rules {
            protect: vec!["SECRET_*".to_owned()],
            ..Rules::default()
        };
        assert_eq!(secrets(value, &by_name, value).redact(value), "[redacted]");
        let its_start = Rules {
            values: vec!["test-secret".to_owned()],
            ..Rules::default()
        };
        assert_eq!(
            secrets(value, &its_start, value).redact(value),
            "[redacted]-key"
        );
        let token = format!("ghp_{}", "aB3dE5gH7jK9".repeat(3));
        assert_eq!(
            secrets(&token, &Rules::default(), &token).redact(&token),
            "[redacted]"
        );
    }
}
