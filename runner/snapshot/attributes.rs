//! Which filters git's attributes give a path.
//!
//! Line ends and `ident` cannot change what a file says, so any source of attributes may ask for them. An encoding
//! or a driver can, so it counts only where the tree's own `.gitattributes` name it, which reviewers see.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use gix::attrs::search::{MetadataCollection, Outcome};
use gix::attrs::{Search, StateRef};
use gix::filter::plumbing::encoding::Encoding;
use gix::filter::plumbing::eol::{self, AttributesDigest};
use gix::glob::pattern::Case;

use super::filters::{Driver, Filters};
use super::git_config::Config;
use crate::model::{RepoPath, Size};
use crate::text_file;

pub const FILE_NAME: &[u8] = b".gitattributes";
/// Git ignores a larger one.
pub const MAX_FILE_SIZE: Size = Size(100 << 20);
const SELECTED: [&str; 6] = [
    "text",
    "crlf",
    "eol",
    "ident",
    "filter",
    "working-tree-encoding",
];
/// These decide what is checked, so only their bytes on disk can stand for them.
const NEVER_BELIEVED: [&[u8]; 4] = [b"proctor.toml", FILE_NAME, b".gitignore", b".gitmodules"];

/// A `.gitattributes`, by its path within its repository.
pub type AttributeFile = (RepoPath, Vec<u8>);

pub fn is_attribute_file(path: &RepoPath) -> bool {
    path.as_bytes().ends_with(FILE_NAME) && path.name() == FILE_NAME
}

pub struct Attributes<'a> {
    config: &'a Config,
    all: Matcher,
    /// Those of the tree alone. `None` if there are no others.
    versioned: Option<Matcher>,
}

impl<'a> Attributes<'a> {
    pub fn new(mut in_tree: Vec<AttributeFile>, config: &'a Config) -> Self {
        in_tree.sort_by_key(|(path, _)| path.components().count());
        let read = |files: &[PathBuf]| Vec::from_iter(files.iter().filter_map(read_unversioned));
        let global = read(&config.global_attributes);
        let local = read(config.local_attributes.as_slice());
        let has_others = !global.is_empty() || !local.is_empty();
        Self {
            config,
            all: Matcher::new(global.iter().chain(&in_tree).chain(&local)),
            versioned: has_others.then(|| Matcher::new(&in_tree)),
        }
    }

    /// `path` is within the repository.
    pub fn filters(&self, path: &[u8]) -> Filters {
        let filters = self.all.filters(path, self.config);
        match &self.versioned {
            Some(versioned) if filters.driver.is_some() || filters.encoding.is_some() => {
                let declared = versioned.filters(path, self.config);
                Filters {
                    driver: filters.driver.filter(|_| filters.driver == declared.driver),
                    encoding: filters
                        .encoding
                        .filter(|_| filters.encoding == declared.encoding),
                    ..filters
                }
            }
            _ => filters,
        }
    }
}

/// The config may name a pipe or a device, which must not be opened.
fn read_unversioned(file: impl AsRef<Path>) -> Option<AttributeFile> {
    let file = file.as_ref();
    let text = file
        .is_file()
        .then(|| text_file::read_bounded(file, MAX_FILE_SIZE).ok())??;
    Some((RepoPath::root().join(FILE_NAME), text))
}

struct Matcher {
    search: Search,
    outcome: RefCell<Outcome>,
    is_empty: bool,
}

impl Matcher {
    /// A later file overrides an earlier one.
    fn new<'a>(files: impl IntoIterator<Item = &'a AttributeFile>) -> Self {
        let mut names = MetadataCollection::default();
        let mut search =
            Search::new_globals(None::<PathBuf>, &mut Vec::new(), &mut names).unwrap_or_default();
        let mut is_empty = true;
        for (path, text) in files {
            let allows_macros = path.as_bytes() == FILE_NAME;
            let added = search.add_patterns_buffer(
                text,
                path.as_path().into(),
                Some(Path::new("")),
                &mut names,
                allows_macros,
            );
            is_empty &= added.is_err();
        }
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&names, SELECTED);
        Self {
            search,
            outcome: outcome.into(),
            is_empty,
        }
    }

    fn filters(&self, path: &[u8], config: &Config) -> Filters {
        if self.is_empty {
            return Filters {
                line_ends: config.line_ends.auto_crlf.into(),
                ..Filters::NONE
            };
        }
        let mut outcome = self.outcome.borrow_mut();
        outcome.reset();
        let case = if config.fold_case {
            Case::Fold
        } else {
            Case::Sensitive
        };
        self.search
            .pattern_matching_relative_path(path.into(), case, Some(false), &mut outcome);
        let mut states = outcome.iter_selected().map(|found| found.assignment.state);
        let [text, crlf, eol, ident, filter, encoding] =
            SELECTED.map(|_| states.next().unwrap_or(StateRef::Unspecified));
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        let is_configured = |driver: &[u8]| config.drivers.iter().any(|known| known == driver);
        Filters {
            driver: match value_of(filter) {
                Some(b"lfs") => Some(Driver::Lfs),
                Some(driver) if is_configured(driver) && !NEVER_BELIEVED.contains(&name) => {
                    Some(Driver::Unknown)
                }
                _ => None,
            },
            encoding: value_of(encoding)
                .and_then(Encoding::for_label)
                .filter(|&encoding| encoding != Encoding::Utf8),
            line_ends: line_ends(
                text_rule(text).or(text_rule(crlf)),
                value_of(eol),
                config.line_ends,
            ),
            ident: ident.is_set(),
        }
    }
}

fn value_of(state: StateRef<'_>) -> Option<&[u8]> {
    if let StateRef::Value(value) = state {
        Some(value.as_bstr())
    } else {
        None
    }
}

fn text_rule(state: StateRef) -> Option<AttributesDigest> {
    match (state, value_of(state)) {
        (StateRef::Set, _) => Some(AttributesDigest::Text),
        (StateRef::Unset, _) => Some(AttributesDigest::Binary),
        (_, Some(b"auto")) => Some(AttributesDigest::TextAuto),
        (_, Some(b"input")) => Some(AttributesDigest::TextInput),
        _ => None,
    }
}

/// As `convert_attrs` in git's `convert.c`.
fn line_ends(
    text: Option<AttributesDigest>,
    eol: Option<&[u8]>,
    config: eol::Configuration,
) -> AttributesDigest {
    let declared = match eol {
        Some(b"lf") => Some(eol::Mode::Lf),
        Some(b"crlf") => Some(eol::Mode::CrLf),
        _ => None,
    };
    match (text, declared) {
        (Some(AttributesDigest::Binary), _) => AttributesDigest::Binary,
        (Some(AttributesDigest::TextAuto), _) => match declared.unwrap_or(config.to_eol()) {
            eol::Mode::Lf => AttributesDigest::TextAutoInput,
            eol::Mode::CrLf => AttributesDigest::TextAutoCrlf,
        },
        (_, Some(declared)) => declared.into(),
        (Some(AttributesDigest::Text), None) => config.to_eol().into(),
        (Some(other), None) => other,
        (None, None) => config.auto_crlf.into(),
    }
}
