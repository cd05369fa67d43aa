//! Starts a command string without the launcher's shell, where the launcher would have nothing to object to.
//! In every other case the launcher runs, and says what is wrong.

use std::path::Path;

use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use crate::model::{Command, HostPath};
use crate::sandbox::{Plan, repository};

const BASH: &str = "/bin/bash";

#[derive(Debug, Serialize, Deserialize)]
pub struct Shortcut {
    folder: HostPath,
    /// The program that must exist.
    program: Option<String>,
    script: String,
}

impl Shortcut {
    pub fn of(plan: &Plan) -> Option<Self> {
        let command @ Command::Shell(script) = &plan.check.command else { return None };
        if repository::is_wanted(plan) {
            return None;
        }
        let folder = plan.environment.workspace_path.join(plan.check.cwd.as_path()).into();
        Some(Self { folder, program: command.sole_program(), script: script.clone() })
    }

    /// Enters the check's folder, and returns what the launcher would execute there.
    pub fn enter(&self, search_path: &str) -> Option<[&str; 7]> {
        std::env::set_current_dir(&*self.folder).ok()?;
        let is_program = |file: &Path| file.is_file() && access(file, Access::EXEC_OK).is_ok();
        let is_found = self.program.as_ref().is_none_or(|name| match name.contains('/') {
            true => is_program(name.as_ref()),
            false => search_path.split(':').any(|folder| is_program(&Path::new(folder).join(name))),
        });
        (is_found && is_program(BASH.as_ref())).then_some([BASH, "--norc", "-o", "pipefail", "-c", "--", &self.script])
    }
}
