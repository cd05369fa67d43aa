//! Which checks someone means who names none, and which files each check sees.

use crate::ecosystem;
use crate::model::{
    BlockerCode, Check, CheckDraft, Error, InputCode, PathPatterns, RepoPath, Result, Snapshot,
};
use crate::policy::{PROJECT_FILE, Project, RunSpec};
use crate::project::Sources;
use crate::snapshot::Files;

/// The checks that the projects' ecosystems suggest, if neither the requester nor `proctor.toml` gave any.
pub(super) fn detect(
    spec: &RunSpec,
    project: &Project,
    snapshot: &Snapshot,
    sources: Sources,
    here: &RepoPath,
) -> Result<Vec<CheckDraft>> {
    if !spec.checks.is_empty() || !spec.only.is_empty() {
        return Ok(Vec::new());
    }
    refuse_uncaptured_project(snapshot, sources.files, here)?;
    if !project.checks.is_empty()
        || spec
            .criteria
            .iter()
            .any(|criterion| criterion.command.is_some())
    {
        return Ok(Vec::new());
    }
    let unread = here.join(PROJECT_FILE.as_bytes());
    if !here.is_root() && sources.files.has(&unread) {
        return Err(Error::invalid(
            InputCode::Config,
            format!("{unread} is not read, because only the tree's root may hold one."),
            "Move it to the root and give its checks a `cwd`, or name a command.",
        ));
    }
    sources.detect(here)
}

pub(super) fn identify_inputs(checks: &mut [Check], files: Files) -> Result<()> {
    for check in checks.iter_mut().filter(|check| !check.inputs.is_empty()) {
        check.inputs_id = files.id_within(&check.inputs)?;
        if check.inputs_id.is_none() {
            return Err(Error::invalid(
                InputCode::Config,
                format!(
                    "The inputs of the check `{}` match no captured file.",
                    check.label()
                ),
                "Write them as in .gitignore, from the root of the tree, as in inputs = [\"/packages/cart/\"].",
            ));
        }
    }
    Ok(())
}

/// Refuses to choose checks for someone who stands in a project that the snapshot does not hold, such as an ignored
/// one. They would be those of the project around it.
pub fn refuse_uncaptured_project(snapshot: &Snapshot, files: Files, here: &RepoPath) -> Result<()> {
    let Some(root) = snapshot.origin.path() else {
        return Ok(());
    };
    for folder in here.ancestors().filter(|folder| !folder.is_root()) {
        let entries = std::fs::read_dir(root.join(folder.as_path()))
            .into_iter()
            .flatten()
            .flatten();
        let manifests: Vec<_> = entries
            .map(|entry| folder.join(entry.file_name().as_encoded_bytes()))
            .filter(|path| {
                path.name() == PROJECT_FILE.as_bytes()
                    || ecosystem::manifest_named(path.name()).is_some()
            })
            .collect();
        if manifests.iter().any(|path| files.has(path)) {
            break;
        }
        let Some(manifest) = manifests.iter().min() else {
            continue;
        };
        let (why, remedy) = match snapshot.origin.is_revision() {
            true => (
                "the revision does not hold",
                "Commit it, or leave out --rev.".to_owned(),
            ),
            false => (
                "git ignores",
                format!(
                    "Add `--include '{}'`, or run `git init` in it.",
                    PathPatterns::exactly(&folder)
                ),
            ),
        };
        return Err(Error::refused(
            BlockerCode::CommandNotStarted,
            format!(
                "The folder {folder} was not captured: {why} {manifest}. Only the project around it could be tested."
            ),
            format!(
                "{remedy} To test the outer project, run proctor in {}.",
                root.display()
            ),
        ));
    }
    Ok(())
}
