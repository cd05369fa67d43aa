//! Judging a change: its base, its criteria, its reviews, and the gate.

mod account;
mod base;
mod base_run;
mod blind_review;
mod challenge;
mod collector;
mod gate;
mod gate_query;
mod history;
mod remarks;
mod task;

pub use account::Account;
pub(super) use base::BaseSource;
pub(super) use base_run::{TestedBase, base_log};
pub use blind_review::asks_for_expectation;
pub use challenge::Challenged;
pub(super) use collector::Collector;
pub(super) use gate::GatedChange;
pub use gate_query::{EnclosedQuestion, Gate, GateQuery, GateQuestion, GateTerms};
pub(super) use history::objections_to;
pub use task::Budget;
pub(super) use task::repository_at;

pub use crate::evidence::{CriterionStatus, FindingStatus, GateReason, Objection};
pub use crate::policy::{CriterionDraft, read_criteria, read_review, read_spec};
