//! `proctor doctor`.

use std::path::PathBuf;

use super::agents::list_problems;
use super::console::{Console, Page, Tone};
use crate::model::plain::plain_line;
use crate::model::{BackendKind, Result};
use crate::service::agents::Client;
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
    /// Exit with 3 unless this client's set-up will hold its agent [default: report on those that are set up]
    #[arg(long, value_enum, value_name = "NAME", value_delimiter = ',')]
    agent: Vec<Client>,
}

impl Doctor {
    pub fn run(self, service: &Service, console: Console) -> Result<u8> {
        let found = doctor(
            service,
            self.backend,
            self.image.as_deref(),
            self.policy.as_deref(),
            &self.agent,
        )?;
        console.print(&found, diagnosis);
        Ok(found.exit_status())
    }
}

fn diagnosis(diagnosis: &Diagnosis, page: &mut Page) {
    page.field("store", plain_line(&diagnosis.store));
    page.plain_fields("server", &diagnosis.server);
    let signer = &diagnosis.signer;
    let state = match signer.algorithm.zip(signer.id) {
        Some((algorithm, id)) => format!(
            "{}; the {algorithm} key {id:.12}",
            page.paint("works", Tone::Good)
        ),
        None => page.paint("cannot sign", Tone::Bad),
    };
    page.field(
        "signer",
        format!("{state}, at {}", plain_line(&signer.place)),
    );
    list_problems(&signer.problems, page);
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
    for health in &diagnosis.agents {
        let state = match health.problems.as_slice() {
            [] => page.paint("is set up", Tone::Good),
            _ => page.paint("is not fully set up", Tone::Bad),
        };
        page.field("agent", format!("{} {state}", health.agent.name()));
        list_problems(&health.problems, page);
    }
    if !diagnosis.warnings.is_empty() {
        page.line(page.paint("warning", Tone::Warning));
        list_problems(&diagnosis.warnings, page);
    }
}
