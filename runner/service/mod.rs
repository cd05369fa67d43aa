//! The use cases. This is the only layer that joins the others; front ends add no rules to it.
//!
//! Each step has a small type that borrows only what it uses. [`Service`] makes them, and a use case, such as
//! [`run::run`], puts them in order.

mod admitting;
pub mod agents;
mod api;
pub mod audit;
mod background;
mod capturing;
mod carrying;
mod challenge;
mod context;
mod create;
mod deferred;
mod doctor;
mod executing;
mod explain;
pub mod hosted;
mod images;
mod init;
mod judge;
pub mod judging;
mod keys;
mod local;
mod patient_signer;
mod policies;
pub mod ranges;
mod reading;
mod refusals;
pub mod remedies;
mod requests;
mod run;
pub mod sending;
mod shell;
mod steps;
mod team_policy;
#[cfg(test)]
mod tests;
mod warm_base;

pub use admitting::Repeat;
pub use api::Api;
pub use capturing::{Change, Source};
pub use challenge::Challenged;
pub use context::{Actor, Context, redact};
pub use create::Creation;
pub use deferred::Offer;
pub use doctor::{Diagnosis, doctor};
pub use executing::{Event, Observer, Unobserved};
pub use explain::{Explanation, explain};
pub use images::{ImageList, ImageSource, import_image, list_images, remove_image};
pub use init::init;
pub use judge::{JudgeQuery, Judged, judge_change, judge_detached};
pub use keys::{KeyReport, Rotated};
pub use reading::{
    CheckReport, Diff, Fetched, FileText, ListQuery, Listed, Listing, LogPage, LogQuery,
    OutputState, Report, log_pattern,
};
pub use shell::shell;
pub use steps::Service;
pub use team_policy::TeamPolicy;

pub use crate::policy::{RunSpec, parse_json};
pub use crate::sandbox::Terminal;
pub use crate::store::{Filter, unless_locked_out};
