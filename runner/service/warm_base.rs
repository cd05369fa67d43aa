//! The commit whose builds warm a run's checks. It is looked for only once a check could use one.

use std::sync::OnceLock;

use super::capturing::Capturer;
use super::executing::{WarmBase, WarmBases};
use crate::model::{Digest, Result};
use crate::snapshot::{self, Location};

pub(super) struct LocalBases<'a> {
    pub capturer: Capturer<'a>,
    pub location: &'a Location,
    pub revision: &'a str,
    /// The commit that `--base` named.
    pub given: Option<String>,
    pub found: OnceLock<Option<WarmBase>>,
}

impl LocalBases<'_> {
    fn find(&self) -> Option<WarmBase> {
        let settings = &self.capturer.terms.policy.settings;
        let trusted = settings.gate.trusted_ref.as_deref();
        let fork = snapshot::fork_point(self.location, self.revision, trusted).ok()?;
        let (commit, trusted_ref) = match fork {
            Ok(fork) => (fork.base, Some(fork.trusted_ref)),
            Err(_) => {
                let local = || snapshot::local_start(self.location, self.revision);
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
        let staged = self.capturer.stage_base(self.location, commit)?;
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
        snapshot::is_ancestor(self.location, earlier, later)
    }
}
