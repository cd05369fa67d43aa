//! Capturing a source, and comparing a capture with the tree that it came from.

mod capturer;
mod measure;
mod source;
mod staged;

pub(super) use capturer::Capturer;
pub(super) use measure::{applicability, applicability_of_capture, measure, nearest_capture};
pub use source::{Change, Source};
pub(super) use staged::{BaseSource, Staged};
