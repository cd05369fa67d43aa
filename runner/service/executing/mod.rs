//! Running a submitted request's checks, and the setup steps that they need.

mod attempt;
mod base_run;
mod batch;
mod collector;
mod derive;
mod execution;
mod invoker;
mod keeper;
mod observer;
mod scheduler;
mod setup;
mod setup_failure;
mod setup_files;
mod setup_network;
mod setup_survey;
mod sight;
mod warm;
mod warm_layer;

pub(super) use attempt::{Attempt, run_derived};
pub(super) use base_run::{base_log, held_out_log, inventory_key};
pub(super) use batch::Batch;
pub(super) use derive::derive;
pub(super) use execution::Execution;
pub(super) use invoker::{Invocation, Invoker, discard};
pub use observer::{Event, Observer, Unobserved};
pub(super) use scheduler::execute;
pub(super) use setup::{SETUP_LOG, pending_steps, prepare_layers};
pub(super) use setup_files::inputs_of;
pub(super) use warm::{WarmBase, WarmBases};
