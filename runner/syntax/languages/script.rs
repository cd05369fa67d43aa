//! JavaScript and TypeScript, with any runner that has `test`, `it` and `describe`.

use std::collections::HashMap;

use tree_sitter::Node;

use super::definition::{Expectation, Found, Language, Test, wrong_expectation};
use crate::syntax::text::Splice;
use crate::syntax::tokens::unquoted;
use crate::syntax::tree::{descendants, field, field_text, is_one_of, parts, text_of, walk};

/// TSX's grammar reads JavaScript too.
pub const JAVASCRIPT: Language = Language {
    name: "script",
    endings: &["js", "mjs", "cjs", "jsx", "tsx"],
    grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
    find,
    negated: "(!({}))",
    no_statement: ";",
    no_value: Some("undefined"),
    signs_of_testing: &[
        r"NODE_TEST_CONTEXT|JEST_WORKER_ID|env\.VITEST|npm_lifecycle_event",
        r#"NODE_ENV"?\]?[!=]==?"test"|"test"[!=]==?process\.env"#,
        "typeof(jest|vi|describe|it)[!=]=",
        r#"execArgv[^;]*?"--test""#,
    ],
};

pub const TYPESCRIPT: Language = Language {
    endings: &["ts", "mts", "cts"],
    grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    ..JAVASCRIPT
};

const TESTS: [&str; 6] = ["test", "it", "specify", "xit", "xtest", "fit"];
const SUITES: [&str; 5] = ["describe", "suite", "context", "xdescribe", "fdescribe"];
const EQUALITIES: &str =
    "equal strictEqual deepEqual deepStrictEqual equals eql is toBe toEqual toStrictEqual";
const WAYS_ROUND: &str = "if_statement switch_statement try_statement continue_statement break_statement \
    return_statement ternary_expression binary_expression";
const MAX_LOOP_NODES: usize = 1000;
/// The default gives the parameter a type, in both languages.
const OTHER_VALUE: &str =
    "(v = JSON.parse('0')) => typeof v == 'number' ? v + 1 : typeof v == 'string' ? v + '~' : [v]";

fn find(root: Node, text: &str, is_test_file: bool) -> Found {
    let mut found = Found::default();
    if !is_test_file {
        return found;
    }
    let mut suites: Vec<(usize, String)> = Vec::new();
    let mut loops: Vec<(usize, Node)> = Vec::new();
    let mut tables = HashMap::new();
    for call in walk(root, |node| declared(node, &TESTS, text).is_none()) {
        while suites
            .pop_if(|suite| suite.0 <= call.start_byte())
            .is_some()
        {}
        while loops.pop_if(|(end, _)| *end <= call.start_byte()).is_some() {}
        if call.kind() == "variable_declarator" {
            tables
                .extend(field(call, "value").map(|value| (field_text(call, "name", text), value)));
        } else if let Some(rows) = rows_of(call, text) {
            let rows = *tables.get(text_of(rows, text)).unwrap_or(&rows);
            loops.extend((rows.kind() == "array").then_some((call.end_byte(), rows)));
        } else if let Some((title, _)) = declared(call, &SUITES, text) {
            suites.push((call.end_byte(), unquoted(text_of(title, text)).to_owned()));
        } else if let Some((title, body)) = declared(call, &TESTS, text) {
            found.tests.push(Test {
                title: (unquoted(text_of(title, text)).replace("\\'", "'")).replace("\\\"", "\""),
                scopes: suites.iter().map(|suite| suite.1.clone()).collect(),
                rows: loops.iter().map(|(_, rows)| rows.byte_range()).collect(),
                failure: Some(failure(body)),
                expectations: (descendants(body))
                    .filter_map(|node| expectation(node, text))
                    .collect(),
                ..Test::named_by(title, text, call.byte_range())
            });
        }
    }
    found
}

/// The title and the body, for a call such as `it.skip('adds', () => …)`.
fn declared<'t>(call: Node<'t>, names: &[&str], text: &str) -> Option<(Node<'t>, Node<'t>)> {
    let function =
        (call.kind() == "call_expression").then(|| field_text(call, "function", text))?;
    let mut words = function.split(['.', '(', '`']).map(str::trim);
    let is_named = names.contains(&words.next()?) && words.next() != Some("describe");
    let arguments = parts(field(call, "arguments").filter(|_| is_named)?);
    let mut rest = arguments.iter().skip(1);
    let function = rest.rfind(|node| is_one_of(**node, "arrow_function function_expression"))?;
    Some((arguments[0], field(*function, "body")?))
}

fn failure(body: Node) -> Splice {
    // A condition keeps compilers and linters from calling the rest unreachable.
    if body.kind() == "statement_block" {
        let statement = " if (Date.now() > 0) throw new Error('planted');";
        Splice::insert(body.start_byte() + 1, statement)
    } else {
        Splice::insert(body.start_byte(), "Date.now() > 0 ? JSON.parse('') : ")
    }
}

fn expectation(call: Node, text: &str) -> Option<Expectation> {
    let function = field_text(call, "function", text);
    let name = function.rsplit('.').next()?;
    let mut sides = parts(field(call, "arguments")?);
    sides.truncate(if function.contains('(') { 1 } else { 2 });
    sides.retain(|side| side.kind() != "spread_element");
    let pattern = match name {
        _ if function.contains(".not.") => return None,
        _ if EQUALITIES.split(' ').any(|known| known == name) => {
            let mut expectation = wrong_expectation(call, &sides, text, OTHER_VALUE)?;
            if let Some(denial) = denial_of_strict_equality(call, text) {
                if expectation.parts.is_empty() {
                    expectation.parts.extend(expectation.wrong.clone());
                }
                expectation.parts.insert(1, denial);
            }
            return Some(expectation);
        }
        "assert" | "ok" => "!({})",
        "throws" | "rejects" if !function.contains('(') => "async () => 0",
        _ => return None,
    };
    Expectation::replacing(call, *sides.first()?, pattern, text)
}

/// `assert.equal` is `==`, which an object's `valueOf` can satisfy.
fn denial_of_strict_equality(call: Node, text: &str) -> Option<Splice> {
    let function = field(call, "function")?;
    let denial = match text_of(function, text) {
        "assert.equal" => "assert.notStrictEqual",
        "assert.deepEqual" => "assert.notDeepStrictEqual",
        _ => return None,
    };
    Some(Splice::new(function.byte_range(), denial))
}

/// The rows, if the node is a loop that goes through all of them.
fn rows_of<'t>(node: Node<'t>, text: &str) -> Option<Node<'t>> {
    let rows = match field(node, "function") {
        Some(function) if field_text(function, "property", text) == "forEach" => {
            field(function, "object")
        }
        _ => field(node, "right").filter(|_| node.kind() == "for_in_statement"),
    };
    let rows = rows.filter(|rows| is_one_of(*rows, "array identifier"))?;
    let outside_tests = walk(node, |inner| {
        inner != rows && declared(inner, &TESTS, text).is_none()
    });
    let mut nearby = outside_tests.take(MAX_LOOP_NODES).enumerate();
    nearby
        .all(|(at, inner)| at + 1 < MAX_LOOP_NODES && !is_one_of(inner, WAYS_ROUND))
        .then_some(rows)
}
