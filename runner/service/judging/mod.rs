//! Judging a change: its base, its criteria, its reviews, and the gate.

mod account;
mod base;
mod blind_review;
mod challenge;
mod fails_first;
mod gate;
mod remarks;
mod reports;
mod task;

pub use account::Account;
pub(super) use base::BaseSource;
pub use blind_review::asks_for_expectation;
pub use challenge::Challenged;
pub(super) use fails_first::{TestedBase, base_log};

pub use gate::{Gate, GateQuery};
pub(super) use reports::Collector;
pub use task::Budget;

pub use crate::evidence::{CriterionStatus, FindingStatus};
pub use crate::policy::{CriterionDraft, read_criteria, read_review, read_spec};
