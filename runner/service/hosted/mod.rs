//! Hosting teams. Each has a store of its own beneath the server's, so nothing can cross between them.

mod caller;
mod events;
mod gate;
mod host;
mod queue;
mod restore;
mod server_store;
mod tokens;
mod uploads;
mod work;

pub use caller::{Caller, RunOrder, Submission};
pub use events::Event;
pub use host::{Host, HostSettings, News};
pub use restore::{Gap, Reconciled};
pub use server_store::ServerStore;
pub use tokens::TokenList;
pub use uploads::MAX_IDS;
