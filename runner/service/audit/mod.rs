//! What auditors and operators ask of a store.

mod backup;
mod checkpoints;
mod entries;
mod export;
mod exposure;
mod holdings;
mod ledger;
mod prune;
mod receipts;
mod replay;
mod search;
mod signing;
mod source_tar;
mod upkeep;

pub use backup::BackedUp;
pub use export::Exported;
pub use ledger::{LedgerAudit, LedgerQuery, Problems};
pub use prune::{Amount, PruneQuery, Pruned};
pub use receipts::{SourceChoice, VerifyQuery};
pub use replay::{Replay, ReplayQuery};
pub use search::{ListQuery, Listed, Listing};
pub use signing::{KeyReport, Rotated};
pub use upkeep::StoreAudit;

pub use crate::receipt::ledger::Checkpoint;
pub use crate::receipt::{Bundle, Status, Verification};
pub use crate::store::Filter;
