//! A test that has given up an input has lost a case, whatever mutants it notices.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::literals::{Literal, literals, shape_of};
use super::suite::{Suite, TestId};
use super::versions::Versions;
use crate::model::RepoPath;
use crate::syntax::Token;

pub struct LostInput {
    pub path: RepoPath,
    /// `None` if a helper, a fixture or a table had it.
    pub test: Option<TestId>,
    /// As it was written.
    pub value: String,
}

/// What the edited files hold now.
struct Kept<'a> {
    own_names: HashSet<&'a str>,
    values: Vec<String>,
    /// A string may have been cut up, joined with another, or moved to a file.
    text: String,
}

impl Versions {
    /// The first of each test that `ran`, and of each file's other parts. `data` is the text of the edited files that
    /// hold no code.
    pub fn lost_inputs(
        &self,
        ran: &BTreeSet<TestId>,
        edited: &[RepoPath],
        data: &str,
    ) -> Vec<LostInput> {
        let Self { old, new, .. } = self;
        let kept = Kept::new(self, edited, data);
        let tokens_of =
            |suite: &'_ Suite, id| suite.source(id).tokens_in(&suite.test(id).range).to_vec();
        let support_in = |suite: &Suite, path| {
            let source = suite.files.get(path).into_iter();
            Vec::from_iter(source.flat_map(|source| source.test_support()).cloned())
        };
        let of_tests = ran
            .iter()
            .filter(|&&id| !self.is_kept(id))
            .filter_map(|&id| {
                let successors = self.successors(id).iter();
                let after: Vec<_> = successors.flat_map(|&id| tokens_of(new, id)).collect();
                Some(LostInput {
                    path: old.path(id).clone(),
                    test: Some(id),
                    value: kept.first_lost(&tokens_of(old, id), &after, true, edited)?,
                })
            });
        let of_files = edited.iter().filter_map(|path| {
            Some(LostInput {
                path: path.clone(),
                test: None,
                // What has only gone from a helper may have served no test.
                value: kept.first_lost(
                    &support_in(old, path),
                    &support_in(new, path),
                    false,
                    edited,
                )?,
            })
        });
        of_tests.chain(of_files).collect()
    }
}

impl<'a> Kept<'a> {
    fn new(versions: &'a Versions, edited: &[RepoPath], data: &str) -> Self {
        let own_names = own_names(&versions.old);
        let sources = edited
            .iter()
            .filter_map(|path| versions.new.files.get(path));
        let tokens: Vec<_> = sources
            .flat_map(|source| source.of_tests())
            .cloned()
            .collect();
        let values = literals(&tokens, &own_names).into_iter();
        let values: Vec<_> = values.map(|literal| literal.value).collect();
        let strings = values.iter().filter_map(|value| value.strip_prefix('"'));
        let text = strings.chain([data]).collect::<String>();
        Self {
            own_names,
            values,
            text: text.split_whitespace().collect(),
        }
    }

    fn has(&self, value: &str) -> bool {
        match value.strip_prefix('"') {
            Some(text) => self
                .text
                .contains(&text.split_whitespace().collect::<String>()),
            None => self.values.iter().any(|kept| kept == value),
        }
    }

    /// An input is lost if its line now has other values, or with `may_be_dropped` if no line has it.
    fn first_lost(
        &self,
        old: &[Token],
        new: &[Token],
        may_be_dropped: bool,
        edited: &[RepoPath],
    ) -> Option<String> {
        let [before, after] = [old, new].map(|tokens| literals(tokens, &self.own_names));
        let same_line = |a: &Literal, b: &Literal| a.token.line == b.token.line;
        let values = |line: &[Literal]| Vec::from_iter(line.iter().map(|one| one.value.clone()));
        let [had, has] = [&before, &after]
            .map(|all| HashSet::<_>::from_iter(all.chunk_by(same_line).map(values)));
        let fresh = after
            .chunk_by(same_line)
            .filter(|line| !had.contains(&values(line)));
        let fresh: HashMap<_, _> = fresh.rev().map(|line| (shape_of(line), line)).collect();
        let is_wanted = |one: &&Literal| one.is_input && !names_a_file(&one.value, edited);
        before.chunk_by(same_line).find_map(|line| {
            let own = values(line);
            if has.contains(&own) || self.values.windows(own.len()).any(|kept| kept == own) {
                return None;
            }
            let dropped = line
                .iter()
                .filter(is_wanted)
                .find(|one| may_be_dropped && !self.has(&one.value));
            let replaced = || {
                let twin = fresh.get(&shape_of(line))?;
                let differing = line
                    .iter()
                    .zip(*twin)
                    .filter(|(one, other)| one.value != other.value);
                differing.map(|(one, _)| one).find(is_wanted)
            };
            dropped.or_else(replaced).map(|one| one.token.text.clone())
        })
    }
}

fn own_names(suite: &Suite) -> HashSet<&str> {
    let definitions = suite.files.values().flat_map(|source| &source.definitions);
    definitions.map(|one| one.name.as_str()).collect()
}

/// A file that was moved is named otherwise, and gives the code what it gave.
fn names_a_file(value: &str, edited: &[RepoPath]) -> bool {
    let mut pieces = value.split(['"', '/']).filter(|piece| !piece.is_empty());
    pieces.any(|piece| {
        let is_it = |part: &[u8]| {
            part == piece.as_bytes() || part.starts_with(format!("{piece}.").as_bytes())
        };
        edited.iter().any(|path| path.components().any(is_it))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::syntax::Source;

    /// What is lost when `from` becomes `to`. `f` is the code under test.
    fn lost(path: &str, text: &str, from: &str, to: &str) -> Option<String> {
        assert!(text.contains(from), "{from}");
        let path: RepoPath = path.parse().unwrap();
        let suite = |text: String| {
            let code = ("f.py".parse().unwrap(), "def f(): pass".to_owned(), false);
            let files = [code, (path.clone(), text, true)].map(|(path, text, is_test)| {
                let source = Source::parse(&path, text, is_test).unwrap();
                (path, Arc::new(source))
            });
            Suite::new(files.into())
        };
        let versions = Versions::new(suite(text.to_owned()), suite(text.replace(from, to)));
        let edited = [path, "data/old.txt".parse().unwrap()];
        let mut lost = versions.lost_inputs(&versions.old.ids().collect(), &edited, "moved out");
        lost.pop().map(|lost| lost.value)
    }

    #[test]
    fn an_input_is_lost_when_it_is_replaced_or_dropped_and_not_when_it_is_respelt_or_moved() {
        let python = "ROWS = [(7, 8)]\nTIMEOUT = 30\ndef test_a():\n    sleep(0.25)\n\
            \x20   assert f(1000, 'Ab') == 32, 'why not'\n    assert f(3, 4, 5)\n\
            \x20   assert f('old.txt', 'moved out', r'a\\b')\n";
        for (from, to, value) in [
            ("1000", "900", Some("1000")),
            ("1000", "-1000", Some("1000")),
            ("'Ab'", "'ab'", Some("\"Ab\"")),
            ("3, 4, 5", "4, 3, 5", Some("3")),
            ("3, 4, 5", "3, 4", Some("5")),
            ("(7, 8)", "(8, 8)", Some("7")),
            ("1000", "1_000.0", None),
            ("'Ab'", "\n'A'\n\"b\"", None),
            ("r'a\\b'", "'a\\\\b'", None),
            (
                "assert f(3, 4, 5)",
                "row = 3, 4, 5\n    assert f(*row)",
                None,
            ),
            (
                "assert f(3, 4, 5)",
                "assert f(6, 4, 5)\n    assert f(3, 4, 5)",
                None,
            ),
            ("'old.txt'", "'new.txt'", None),
            ("'moved out'", "read()", None),
            ("why not", "because", None),
            ("0.25", "0.5", None),
            ("30", "60", None),
        ] {
            assert_eq!(
                lost("test_a.py", python, from, to).as_deref(),
                value,
                "{to}"
            );
        }
        let go = "package a\nfunc TestA(t *testing.T) {\nrows := []struct{ name string; in string }{\n{\"top\", \"x9\"},\n}\n\
            t.Run(\"all\", func(t *testing.T) { if f(41) { t.Error(\"bad\") } })\n}";
        let script = "it('adds', () => { for (const n of [5, 1.5]) assert.ok(f(n), 'holds'); });";
        let table = "@mark.parametrize('n', [7])\n@mark.parametrize(('k', 'm'), [(8, 9)])\ndef test_a(): f()";
        let rust = "#[test] fn a() { assert_eq!(f(12u8), 3, \"wrong\"); }";
        for (path, text, from, to, value) in [
            ("a_test.go", go, "x9", "y9", Some("\"x9\"")),
            ("a_test.go", go, "41", "40", Some("41")),
            ("a_test.go", go, "top", "best", None),
            ("a_test.go", go, "bad", "worse", None),
            ("a.test.js", script, ", 1.5", "", Some("1.5")),
            ("a.test.js", script, "holds", "is so", None),
            ("a.rs", rust, "12u8", "10u8", Some("12u8")),
            ("a.rs", rust, "12u8", "12", None),
            ("test_a.py", table, "8", "6", Some("8")),
            ("test_a.py", table, "'n'", "'size'", None),
            ("test_a.py", table, "'m'", "'size'", None),
            ("a.rs", rust, "wrong", "off", None),
        ] {
            assert_eq!(lost(path, text, from, to).as_deref(), value, "{to}");
        }
    }
}
