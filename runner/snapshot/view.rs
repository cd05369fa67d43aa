//! Git's view of a snapshot: the tree that it would store for those bytes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context as _;
use gix::filter::plumbing::eol::{AttributesDigest, AutoCrlf};

use super::attributes::{self, AttributeFile, Attributes};
use super::capture::view_of;
use super::filters::{Applied, Driver, Filters};
use super::forms::{Form, Standing};
use super::git_config::Config;
use super::tree::{self, Mode};
use super::{Capture, Context, Files, Staging};
use crate::model::{Conversion, RepoPath, Result, Snapshot, View};

impl Capture {
    /// Works out the view of an upload from its own bytes. The client's only says which conversions to try, and an
    /// encoding or LFS must also be declared in the tree.
    pub fn rebuild_view(
        &mut self,
        claimed: &View,
        staging: &Staging,
        context: &Context,
    ) -> Result<()> {
        let mut wanted: BTreeMap<usize, Applied> = BTreeMap::new();
        for (&conversion, positions) in &claimed.positions {
            let is_file = |at: &&usize| {
                self.files
                    .get(**at)
                    .is_some_and(|file| file.mode != Mode::Link)
            };
            positions
                .iter()
                .filter(is_file)
                .for_each(|&at| wanted.entry(at).or_default().add(conversion));
        }
        let config = Config::default();
        let paths = wanted.keys().map(|&at| &self.files[at].path);
        let attributes = Attributes::new(
            attribute_files_above(paths, Files::Staged(self, staging))?,
            &config,
        );
        for (at, wanted) in wanted {
            context.check_interrupt()?;
            let file = &mut self.files[at];
            let declared = attributes.filters(file.path.as_bytes());
            let filters = Filters {
                driver: declared
                    .driver
                    .filter(|&driver| driver == Driver::Lfs && wanted.has(Conversion::Lfs)),
                encoding: declared
                    .encoding
                    .filter(|_| wanted.has(Conversion::Encoding)),
                line_ends: match wanted.has(Conversion::LineEnds) {
                    true => AttributesDigest::TextInput,
                    false => AttributesDigest::Binary,
                },
                ident: wanted.has(Conversion::Ident),
            };
            let Some(&id) = file.id() else { continue };
            let cleaned = staging
                .open(id)
                .and_then(|source| filters.clean(source, file.size, &|| None));
            let cleaned = cleaned.context("reading an uploaded file")?;
            file.form = cleaned.blob.filter(|_| cleaned.id == id).map(|blob| {
                let id = tree::id_of_blob(&blob);
                Form {
                    id,
                    size: file.size,
                    applied: cleaned.applied,
                    standing: Standing::Differs,
                }
                .into()
            });
        }
        // A doubt can only count against the client that raises it.
        for (paths, standing) in [
            (&claimed.unverified, Standing::Unverified),
            (&claimed.unfiltered, Standing::Unfiltered),
        ] {
            for path in paths {
                let Ok(at) = self.files.binary_search_by(|file| file.path.cmp(path)) else {
                    continue;
                };
                let file = &mut self.files[at];
                file.form = file.id().map(|&id| {
                    Form {
                        id,
                        size: file.size,
                        applied: Applied::default(),
                        standing,
                    }
                    .into()
                });
            }
        }
        self.snapshot.view = view_of(&self.files);
        Ok(())
    }
}

/// Turns the text files of a stored snapshot into what git would show of them.
pub struct TextAsStored(BTreeMap<RepoPath, Filters>);

impl TextAsStored {
    pub fn new<'a>(
        snapshot: &Snapshot,
        files: Files,
        paths: impl Iterator<Item = &'a RepoPath> + Clone,
    ) -> Result<Self> {
        let mut config = Config::default();
        if snapshot
            .view
            .as_ref()
            .is_some_and(|view| view.converted.contains_key(&Conversion::LineEnds))
        {
            config.line_ends.auto_crlf = AutoCrlf::Input;
        }
        let attributes = Attributes::new(attribute_files_above(paths.clone(), files)?, &config);
        Ok(Self(
            paths
                .map(|path| (path.clone(), attributes.filters(path.as_bytes())))
                .collect(),
        ))
    }

    /// Both versions of a file. A change that the conversion would wipe out is left as it is.
    pub fn convert(&self, path: &RepoPath, versions: [Vec<u8>; 2]) -> [Vec<u8>; 2] {
        let Some(filters) = self
            .0
            .get(path)
            .filter(|filters| **filters != Filters::NONE)
        else {
            return versions;
        };
        let [old, new] = versions
            .clone()
            .map(|bytes| filters.clean_text(bytes, &|| None).0);
        if old == new { versions } else { [old, new] }
    }
}

fn attribute_files_above<'a>(
    paths: impl Iterator<Item = &'a RepoPath>,
    files: Files,
) -> Result<Vec<AttributeFile>> {
    let folders: BTreeSet<_> = paths.flat_map(RepoPath::parents).collect();
    let mut found = Vec::new();
    for folder in folders {
        let path = folder.join(attributes::FILE_NAME);
        let text = files.small_file(&path, attributes::MAX_FILE_SIZE)?;
        found.extend(text.map(|text| (path, text)));
    }
    Ok(found)
}
