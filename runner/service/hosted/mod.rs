//! Hosting teams. Each has a store of its own beneath the server's, so nothing can cross between them.

mod access;
mod caller;
mod events;
mod federation;
mod gate;
mod host;
mod measures;
pub mod pulls;
mod queue;
mod ranges;
mod recording;
mod renaming;
mod restore;
mod server_store;
mod signing;
mod team_tokens;
mod tokens;
mod uploads;
mod witnessing;
mod work;

pub use access::Access;
pub use caller::{Caller, RunOrder, Submission};
pub use events::Event;
pub use federation::{CALLBACK_PATH, SESSION_LIFE};
pub use host::{Host, HostSettings, News};
pub use measures::Measures;
pub use renaming::{Renamed, rename_ledger};
pub use restore::{Gap, Reconciled};
pub use server_store::ServerStore;
pub use tokens::{NewToken, Operator, SECRET_PREFIX, TokenKeeper, TokenList, TokenOrder};
pub use uploads::MAX_IDS;

pub use crate::oidc::Attempt;
pub use crate::store::Token;
