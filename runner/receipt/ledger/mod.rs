//! The ledger's formats: its entries, their RFC 6962 tree, and C2SP checkpoints of that tree with their cosignatures.

mod checkpoint;
mod cosignature;
mod entry;
pub mod merkle;
mod proof;
mod witness_rule;

pub use checkpoint::Checkpoint;
pub use cosignature::{Cosignature, Cosigner, WitnessKey, body_of};
pub use entry::{AdminChange, AdminSubject, Entry, Start};
pub use proof::{Consistency, Included, Proofs};
pub use witness_rule::WitnessRule;
