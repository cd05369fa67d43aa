//! Auditing a range of commits, and holding its evidence.

mod export;
mod gather;
mod holds;
mod source;
mod verify;
mod watching;

pub use export::{SUMMARY, export, export_archive};
pub use holds::{HoldOrder, Holds, lift_hold, list_holds, place_hold};
pub use source::{RangeQuery, RangeQuestion, RangeSource};
pub use verify::verify_export;

pub use crate::audit::git::Range;
pub use crate::audit::{OutFolder, Summary, Verified};
