//! Reading a project's manifests from a snapshot.

use crate::ecosystem::support::{Ecosystem, Folder, Script};
use crate::model::{Digest, InputCode, LayerKind, RepoPath, Result, SetupStep, Size, matches_name};
use crate::snapshot::Files;
use crate::text_file;

const MAX_LOCK_FILE_SIZE: Size = Size(16 << 20);

/// A snapshot, read as a project.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub files: Files<'a>,
    /// The largest manifest that is read.
    pub limit: Size,
}

#[derive(Clone)]
pub(super) struct SourceFolder<'a> {
    pub sources: Sources<'a>,
    pub path: RepoPath,
}

impl<'a> Sources<'a> {
    pub(super) fn folder(self, path: RepoPath) -> SourceFolder<'a> {
        SourceFolder {
            sources: self,
            path,
        }
    }
}

impl SourceFolder<'_> {
    /// The file of this name, or with a star at its start, the first that ends so.
    pub fn find(&self, name: &str) -> Option<RepoPath> {
        let Some(ending) = name.strip_prefix('*') else {
            return self.has(name).then(|| self.path(name));
        };
        let mut names = self.names_in("").into_iter();
        names
            .find(|name| name.ends_with(ending) && self.has(name))
            .map(|name| self.path(&name))
    }

    /// A test file that the ecosystem can run without a project.
    pub fn loose_test(&self, ecosystem: &Ecosystem) -> Option<RepoPath> {
        let patterns: Vec<_> = ecosystem
            .loose_tests?
            .1
            .iter()
            .map(|&one| one.to_owned())
            .collect();
        let mut names = self.names_in("").into_iter();
        names
            .find(|name| matches_name(&patterns, name))
            .map(|name| self.path(&name))
    }

    /// A step in this folder, without the network.
    pub fn step(&self, kind: LayerKind, name: &str, script: &Script) -> Result<SetupStep> {
        let seen = self.sources.files.matching(&script.inputs)?.into_iter();
        let seen: Vec<_> = seen
            .map(|(path, entry)| (path, entry.mode.octal(), entry.id))
            .collect();
        let lines: Vec<_> = script
            .text
            .lines()
            .filter(|line| !line.starts_with("# "))
            .collect();
        Ok(SetupStep {
            kind,
            name: name.to_owned(),
            command: lines.join("\n"),
            cwd: self.path.clone(),
            inputs: script.inputs.clone(),
            inputs_digest: Digest::of_json(&seen),
            stubs: script.stubs.clone(),
            outputs: script.outputs.clone(),
            network: false,
            registries: None,
            by_hand: None,
        })
    }

    fn read(&self, name: &str, limit: Size) -> Result<Option<String>> {
        Ok(self
            .sources
            .files
            .read(&self.path(name), limit, InputCode::Manifest)?
            .as_deref()
            .map(text_file::decode_lossy))
    }
}

impl Folder for SourceFolder<'_> {
    fn path(&self, name: &str) -> RepoPath {
        let joined = || self.path.join(name.as_bytes());
        self.path.resolve(name.as_bytes()).unwrap_or_else(joined)
    }

    fn has(&self, name: &str) -> bool {
        self.sources.files.has(&self.path(name))
    }

    fn inner(&self, name: &str) -> Box<dyn Folder + '_> {
        Box::new(self.sources.folder(self.path(name)))
    }

    fn has_at_or_above(&self, name: &str) -> bool {
        self.path
            .ancestors()
            .any(|above| self.sources.folder(above).has(name))
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = self.sources.files.names_in(&self.path(folder));
        entries.into_iter().map(|(name, _)| name).collect()
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        self.read(name, self.sources.limit)
    }

    fn long_text(&self, name: &str) -> Result<Option<String>> {
        self.read(name, self.sources.limit.max(MAX_LOCK_FILE_SIZE))
    }
}
