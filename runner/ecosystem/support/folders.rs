//! The folders that an ecosystem looks at: a project's, and the machine's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::model::{RepoPath, Result};

pub type Names = &'static [&'static str];

/// A folder of a snapshot.
pub trait Folder {
    fn path(&self, name: &str) -> RepoPath;

    fn has(&self, name: &str) -> bool;

    fn inner(&self, name: &str) -> Box<dyn Folder + '_>;

    /// Whether it has the file, or a folder above it does.
    fn has_at_or_above(&self, name: &str) -> bool;

    /// The entries of a folder in it, or with "" its own.
    fn names_in(&self, folder: &str) -> Vec<String>;

    /// `None` if the file is absent. One that is larger than the policy allows a manifest is an error.
    fn text(&self, name: &str) -> Result<Option<String>>;

    /// The same, with room for a lock file.
    fn long_text(&self, name: &str) -> Result<Option<String>>;

    /// For a file that only refines a choice. It is empty if it is absent, a link or too large.
    fn hint(&self, name: &str) -> String {
        self.long_text(name).ok().flatten().unwrap_or_default()
    }
}

/// `inside` the folder that `variable` names, or else inside `usual` under the home folder.
#[derive(Clone, Copy)]
pub struct HostFolder {
    pub variable: &'static str,
    pub usual: &'static str,
    pub inside: &'static str,
}

pub const fn folder(
    variable: &'static str,
    usual: &'static str,
    inside: &'static str,
) -> HostFolder {
    HostFolder {
        variable,
        usual,
        inside,
    }
}

impl HostFolder {
    pub fn on(&self, variables: &BTreeMap<String, OsString>) -> Option<PathBuf> {
        let variable = |name: &str| {
            let path = variables.get(name).map(PathBuf::from);
            path.filter(|path| path.is_absolute())
        };
        let usual = || Some(variable("HOME")?.canonicalize().ok()?.join(self.usual));
        let top = variable(self.variable).or_else(usual)?;
        Some(top.join(self.inside).components().collect())
    }
}
