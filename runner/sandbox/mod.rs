//! Sandboxes. A backend receives a plan, and returns what it observed and what it enforced.

mod bases;
mod docker;
mod guest;
mod launcher;
#[cfg(target_os = "linux")]
pub mod native;
mod writes;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::model::{
    BackendKind, BlockerCode, Check, Digest, Ending, Environment, Error, Observation, RepoPath, Result, Stream, Wishes,
};
use crate::snapshot::Objects;

pub trait Backend: Send + Sync {
    /// Says exactly which environment would meet the wishes. `tree` is where the source was captured,
    /// and `words` are the words of the commands, any of which may name a tool.
    fn resolve(&self, wishes: &Wishes, tree: Option<&Path>, words: &[String]) -> Result<Environment>;

    /// What an admitted environment has become by now. The caller compares the two.
    fn refresh(&self, admitted: &Environment, words: &[String]) -> Result<Environment>;

    /// Says that a check will probably run soon, so that slow preparations can begin.
    fn anticipate(&self) {}

    /// Runs one check, once, in a sandbox of its own. An error means that the command did not start;
    /// wherever it may have, the result is an observation.
    fn run(&self, plan: &Plan, bench: &mut Bench) -> Result<Ran>;
}

pub struct Plan<'a> {
    pub environment: &'a Environment,
    pub snapshot: Digest,
    /// The folders that hold a project's manifest.
    pub project_folders: &'a [RepoPath],
    pub check: &'a Check,
}

/// What a backend works with while it runs a check.
pub struct Bench<'a> {
    pub objects: &'a Objects,
    /// The store's folder. It holds the cached layers, and no check may see it.
    pub home: &'a Path,
    /// An empty folder that the caller removes, or that is swept if the caller dies.
    pub scratch: &'a Path,
    pub cancelled: &'a AtomicBool,
    pub output: &'a mut (dyn FnMut(Stream, &[u8]) + Send),
}

impl Bench<'_> {
    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

pub struct Ran {
    pub observation: Observation,
    /// Dropping this takes the sandbox down, which need not delay the result.
    pub remains: Box<dyn Send>,
}

impl Ran {
    pub fn bare(ending: Ending) -> Self {
        Self { observation: Observation::bare(ending), remains: Box::new(()) }
    }
}

/// `variables` are the runner's own, which say where its engine and its toolchains are.
pub fn backend(kind: BackendKind, variables: &BTreeMap<String, OsString>) -> Result<Box<dyn Backend>> {
    match kind {
        #[cfg(target_os = "linux")]
        BackendKind::Native => Ok(Box::new(native::Native::new(variables))),
        BackendKind::Docker => Ok(Box::new(docker::Docker::connect(variables)?)),
        _ => Err(Error::refused(
            BlockerCode::SandboxUnavailable,
            format!("This version of proctor has no {kind} backend."),
            "Use `--backend native` or `--backend docker`.",
        )),
    }
}

/// Removes what a sandbox made outside its scratch folder, as noted inside it. Returns false if some of
/// it could not be removed yet, and the note must be kept.
pub fn sweep(scratch: &Path, abandoned: bool) -> bool {
    #[cfg(target_os = "linux")]
    if !native::sweep(scratch) {
        return false;
    }
    docker::sweep(scratch, abandoned)
}
