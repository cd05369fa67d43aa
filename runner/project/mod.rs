//! A snapshot read as a project, with what `ecosystem` knows: its test command, its caches and its setup steps.

mod builds;
mod detect;
mod init;
mod needs;
mod offers;
mod provision;
mod registries;
mod sources;

pub use builds::WarmBuild;
pub use init::starter_file;
pub use needs::{Need, Use};
pub use provision::{Demands, Provision};
pub use registries::{MachineSettings, ecosystems_of};
pub use sources::Sources;
