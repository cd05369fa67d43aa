//! A change's tests against its base's, one by one: which are lost, and which no longer notice what they did.

mod challenges;
mod following;
mod inputs;
mod inventory;
mod literals;
mod losses;
mod notices;
mod planting;
mod strictness;
mod suite;
mod swaps;
mod targets;
mod versions;

pub use challenges::line_challenges;
pub use inputs::LostInput;
pub use inventory::Inventory;
pub use notices::Notices;
pub use planting::{changed_names, failures_in, wrong_expectations, wrong_values_in};
pub use suite::{Suite, TestId, excerpt};
pub use targets::{MutantPlan, Subject, Target};
pub use versions::{Doubt, Versions};
