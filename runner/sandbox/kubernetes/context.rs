//! Where pods are made, and how long they are waited for.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::api::ApiServer;
use crate::model::cluster::Placement;
use crate::model::{BlockerCode, Error, Result};

/// A short wait for a node must not become a short wait for its image.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct ClusterContext<'a> {
    pub server: &'a ApiServer,
    pub placement: &'a Placement,
    /// The store's folder.
    pub home: &'a Path,
    /// The folder in which pods are noted.
    pub notes: &'a Path,
    pub cancelled: &'a AtomicBool,
}

impl ClusterContext<'_> {
    pub fn pause(&self, pause: Duration) -> Result<()> {
        std::thread::sleep(pause);
        if self.cancelled.load(Ordering::Relaxed) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    pub fn schedule_timeout(&self) -> Duration {
        Duration::from_millis(self.placement.settings.schedule_timeout.0)
    }

    /// How long a node may take to start a pod that it has been given.
    pub fn start_timeout(&self) -> Duration {
        self.schedule_timeout().max(MIN_START_TIMEOUT)
    }

    pub fn no_room(&self, reason: &str) -> Error {
        Error::refused(
            BlockerCode::SandboxUnavailable,
            format!(
                "The cluster found no room for the pod in {}. {reason}.",
                self.placement.settings.schedule_timeout
            ),
            "Free or add capacity, check the requests, selector and tolerations under [kubernetes] in the policy, or raise its `schedule_timeout`.",
        )
    }
}
