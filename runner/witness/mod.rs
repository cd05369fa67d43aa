//! Both sides of c2sp.org/tlog-witness: asking witnesses to cosign a checkpoint, and being one.

mod client;
mod follower;
mod list;
mod protocol;
mod state;

pub use client::{Failure, IfAway, Log};
pub use follower::{Follower, Ledgers, Rejection};
pub use list::{WITNESSES_FILE, Witness};
pub use state::{Report, State};
