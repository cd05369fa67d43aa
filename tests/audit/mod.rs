//! Receipts, the ledger and the store, as auditors and operators use them.

mod receipts;

use crate::Suite;
use crate::support::Target;

pub const SUITES: &[Suite] = &[(Target::ANY, receipts::TESTS)];
