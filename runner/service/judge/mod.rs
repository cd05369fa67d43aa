//! `proctor judge`: running a change against its base, to measure what it did to its own evidence.

mod check;
mod clearing;
mod command;
mod held_out;
mod library;
mod lines;
mod moved;
mod part;
mod planting;
mod request;
mod runs;
mod sides;
mod support;
mod trials;
mod weakening;

pub use command::{JudgeQuery, Judged, judge_change, judge_detached};
pub(super) use held_out::held_out_versions;
pub(super) use request::{judge_request, parse_ahead};
