//! The commit whose builds warm a run's checks. It is looked for only once a check could use one.

use std::sync::OnceLock;

use super::capturing::Capturer;
use super::executing::{WarmBase, WarmBases};
use crate::model::{Digest, Request, Result};
use crate::snapshot::{self, Location};

/// For a stored request. Without its repository, only one that is to be judged has a base to trust: a judgement counts
/// on no other.
pub(super) fn bases_of<'a>(
    capturer: Capturer<'a>,
    request: &'a Request,
) -> Option<Box<dyn WarmBases + 'a>> {
    let snapshot = &request.snapshot;
    let base = request.judging.base.as_ref();
    let tree = snapshot.origin.path().filter(|_| snapshot.is_git);
    let location = tree.and_then(|tree| Location::exactly(tree).ok());
    if let Some(location) = location.filter(|location| location.is_git) {
        return Some(Box::new(LocalBases {
            capturer,
            location,
            revision: snapshot.commit.as_deref().unwrap_or("HEAD"),
            given: base.and_then(|base| base.commit.clone()),
            found: OnceLock::new(),
        }));
    }
    let base = base.filter(|_| request.judging.names_tests)?;
    Some(Box::new(OwnBase(WarmBase {
        id: base.id,
        commit: base.commit.clone().unwrap_or_else(|| base.id.to_string()),
        trusted_ref: None,
    })))
}

struct OwnBase(WarmBase);

impl WarmBases for OwnBase {
    fn base(&self) -> Option<&WarmBase> {
        Some(&self.0)
    }

    fn is_ancestor(&self, _: &str, _: &str) -> bool {
        false
    }
}

pub(super) struct LocalBases<'a> {
    pub capturer: Capturer<'a>,
    pub location: Location,
    pub revision: &'a str,
    /// The commit that `--base` named.
    pub given: Option<String>,
    pub found: OnceLock<Option<WarmBase>>,
}

impl LocalBases<'_> {
    fn find(&self) -> Option<WarmBase> {
        let settings = &self.capturer.terms.policy.settings;
        let trusted = settings.gate.trusted_ref.as_deref();
        let fork = snapshot::fork_point(&self.location, self.revision, trusted).ok()?;
        let (commit, trusted_ref) = match fork {
            Ok(fork) => (fork.base, Some(fork.trusted_ref)),
            Err(_) => {
                let local = || snapshot::local_start(&self.location, self.revision);
                (self.given.clone().or_else(local)?, None)
            }
        };
        Some(WarmBase {
            id: self.stored(&commit).ok()?,
            commit,
            trusted_ref,
        })
    }

    fn stored(&self, commit: &str) -> Result<Digest> {
        let store = self.capturer.store.get()?;
        let root = self.location.root.to_string_lossy();
        let key = Digest::of_json(&("warm base", root, commit));
        if let Some(id) = store.recall(key).filter(|&id| store.objects.holds(id)) {
            return Ok(id);
        }
        let staged = self.capturer.stage_base(&self.location, commit)?;
        staged.store_objects(false)?;
        let id = staged.capture.snapshot.id;
        store.remember(key, &id).map(|()| id)
    }
}

impl WarmBases for LocalBases<'_> {
    fn base(&self) -> Option<&WarmBase> {
        self.found.get_or_init(|| self.find()).as_ref()
    }

    fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        snapshot::is_ancestor(&self.location, earlier, later)
    }
}
