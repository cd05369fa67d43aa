//! Source files as tree-sitter reads them: where their tests are, and how their code can be mutated.

mod blurs;
mod inline;
mod languages;
mod mutants;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod tree;

pub use blurs::is_sentinel;
pub use inline::{same_tests, with_more_tests, with_tests_of};
pub use languages::{Expectation, Test, is_supported};
pub use mutants::Mutant;
pub use source::Source;
pub use text::Splice;
pub use tokens::{Token, is_literal, without_generics, words_in};

/// `None` for a file that cannot be parsed.
pub type Parsed = Option<std::sync::Arc<Source>>;
/// By path, blob, and whether it was read as a test file.
pub type ParsedFiles =
    std::collections::HashMap<(crate::model::RepoPath, crate::model::Digest, bool), Parsed>;
