//! Reading a range of commits, and working out the facts about their files.

mod bases;
mod enclosure;
mod line;
mod merges;
mod objects;
mod range;
mod snapshots;
mod trees;

pub use bases::Bases;
pub use enclosure::enclose;
pub use line::{check_facts, fork_of, read_line};
pub use merges::{Candidate, find_merges};
pub use objects::Objects;
pub use range::{Bounds, Range};
pub use snapshots::Snapshots;
