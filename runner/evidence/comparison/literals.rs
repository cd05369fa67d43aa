//! The values that are written out in tests, and which of them are inputs to the code.

use std::collections::HashSet;

use super::strictness::is_message;
use crate::syntax::{Token, is_literal};

const MAX_DEPTH: usize = 32;
/// Calls that take a table of cases.
const TABLES: &str = "parametrize param each case test_case";
const LABELS: &str = "name desc description title id ids label reason msg message comment note why";
/// A value that comes after one of these, or after a label, explains a test or paces it.
const INCIDENTAL: &str = "parametrize ignore path timeout sleep delay deadline wait retries port seed skip skipif skiptest xfail \
    errorf fatalf fatal fail log logf";
/// Before a bracket, these call nothing.
const KEYWORDS: &str =
    "in of return and or not if elif else for while assert yield await range match const let var";

pub struct Literal<'a> {
    pub token: &'a Token,
    /// The tokens of its line.
    line: &'a [Token],
    /// Without what its spelling leaves free.
    pub value: String,
    pub is_input: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    Block,
    Data,
    OwnCall,
    OtherCall,
    /// The names of a table's columns.
    Heading,
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

fn is_value(token: &Token) -> bool {
    is_literal(&token.text) && !token.is_import && !token.is_logging
}

/// Their line, with the values blanked out.
pub fn shape_of<'a>(literals: &[Literal<'a>]) -> Vec<&'a str> {
    let tokens = literals[0].line.iter().filter(|token| token.text != "-");
    tokens
        .map(|token| if is_value(token) { "" } else { &*token.text })
        .collect()
}

/// `own_names` are the functions and types that the project defines.
pub fn literals<'a>(tokens: &'a [Token], own_names: &HashSet<&str>) -> Vec<Literal<'a>> {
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
        let mut around = open
            .iter()
            .rev()
            .take(MAX_DEPTH)
            .take_while(|one| **one != Bracket::Block);
        let reaches_the_code = around.clone().any(|one| *one == Bracket::OwnCall)
            || !is_in_condition && around.all(|one| *one == Bracket::Data);
        let label = before(2).to_lowercase();
        let is_incidental = [":", "=", ":=", "("].contains(&before(1))
            && label
                .rsplit('_')
                .next()
                .is_some_and(|word| is_among(INCIDENTAL, word) || is_among(LABELS, word));
        let is_a_label = open.last() == Some(&Bracket::Heading)
            || has_a_column_of_labels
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
        _ if [second, first] == ["parametrize", "("] => Bracket::Heading,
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
    let is_a_block = text.contains('\n');
    let is_layout = |letter: char| is_a_block && letter.is_whitespace();
    let text = text.replace(|letter| "\"'\\#".contains(letter) || is_layout(letter), "");
    format!("\"{text}")
}

/// Whether the token at `at` is an argument of one of those functions.
pub fn is_argument_of(functions: &HashSet<&str>, tokens: &[Token], at: usize) -> bool {
    let mut depth = 0;
    let before = tokens.iter().take_while(|token| token.at < at).count();
    let opening = tokens[..before].windows(2).rfind(|two| {
        depth += i32::from(two[1].text == ")") - i32::from(two[1].text == "(");
        depth < 0
    });
    opening.is_some_and(|two| functions.contains(&*two[0].text))
}
