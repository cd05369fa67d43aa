//! Making the gate a forge's required check.
//!
//! A webhook, a verdict, a sign-off and the clock all do the same: they ask for a pull request to be brought up to date.
//! That works from the forge and the store as they are, so a lost or repeated call changes nothing. Each repository
//! has one such chore running at a time, so an older answer is never posted after a newer one.

mod answer;
mod asking;
mod backlog;
mod chores;
mod desk;
mod link;
mod members;
mod publishing;
mod recording;
mod registry;
mod tracker;
mod tracking;

pub(super) use chores::work;
pub(super) use desk::Desk;
pub use desk::ForgeSettings;
pub use members::Pulls;
pub use registry::{
    NewRepository, Registered, Registrar, Registry, RepositoryList, receive_webhook,
};
