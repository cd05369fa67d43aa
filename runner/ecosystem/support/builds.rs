//! How a check's own build is made ahead on the base, and which changes its tool is sure to notice.

use super::{Folder, Names};
use crate::model::{Change, Command, PathPatterns, RepoPath};

/// No compiler reads these, or it reads them as it does a source file.
const PROSE: [&str; 3] = ["*.md", "/.github/**/*.y*ml", "/.claude/*.json"];

pub struct Builds {
    /// Given the check's command, those that it is sure to start, and the tree's root. It must run no test.
    pub build: fn(&Command, &[Started], &dyn Folder) -> Option<Build>,
    pub notices: fn(&Changed) -> Notice,
    /// A variable that leads its tools to the outputs, with their folder from the root.
    pub variable: Option<(&'static str, &'static str)>,
    pub kind: Outputs,
    /// Whether a later base's build can start from an earlier one's outputs.
    pub is_resumable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outputs {
    /// They stand for steps that a check then leaves out. So those must have written nothing else, but for these.
    Steps { scraps: Names },
    /// A check takes every step, and only finds some results at hand.
    Cache,
    /// The same, for a tool that touches each entry which looks old. In an overlay that would copy it.
    TouchedCache,
}

#[derive(Default)]
pub struct Build {
    /// It starts in the check's folder, and `$top` is the workspace.
    pub script: String,
    /// As in `.gitignore`.
    pub outputs: Vec<String>,
    /// Files that must look new whenever any does.
    pub dated_with_edits: Vec<RepoPath>,
}

impl Build {
    /// `rewrite` turns a command that tests into one that only builds. `None` if it takes none.
    pub fn of_each(
        started: &[Started],
        outputs: &str,
        rewrite: impl Fn(&[String]) -> Option<Vec<String>>,
    ) -> Option<Self> {
        let line = |command: &Started| {
            let wrappers = command.wrappers.iter().cloned();
            let wrappers = wrappers.filter(|word| !["exec", "time"].contains(&word.as_str()));
            let words = Command::Argv(wrappers.chain(rewrite(&command.words)?).collect());
            let folder = command.cwd.as_path().to_string_lossy();
            let folder = Command::Argv(vec![format!("./{folder}")]);
            Some(format!("cd \"$top\"/{folder} && env {words}"))
        };
        let lines: Vec<_> = started.iter().filter_map(line).collect();
        (!lines.is_empty()).then(|| Self {
            script: lines.join(" &&\n"),
            outputs: vec![outputs.to_owned()],
            ..Self::default()
        })
    }
}

pub struct Started {
    pub cwd: RepoPath,
    /// Assignments, and programs such as `uv run`, that come before the command's own.
    pub wrappers: Vec<String>,
    pub words: Vec<String>,
}

/// A file that differs from the base's.
pub struct Changed<'a> {
    pub path: &'a RepoPath,
    pub change: Change,
    /// Whether the changed tree has a file.
    pub has: &'a dyn Fn(&RepoPath) -> bool,
    /// Its old text and its new one, unless either is absent, large or not UTF-8.
    pub texts: &'a dyn Fn() -> Option<[String; 2]>,
}

impl Changed<'_> {
    /// The patterns are as in `.gitignore`.
    pub fn is_any_of(&self, patterns: &[impl AsRef<str>]) -> bool {
        let lines: Vec<_> = patterns.iter().map(AsRef::as_ref).collect();
        PathPatterns::parse(lines.join("\n").as_bytes()).covers(self.path)
    }

    pub fn is_prose(&self) -> bool {
        self.change != Change::Deleted && self.is_any_of(&PROSE)
    }

    /// For a tool that notices edits to these sources, and may miss anything else.
    pub fn noticed_in(&self, sources: &[impl AsRef<str>]) -> Notice {
        if self.change == Change::Modified && self.is_any_of(sources) {
            Notice::ByDate
        } else {
            Notice::Never
        }
    }
}

/// When a tool makes anew all that a change bears on.
#[derive(Debug, PartialEq)]
pub enum Notice {
    /// Once the file is newer than the outputs.
    ByDate,
    /// Once every file in this folder is.
    WithFolder(RepoPath),
    /// It may keep something stale, so the check runs cold.
    Never,
}
