//! Whom a client speaks for.

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::IdPrefix;
use crate::service::Api;

pub enum Mode {
    /// The operator's choice of policy, which no tool can change.
    Requester {
        policy: Option<PathBuf>,
    },
    Specialist(IdPrefix),
    Reviewer(IdPrefix),
}

pub(super) struct Session {
    pub api: Arc<dyn Api>,
    pub mode: Mode,
}
