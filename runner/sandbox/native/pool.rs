//! The pool that sandboxes get their helpers from.
//!
//! One copy of the binary forks them all, so that it is not loaded again for each check. That copy has no variables and
//! never sees a spec, so a helper inherits nothing of another check. Each helper serves one check.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::process::Helper;
use super::protocol::{HostUser, send_file};
use super::supervisor;
use crate::machine::locked;
use crate::model::Result;

/// A waiting helper has a copy of the host's mounts, which goes out of date.
const MAX_IDLE_TIME: Duration = Duration::from_secs(5);

/// Dropping it ends the processes that no check has taken.
#[derive(Default)]
pub struct HelperPool {
    /// It makes its namespaces while the runner is still admitting the request.
    waiting: Mutex<Option<(Helper, Instant)>>,
    forker: Mutex<Option<Forker>>,
}

impl HelperPool {
    /// Has a helper wait for the next check. One that cannot be started is left for that check to report.
    pub fn warm_up(&self) {
        if let Ok(helper) = HostUser::choose().and_then(|user| self.fork(user)) {
            *locked(&self.waiting) = Some((helper, Instant::now()));
        }
    }

    /// A helper with no terminal.
    pub(super) fn take(&self, user: HostUser) -> Result<Helper> {
        let waiting = locked(&self.waiting).take();
        match waiting {
            Some((helper, since)) if since.elapsed() < MAX_IDLE_TIME && helper.is_waiting() => {
                Ok(helper)
            }
            _ => self.fork(user),
        }
    }

    fn fork(&self, user: HostUser) -> Result<Helper> {
        Helper::start(user, None, |streams| {
            let mut forker = locked(&self.forker);
            // It is started on first use, and again if it has been killed.
            if forker
                .as_ref()
                .is_none_or(|forker| forker.fork(&streams).is_err())
            {
                forker.insert(Forker::start()?).fork(&streams)?;
            }
            Ok(None)
        })
    }
}

struct Forker {
    process: Child,
    socket: UnixStream,
}

impl Forker {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = supervisor::command(&[supervisor::FORK_HELPERS]);
        let process = command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, socket })
    }

    fn fork(&self, streams: &[OwnedFd; 3]) -> io::Result<()> {
        streams
            .iter()
            .try_for_each(|stream| send_file(&self.socket, Some(stream.as_fd())))
    }
}

impl Drop for Forker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
