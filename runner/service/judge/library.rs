//! The parsed files of a base and its change. Each version of a file is parsed once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use crate::evidence::{Protected, Suite};
use crate::machine::locked;
use crate::model::{Digest, RepoPath, Result, Size};
use crate::snapshot::{Difference, Entry, Files, Mode, Objects};
use crate::syntax::{Parsed, ParsedFiles, Source, is_supported};

pub const MAX_FILE_SIZE: Size = Size(1 << 20);
/// Of the tests, and again of the code. In a larger tree, the files nearest to the change are read.
const MAX_TOTAL_BYTES: u64 = 8 << 20;
const VENDORED: [&[u8]; 3] = [b"node_modules", b"vendor", b"third_party"];

pub struct Library<'a> {
    objects: &'a Objects,
    pub protected: Protected,
    /// Test files that their names do not give away.
    pub more_tests: BTreeSet<RepoPath>,
    /// Helpers and data that only tests use.
    pub support: BTreeSet<RepoPath>,
    /// Prose whose runnable examples were edited.
    pub examples: BTreeSet<RepoPath>,
    changed: BTreeSet<RepoPath>,
    pub parsed: Mutex<ParsedFiles>,
}

impl<'a> Library<'a> {
    pub fn new(
        objects: &'a Objects,
        protected: Protected,
        changed: BTreeSet<RepoPath>,
        parsed: ParsedFiles,
    ) -> Self {
        Self {
            objects,
            protected,
            more_tests: BTreeSet::new(),
            support: BTreeSet::new(),
            examples: BTreeSet::new(),
            changed,
            parsed: Mutex::new(parsed),
        }
    }

    pub fn is_test_file(&self, path: &RepoPath) -> bool {
        self.protected.is_test_file(path)
            || self.more_tests.contains(path)
            || self.support.contains(path)
    }

    /// `None` for a file that is absent, in another language, too large, or not UTF-8.
    pub fn source(&self, path: &RepoPath, entry: Option<Entry>) -> Result<Parsed> {
        let Some(entry) = entry else {
            return Ok(None);
        };
        let key = (path.clone(), entry.id, self.is_test_file(path));
        if let Some(known) = locked(&self.parsed).get(&key) {
            return Ok(known.clone());
        }
        let source = self.parse(path, entry, key.2)?;
        locked(&self.parsed).insert(key, source.clone());
        Ok(source)
    }

    /// Parses both versions of each file side by side.
    pub fn read_ahead(&self, differences: &[Difference]) -> Result<()> {
        let versions = differences
            .par_iter()
            .flat_map(|one| [(&one.path, one.old), (&one.path, one.new)]);
        versions.try_for_each(|(path, entry)| self.source(path, entry).map(drop))
    }

    /// Empty for a file that is absent or too large.
    pub fn text(&self, entry: Option<Entry>) -> Result<String> {
        let bytes = match entry {
            Some(entry) if self.objects.size(entry.id)? <= MAX_FILE_SIZE.0 => {
                self.objects.blob(entry.id)?
            }
            _ => Vec::new(),
        };
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn parse(&self, path: &RepoPath, entry: Entry, is_test_file: bool) -> Result<Parsed> {
        let is_fit = entry.mode != Mode::Link
            && is_supported(path)
            && self.objects.size(entry.id)? <= MAX_FILE_SIZE.0;
        let bytes = is_fit.then(|| self.objects.blob(entry.id)).transpose()?;
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        Ok(text.and_then(|text| Source::parse(path, text, is_test_file).map(Arc::new)))
    }

    /// Every one of these files is read as a test file.
    pub fn suite_of_tests(&self, files: &[(RepoPath, Entry)]) -> Result<Suite> {
        let mut sources = BTreeMap::new();
        for (path, entry) in files {
            sources.extend(
                self.parse(path, *entry, true)?
                    .map(|source| (path.clone(), source)),
            );
        }
        Ok(Suite::new(sources))
    }

    pub fn suite(&self, snapshot: Digest) -> Result<Suite> {
        let mut files = Files::Stored(self.objects, snapshot).matching(&["*".to_owned()])?;
        let is_own = |path: &RepoPath| !path.components().any(|part| VENDORED.contains(&part));
        files.retain(|(path, _)| {
            is_supported(path) && (is_own(path) || self.changed.contains(path))
        });
        let near: BTreeSet<_> = self.changed.iter().flat_map(RepoPath::ancestors).collect();
        files.sort_by_cached_key(|(path, _)| {
            path.ancestors().position(|above| near.contains(&above))
        });
        let mut room = [MAX_TOTAL_BYTES; 2];
        let mut chosen = Vec::new();
        for (path, entry) in files {
            let room = &mut room[usize::from(self.is_test_file(&path))];
            if self.changed.contains(&path) {
                chosen.push((path, entry));
            } else if *room > 0 {
                *room = room.saturating_sub(self.objects.size(entry.id)?.min(MAX_FILE_SIZE.0));
                chosen.push((path, entry));
            }
        }
        let parsed = chosen.into_par_iter().map(|(path, entry)| {
            Ok(self
                .source(&path, Some(entry))?
                .map(|source| (path, source)))
        });
        let parsed = parsed.collect::<Result<Vec<_>>>()?;
        Ok(Suite::new(BTreeMap::from_iter(
            parsed.into_iter().flatten(),
        )))
    }
}
