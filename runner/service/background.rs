//! Running a request in a process of its own, so that it outlives whoever asked.

use std::os::unix::process::CommandExt as _;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context as _;

use super::deferred::check_can_run_alone;
use super::{Report, Service};
use crate::model::{Applicability, IdPrefix, Outcome, Result};

impl Service {
    pub(super) fn start_in_background(&self, id: &IdPrefix, only: Option<usize>) -> Result<()> {
        let record = self.find(id)?;
        only.map_or(Ok(()), |number| check_can_run_alone(&record, number))?;
        let is_waiting = record
            .checks()
            .any(|(number, _, result)| result.outcome == Outcome::NotRun && only.is_none_or(|only| only == number));
        if !is_waiting {
            return Ok(());
        }
        let mut command = Command::new("/proc/self/exe");
        command.arg0("proctor").args(["request", "run", "--quiet", &record.request.id.to_string()]);
        command.args(only.into_iter().flat_map(|number| ["--check".to_owned(), number.to_string()]));
        command.current_dir("/").env("PROCTOR_HOME", &self.surroundings.home).env_remove("PROCTOR_SERVER");
        // Clients end a tool server by signalling its whole process group.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let mut child = command.spawn().context("starting a runner")?;
        std::thread::spawn(move || child.wait());
        Ok(())
    }

    /// The result once it is at rest, or as it stands when the patience runs out.
    pub(super) fn poll(&self, id: &IdPrefix, only: Option<usize>, patience: Duration) -> Result<Report> {
        let started = Instant::now();
        loop {
            self.settle_lost_checks()?;
            if self.report(&self.find(id)?, Applicability::NotChecked)?.is_at_rest(only)
                || started.elapsed() >= patience
                || self.is_interrupted()
            {
                return self.show(id);
            }
            std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)));
        }
    }
}
