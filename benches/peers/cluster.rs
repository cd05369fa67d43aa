//! Checks on Kubernetes.

pub const CASES: &[crate::Case] = &[];
