//! The real backends.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Backend, Backends, docker, kubernetes, native};
use crate::model::{BackendKind, Result};

pub struct SystemBackends {
    /// The runner's own, which say where its engine and its toolchains are.
    variables: BTreeMap<String, OsString>,
    interrupted: Arc<AtomicBool>,
    helpers: Arc<native::HelperPool>,
}

impl SystemBackends {
    pub fn new(variables: BTreeMap<String, OsString>, interrupted: Arc<AtomicBool>) -> Self {
        Self {
            variables,
            interrupted,
            helpers: Arc::default(),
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
            BackendKind::Docker => Box::new(docker::Docker::connect(variables)?.with_store(home)),
            BackendKind::Kubernetes => Box::new(kubernetes::Kubernetes::connect(
                home,
                variables,
                self.interrupted.clone(),
            )?),
        })
    }

    fn warm_up(&self, kind: BackendKind) {
        if kind == BackendKind::Native {
            self.helpers.warm_up();
        }
    }

    fn sweep(&self, scratch: &Path, abandoned: bool) -> bool {
        native::sweep(scratch)
            && docker::sweep(scratch, abandoned)
            && kubernetes::sweep(scratch, abandoned)
    }
}
