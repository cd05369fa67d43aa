//! A quick proof that a tree has not changed since this process captured it: every file, every folder and
//! every file that chose them still has its stamp. It lists no folder and builds no tree.

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rayon::prelude::*;
use rustix::fs::{AtFlags, OFlags};

use super::children::Listing;
use super::intake::{Listed, OnDisk};
use super::stamp::{Stamp, stamp_at};
use super::walk::ListedFolder;
use super::{Context, live, stamp};
use crate::model::RepoPath;
use crate::platform;

pub struct Watch {
    pub root: PathBuf,
    pub folders: Vec<ListedFolder>,
    /// Files outside the snapshot that had a say in it.
    pub others: Vec<(PathBuf, Option<Stamp>)>,
}

impl Watch {
    pub fn sees_no_change(&self, files: &[Listed], context: &Context) -> bool {
        let Ok(root) = std::fs::File::open(&self.root).map(OwnedFd::from) else {
            return false;
        };
        let open = |folder: &RepoPath, flags| {
            live::open_at(root.as_fd(), folder.as_path(), OFlags::DIRECTORY | flags)
        };
        let has_stamp = |folder: &OwnedFd, name: &[u8], stamp: &Option<Stamp>| {
            stamp.is_some()
                && rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                    .ok()
                    .map(|stat| stamp::stamp_of(&stat))
                    == *stamp
        };
        let folder_is_same = |ListedFolder {
                                  path,
                                  stamp,
                                  listing,
                              }: &ListedFolder| {
            has_stamp(&root, path.as_path().as_os_str().as_encoded_bytes(), stamp)
                || open(path, OFlags::RDONLY)
                    .and_then(|folder| Listing::of(folder.as_fd()))
                    .is_ok_and(|now| now == *listing)
        };
        let has_same_content = |file: &Listed| {
            let mode = if let OnDisk::WithMode(mode) = file.on_disk {
                mode
            } else {
                file.mode
            };
            let mut now = Listed {
                tracked: file.tracked,
                ..Listed::new(file.path.clone(), mode, file.size)
            };
            live::read(root.as_fd(), &mut now, context).is_ok()
                && (now.mode, now.content) == (mode, file.content)
        };
        let files_are_same = |files: &[Listed]| {
            // Files come back to a folder after each of its subfolders, so those above stay open.
            let mut opened: Vec<(&[u8], OwnedFd)> = Vec::new();
            files
                .iter()
                .filter(|file| file.on_disk != OnDisk::Absent)
                .all(|file| {
                    let (parent, name) = file.path.split();
                    while opened
                        .pop_if(|(folder, _)| !parent.starts_with(folder))
                        .is_some()
                    {}
                    if opened.last().is_none_or(|(folder, _)| *folder != parent) {
                        let Ok(folder) =
                            open(&file.path.parent().unwrap_or_default(), platform::unread())
                        else {
                            return false;
                        };
                        opened.push((parent, folder));
                    }
                    opened
                        .last()
                        .is_some_and(|(_, folder)| has_stamp(folder, name, &file.stamp))
                        || has_same_content(file)
                })
        };
        self.others
            .iter()
            .all(|(path, stamp)| stamp_at(path) == *stamp)
            && self.folders.par_iter().with_min_len(64).all(folder_is_same)
            && files.par_chunks(256).all(files_are_same)
    }
}
