//! Showing stored requests. Nothing here changes one.

mod account;
mod artifacts;
mod diff;
mod inspector;
mod logs;
mod report;
mod search;

pub use artifacts::Fetched;
pub use diff::{Diff, FileText};
pub use inspector::Inspector;
pub use logs::{LogPage, LogQuery, pattern as log_pattern};
pub use report::{CheckReport, OutputState, Report};
pub use search::{ListQuery, Listed, Listing};
