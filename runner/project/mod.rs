//! A snapshot read as a project, with what `ecosystem` knows: its test command, its caches and its setup steps.

mod detect;
mod init;
mod provision;
mod sources;

pub use init::starter_file;
pub use provision::Demands;
pub use sources::Sources;
