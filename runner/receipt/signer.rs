//! Whatever holds the key that signs.

use super::PublicKey;
use crate::model::Result;

/// For finding out whether a signer works. It is neither an envelope nor a checkpoint, so its signature vouches for nothing.
pub const TRIAL_MESSAGE: &[u8] = b"proctor is trying its signer";

pub trait Signer: Send + Sync {
    /// A signer that waits out a rotation changes its key in `sign`, so ask afterwards to learn which one signed.
    fn public(&self) -> PublicKey;

    /// A signature that `public` verifies. This may be slow and may fail, so never call it in a store's transaction.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>>;
}
