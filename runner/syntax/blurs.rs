//! Mutants so slight that they are tried only where an edit to a test may be there to overlook them.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::mutants::{Mutant, Rank, returned_by};
use super::text::Splice;
use super::tree::{FUNCTIONS, descendants, field, is_import, is_one_of, parts, text_of, walk};

struct Leniency {
    /// The words with which a test overlooks it.
    cues: &'static str,
    /// A declared result must have one of these in its type.
    types: &'static [&'static str],
    /// How each language alters the result, `{}`.
    patterns: &'static [(&'static str, &'static str)],
}

const MAX_RESULT_BYTES: usize = 2000;
const TEXT: &[&str] = &["str", "String"];
const LENIENCIES: [Leniency; 3] = [
    Leniency {
        cues: "strip rstrip split splitlines trim trimEnd trim_end split_whitespace TrimSpace TrimRight Fields",
        types: TEXT,
        patterns: &[("python script go rust", "({}) + \" \"")],
    },
    Leniency {
        cues: "lower upper casefold toLowerCase toUpperCase to_lowercase to_uppercase eq_ignore_ascii_case ToLower EqualFold",
        types: TEXT,
        patterns: &[
            ("python", "({}).swapcase()"),
            ("script", "({}).toUpperCase()"),
            ("rust", "({}).to_uppercase()"),
            ("go", "strings.ToUpper({})"),
        ],
    },
    Leniency {
        cues: "sorted sort toSorted set Set HashSet BTreeSet Counter assertCountEqual",
        types: &["list", "List", "tuple", "Sequence", "Vec", "Array", "[]"],
        patterns: &[
            ("python", "({})[::-1]"),
            ("script", "[...({})].reverse()"),
            ("rust", "({}).into_iter().rev().collect()"),
        ],
    },
];

pub struct Blur {
    pub mutant: Mutant,
    /// It is worth a run if the edit has one of these words.
    cues: String,
}

impl Blur {
    pub fn is_cued_by(&self, words: &[String]) -> bool {
        (self.cues.split(' ')).any(|cue| words.iter().any(|word| word == cue))
    }

    fn new(node: Node, with: String, cues: &str) -> Self {
        Self {
            mutant: Mutant {
                splice: Splice::new(node.byte_range(), with),
                line: node.start_position().row + 1,
                rank: Rank::Subtle,
            },
            cues: cues.to_owned(),
        }
    }
}

/// Results that differ only in spacing, case or order, and errors or members of another kind.
pub fn blurs(root: Node, text: &str, language: &str) -> Vec<Blur> {
    let mut found = Vec::new();
    let mut named = Vec::new();
    let mut functions: Vec<Node> = Vec::new();
    for node in walk(root, |node| !is_import(node)) {
        while functions
            .pop_if(|last| last.end_byte() <= node.start_byte())
            .is_some()
        {}
        functions.extend(is_one_of(node, FUNCTIONS).then_some(node));
        if let (Some(value), Some(function)) = (returned_by(node), functions.last()) {
            found.extend(of_result(value, *function, text, language));
        }
        if is_one_of(node, "raise_statement throw_statement") {
            let class = descendants(node).find(|inner| inner.kind() == "identifier");
            let other = if language == "python" {
                "EOFError"
            } else {
                "EvalError"
            };
            let class = class.filter(|class| text_of(*class, text).starts_with(char::is_uppercase));
            found.extend(
                class.map(|class| Blur::new(class, other.to_owned(), text_of(class, text))),
            );
        }
        named.extend(named_values(node, text, language));
    }
    let members: BTreeSet<_> = named
        .iter()
        .map(|(family, name)| (*family, text_of(*name, text)))
        .collect();
    for (family, name) in named {
        let own = text_of(name, text);
        let kin = members
            .range((family, "")..)
            .take_while(|other| other.0 == family);
        let other = kin.map(|other| other.1).find(|other| *other != own);
        found.extend(other.map(|other| Blur::new(name, other.to_owned(), own)));
    }
    found
}

fn of_result(value: Node, function: Node, text: &str, language: &str) -> Vec<Blur> {
    let is_list = value.kind() == "expression_list" && language == "go";
    let value = parts(value).into_iter().find(|_| is_list).unwrap_or(value);
    let declared = field(function, "return_type").or(field(function, "result"));
    let blur = |leniency: &Leniency| {
        let fits = |declared| {
            leniency
                .types
                .iter()
                .any(|word| text_of(declared, text).contains(word))
        };
        let (_, pattern) =
            (leniency.patterns.iter()).find(|(names, _)| names.contains(language))?;
        let with = || pattern.replace("{}", text_of(value, text));
        // A function that returns a function holds the text of all those within it.
        let is_short = value.byte_range().len() <= MAX_RESULT_BYTES;
        (is_short && declared.is_none_or(fits)).then(|| Blur::new(value, with(), leniency.cues))
    };
    LENIENCIES.iter().filter_map(blur).collect()
}

/// An enum's member, or the sentinel errors that a Go statement returns. Each comes with its family.
fn named_values<'t, 'a>(node: Node<'t>, text: &'a str, language: &str) -> Vec<(&'a str, Node<'t>)> {
    if language == "go" {
        let values = returned_by(node).map(parts).unwrap_or_default().into_iter();
        let sentinels = values
            .filter(|value| is_sentinel(text_of(*value, text)) && value.kind() == "identifier");
        return sentinels.map(|value| ("", value)).collect();
    }
    let member = || {
        let owner = field(node, "path").or(field(node, "object"))?;
        let name = ["name", "attribute", "property"]
            .into_iter()
            .find_map(|name| field(node, name))?;
        let is_capital = |node| text_of(node, text).starts_with(char::is_uppercase);
        (is_capital(owner) && is_capital(name)).then(|| (text_of(owner, text), name))
    };
    Vec::from_iter(member())
}

/// By Go's convention.
pub fn is_sentinel(name: &str) -> bool {
    let rest = name.strip_prefix("Err").or(name.strip_prefix("err"));
    rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
}
