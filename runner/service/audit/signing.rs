//! Signing with the store's key.

use serde::Serialize;

use crate::model::{Request, Result};
use crate::receipt::{self, SigningKey};
use crate::service::{Service, get_or_try};
use crate::store::Transaction;

impl Service {
    pub(in crate::service) fn key(&self) -> Result<&SigningKey> {
        get_or_try(&self.key, || {
            self.store()?;
            SigningKey::load_or_create(&self.surroundings.keys.join("signing-key.pem"))
        })
    }

    /// Signs what someone said about a request, such as a review. Returns the envelope, for the caller to store.
    pub(in crate::service) fn attest(
        &self,
        _transaction: &Transaction,
        request: &Request,
        remark: &impl Serialize,
    ) -> Result<Vec<u8>> {
        receipt::issue_remark(request, remark, self.key()?)
    }
}
