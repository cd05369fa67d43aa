//! Judging a change: its base, its criteria, its reviews, and the gate.

mod answers;
mod authors;
mod blind_review;
mod carried;
mod change;
mod gate;
mod gate_query;
mod history;
mod remarks;
mod task;

pub(super) use answers::Answers;
pub(super) use authors::refuse_author;
pub use blind_review::asks_for_expectation;
pub(super) use blind_review::{is_held_to_the_base, refuse_unless_expected};
pub(super) use change::{
    compare_stored, describe_change, is_carried, missing_from_base, project_in, protected_paths,
};
pub(super) use gate::{GatedChange, Gatekeeper};
pub use gate_query::{EnclosedQuestion, Gate, GateQuery, GateQuestion, GateTerms};
pub(super) use history::{history_around, history_of, objections_to};
pub(super) use remarks::Remarks;
pub use task::Budget;
pub(super) use task::{assign_task, charge, extend_task, repository_at};

pub use crate::evidence::{CriterionStatus, FindingStatus, GateCode, GateReason, Objection};
pub use crate::policy::{CriterionDraft, read_criteria, read_review, read_spec};
