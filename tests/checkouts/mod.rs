//! Real checkouts: whatever git calls clean is its commit.

use crate::Suite;

pub const SUITES: &[Suite] = &[];
