//! Small edits that change what code does.

use tree_sitter::Node;

use super::languages::{Language, other_literal};
use super::text::Splice;
use super::tokens::is_logging;
use super::tree::{
    children, field, is_comment, is_docstring, is_import, is_one_of, is_string, parts, text_of,
    walk,
};

const OPERATIONS: &str = "binary_operator boolean_operator comparison_operator binary_expression \
    augmented_assignment augmented_assignment_expression compound_assignment_expr assignment_statement \
    update_expression inc_statement dec_statement";
const OPPOSITES: &str = "== !=,!= ==,=== !==,!== ===,< >=,<= >,> <=,>= <,+ -,- +,* +,/ *,// *,% *,** *,\
    += -=,-= +=,*= +=,/= *=,++ --,-- ++,<< >>,>> <<,& |,| &,^ &,&& ||,|| &&,and or,or and";
const BOUNDARIES: &str = "< <=,<= <,> >=,>= >";
const CONDITIONALS: &str = "if_statement elif_clause if_expression ternary_expression";
const WITHOUT_BEHAVIOUR: &str = "type type_annotation attribute_item inner_attribute_item decorator \
    interface_declaration type_alias_declaration array_type type_arguments macro_definition \
    field_declaration_list assert_statement";

/// Likeliest first to show that no test holds a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Operator,
    Condition,
    Value,
    Statement,
    /// Good tests may well miss it: a boundary, or the words of a message.
    Subtle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mutant {
    pub splice: Splice,
    /// From 1.
    pub line: usize,
    pub rank: Rank,
}

impl Mutant {
    pub fn is_subtle(&self) -> bool {
        self.rank == Rank::Subtle
    }
}

pub fn mutants(root: Node, text: &str, language: &Language) -> Vec<Mutant> {
    let is_left_alone = |node: Node| {
        is_comment(node)
            || is_docstring(node)
            || is_import(node)
            || is_one_of(node, WITHOUT_BEHAVIOUR)
            || is_logging(node, text)
            || node.kind() == "call_expression" && text_of(node, text).starts_with("require(")
    };
    let mut found = Vec::new();
    let nodes = walk(root, |node| !is_left_alone(node) && !is_string(node));
    for node in nodes.filter(|node| node.is_named() && !is_left_alone(*node)) {
        let mut add = |target: Node, with: &str, rank| {
            let is_one_line = target.start_position().row == target.end_position().row;
            if is_one_line && with != text_of(target, text) {
                found.push(Mutant {
                    splice: Splice::new(target.byte_range(), with),
                    line: target.start_position().row + 1,
                    rank,
                });
            }
        };
        mutate_expression(node, text, language, &mut add);
        mutate_statement(node, text, language, &mut add);
    }
    found.sort_by_key(|mutant| (mutant.line, mutant.rank));
    found
}

type Add<'a> = &'a mut dyn FnMut(Node, &str, Rank);

fn paired<'a>(pairs: &'a str, word: &str) -> Option<&'a str> {
    let mut pairs = pairs.split(',').filter_map(|pair| pair.split_once(' '));
    pairs.find(|pair| pair.0 == word).map(|pair| pair.1)
}

fn mutate_expression(node: Node, text: &str, language: &Language, add: Add) {
    if is_one_of(node, OPERATIONS) {
        for operator in children(node).into_iter().filter(|child| !child.is_named()) {
            let opposite = match operator.kind() {
                "is" => Some("is not"),
                "is not" => Some("is"),
                "in" if node.kind() == "comparison_operator" => Some("not in"),
                "not in" => Some("in"),
                written => paired(OPPOSITES, written),
            };
            opposite.inspect(|with| add(operator, with, Rank::Operator));
            paired(BOUNDARIES, operator.kind()).inspect(|with| add(operator, with, Rank::Subtle));
        }
    }
    if let Some(with) = other_literal(node, text) {
        let rank = if is_string(node) {
            Rank::Subtle
        } else {
            Rank::Value
        };
        add(node, &with, rank);
    }
    if is_one_of(node, CONDITIONALS)
        && let Some(condition) = field(node, "condition")
        && !is_one_of(condition, "let_condition let_chain")
    {
        let negated = language.negated.replace("{}", text_of(condition, text));
        add(condition, &negated, Rank::Condition);
    }
    if let Some(function) = field(node, "function") {
        let name = parts(function).pop().unwrap_or(function);
        let opposite = paired("min max,max min,Min Max,Max Min", text_of(name, text));
        opposite.inspect(|with| add(name, with, Rank::Operator));
        if text_of(function, text) == "Some" {
            add(node, "None", Rank::Value);
        }
    }
}

pub fn returned_by(node: Node) -> Option<Node> {
    match node.kind() {
        "return_statement" | "return_expression" => parts(node).pop(),
        "function_item" => field(node, "return_type")
            .and(field(node, "body"))
            .and_then(|body| parts(body).pop())
            .filter(|last| last.kind() != "expression_statement"),
        _ => None,
    }
}

fn mutate_statement(node: Node, text: &str, language: &Language, add: Add) {
    let inner = parts(node).pop();
    let value = match node.kind() {
        "assignment" => field(node, "right").filter(|right| is_string(*right)),
        _ => returned_by(node),
    };
    if let Some(value) = value {
        let only = match parts(value)[..] {
            [only] if value.kind() == "expression_list" => only,
            _ => value,
        };
        match other_literal(only, text) {
            Some(with) => add(only, &with, Rank::Value),
            None => _ = (language.no_value).inspect(|with| add(value, with, Rank::Statement)),
        }
    }
    let has_only_an_effect = inner.is_some_and(|inner| {
        is_one_of(
            inner,
            "call call_expression macro_invocation await await_expression assignment_expression",
        )
    });
    if is_one_of(node, "raise_statement throw_statement")
        || node.kind() == "expression_statement" && has_only_an_effect
    {
        add(node, language.no_statement, Rank::Statement);
    }
}
