//! The revoked keys that this store's ledger has been told of, and what they leave of its evidence.

use anyhow::Context as _;
use rusqlite::params;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{POSITION, Transaction};
use crate::model::{Digest, Identity, Remark, RequestId, Result};
use crate::receipt::ledger::AdminSubject;
use crate::receipt::{Opened, PREDICATE_TYPE, REMARK_TYPE, Revocation};

/// They are noted in one row, so that a store with none pays for one look-up.
const ALL: &str = "";

/// A remark, and whether a revoked key signed it too late to count.
pub struct SignedRemark {
    pub remark: Remark,
    pub is_revoked: bool,
}

impl Transaction<'_> {
    /// Each says nothing of other ledgers.
    pub fn revocations(&self) -> Result<Vec<Revocation>> {
        let noted = self.recorded(AdminSubject::Key, ALL)?;
        let read = noted.map(serde_json::from_value).transpose();
        Ok(read
            .context("reading the revoked keys")?
            .unwrap_or_default())
    }

    /// Appends an entry, unless the ledger already says as much.
    pub fn record_revocation(&self, revocation: &Revocation, by: Option<&Identity>) -> Result<()> {
        let origin = self.ledger_head()?.0;
        let own = revocation.clone().only_for(&origin);
        let mut all = self.revocations()?;
        if all.contains(&own) {
            return Ok(());
        }
        let details = json!({
            "from": own.point_in(&origin), "reason": own.reason, "revoked_at": own.at,
        });
        let id = own.key.id()?.to_string();
        self.record_change(by, AdminSubject::Key, "revoked", &id, details)?;
        all.retain(|known| known.key != own.key);
        all.push(own);
        self.note_recorded(AdminSubject::Key, ALL, &json!(all))
    }

    pub fn has_revoked_receipt(&self, id: RequestId) -> Result<bool> {
        let revocations = self.revocations()?;
        if revocations.is_empty() {
            return Ok(false);
        }
        self.envelope(id)?.map_or(Ok(false), |envelope| {
            self.is_revoked(&revocations, id, &envelope, PREDICATE_TYPE)
        })
    }

    /// Oldest first.
    pub fn signed_remarks(&self, id: RequestId) -> Result<Vec<SignedRemark>> {
        let revocations = self.revocations()?;
        let mut revoked = Vec::new();
        if !revocations.is_empty() {
            for envelope in self.remark_envelopes(id)? {
                revoked.push(self.is_revoked(&revocations, id, &envelope, REMARK_TYPE)?);
            }
        }
        let mut revoked = revoked.into_iter();
        let with_standing = |remark| SignedRemark {
            remark,
            is_revoked: revoked.next().unwrap_or(false),
        };
        Ok(self.remarks(id)?.into_iter().map(with_standing).collect())
    }

    /// Those that need not be made again.
    pub fn unrevoked_remarks(&self, id: RequestId) -> Result<Vec<Remark>> {
        let signed = self.signed_remarks(id)?.into_iter();
        let unrevoked = signed.filter(|signed| !signed.is_revoked);
        Ok(unrevoked.map(|signed| signed.remark).collect())
    }

    fn is_revoked(
        &self,
        revocations: &[Revocation],
        id: RequestId,
        envelope: &[u8],
        predicate_type: &str,
    ) -> Result<bool> {
        let Ok(opened) = Opened::<IgnoredAny>::parse(envelope, predicate_type) else {
            return Ok(true);
        };
        let has_signed =
            |one: &&Revocation| opened.signer(std::slice::from_ref(&one.key)).is_some();
        let Some(revocation) = revocations.iter().find(has_signed) else {
            return Ok(false);
        };
        let query = format!(
            "SELECT min(position) FROM ledger WHERE request = {POSITION} AND entry ->> '$.envelope' = ?2"
        );
        let values = params![id.to_string(), Digest::of(envelope).to_string()];
        let index: Option<i64> = self.value(&query, values)?;
        let point = revocation.point_in(&self.ledger_head()?.0);
        Ok(index.is_none_or(|index| index.cast_unsigned() >= point))
    }
}
