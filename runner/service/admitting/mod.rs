//! From what was asked to a stored request that is fixed for good, or to a refusal.

mod admitter;
mod checks;
mod probe;
mod submit;

pub(super) use admitter::{Admitter, Subject, words_of};
pub use submit::Repeat;
pub(super) use submit::{Submitted, Submitter};
