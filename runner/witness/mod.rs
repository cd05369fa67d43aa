//! Both sides of c2sp.org/tlog-witness: asking witnesses to cosign a checkpoint, and being one.

mod client;
mod list;
mod protocol;

pub use client::{Failure, Log};
pub use list::{WITNESSES_FILE, Witness};
