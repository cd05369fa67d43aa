//! What auditors and operators ask of a store.

mod receipts;
mod search;
mod signing;

pub use receipts::{Exported, VerifyQuery};
pub use search::Listing;

pub use crate::receipt::{Status, Verification};
