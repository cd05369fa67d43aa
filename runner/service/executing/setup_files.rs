//! What a setup step sees, and what is kept of its writes.

use std::collections::BTreeSet;
use std::path::Path;

use super::invoker::Invoker;
use crate::model::{Digest, Layer, LayerKind, PathPatterns, RepoPath, Result, SetupStep};
use crate::sandbox::{OutputCollector, WrittenFile};
use crate::service::context::Terms;
use crate::snapshot::{
    Capture, Files, ItemKind, Mode, Objects, Staging, TreeBuilder, sealed_items,
};

const RUST_STUB: &[u8] = b"#![allow(warnings)]\nfn main() {}\n";

/// Stores a snapshot of only what the step may see, so that nothing else can get into a cached layer.
pub fn inputs_of(
    step: &SetupStep,
    files: Files,
    extra: Option<&(RepoPath, Vec<u8>)>,
    invoker: Invoker,
    terms: &Terms,
) -> Result<Digest> {
    let staging = invoker.store.staging()?;
    let mut tree = TreeBuilder::new(terms.for_packages(invoker.context, invoker.store, &staging));
    let stubs = files.matching(&step.stubs)?.into_iter().map(|(path, _)| {
        let is_rust = path.name().ends_with(b".rs");
        (path, if is_rust { RUST_STUB } else { b"" })
    });
    // The step's own folder must exist, even if it holds no input.
    let anchor = (!step.cwd.is_root() && step.kind != LayerKind::Git)
        .then(|| (step.cwd.join(b".proctor-setup"), &b""[..]));
    let extra = extra.map(|(path, content)| (path.clone(), content.as_slice()));
    for (path, content) in stubs.chain(extra).chain(anchor) {
        tree.add_file(path, Mode::File, content.len() as u64, 0, content)?;
    }
    for (path, entry) in files.matching(&step.inputs)? {
        files.copy(path, entry, &mut tree)?;
    }
    let inputs = tree.finish();
    inputs.store(&staging, false)?;
    Ok(inputs.snapshot.id)
}

pub(super) struct Outputs<'a> {
    patterns: PathPatterns,
    tree: TreeBuilder<'a>,
    /// The outermost paths that were kept.
    paths: BTreeSet<RepoPath>,
}

impl<'a> Outputs<'a> {
    pub fn new(patterns: &[String], tree: TreeBuilder<'a>) -> Self {
        Self {
            patterns: PathPatterns::from_lines(patterns),
            tree,
            paths: BTreeSet::new(),
        }
    }

    /// For a step that has the layer beneath it, and whose own layer is to replace that one.
    pub fn start_from(&mut self, layer: &Layer, objects: &Objects) -> Result<()> {
        self.paths.extend(layer.paths.iter().cloned());
        for item in sealed_items(objects, layer.digest)? {
            match item.kind {
                ItemKind::File(entry) => {
                    self.tree
                        .add_dated(item.path, entry, item.modified.unwrap_or_default())
                }
                ItemKind::Folder => self.tree.add_folder(item.path),
                ItemKind::Whiteout => {}
            }
        }
        Ok(())
    }

    /// The layer's tree, and its outermost paths.
    pub fn seal(self, modified: Option<u64>) -> Result<(Capture, Vec<RepoPath>)> {
        Ok((
            self.tree.seal_dated(modified)?,
            self.paths.into_iter().collect(),
        ))
    }

    pub fn store(self, step: &SetupStep, hosts: Vec<String>, staging: &Staging) -> Result<Layer> {
        let (sealed, paths) = self.seal(None)?;
        sealed.store(staging, false)?;
        Ok(Layer {
            paths,
            hosts,
            ..Layer::new(step.kind, &step.name, sealed.snapshot.id)
        })
    }

    /// Returns whether the path is an output, or lies in one.
    fn claim(&mut self, path: &RepoPath, is_folder: bool) -> bool {
        let is_inside = path
            .ancestors()
            .skip(1)
            .any(|above| self.paths.contains(&above));
        is_inside
            || self.patterns.decide(path.as_bytes(), is_folder, false) == Some(true)
                && self.paths.insert(path.clone())
    }
}

impl OutputCollector for Outputs<'_> {
    fn wants(&self, path: &RepoPath, is_folder: bool) -> bool {
        is_folder && self.patterns.may_reach(path) || self.patterns.covers(path)
    }

    fn take_folder(&mut self, path: RepoPath) {
        if self.claim(&path, true) {
            self.tree.add_folder(path);
        }
    }

    fn take_removal(&mut self, path: &RepoPath) {
        self.tree.remove(path);
        self.paths.remove(path);
    }

    fn take_file(&mut self, path: RepoPath, file: WrittenFile) -> Result<()> {
        self.claim(&path, false);
        self.tree
            .add_file(path, file.mode, file.size, file.modified, file.content)
    }

    fn take_in_place(&mut self, upper: &Path, path: RepoPath, file: WrittenFile) -> Result<()> {
        self.claim(&path, false);
        self.tree
            .add_in_place(upper, path, file.mode, file.size, file.modified)
    }

    fn take_link(&mut self, path: RepoPath, earlier: &RepoPath) -> bool {
        self.claim(&path, false);
        self.tree.add_link(path, earlier)
    }
}
