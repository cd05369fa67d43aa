//! Walking a syntax tree. Nothing here recurses, since a file may nest as deeply as it likes.

use tree_sitter::Node;

pub const FUNCTIONS: &str = "function_definition function_item function_declaration method_declaration \
    method_definition generator_function_declaration arrow_function function_expression func_literal";

/// A node and all beneath it, each before its children. `enter` says whether to look inside one.
pub fn walk<'t>(
    node: Node<'t>,
    mut enter: impl FnMut(Node<'t>) -> bool,
) -> impl Iterator<Item = Node<'t>> {
    let mut waiting = vec![node];
    std::iter::from_fn(move || {
        let node = waiting.pop()?;
        if enter(node) {
            waiting.extend(children(node).into_iter().rev());
        }
        Some(node)
    })
}

pub fn descendants(node: Node) -> impl Iterator<Item = Node> {
    walk(node, |_| true)
}

pub fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

/// Its children, without punctuation and comments.
pub fn parts(node: Node) -> Vec<Node> {
    let mut parts = children(node);
    parts.retain(|part| part.is_named() && !is_comment(*part));
    parts
}

pub fn field<'t>(node: Node<'t>, name: &str) -> Option<Node<'t>> {
    node.child_by_field_name(name)
}

pub fn text_of<'a>(node: Node, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

/// Empty if there is no such field.
pub fn field_text<'a>(node: Node, name: &str, text: &'a str) -> &'a str {
    field(node, name).map_or("", |found| text_of(found, text))
}

/// The grammars' names for a kind of node hardly clash, so one list serves them all.
pub fn is_one_of(node: Node, kinds: &str) -> bool {
    if !node.is_named() {
        return false;
    }
    // This is asked of every node, and the search rules most out far sooner than splitting would.
    let own = node.kind();
    kinds.contains(own) && kinds.split(' ').any(|kind| kind == own)
}

pub fn is_comment(node: Node) -> bool {
    node.kind().ends_with("comment")
}

pub fn is_string(node: Node) -> bool {
    is_one_of(
        node,
        "string string_literal raw_string_literal interpreted_string_literal template_string char_literal rune_literal",
    )
}

pub fn is_number(node: Node) -> bool {
    is_one_of(
        node,
        "integer float integer_literal float_literal int_literal number",
    )
}

pub fn is_import(node: Node) -> bool {
    is_one_of(
        node,
        "import_statement import_from_statement future_import_statement import_declaration use_declaration \
         extern_crate_declaration package_clause",
    )
}

/// A string that is a statement by itself.
pub fn is_docstring(node: Node) -> bool {
    node.kind() == "expression_statement"
        && node.named_child_count() == 1
        && (node.named_child(0))
            .is_some_and(|only| is_string(only) || only.kind() == "concatenated_string")
}
