//! The use cases. This is the only layer that joins the others; front ends add no rules to it.

mod admit;
mod api;
mod artifacts;
mod attempt;
pub mod audit;
mod background;
mod capture;
mod deferred;
mod diff;
mod doctor;
mod entering;
mod execute;
pub mod hosted;
mod images;
mod init;
pub mod judging;
mod logs;
mod probe;
mod read;
pub mod remedies;
mod report;
mod requests;
mod secrets;
pub mod sending;
mod setup;
mod setup_network;
mod shell;
mod trial;
mod update;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

pub use crate::sandbox::Terminal;
pub use api::Api;
pub use artifacts::Fetched;
pub use capture::Source;
pub use deferred::Offer;
pub use diff::{Diff, FileText};
pub use doctor::Diagnosis;
pub use entering::Repeat;
pub use execute::{Event, Observer};
pub use images::{ImageList, ImageSource};
pub use logs::{LogPage, LogQuery, pattern as log_pattern};
pub use report::{CheckReport, OutputState, Report};
pub use requests::Creation;
pub use secrets::Change;

use crate::credentials::{Rules, Secrets};
use crate::model::{BackendKind, Identity, Result, TeamName};
use crate::policy::Policy;
pub use crate::policy::{RunSpec, parse_json};
use crate::receipt::SigningKey;
use crate::sandbox::Backends as _;
use crate::store::{Runner, Store};
use crate::{machine, sandbox};

/// Walking a tree recurses once for each folder, and a waiting thread takes up other walks meanwhile.
const WORKER_STACK: usize = 64 << 20;

/// What the service knows of the process that it runs in.
#[derive(Clone)]
pub struct Surroundings {
    /// The store's folder.
    pub home: PathBuf,
    /// The folder of the signing keys. For a team, that is the server's own store.
    pub keys: PathBuf,
    /// Set when the store is a team's.
    pub team: Option<TeamName>,
    /// The folder that the user stands in.
    pub folder: PathBuf,
    pub variables: BTreeMap<String, OsString>,
    pub user: Identity,
    /// Set on Ctrl-C or SIGTERM.
    pub interrupted: Arc<AtomicBool>,
    /// Set when the user is a member of a team on a server.
    pub hosting: Option<Hosting>,
}

#[derive(Clone)]
pub struct Hosting {
    /// For requests that name no backend.
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
    pub is_reviewer: bool,
    /// The team's, as it read when the call or the job began.
    pub policy: Arc<Policy>,
}

pub struct Service {
    surroundings: Surroundings,
    /// Each is made on first use, so that a command which is refused or only verifies makes none.
    store: Arc<OnceLock<Store>>,
    runner: Arc<OnceLock<Runner>>,
    key: OnceLock<SigningKey>,
    backends: Arc<sandbox::SystemBackends>,
}

fn get_or_try<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

impl Service {
    pub fn new(surroundings: Surroundings) -> Self {
        // The panic hook has reported it by then, and with no handler a server would abort.
        let _ = rayon::ThreadPoolBuilder::new().stack_size(WORKER_STACK).panic_handler(drop).build_global();
        let backends =
            sandbox::SystemBackends::new(surroundings.variables.clone(), surroundings.interrupted.clone()).into();
        Self { surroundings, backends, store: Arc::default(), runner: Arc::default(), key: OnceLock::new() }
    }

    /// The same store, used for someone else.
    fn acting_for(&self, user: Identity, hosting: Hosting) -> Self {
        let surroundings = Surroundings { user, hosting: Some(hosting), ..self.surroundings.clone() };
        Self {
            surroundings,
            backends: self.backends.clone(),
            store: self.store.clone(),
            runner: self.runner.clone(),
            key: OnceLock::new(),
        }
    }

    /// The team, when the user is a member of one on a server.
    fn members_team(&self) -> Option<&TeamName> {
        self.surroundings.hosting.as_ref().and(self.surroundings.team.as_ref())
    }

    /// In a debug build, panics at a text that holds the value of `PROCTOR_TEST_PANIC`. No input is known to cause a
    /// panic, and tests need one.
    fn fail_point(&self, text: &[u8]) {
        if cfg!(debug_assertions)
            && let Some(word) = self.surroundings.variables.get("PROCTOR_TEST_PANIC").and_then(|word| word.to_str())
        {
            assert!(!String::from_utf8_lossy(text).contains(word), "a test asked for a panic");
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.surroundings.interrupted.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// The folder that the user stands in.
    pub fn folder(&self) -> &Path {
        &self.surroundings.folder
    }

    /// Opening the store also settles and clears up after runners that have died.
    fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = get_or_try(&self.store, || Store::open(&self.surroundings.home))?;
        self.settle_lost_checks()?;
        store.sweep_dead_runners(|scratch| discard(scratch, true));
        Ok(store)
    }

    fn runner(&self) -> Result<&Runner> {
        get_or_try(&self.runner, || self.store()?.register_runner())
    }

    fn backend(&self, kind: BackendKind) -> Result<Box<dyn sandbox::Backend>> {
        self.backends.open(kind, &self.store()?.home)
    }

    fn secrets(&self, rules: &Rules) -> Result<Secrets> {
        secrets_of(&self.surroundings.variables, rules)
    }
}

fn secrets_of(variables: &BTreeMap<String, OsString>, rules: &Rules) -> Result<Secrets> {
    Secrets::new(variables.iter().map(|(name, value)| (name.as_str(), value.as_encoded_bytes())), rules)
}

/// For a message that quotes what a user typed.
pub fn redact(text: &str, variables: &BTreeMap<String, OsString>) -> String {
    secrets_of(variables, &Rules::default()).map(|secrets| secrets.redact(text)).unwrap_or_default()
}

/// Removes a sandbox's scratch folder, after all that it lists. `abandoned` is for a dead runner's.
fn discard(scratch: &Path, abandoned: bool) {
    if sandbox::SystemBackends::new(BTreeMap::new(), Arc::default()).sweep(scratch, abandoned) {
        let _ = machine::remove_tree(scratch);
    }
}
