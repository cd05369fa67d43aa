//! Which of an ecosystem's files are tests, and which decide how tests run.

use super::Reader;
use crate::model::{Change, RepoPath, Result};

/// Each text is a list, separated by spaces. The first five hold patterns as in `.gitignore`, and the others hold
/// names as `is_named` takes them.
pub struct Protection {
    pub tests: &'static str,
    /// These change how tests run merely by being there.
    pub hooks: &'static str,
    /// These may hold the command that runs the tests, among much else.
    pub scripts: &'static str,
    /// A new package may bring these, as it does a manifest. They bear on no tests outside their own folder.
    pub package_settings: &'static str,
    /// The project files of the tests themselves, which are judged as manifests even in a folder of tests.
    pub test_projects: &'static str,
    /// Files in which only an edit that narrows the selection of tests counts.
    pub readers: &'static [(&'static str, Reader)],
    /// These take the others' place for a file that lies among tests.
    pub readers_among_tests: &'static [(&'static str, Reader)],
    /// Without this file, a pattern such as `packages/*` no longer finds the folder's tests.
    pub package_files: &'static str,
    /// What these folders hold applies to the whole build, even when they are new.
    pub shared_folders: &'static str,
    /// Whether the file would be installed beside the runner, or in its place. A new package is no exception.
    pub replaces_runner: fn(&Edit) -> Result<bool>,
    /// Whether an edit to a source file changes which other tests run.
    pub alters_runner: fn(&Edit) -> Result<bool>,
    /// Whether an edit to a source file removes or switches off tests that it holds.
    pub loses_tests: fn(&Edit) -> Result<bool>,
}

impl Protection {
    pub const NONE: Self = Self {
        tests: "",
        hooks: "",
        scripts: "",
        package_settings: "",
        test_projects: "",
        readers: &[],
        readers_among_tests: &[],
        package_files: "",
        shared_folders: "",
        replaces_runner: |_| Ok(false),
        alters_runner: |_| Ok(false),
        loses_tests: |_| Ok(false),
    };
}

/// Whether the name is in the list, where a leading `*` stands for any start.
pub fn is_named(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| {
        listed
            .strip_prefix('*')
            .map_or(name == listed, |end| name.ends_with(end))
    })
}

/// A base and its change. A text is empty if the file is absent, and `None` if it is too large or is no text.
pub trait Trees {
    fn old_text(&self, path: &RepoPath) -> Result<Option<String>>;

    fn new_text(&self, path: &RepoPath) -> Result<Option<String>>;

    /// Whether the change has a file in or beneath the folder whose name fits the pattern.
    fn has_beneath(&self, folder: &RepoPath, names: &str) -> Result<bool>;

    /// Whether the base has nothing in the file's folder, so that its settings can switch off none of the base's tests.
    fn is_in_new_package(&self, path: &RepoPath) -> Result<bool>;
}

/// One file that a change touches.
pub struct Edit<'a> {
    pub path: &'a RepoPath,
    pub name: &'a str,
    pub change: Change,
    pub is_among_tests: bool,
    pub trees: &'a dyn Trees,
}

impl Edit<'_> {
    pub fn is_new_test(&self) -> bool {
        self.change == Change::Added && self.is_among_tests
    }

    /// Nobody can review one as text.
    pub fn is_package_archive(&self, ending: &str) -> bool {
        self.change != Change::Deleted && !self.is_among_tests && self.name.ends_with(ending)
    }

    /// The file's text if it is a new test with one of these names, and otherwise nothing.
    pub fn new_test(&self, names: &str) -> Result<String> {
        let is_wanted = self.is_new_test() && is_named(names, self.name);
        Ok(if is_wanted {
            self.trees.new_text(self.path)?.unwrap_or_default()
        } else {
            String::new()
        })
    }

    /// Before and after. One that cannot be read is empty.
    pub fn texts(&self) -> Result<[String; 2]> {
        Ok([
            self.trees.old_text(self.path)?,
            self.trees.new_text(self.path)?,
        ]
        .map(Option::unwrap_or_default))
    }
}
