//! What a command on a store trusts.

use std::path::PathBuf;

use crate::model::Result;
use crate::receipt::ledger::WitnessRule;
use crate::receipt::{RevokedKeys, Trust};
use crate::service::keys::Keys;

impl Keys<'_> {
    /// The keys in the files. With no file, every key that has signed here, as far as it is not revoked.
    pub(in crate::service) fn trust(
        &self,
        files: &[PathBuf],
        witnesses: &WitnessRule,
    ) -> Result<Trust> {
        if !files.is_empty() {
            let files = Vec::from_iter(files.iter().map(|file| self.context.folder.join(file)));
            return Trust::read(&files, witnesses);
        }
        let mut trust = Trust::new(self.trusted(files)?, witnesses);
        for revocation in RevokedKeys::of(&self.keyring()).all()? {
            trust.revoke(revocation);
        }
        Ok(trust)
    }
}
