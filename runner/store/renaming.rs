//! Keeping a ledger's name and the keyring's revocations in step.
//!
//! A verifier looks up a revoked key's point by the ledger's name. So under one name, the entries before that point
//! must never change, and a ledger that has lost some of them goes on under another.

use serde_json::json;

use super::{Store, Transaction};
use crate::machine;
use crate::model::{Identity, Result};
use crate::receipt::ledger::AdminSubject;
use crate::receipt::{Prefix, Revocation, RevokedKeys};

const AFTER_LOSS: &str = "It lost entries from before a key's revocation, as in a restore.";

impl Store {
    /// Tells the ledger of the revocations that it has missed, as it has if it is new or was restored. With no
    /// revocation, this only lists a folder.
    pub fn catch_up_with(&self, revoked: &RevokedKeys) -> Result<()> {
        let all = revoked.all()?;
        if all.is_empty() || self.read(|transaction| transaction.knows_of(&all))? {
            return Ok(());
        }
        let _turn = revoked.lock()?;
        self.write(|transaction| {
            let all = revoked.all()?;
            let origin = transaction.ledger_head()?.0;
            for prefix in all.iter().filter_map(|one| one.prefix_of(&origin)) {
                if transaction.what_is_left_of(prefix)? != *prefix {
                    return transaction.rename(revoked, None, AFTER_LOSS).map(drop);
                }
            }
            all.iter()
                .try_for_each(|revocation| transaction.record_revocation(revocation, None))
        })
    }

    /// Returns the new name.
    pub fn rename_ledger(
        &self,
        revoked: &RevokedKeys,
        by: &Identity,
        reason: &str,
    ) -> Result<String> {
        let _turn = revoked.lock()?;
        self.write(|transaction| transaction.rename(revoked, Some(by), reason))
    }
}

impl Transaction<'_> {
    fn knows_of(&self, revocations: &[Revocation]) -> Result<bool> {
        let origin = self.ledger_head()?.0;
        let known = self.revocations()?;
        let is_known = |one: &Revocation| known.contains(&one.clone().only_for(&origin));
        Ok(revocations.iter().all(is_known))
    }

    /// If other entries have taken the prefix's place, nothing says where those begin, so none is left.
    fn what_is_left_of(&self, prefix: &Prefix) -> Result<Prefix> {
        let mut size = prefix.size.min(self.ledger_size()?);
        if size == prefix.size && self.ledger_root(size)? != prefix.root {
            size = 0;
        }
        Ok(Prefix {
            size,
            root: self.ledger_root(size)?,
            ..prefix.clone()
        })
    }

    /// The keyring is written first, since a revoked key counts for nothing under a name that it does not know.
    fn rename(&self, revoked: &RevokedKeys, by: Option<&Identity>, reason: &str) -> Result<String> {
        let previous = self.ledger_head()?.0;
        let origin = format!("proctor/{}", hex::encode(machine::random::<16>()?));
        let mut all = revoked.all()?;
        for revocation in &mut all {
            if let Some(prefix) = revocation.prefix_of(&previous) {
                let left = self.what_is_left_of(prefix)?;
                let origin = origin.clone();
                revocation.limit_to(Prefix { origin, ..left });
                revoked.save(revocation)?;
            }
        }
        self.execute("UPDATE ledger_head SET origin = ?", [&origin])?;
        let details = json!({ "previous": previous, "reason": reason });
        self.record_change(by, AdminSubject::Ledger, "renamed", &origin, details)?;
        for revocation in &all {
            self.record_revocation(revocation, None)?;
        }
        Ok(origin)
    }
}
