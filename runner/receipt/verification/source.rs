//! Where an auditor's source differs from the one that was tested, and the likely reason.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Folder;
use super::answer::{Answer, failed, ok};
use crate::model::{Conversion, Digest, RepoPath, named_enum, text};
use crate::receipt::bundle;
use crate::receipt::claims::ClaimedView;
use crate::snapshot::{
    Capture, Difference, Entry, Mode, Tree, differences_from, id_of_blob, read_live_file,
};

const MAX_NAMED_PATHS: usize = 100;
/// Trees that share their folders can list far more files than they take bytes.
const MAX_FILES: usize = 4_000_000;
const MAX_EXAMINED_BYTES: u64 = 64 << 20;
const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\n";

/// The source that an auditor holds, and the folder that it was read in.
pub struct Held {
    pub capture: Capture,
    pub root: PathBuf,
}

#[derive(Serialize)]
pub struct Mismatch {
    pub path: RepoPath,
    pub cause: Cause,
}

named_enum! {
    Cause {
        Missing = "missing",
        NotTested = "not_tested",
        Mode = "mode",
        LineEnds = "line_ends",
        GitLfs = "git_lfs",
        Content = "content",
    }
}

/// Two checkouts of one commit may differ in their bytes, so the source also matches where git's views of both do.
pub fn compare(
    held: &Held,
    snapshot: Digest,
    view: Option<&ClaimedView>,
    folder: Option<Folder>,
) -> (Answer, Vec<Mismatch>) {
    let found = &held.capture.snapshot;
    let held_lfs_files = found
        .view
        .as_ref()
        .and_then(|view| view.converted.get(&Conversion::Lfs));
    let tested_lfs_files = view.and_then(|view| view.converted.get(Conversion::Lfs.name()));
    // A run that saw only pointers says nothing about a folder that holds their content.
    let has_untested_content = !found.origin.is_revision() && held_lfs_files > tested_lfs_files;
    if found.id == snapshot {
        return (
            ok("The source holds exactly the bytes that were tested."),
            Vec::new(),
        );
    }
    if has_untested_content || found.view_id() != view.map_or(snapshot, |view| view.id) {
        return compare_files(held, snapshot, folder);
    }
    let converted = view.into_iter().flat_map(|view| &view.converted);
    let converted = converted
        .map(|(conversion, files)| format!("{conversion} in {}", text::count(files, "file")));
    let tested = match converted.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "as git stores it".to_owned(),
        converted => format!("in a checkout that converts {converted}"),
    };
    (
        ok(format!(
            "To git, the source is the tree that was tested. That was {tested}."
        )),
        Vec::new(),
    )
}

fn compare_files(held: &Held, snapshot: Digest, folder: Option<Folder>) -> (Answer, Vec<Mismatch>) {
    let found = held.capture.snapshot.id;
    let read = |name| {
        folder
            .and_then(|folder| folder.read(name).ok())
            .unwrap_or_default()
    };
    let trees = parse_trees(&[read(bundle::SUBJECT), read(bundle::TREES)].concat());
    let (tested, unlisted) = files_of(snapshot, &trees);
    let is_listed = |path: &RepoPath| !unlisted.iter().any(|above| path.is_within(above));
    let listing = held.capture.listing().filter(|(path, _)| is_listed(path));
    let differences = differences_from(tested, listing);

    let mut detail = format!("The source is {found:.12}, and the receipt is for {snapshot:.12}.");
    if !differences.is_empty() {
        let paths = differences.iter().map(|difference| &difference.path);
        detail += &format!(" They differ at {}.", text::some_of(paths));
    }
    if folder.is_none() {
        detail += " Give the bundle's folder to have the paths named.";
    } else if !unlisted.is_empty() {
        detail += &format!(
            " The bundle does not list the files in {}.",
            text::some_of(&unlisted)
        );
    }
    let mismatches =
        differences
            .into_iter()
            .take(MAX_NAMED_PATHS)
            .map(|Difference { path, old, new }| {
                let cause = match (old, new) {
                    (None, _) => Cause::NotTested,
                    (_, None) => Cause::Missing,
                    (Some(tested), Some(found)) if tested.id == found.id => Cause::Mode,
                    (Some(tested), Some(found)) => {
                        conversion(&held.root, &path, [tested.id, found.id])
                    }
                };
                Mismatch { path, cause }
            });
    (failed(detail), mismatches.collect())
}

/// Tree objects, each with its header, by their ids. So a tree that was altered is simply not found.
fn parse_trees(mut bytes: &[u8]) -> HashMap<Digest, Tree> {
    let next = || {
        let body = bytes.iter().position(|&byte| byte == 0)? + 1;
        let length: usize = std::str::from_utf8(bytes.get(..body - 1)?)
            .ok()?
            .strip_prefix("tree ")?
            .parse()
            .ok()?;
        let object = bytes.split_off(..body.checked_add(length)?)?;
        Some((Digest::of(object), Tree::parse(object.get(body..)?)?))
    };
    std::iter::from_fn(next).collect()
}

/// The files that the trees list, and the folders whose trees are absent.
fn files_of(
    snapshot: Digest,
    trees: &HashMap<Digest, Tree>,
) -> (BTreeMap<RepoPath, Entry>, Vec<RepoPath>) {
    let mut files = BTreeMap::new();
    let mut unlisted = Vec::new();
    let mut seen = 0;
    let mut folders = vec![(RepoPath::root(), snapshot)];
    while let Some((folder, id)) = folders.pop() {
        let Some(tree) = trees.get(&id).filter(|_| seen < MAX_FILES) else {
            unlisted.push(folder);
            continue;
        };
        seen += tree.entries().len();
        for (name, entry) in tree.entries() {
            match entry.folder() {
                Some(tree) => folders.push((folder.join(name), tree)),
                None => drop(files.insert(folder.join(name), entry)),
            }
        }
    }
    (files, unlisted)
}

/// Whether both blobs are forms that git gives the file on disk, as it commits it or checks it out.
fn conversion(root: &Path, path: &RepoPath, blobs: [Digest; 2]) -> Cause {
    let Ok(bytes) = read_live_file(root, path, Mode::File, MAX_EXAMINED_BYTES) else {
        return Cause::Content;
    };
    let lines = bytes
        .split(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let lines: Vec<_> = lines.collect();
    let forms = [
        id_of_blob(&bytes),
        id_of_blob(&lines.join(&b'\n')),
        id_of_blob(&lines.join(&b"\r\n"[..])),
    ];
    let pointer = format!(
        "{LFS_POINTER}oid sha256:{}\nsize {}\n",
        Digest::of(&bytes),
        bytes.len()
    );
    if blobs.iter().all(|blob| forms.contains(blob)) {
        Cause::LineEnds
    } else if bytes.starts_with(LFS_POINTER.as_bytes())
        || blobs.contains(&id_of_blob(pointer.as_bytes()))
    {
        Cause::GitLfs
    } else {
        Cause::Content
    }
}
