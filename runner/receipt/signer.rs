//! Whatever holds the key that signs.

use super::PublicKey;
use crate::model::Result;

pub trait Signer: Send + Sync {
    fn public(&self) -> PublicKey;

    /// A signature that `public` verifies. This may be slow and may fail, so never call it in a store's transaction.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>>;
}
