//! The keys of a policy. `policies/default.toml` explains each, and a test keeps the two equal.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::model::{BackendKind, Cluster, Cpus, Size, Span, WorkspaceMode};
use crate::{credentials, snapshot};

const DAY: u64 = 86_400_000;

/// Declares a section whose keys each have a default.
macro_rules! section {
    ($name:ident { $($key:ident: $type:ty = $default:expr),+ $(,)? }) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, default)]
        pub struct $name {
            $(pub $key: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    };
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub admission: Admission,
    pub limits: Limits,
    pub snapshot: snapshot::Limits,
    pub workspace: Workspace,
    pub variables: Variables,
    pub credentials: credentials::Rules,
    pub setup: Setup,
    pub judging: Judging,
    pub gate: Gate,
    pub retention: Retention,
    pub hosting: Hosting,
    pub kubernetes: Cluster,
}

impl Settings {
    /// Stands in for settings that cannot be read.
    pub(super) fn wary() -> Self {
        Self {
            admission: Admission { self_approval: false, ..Admission::default() },
            judging: Judging { blind_review: true, ..Judging::default() },
            ..Self::default()
        }
    }
}

section!(Admission {
    approval: Approval = Approval::Never,
    self_approval: bool = true,
    backends: Vec<BackendKind> = vec![BackendKind::Native, BackendKind::Docker, BackendKind::Kubernetes],
    workspaces: Vec<WorkspaceMode> = vec![WorkspaceMode::ReadOnly, WorkspaceMode::Overlay],
    require_image: bool = false,
    images: Vec<String> = vec!["**".to_owned()],
    pull: bool = true,
    runtime: Option<String> = None,
});

section!(Limits {
    checks: usize = 32,
    command: Size = Size(8 << 10),
    timeout: Span = Span(600_000),
    max_timeout: Span = Span(6 * 3_600_000),
    output: Size = Size(8 << 20),
    writes: usize = 1000,
    report: Size = Size(64 << 20),
    artifacts: Size = Size(256 << 20),
    config: Size = Size(1 << 20),
    processes: Option<NonZeroU32> = NonZeroU32::new(4096),
    memory: Option<Size> = None,
    cpus: Option<Cpus> = None,
    enforce: bool = false,
});

section!(Workspace {
    exempt: Vec<String> = Vec::new(),
});

section!(Variables {
    pass: Vec<String> = ["LANG", "LC_*", "TZ"].map(str::to_owned).into(),
});

section!(Setup {
    network: SetupNetwork = SetupNetwork::Approval,
    timeout: Span = Span(1_800_000),
    warm_caches: bool = true,
    credentials: Vec<String> = Vec::new(),
});

section!(Judging {
    protected: Protection = Protection::Warn,
    test_paths: Vec<String> = Vec::new(),
    protected_paths: Vec<String> = Vec::new(),
    attempts: u32 = 3,
    approve_criteria: bool = false,
    blind_review: bool = false,
    challenge_files: usize = 20,
    challenge_time: Span = Span(600_000),
});

section!(Gate {
    trusted_ref: Option<String> = None,
    allow_base: bool = true,
    allow_installed: bool = true,
    review: bool = false,
    sign_off: bool = false,
    challenge: bool = false,
});

section!(Hosting {
    queued: usize = 1000,
    running: Option<NonZeroU32> = None,
    calls_per_second: u32 = 500,
    upload: Size = Size(2 << 30),
});

section!(Retention {
    unexecuted: Span = Span(7 * DAY),
    output: Span = Span(7 * DAY),
    snapshots: Span = Span(7 * DAY),
    gate_evidence: Span = Span(365 * DAY),
    size: Option<Size> = None,
    automatic: bool = true,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    Never,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SetupNetwork {
    Deny,
    Approval,
    Allow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protection {
    Warn,
    Lower,
    Block,
}
