//! Crashes, exhausted resources and limits.

pub const SUITES: &[crate::Suite] = &[];
