//! What an ecosystem is. Each states the fields that it has, and takes the rest from `Ecosystem::NONE`.

use super::{Builds, Dependencies, Folder, HostFolder, Names, Protection, Registries};
use crate::model::Result;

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
    /// Its test files, as in `.gitignore`. Among several projects, one that has none is passed over.
    pub test_files: Names,
    /// A command, and the names of the test files that it runs, for a folder that is in no project.
    pub loose_tests: Option<(&'static str, Names)>,
    /// Its command may run any other's, so it is chosen only by itself.
    pub is_task_runner: bool,
    /// Its command leaves out a project of its own kind beneath it.
    pub stops_at_inner_projects: bool,
    /// Default variables, most of which tell its tools that there is no network. A setup step that has one goes
    /// without them.
    pub offline: &'static [(&'static str, &'static str)],
    pub host: Host,
    pub dependencies: Dependencies,
    pub registries: Registries,
    pub builds: Option<Builds>,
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

impl Ecosystem {
    pub const NONE: Self = Self {
        name: "",
        manifests: &[],
        tools: &[],
        wrappers: &[],
        commands: &[],
        test_files: &[],
        loose_tests: None,
        is_task_runner: false,
        stops_at_inner_projects: false,
        offline: &[],
        host: Host::NONE,
        dependencies: Dependencies::NONE,
        registries: Registries::NONE,
        builds: None,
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

/// It applies if the file is there, and meets the condition. A star in the file's name begins it.
pub struct Rule {
    pub file: &'static str,
    pub condition: Condition,
    pub command: &'static str,
    /// What takes the place of `{}` in the command.
    pub filling: fn(&dyn Folder) -> String,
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
        filling: |_| String::new(),
    }
}
