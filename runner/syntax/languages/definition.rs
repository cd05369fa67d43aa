//! What a language must say of itself, and what it finds in a file.

use std::collections::BTreeMap;
use std::ops::Range;

use tree_sitter::Node;

use crate::syntax::text::Splice;
use crate::syntax::tokens::loose_tokens;
use crate::syntax::tree::{descendants, field_text, is_number, is_one_of, is_string, text_of};

pub struct Language {
    /// The same for languages whose files call each other.
    pub name: &'static str,
    pub endings: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// It is told whether the whole file belongs to the tests.
    pub find: fn(Node, &str, bool) -> Found,
    /// The opposite of the condition `{}`.
    pub negated: &'static str,
    pub no_statement: &'static str,
    pub no_value: Option<&'static str>,
    /// How code asks whether it is being tested: regular expressions, for its tokens without spaces.
    pub signs_of_testing: &'static [&'static str],
}

#[derive(Default)]
pub struct Found {
    /// In order of place, doctests aside.
    pub tests: Vec<Test>,
    /// The parts of a source file that are built only for tests.
    pub regions: Vec<Region>,
    /// The docs of each item, whether or not they hold a test.
    pub docs: Vec<Region>,
    /// Where an item can be added to each container.
    pub ends: BTreeMap<Vec<String>, usize>,
}

pub struct Region {
    pub key: Key,
    pub range: Range<usize>,
}

/// Finds an item again in another version of its file.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub container: Vec<String>,
    pub name: String,
}

#[derive(Default)]
pub struct Test {
    pub title: String,
    /// The modules, classes or suites around it.
    pub scopes: Vec<String>,
    /// With its attributes or decorators.
    pub range: Range<usize>,
    /// All but its title.
    pub tokens: Vec<String>,
    pub is_doc: bool,
    /// What the loops around it go through, to declare it once for each.
    pub rows: Vec<Range<usize>>,
    /// Makes it fail at its start.
    pub failure: Option<Splice>,
    pub expectations: Vec<Expectation>,
    pub(in crate::syntax) title_at: usize,
}

/// An assertion.
pub struct Expectation {
    pub range: Range<usize>,
    /// Makes it expect something else.
    pub wrong: Option<Splice>,
    /// Each changes one literal in what seems to be the expected value, which a call may be making.
    pub parts: Vec<Splice>,
}

impl Test {
    pub(super) fn named_by(name: Node, text: &str, range: Range<usize>) -> Self {
        Self {
            title: text_of(name, text).to_owned(),
            title_at: name.start_byte(),
            range,
            ..Self::default()
        }
    }
}

impl Found {
    /// `code` is what a runner would run of the docs.
    pub(super) fn add_docs(&mut self, key: Key, range: Range<usize>, code: &str) {
        if !code.trim().is_empty() {
            self.tests.push(Test {
                title: key.name.clone(),
                scopes: key.container.clone(),
                range: range.clone(),
                tokens: loose_tokens(code),
                is_doc: true,
                ..Test::default()
            });
        }
        self.docs.push(Region { key, range });
    }
}

/// A literal of the same type and another value.
pub fn other_literal(node: Node, text: &str) -> Option<String> {
    let written = text_of(node, text);
    if is_number(node) {
        let whole = written.parse::<u64>().ok();
        let next = whole.and_then(|whole| Some(whole.checked_add(1)?.to_string()));
        return next.or_else(|| written.parse::<f64>().ok().map(|_| format!("1{written}")));
    }
    if is_string(node) && !is_one_of(node, "char_literal rune_literal") {
        let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
        let quote = quotes.into_iter().find(|quote| written.ends_with(quote))?;
        return Some(format!("{}~{quote}", written.strip_suffix(quote)?));
    }
    let opposite = match written {
        "true" => "false",
        "false" => "true",
        "True" => "False",
        "False" => "True",
        _ => return None,
    };
    is_one_of(node, "true false boolean_literal").then(|| opposite.to_owned())
}

impl Expectation {
    pub(super) fn new(assertion: Node, wrong: Option<Splice>, parts: Vec<Splice>) -> Option<Self> {
        let range = assertion.byte_range();
        (wrong.is_some() || !parts.is_empty()).then_some(Self {
            range,
            wrong,
            parts,
        })
    }

    pub(super) fn of_literals(assertion: Node, parts: Vec<Splice>) -> Option<Self> {
        Self::new(assertion, parts.first().cloned(), parts)
    }

    /// `pattern` takes the place of one of its parts, which `{}` stands for.
    pub(super) fn replacing(
        assertion: Node,
        part: Node,
        pattern: &str,
        text: &str,
    ) -> Option<Self> {
        let with = pattern.replace("{}", text_of(part, text));
        Self::new(
            assertion,
            Some(Splice::new(part.byte_range(), with)),
            Vec::new(),
        )
    }
}

/// A change to each literal among these nodes, the last first.
pub(super) fn other_literals(nodes: &[Node], text: &str) -> Vec<Splice> {
    let all = nodes.iter().flat_map(|node| descendants(*node));
    let other = |node: Node| Some(Splice::new(node.byte_range(), other_literal(node, text)?));
    let mut splices: Vec<_> = all.filter_map(other).collect();
    splices.reverse();
    splices
}

/// For the two sides of a comparison. `wrapper` changes a value that is not written out.
pub(super) fn wrong_expectation(
    assertion: Node,
    sides: &[Node],
    text: &str,
    wrapper: &str,
) -> Option<Expectation> {
    let computes = |node: Node| {
        let function = field_text(node, "function", text).rsplit('.').next();
        is_one_of(node, "subscript subscript_expression")
            || function.is_some_and(|name| name.starts_with(char::is_lowercase))
    };
    let plain = (sides.iter().rev()).filter(|side| !descendants(**side).any(computes));
    let mut written_out = plain.clone().map(|side| other_literals(&[*side], text));
    match written_out.find(|wrong| !wrong.is_empty()) {
        Some(wrong) => Expectation::of_literals(assertion, wrong),
        None => {
            let side = plain.clone().next().or(sides.last())?;
            Some(Expectation {
                parts: other_literals(&[*side], text),
                ..Expectation::replacing(assertion, *side, &format!("({wrapper})({{}})"), text)?
            })
        }
    }
}
