//! The real backends.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::{Backend, Backends, Docker, docker, kubernetes, native};
use crate::machine::locked;
use crate::model::{BackendKind, Result};

pub struct SystemBackends {
    /// The runner's own, which say where its engine and its toolchains are.
    variables: BTreeMap<String, OsString>,
    interrupted: Arc<AtomicBool>,
    helpers: Arc<native::HelperPool>,
    /// An engine takes a while to describe itself.
    early_engine: Mutex<Option<Docker>>,
}

impl SystemBackends {
    pub fn new(variables: BTreeMap<String, OsString>, interrupted: Arc<AtomicBool>) -> Self {
        Self {
            variables,
            interrupted,
            helpers: Arc::default(),
            early_engine: Mutex::default(),
        }
    }
}

impl Backends for SystemBackends {
    fn open(&self, kind: BackendKind, home: &Path) -> Result<Box<dyn Backend>> {
        let variables = &self.variables;
        Ok(match kind {
            BackendKind::Native => {
                Box::new(native::Native::new(home, variables, self.helpers.clone()))
            }
            BackendKind::Docker => {
                let early = locked(&self.early_engine).take();
                let engine = early.map_or_else(|| Docker::connect(variables), Ok)?;
                Box::new(engine.with_store(home))
            }
            BackendKind::Kubernetes => Box::new(kubernetes::Kubernetes::connect(
                home,
                variables,
                self.interrupted.clone(),
            )?),
        })
    }

    fn warm_up(&self, kind: BackendKind) {
        match kind {
            BackendKind::Native => self.helpers.warm_up(),
            BackendKind::Docker => {
                *locked(&self.early_engine) = Docker::connect(&self.variables).ok();
            }
            BackendKind::Kubernetes => {}
        }
    }

    fn sweep(&self, scratch: &Path, abandoned: bool) -> bool {
        native::sweep(scratch)
            && docker::sweep(scratch, abandoned)
            && kubernetes::sweep(scratch, abandoned)
    }
}
