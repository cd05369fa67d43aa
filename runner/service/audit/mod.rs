//! What auditors and operators ask of a store.

mod auditor;
mod backup;
mod changes;
mod checkpoints;
mod cosigning;
mod entries;
mod export;
mod gc_roots;
mod ledger;
mod points;
mod problems;
mod prune;
mod reason;
mod receipts;
mod replay;
mod revoking;
mod source_tar;
mod store_check;
mod trusted;

pub use auditor::Auditor;
pub use backup::{BackedUp, back_up};
pub(super) use changes::list_changes;
pub use changes::{ChangeQuery, Changes, ListedChange};
pub use export::Exported;
pub use ledger::{LedgerAudit, LedgerQuery, verify_ledger};
pub use points::Point;
pub use problems::Problems;
pub(super) use prune::prune_if_due;
pub use prune::{Amount, PruneQuery, Pruned, prune};
pub(super) use reason::checked_reason;
pub use receipts::{SourceChoice, VerifyQuery, verify_receipt};
pub use replay::{Replay, ReplayQuery, replay};
pub use revoking::{RevokeOrder, Revoked, revoke_key};
pub use store_check::{StoreAudit, check_store};

pub use crate::receipt::ledger::{AdminSubject, Checkpoint, WitnessRule};
pub use crate::receipt::{Bundle, Status, Verification};
