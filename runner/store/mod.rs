//! proctor's state: a SQLite database, with objects, logs and scratch space as files beside it.
//! Many processes use one store at once.

mod access;
mod administration;
mod auditing;
mod backup;
mod database;
mod judging;
mod lazy;
mod ledger;
mod logs;
mod manifest;
mod pulls;
mod queue;
mod renaming;
mod requests;
mod retention;
mod revocations;
mod runners;
mod schema;
mod search;
mod setups;
mod snapshots;
mod tokens;

pub use access::unless_locked_out;
pub use auditing::{Hold, RequestTies};
pub use backup::copy_all_into;
pub use database::change_stamp;
use database::{DATABASE, POSITION, from_json, json, only_match, parsed, to_json};
pub use database::{Store, Transaction, private_file};
pub use lazy::LazyStore;
pub use ledger::LedgerRow;
pub use logs::LogWriter;
pub use manifest::Manifest;
pub use pulls::PostedStatus;
pub use queue::{EventKind, Queued};
pub use retention::{StoredFile, admitted_life, after, files_in};
pub use search::Filter;
pub use setups::PRUNE_MARKER;
pub use tokens::{Origin, TeamStore, Token};
