//! One parsed file.

use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::blurs::{Blur, blurs};
use super::languages::{Found, Language, Test, language_of};
use super::mutants::{Mutant, mutants};
use super::text::{Splice, spliced};
use super::tokens::{Token, pattern, tokens};
use super::tree::{FUNCTIONS, field, field_text, is_one_of, text_of, walk};
use crate::model::RepoPath;

const PARSE_TIMEOUT: Duration = Duration::from_secs(10);
/// Nobody writes a longer line. A generated one would make each mutant cost its length.
const MAX_LINE_BYTES: usize = 100_000;

pub struct Source {
    pub text: String,
    pub tests: Vec<Test>,
    pub definitions: Vec<Definition>,
    /// All of it belongs to the tests.
    pub is_test_file: bool,
    pub(super) found: Found,
    language: &'static Language,
    tokens: Vec<Token>,
    mutants: OnceLock<Vec<Mutant>>,
    blurs: OnceLock<Vec<Blur>>,
}

/// A function, a constant, or a type with its methods.
pub struct Definition {
    pub name: String,
    pub range: Range<usize>,
    pub is_type: bool,
}

impl Source {
    /// `None` in another language, or if it cannot be parsed in reasonable time.
    pub fn parse(path: &RepoPath, text: String, is_test_file: bool) -> Option<Self> {
        let language = language_of(path)?;
        if text.lines().any(|line| line.len() > MAX_LINE_BYTES) {
            return None;
        }
        let tree = tree_of(language, &text)?;
        let root = tree.root_node();
        let tokens = tokens(root, &text);
        let mut found = (language.find)(root, &text, is_test_file);
        let mut tests = std::mem::take(&mut found.tests);
        for test in tests.iter_mut().filter(|test| !test.is_doc) {
            let own = within(&tokens, &test.range).iter();
            let own = own.filter(|token| token.at != test.title_at);
            test.tokens.extend(own.map(|token| token.text.clone()));
        }
        let mut definitions = definitions(root, &text);
        let is_test = |at: usize| tests.iter().any(|test| test.range.contains(&at));
        definitions.retain(|definition| !is_test(definition.range.start));
        Some(Self {
            text,
            tests,
            definitions,
            is_test_file,
            found,
            language,
            tokens,
            mutants: OnceLock::new(),
            blurs: OnceLock::new(),
        })
    }

    pub fn language(&self) -> &'static str {
        self.language.name
    }

    /// Whether the tests own this place.
    pub fn is_among_tests(&self, at: usize) -> bool {
        let mut regions = self.found.regions.iter();
        self.is_test_file || regions.any(|region| region.range.contains(&at))
    }

    pub fn tokens_in(&self, range: &Range<usize>) -> &[Token] {
        within(&self.tokens, range)
    }

    /// The code that the tests are there to test.
    pub fn code(&self) -> impl Iterator<Item = &Token> {
        let all = self.tokens.iter();
        all.filter(|token| !self.is_among_tests(token.at))
    }

    pub fn of_tests(&self) -> impl Iterator<Item = &Token> {
        self.tokens
            .iter()
            .filter(|token| self.is_among_tests(token.at))
    }

    /// What the tests have beside themselves: imports, helpers and fixtures.
    pub fn test_support(&self) -> impl Iterator<Item = &Token> {
        let mut tests = self.tests.iter().filter(|test| !test.is_doc).peekable();
        self.tokens.iter().filter(move |token| {
            while tests.next_if(|test| test.range.end <= token.at).is_some() {}
            let is_in_test = (tests.peek()).is_some_and(|test| test.range.contains(&token.at));
            !is_in_test && self.is_among_tests(token.at)
        })
    }

    /// In order of place. Tests, docs and imports have none.
    pub fn mutants(&self) -> &[Mutant] {
        self.mutants.get_or_init(|| {
            let tree = tree_of(self.language, &self.text);
            let all = tree.map(|tree| mutants(tree.root_node(), &self.text, self.language));
            let mut all = all.unwrap_or_default();
            all.retain(|mutant| !self.is_among_tests(mutant.splice.range.start));
            all
        })
    }

    /// The slight mutants that a test with these words might overlook.
    pub fn blurs(&self, words: &[String]) -> Vec<&Mutant> {
        let all = self.blurs.get_or_init(|| {
            let tree = tree_of(self.language, &self.text);
            let all = tree.map(|tree| blurs(tree.root_node(), &self.text, self.language.name));
            all.unwrap_or_default()
        });
        let cued = all.iter().filter(|blur| blur.is_cued_by(words));
        let mutants = cued.map(|blur| &blur.mutant);
        mutants
            .filter(|mutant| !self.is_among_tests(mutant.splice.range.start))
            .collect()
    }

    /// The places where its code asks whether it is being tested, each with the sign.
    pub fn signs_of_testing(&self) -> Vec<(usize, String)> {
        let mut code = String::new();
        let mut starts = Vec::new();
        for token in self.code() {
            starts.push((code.len(), token.at));
            code += &token.text;
        }
        let place = |at| starts[starts.partition_point(|start| start.0 <= at) - 1].1;
        let signs = pattern(&self.language.signs_of_testing.join("|"));
        let found = signs.find_iter(&code);
        found
            .map(|sign| (place(sign.start()), sign.as_str().to_owned()))
            .collect()
    }

    /// From 1.
    pub fn line_at(&self, at: usize) -> usize {
        self.text[..at].matches('\n').count() + 1
    }

    /// The whole lines that hold a range.
    pub fn lines_around(&self, range: &Range<usize>) -> Range<usize> {
        let start = self.text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        let last = range.start + self.text[range.clone()].trim_end().len();
        let rest = &self.text[last..];
        start..last + rest.find(['\r', '\n']).unwrap_or(rest.len())
    }

    pub fn with(&self, splices: Vec<Splice>) -> String {
        spliced(&self.text, splices)
    }
}

fn tree_of(language: &Language, text: &str) -> Option<tree_sitter::Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let started = Instant::now();
    let mut goes_on = |_: &ParseState| match started.elapsed() < PARSE_TIMEOUT {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    parser.parse_with_options(
        &mut |at, _| text.as_bytes().get(at..).unwrap_or_default(),
        None,
        Some(ParseOptions::new().progress_callback(&mut goes_on)),
    )
}

fn within<'a>(tokens: &'a [Token], range: &Range<usize>) -> &'a [Token] {
    let place = |at| tokens.partition_point(|token| token.at < at);
    &tokens[place(range.start)..place(range.end)]
}

fn definitions(root: Node, text: &str) -> Vec<Definition> {
    let named = |node: Node| {
        let is_type = is_one_of(node, "class_definition class_declaration impl_item");
        let name = match node.kind() {
            "impl_item" => field_text(node, "type", text).split('<').next()?,
            "assignment" | "assignment_expression" => {
                field_text(node, "left", text).rsplit('.').next()?
            }
            "pair" => field(node, "value")
                .filter(|value| is_one_of(*value, FUNCTIONS))
                .and(field(node, "key"))
                .map(|key| text_of(key, text))?,
            "const_item"
            | "static_item"
            | "macro_definition"
            | "const_spec"
            | "var_spec"
            | "variable_declarator" => field_text(node, "name", text),
            _ if is_type || is_one_of(node, FUNCTIONS) => field_text(node, "name", text),
            _ => return None,
        };
        let is_plain = |letter: char| letter.is_alphanumeric() || letter == '_';
        let is_import = field_text(node, "value", text).starts_with("require(");
        (!name.is_empty() && name.chars().all(is_plain) && !is_import).then(|| Definition {
            name: name.to_owned(),
            range: node.byte_range(),
            is_type,
        })
    };
    walk(root, |node| !is_one_of(node, FUNCTIONS))
        .filter(Node::is_named)
        .filter_map(named)
        .collect()
}
