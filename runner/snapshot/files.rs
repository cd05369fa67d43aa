//! Reading a snapshot's files in the same way, whether or not it has been stored yet.

use super::tree::{self, Entry, Mode, Tree, empty_tree};
use super::{Capture, ItemKind, Objects, Staging, TreeBuilder, all_items};
use crate::model::{Digest, Error, InputCode, PathPatterns, RepoPath, Result, Size};

#[derive(Clone, Copy)]
pub enum Files<'a> {
    Staged(&'a Capture, &'a Staging),
    Stored(&'a Objects, Digest),
}

impl Files<'_> {
    /// A tree with no files.
    pub fn emptied(self) -> Self {
        match self {
            Self::Staged(_, staging) => Self::Stored(&staging.objects, empty_tree()),
            Self::Stored(objects, _) => Self::Stored(objects, empty_tree()),
        }
    }

    /// A file or a link, with its size.
    fn find(self, path: &RepoPath) -> Result<Option<(Entry, u64)>> {
        match self {
            Self::Staged(capture, _) => {
                let at = capture.files.binary_search_by(|file| file.path.cmp(path));
                let file = at.ok().map(|at| &capture.files[at]);
                Ok(file.and_then(|file| Some((file.entry()?, file.size))))
            }
            Self::Stored(objects, snapshot) => {
                let entry = objects
                    .entry(snapshot, path)?
                    .filter(|entry| entry.mode != Mode::Folder);
                entry
                    .map(|entry| Ok((entry, objects.size(entry.id)?)))
                    .transpose()
            }
        }
    }

    pub fn entry(self, path: &RepoPath) -> Result<Option<Entry>> {
        Ok(self.find(path)?.map(|(entry, _)| entry))
    }

    pub fn has(self, path: &RepoPath) -> bool {
        self.find(path).is_ok_and(|found| found.is_some())
    }

    /// A file that proctor itself reads, such as `proctor.toml` or a manifest. `code` is for its faults.
    pub fn read(self, path: &RepoPath, limit: Size, code: InputCode) -> Result<Option<Vec<u8>>> {
        let Some((entry, size)) = self.find(path)? else {
            return Ok(None);
        };
        if entry.mode == Mode::Link {
            let message = format!("{path} is a symbolic link, and links are never followed.");
            return Err(Error::invalid(
                code,
                message,
                "Replace it with the file itself.",
            ));
        }
        if size > limit.0 {
            let message = format!("{path} has {size} bytes, and the limit is {limit}.");
            return Err(Error::invalid(
                code,
                message,
                "Shorten it, or raise `limits.config` in a policy file.",
            ));
        }
        self.blob(entry.id).map(Some)
    }

    fn blob(self, id: Digest) -> Result<Vec<u8>> {
        match self {
            Self::Staged(_, staging) => staging.blob(id),
            Self::Stored(objects, _) => objects.blob(id),
        }
    }

    /// A file's bytes, or a link's text. `None` if it is absent, or larger than `limit`.
    pub fn small_file(self, path: &RepoPath, limit: Size) -> Result<Option<Vec<u8>>> {
        self.find(path)?
            .filter(|(_, size)| *size <= limit.0)
            .map(|(entry, _)| self.blob(entry.id))
            .transpose()
    }

    pub fn store_dependencies(self) -> Result<()> {
        let Self::Staged(capture, staging) = self else {
            return Ok(());
        };
        capture
            .layers
            .iter()
            .try_for_each(|layer| layer.store(staging, false))
    }

    pub fn id(self) -> Digest {
        match self {
            Self::Staged(capture, _) => capture.snapshot.id,
            Self::Stored(_, id) => id,
        }
    }

    pub(super) fn tree(self, id: Digest) -> Result<Tree> {
        match self {
            Self::Staged(capture, _) => Ok(capture
                .trees
                .get(&id)
                .and_then(|body| Tree::parse(body))
                .unwrap_or_default()),
            Self::Stored(objects, _) => objects.tree(id),
        }
    }

    /// The names in a folder that are text, each with whether it is a folder's.
    pub fn names_in(self, folder: &RepoPath) -> Vec<(String, bool)> {
        let inner = |tree: Tree, name: &[u8]| self.tree(tree.get(name)?.folder()?).ok();
        let tree = self.tree(self.id()).ok();
        let tree = tree.and_then(|root| folder.components().try_fold(root, inner));
        let entries = tree.iter().flat_map(Tree::entries);
        entries
            .filter_map(|(name, entry)| {
                Some((
                    String::from_utf8(name.to_vec()).ok()?,
                    entry.folder().is_some(),
                ))
            })
            .collect()
    }

    /// Adds one of its files to another tree.
    pub fn copy(self, path: RepoPath, entry: Entry, to: &mut TreeBuilder) -> Result<()> {
        if let Self::Stored(..) = self {
            to.add_stored(path, entry);
            return Ok(());
        }
        let bytes = self.blob(entry.id)?;
        to.add_file(path, entry.mode, bytes.len() as u64, 0, bytes.as_slice())
    }

    /// The same as `matching`, without opening the folders that no pattern can reach.
    pub fn within(self, patterns: &[String]) -> Result<Vec<(RepoPath, Entry)>> {
        let patterns = PathPatterns::from_lines(patterns);
        let mut found = Vec::new();
        let mut folders = vec![(RepoPath::root(), self.id())];
        while let Some((folder, id)) = folders.pop() {
            for (name, entry) in self.tree(id)?.entries() {
                let path = folder.join(name);
                match entry.folder() {
                    Some(id) if patterns.may_reach(&path) => folders.push((path, id)),
                    None if patterns.covers(&path) => found.push((path, entry)),
                    Some(_) | None => {}
                }
            }
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    /// The id of a snapshot of just those files. `None` if there is none.
    pub fn id_within(self, patterns: &[String]) -> Result<Option<Digest>> {
        let files = self.within(patterns)?;
        let listing = files
            .iter()
            .map(|(path, entry)| (path.as_bytes(), entry.mode.octal(), &entry.id.0[..]));
        let id = || Digest(tree::build(listing, |body| tree::tree_id(&body).0));
        Ok((!files.is_empty()).then(id))
    }

    /// In order of path.
    pub fn matching(self, patterns: &[String]) -> Result<Vec<(RepoPath, Entry)>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let patterns = PathPatterns::from_lines(patterns);
        let mut found: Vec<_> = match self {
            Self::Staged(capture, _) => capture
                .listing()
                .filter(|(path, _)| patterns.covers(path))
                .map(|(path, entry)| (path.clone(), entry))
                .collect(),
            Self::Stored(objects, snapshot) => {
                let files = all_items(objects, snapshot)?
                    .into_iter()
                    .filter_map(|item| match item.kind {
                        ItemKind::File(entry) => Some((item.path, entry)),
                        ItemKind::Folder | ItemKind::Whiteout => None,
                    });
                files.filter(|(path, _)| patterns.covers(path)).collect()
            }
        };
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }
}
