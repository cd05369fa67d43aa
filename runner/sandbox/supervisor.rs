//! The shell script that watches over a check in a container, on an engine or a cluster.

mod gauge;
mod link;
pub mod watchdog;

pub use gauge::own_memory;

use super::launcher::{self, Messages};
use super::{Plan, guest};
use crate::image::SHELL_STARTUP_VARIABLES;
use crate::model::{Blocker, BlockerCode};

pub const CPU_PERIOD_US: i64 = 100_000;
const SCRIPT: &str = include_str!("supervisor.sh");
const WATCHDOG: &str = include_str!("supervisor/watchdog.sh");
/// PID 1 and the watchdog.
const OWN_PROCESSES: i64 = 2;

/// The launcher, the supervisor and then `main`.
pub fn script(main: &str) -> String {
    let blanked = SHELL_STARTUP_VARIABLES.join(" ");
    let constants = format!(
        "_proctor_path={} _proctor_blanked='{blanked}'\n",
        guest::PATH
    );
    launcher::script(&[&constants, SCRIPT, WATCHDOG, main].concat())
}

/// Blocks, with the reason, if a supervisor that has ended is known not to have started the check. `has_failed`
/// says that it exited with a status of its own, and not by a signal.
pub fn check_start(
    messages: &Messages,
    has_failed: bool,
    plan: &Plan,
    limit_remedy: &str,
) -> Result<(), Blocker> {
    let refusal = messages.said("refused").next();
    if messages.started || refusal.is_none() && !has_failed {
        return Ok(());
    }
    plan.environment
        .limits
        .check_demands(&messages.unenforced(), limit_remedy)?;
    if refusal == Some("no_relay") {
        return Err(Blocker::new(
            BlockerCode::ImageUnavailable,
            "The image has none of perl, python3 and node, one of which must carry a setup step's connections.",
            "Add one to the image; Debian's and Ubuntu's have perl. Or install the dependencies in the image.",
        ));
    }
    if refusal != Some("covered") {
        return Err(messages.blocker(plan.check));
    }
    Err(Blocker::new(
        BlockerCode::ImageUnavailable,
        "Something is mounted over the workspace or inside it, so the check would not see the captured files.",
        "Use an image in which none of /tmp, /var/tmp, /home, /etc and /.proctor is a link that leads to /workspace.",
    ))
}

/// A plan's limits, as cgroups count them.
pub struct Quotas {
    pub memory: Option<i64>,
    pub processes: Option<i64>,
    pub cpu: Option<i64>,
}

impl Quotas {
    pub fn of(plan: &Plan) -> Self {
        let limits = &plan.environment.limits;
        Self {
            memory: limits.memory.map(|size| size.0.cast_signed()),
            processes: limits
                .processes
                .map(|count| i64::from(count) + OWN_PROCESSES),
            cpu: limits
                .cpus
                .map(|cpus| cpus.0.cast_signed() * CPU_PERIOD_US / 1000),
        }
    }

    /// The arguments of `_proctor_confirm`.
    pub fn arguments(&self, plan: &Plan) -> [String; 5] {
        let environment = plan.environment;
        let traits = [
            plan.proxy().map(|_| "relayed"),
            environment.runtime.as_ref().map(|_| "own-kernel"),
            // The watchdog needs the input to itself.
            plan.terminal().is_none().then_some("watched"),
        ];
        let traits: Vec<_> = traits
            .into_iter()
            .flatten()
            .chain([environment.workspace.name()])
            .collect();
        let demanded: Vec<_> = environment
            .limits
            .demanded
            .iter()
            .map(|limit| limit.name())
            .collect();
        let text = |limit: Option<i64>| limit.map(|limit| limit.to_string()).unwrap_or_default();
        [
            traits.join(" "),
            text(self.memory),
            text(self.processes),
            text(self.cpu),
            demanded.join(" "),
        ]
    }
}

/// `ended STATUS WRITES OOM_KILLS [PEAK]`.
pub struct Closing {
    pub status: i64,
    pub wrote_nothing: bool,
    pub out_of_memory: bool,
    pub peak_memory: Option<u64>,
}

impl Closing {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        Some(Self {
            status: words.next()?.parse().ok()?,
            wrote_nothing: words.next()? == "none",
            out_of_memory: words.next()? != "0",
            peak_memory: words.next().and_then(|peak| peak.parse().ok()),
        })
    }
}
