//! What an ecosystem is. Each states the fields that it has, and takes the rest from `Ecosystem::NONE`.

use super::Protection;
use crate::model::{Command, RepoPath, Result};

type Names = &'static [&'static str];

pub struct Ecosystem {
    /// Its dependency layers and setup steps bear this name.
    pub name: &'static str,
    /// Files that mark the root of a project, and show it to be in use. One that begins with a dot is a name's ending.
    pub manifests: Names,
    /// Programs that show a command to use it.
    pub tools: Names,
    /// Commands that run the one which follows them, such as `uv run`.
    pub wrappers: Names,
    /// The first rule that applies gives the test command.
    pub commands: &'static [Rule],
    /// Default variables, most of which tell its tools that there is no network. A setup step that has one goes
    /// without them.
    pub offline: &'static [(&'static str, &'static str)],
    pub host: Host,
    pub dependencies: Dependencies,
    pub protection: Protection,
}

/// What a sandbox without an image takes from the host.
pub struct Host {
    /// Package caches, shown copy-on-write.
    pub caches: &'static [HostFolder],
    /// Toolchains that `PATH` may not lead to, shown read-only.
    pub toolchains: &'static [HostFolder],
    /// A folder that holds one of these is an installation and nothing else, so all of it is shown.
    pub installation_markers: Names,
    /// Where in a toolchain its packages are listed for the fingerprint. A star ends a name's prefix.
    pub package_folders: Names,
    /// Variables that name a folder. Each is passed on if the sandbox sees that folder.
    pub location_variables: Names,
    /// Variables that list folders. Only those that the sandbox sees are kept.
    pub search_path_variables: Names,
    /// Variables that choose a toolchain's version, and are passed on as they are.
    pub version_variables: Names,
}

pub struct Dependencies {
    /// How to know those that are already installed in a tree.
    pub installed: Option<Installed>,
    /// The first whose file is there installs them.
    pub installers: &'static [Installer],
    /// What the project in the installer's folder needs.
    pub need: fn(&dyn Folder, &Installer) -> Result<Need>,
    /// Sources that a setup step sees as empty programs.
    pub stubs: Names,
    pub warm: Option<Warm>,
    /// The host's variables that name a registry, in lower case. A setup step with the network gets them.
    pub registry_variables: Names,
    /// Variables that name a file of certificate authorities.
    pub authority_variables: Names,
    /// How its tools report that one is missing, in lower case.
    pub missing_signs: Names,
}

impl Ecosystem {
    pub const NONE: Self = Self {
        name: "",
        manifests: &[],
        tools: &[],
        wrappers: &[],
        commands: &[],
        offline: &[],
        host: Host::NONE,
        dependencies: Dependencies::NONE,
        protection: Protection::NONE,
    };
}

impl Host {
    pub const NONE: Self = Self {
        caches: &[],
        toolchains: &[],
        installation_markers: &[],
        package_folders: &[],
        location_variables: &[],
        search_path_variables: &[],
        version_variables: &[],
    };
}

impl Dependencies {
    pub const NONE: Self = Self {
        installed: None,
        installers: &[],
        need: |_, _| Ok(Need::Declared),
        stubs: &[],
        warm: None,
        registry_variables: &[],
        authority_variables: &[],
        missing_signs: &[],
    };
}

/// A folder of a snapshot.
pub trait Folder {
    fn path(&self, name: &str) -> RepoPath;

    fn has(&self, name: &str) -> bool;

    /// `None` if the file is absent. One that is larger than the policy allows a manifest is an error.
    fn text(&self, name: &str) -> Result<Option<String>>;

    /// The same, with room for a lock file.
    fn long_text(&self, name: &str) -> Result<Option<String>>;
}

/// It applies if the file is there, and meets the condition.
pub struct Rule {
    pub file: &'static str,
    pub condition: Condition,
    pub command: &'static str,
}

pub enum Condition {
    Exists,
    /// A file that is not TOML is an error.
    ValidToml,
    /// It is given the file's name.
    Holds(fn(&dyn Folder, &str) -> Result<bool>),
}

pub const fn rule(file: &'static str, condition: Condition, command: &'static str) -> Rule {
    Rule {
        file,
        condition,
        command,
    }
}

/// `inside` the folder that `variable` names, or else inside `usual` under the home folder.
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
pub enum Installed {
    /// Folders of this name, which work in any sandbox. The `tool_caches` in them are not captured.
    Packages {
        folder: &'static str,
        tool_caches: Names,
    },
    /// Folders that hold the marker. Each is tied to the host's interpreter and to its own path. Unless the host
    /// sets the variable, one with a usual name is activated.
    Environment {
        marker: &'static str,
        variable: &'static str,
        usual_names: Names,
    },
}

pub struct Installer {
    pub file: &'static str,
    pub command: &'static str,
    /// All that it sees of the snapshot, as in `.gitignore`.
    pub inputs: Names,
    pub output: Output,
}

pub enum Output {
    /// Every folder of this name.
    Anywhere(&'static str),
    /// A folder, and the variable that leads tools to it.
    Home {
        variable: &'static str,
        folder: &'static str,
    },
    /// The same, and its `bin` comes first on `PATH`.
    Environment {
        variable: &'static str,
        folder: &'static str,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Declared,
    /// A check could hardly work without them, so they are installed unasked.
    Locked,
}

/// A step that compiles the dependencies ahead of a check. It sees what the installer does.
pub struct Warm {
    /// Its script, for a check's command that would gain from it.
    pub script: fn(&Command) -> Option<String>,
    /// The folder that it fills, beside the installer's file.
    pub output: &'static str,
}
