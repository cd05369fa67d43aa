//! The audit of a range of commits: was each one gated before it was merged?
//!
//! `git` reads the history and states `Facts` about its files. `rule` weighs those against the signed `Evidence`, and
//! reads nothing else, so whoever has an export can work its table out again.

mod attestation;
mod commit;
mod csv;
mod evidence;
mod export;
mod facts;
mod folder;
pub mod git;
mod landing;
mod order;
mod report;
mod rule;
mod table;
mod verify;

pub use evidence::Signed;
pub use export::Export;
pub use facts::{Line, Watch};
pub use folder::{Heading, OutFolder};
pub use table::Summary;
pub use verify::{Verified, verify};
