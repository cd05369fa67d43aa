//! Test runners: their counts, their ends, and what they show about a change.

use crate::Suite;

pub const SUITES: &[Suite] = &[];
