//! `proctor doctor`.

use std::path::PathBuf;

use super::console::{Console, Page, Tone};
use crate::model::plain::plain_line;
use crate::model::{BackendKind, Result};
use crate::service::{Diagnosis, Service, doctor};

#[derive(clap::Args)]
pub struct Doctor {
    /// Try only this backend. A cluster is tried only when it is named
    #[arg(long, value_name = "native|docker|kubernetes")]
    backend: Option<BackendKind>,
    /// The policy whose [kubernetes] section to try
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<PathBuf>,
    /// The image to try the engine or the cluster with
    #[arg(long, value_name = "REF")]
    image: Option<String>,
}

impl Doctor {
    pub fn run(self, service: &Service, console: Console) -> Result<u8> {
        let found = doctor(
            service,
            self.backend,
            self.image.as_deref(),
            self.policy.as_deref(),
        )?;
        console.print(&found, diagnosis);
        Ok(found.exit_status())
    }
}

fn diagnosis(diagnosis: &Diagnosis, page: &mut Page) {
    page.field("store", plain_line(&diagnosis.store));
    for health in &diagnosis.backends {
        let state = match &health.enforced {
            None => page.paint("cannot run checks", Tone::Bad),
            Some(enforced) => {
                let limits = [
                    ("memory", enforced.memory.is_some()),
                    ("processes", enforced.processes.is_some()),
                    ("CPU", enforced.cpus.is_some()),
                ];
                let limits: String = limits
                    .iter()
                    .filter(|limit| limit.1)
                    .map(|limit| format!(", {}", limit.0))
                    .collect();
                let network = if enforced.no_network {
                    ""
                } else {
                    " but not their network"
                };
                let works = page.paint("works", Tone::Good);
                format!("{works}; it isolates checks{network}, and limits time, output{limits}")
            }
        };
        page.field(health.backend.name(), state);
        for problem in &health.problems {
            page.line(format!("  {}", plain_line(&problem.message)));
            page.line(format!("  Remedy: {}", plain_line(&problem.remedy)));
        }
    }
}
