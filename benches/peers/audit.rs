//! The cost of a long history.

pub const CASES: &[crate::Case] = &[];
