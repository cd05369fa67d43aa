//! From what was asked to a stored request that is fixed for good, or to a refusal.

mod admitter;
mod checks;
mod probe;
mod readiness;
mod submit;

pub(super) use admitter::{Admitter, Subject, words_of};
pub(super) use checks::refuse_uncaptured_project;
pub use submit::Repeat;
pub(super) use submit::{Submitted, Submitter};
