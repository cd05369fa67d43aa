//! How an ecosystem's dependencies are found, and how and from where they are installed.

use std::path::Path;

use super::{Folder, HostFolder, Names};
use crate::model::{Command, Result};

pub struct Dependencies {
    /// How to know those that are already installed in a tree.
    pub installed: Option<Installed>,
    /// A command's project is the nearest folder that has one of these. A star begins a name.
    pub project_files: Names,
    /// A project that has one of these belongs to no workspace above it.
    pub lock_files: Names,
    /// Whether the folder installs for the projects beneath it.
    pub is_workspace: fn(&dyn Folder) -> bool,
    /// The ways to see that a project has all that a command with these words needs. Any one is enough, and with none
    /// the command needs nothing.
    pub probes: fn(&dyn Folder, &[String]) -> Vec<Probe>,
    /// For a workspace, or a project that is in none. `None` if it has nothing to install.
    pub install: fn(&dyn Folder) -> Result<Option<Install>>,
    pub warm: Option<Warm>,
    /// How its tools report that one is missing, in lower case.
    pub missing_signs: Names,
}

impl Dependencies {
    pub const NONE: Self = Self {
        installed: None,
        project_files: &[],
        lock_files: &[],
        is_workspace: |_| false,
        probes: |_, _| Vec::new(),
        install: |_| Ok(None),
        warm: None,
        missing_signs: &[],
    };
}

pub enum Installed {
    /// Folders of this name, which work in any sandbox. The `tool_caches` in them are not captured.
    Packages {
        folder: &'static str,
        tool_caches: Names,
    },
    /// Folders that hold the marker. Each is tied to the host's interpreter and to its own path. Unless the host
    /// sets the variable, one with a usual name is activated, or else one that a tool keeps for the project.
    Environment {
        marker: &'static str,
        variable: &'static str,
        usual_names: Names,
        /// Given the project and its path on the host: folders in which to look, each with a pattern for the name.
        kept_outside: fn(&dyn Folder, &Path) -> Vec<(HostFolder, String)>,
    },
}

/// A script that runs offline, and sees what the install does. It ends with 0 if nothing is missing, and with 127 if
/// it cannot tell, as when its tool is missing. The check then shows what is wrong.
pub struct Probe {
    pub script: String,
    /// As in `.gitignore`.
    pub also_sees: Names,
}

impl Probe {
    pub fn new(script: impl Into<String>) -> Self {
        Self {
            script: script.into(),
            also_sees: &[],
        }
    }
}

#[derive(Default)]
pub struct Install {
    /// It has the registries.
    pub fetch: Script,
    /// It follows, offline, and so may see more of the source.
    pub build: Option<Script>,
    /// Variables that lead tools to the outputs: the name, the text before the folder, and the folder from the root.
    pub folders: &'static [(&'static str, &'static str, &'static str)],
    /// The virtual environment that it makes in the project's folder.
    pub environment: Option<&'static str>,
    /// The command that installs the same on the host.
    pub by_hand: String,
}

/// In a script, it stands for the version in the repository's latest tag.
pub const LATEST_RELEASE: &str = "{latest release}";

/// The lists are as in `.gitignore`.
#[derive(Default)]
pub struct Script {
    pub text: String,
    /// All that it sees of the snapshot.
    pub inputs: Vec<String>,
    /// Files that it sees empty.
    pub stubs: Vec<String>,
    pub outputs: Vec<String>,
}

impl Script {
    /// Each list is words with spaces between them.
    pub fn new(text: impl Into<String>, inputs: &str, stubs: &str, outputs: &str) -> Self {
        let list = |words: &str| words.split_whitespace().map(str::to_owned).collect();
        Self {
            text: text.into(),
            inputs: list(inputs),
            stubs: list(stubs),
            outputs: list(outputs),
        }
    }
}

/// A script that has these words as its arguments.
pub fn with_arguments(script: &str, arguments: impl IntoIterator<Item = String>) -> String {
    let set = ["set", "--"].map(str::to_owned).into_iter();
    format!(
        "{}\n{script}",
        Command::Argv(set.chain(arguments).collect())
    )
}

/// A step that compiles the dependencies ahead of a check. It sees what the install does.
pub struct Warm {
    /// Its script, for a check's command that would gain from it.
    pub script: fn(&Command) -> Option<String>,
    /// The folder that it fills, in the workspace's own.
    pub output: &'static str,
    /// Where it unpacks what the install fetched, as in `.gitignore`.
    pub unpacked: &'static str,
    /// For a workspace without a lock file, given the words of all checks: a script that makes one.
    pub resolve: fn(&dyn Folder, &[String]) -> Option<&'static str>,
}

/// Where its packages come from. No host is written here: each is learnt from the machine.
pub struct Registries {
    /// The host's variables that name a registry, as patterns in lower case.
    pub variables: Names,
    pub settings: &'static [SettingsFile],
    /// A script that prints the URLs of its tools' own registries, or fetches from them. It sees nothing of the tree.
    pub survey: &'static str,
    /// Variables that name a file of certificate authorities.
    pub authority_variables: Names,
}

impl Registries {
    pub const NONE: Self = Self {
        variables: &[],
        settings: &[],
        survey: "",
        authority_variables: &[],
    };
}

/// A file of the machine's that may name registries and hold their logins.
pub struct SettingsFile {
    pub on_host: HostFolder,
    /// Where a step has it, by the step's own variables.
    pub in_step: HostFolder,
    /// The part that is about registries.
    pub part: fn(&str) -> String,
}

pub const fn settings(file: HostFolder) -> SettingsFile {
    SettingsFile {
        on_host: file,
        in_step: file,
        part: str::to_owned,
    }
}
