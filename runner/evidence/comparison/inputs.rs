//! The values that tests give to the code. A test that has given one up has lost a case, whatever mutants it notices.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::strictness::is_message;
use super::suite::{Suite, TestId};
use super::versions::Versions;
use crate::model::RepoPath;
use crate::syntax::{Token, is_literal};

/// Calls that take a table of cases.
const TABLES: &str = "parametrize param each case test_case";
const LABELS: &str = "name desc description title id ids label reason msg message comment note why";
/// A value that comes after one of these, or after a label, explains a test or paces it.
const INCIDENTAL: &str = "ignore path timeout sleep delay deadline wait retries port seed skip skipif skiptest xfail \
    errorf fatalf fatal fail log logf";
/// Before a bracket, these call nothing.
const KEYWORDS: &str =
    "in of return and or not if elif else for while assert yield await range match const let var";

pub struct LostInput {
    pub path: RepoPath,
    /// `None` if a helper, a fixture or a table had it.
    pub test: Option<TestId>,
    /// As it was written.
    pub value: String,
}

struct Literal<'a> {
    token: &'a Token,
    /// The tokens of its line.
    line: &'a [Token],
    /// Without what its spelling leaves free.
    value: String,
    is_input: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    Block,
    Data,
    OwnCall,
    OtherCall,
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

/// The functions and types that the project defines.
fn own_names(suite: &Suite) -> HashSet<&str> {
    let definitions = suite.files.values().flat_map(|source| &source.definitions);
    definitions.map(|one| one.name.as_str()).collect()
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

fn is_value(token: &Token) -> bool {
    is_literal(&token.text) && !token.is_import && !token.is_logging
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

/// Their line, with the values blanked out.
fn shape_of<'a>(literals: &[Literal<'a>]) -> Vec<&'a str> {
    let tokens = literals[0].line.iter().filter(|token| token.text != "-");
    tokens
        .map(|token| if is_value(token) { "" } else { &*token.text })
        .collect()
}

fn literals<'a>(tokens: &'a [Token], own_names: &HashSet<&str>) -> Vec<Literal<'a>> {
    let mut literals = Vec::new();
    let mut open = Vec::new();
    let has_a_column_of_labels = tokens.windows(2).any(|two| {
        let first_column = two[0].text.trim_start_matches('"').split(',').next();
        first_column.is_some_and(|word| is_among(LABELS, word))
            && is_among(", ) ] string", &two[1].text)
    });
    // There, a value that is in no call is what the test expects, or says.
    let mut is_in_condition = false;
    let lines = tokens.chunk_by(|a, b| a.line == b.line);
    let placed = lines.flat_map(|line| line.iter().map(move |token| (token, line)));
    for (at, (token, line)) in placed.enumerate() {
        let before = |steps: usize| at.checked_sub(steps).map_or("", |at| &*tokens[at].text);
        match &*token.text {
            "(" | "[" | "{" => open.push(bracket(&token.text, [before(2), before(1)], own_names)),
            ")" | "]" | "}" => _ = open.pop(),
            _ => {}
        }
        is_in_condition = is_among("assert if elif while", &token.text)
            || is_in_condition && ![";", "{"].contains(&&*token.text);
        if !is_value(token) {
            continue;
        }
        let mut around = open.iter().rev().take_while(|one| **one != Bracket::Block);
        let reaches_the_code = around.clone().any(|one| *one == Bracket::OwnCall)
            || !is_in_condition && around.all(|one| *one == Bracket::Data);
        let label = before(2).to_lowercase();
        let is_incidental = [":", "=", ":=", "("].contains(&before(1))
            && label
                .rsplit('_')
                .next()
                .is_some_and(|word| is_among(INCIDENTAL, word) || is_among(LABELS, word));
        let is_a_label = has_a_column_of_labels
            && open.last() == Some(&Bracket::Data)
            && token.text.starts_with('"')
            && (is_among("( [ {", before(1)) || token.text.contains(' '));
        let is_negative = before(1) == "-" && !is_operand(before(2));
        literals.push(Literal {
            token,
            line,
            value: value_of(&token.text, is_negative),
            is_input: reaches_the_code
                && !is_incidental
                && !is_a_label
                && !is_worked_out(&token.text),
        });
    }
    literals
}

fn is_operand(token: &str) -> bool {
    let ends_one = |last: char| last.is_alphanumeric() || "_)]\"".contains(last);
    token.ends_with(ends_one) && !is_among(KEYWORDS, token)
}

fn bracket(opening: &str, [second, first]: [&str; 2], own_names: &HashSet<&str>) -> Bracket {
    let callee = if first == "!" { second } else { first };
    match opening {
        "{" if is_among(") => else |", first) => Bracket::Block,
        "(" if own_names.contains(callee) || is_among(TABLES, callee) => Bracket::OwnCall,
        "(" if is_operand(callee) => Bracket::OtherCall,
        "[" if is_operand(first) => Bracket::OtherCall,
        _ => Bracket::Data,
    }
}

/// A string that holds code, or a flag, which a refactoring may well replace.
fn is_worked_out(token: &str) -> bool {
    let is_a_template = ["\"f\"", "\"f'"]
        .iter()
        .any(|start| token.starts_with(start));
    is_a_template
        || token.contains("${")
        || is_message(token)
        || token.starts_with(char::is_alphabetic)
}

fn value_of(token: &str, is_negative: bool) -> String {
    let Some(text) = token.strip_prefix('"') else {
        let digits = token.replace('_', "");
        let digits = digits
            .split(['u', 'i', 'f', 'n'])
            .next()
            .unwrap_or_default();
        let sign = if is_negative { -1.0 } else { 1.0 };
        return digits.parse().map_or(token.to_lowercase(), |number: f64| {
            (sign * number).to_string()
        });
    };
    let unprefixed = text.trim_start_matches(['b', 'r', 'u', '#']);
    let has_prefix = unprefixed.len() > 1 && unprefixed.starts_with(['"', '\'']);
    let text = if has_prefix { unprefixed } else { text };
    // A block of text may be indented anew.
    let is_layout = |letter: char| text.contains('\n') && letter.is_whitespace();
    let text = text.replace(|letter| "\"'\\#".contains(letter) || is_layout(letter), "");
    format!("\"{text}")
}

/// Whether the token at `at` is an argument of one of those functions.
pub(super) fn is_argument_of(functions: &HashSet<&str>, tokens: &[Token], at: usize) -> bool {
    let mut depth = 0;
    let before = tokens.iter().take_while(|token| token.at < at).count();
    let opening = tokens[..before].windows(2).rfind(|two| {
        depth += i32::from(two[1].text == ")") - i32::from(two[1].text == "(");
        depth < 0
    });
    opening.is_some_and(|two| functions.contains(&*two[0].text))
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
            ("a.rs", rust, "wrong", "off", None),
        ] {
            assert_eq!(lost(path, text, from, to).as_deref(), value, "{to}");
        }
    }
}
