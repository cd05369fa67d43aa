//! What a process has for one store, and the steps that borrow from it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;

use super::admitting::{Admitter, Repeat, Submitter};
use super::capturing::Capturer;
use super::context::{Actor, Context, Terms};
use super::executing::{Execution, Invoker, Observer, discard};
use super::judging::{Gatekeeper, Remarks};
use super::keys::Keys;
use super::patient_signer::PatientSigner;
use super::policies::Policies;
use super::reading::Inspector;
use super::requests::Requests;
use super::team_policy::TeamPolicies;
use crate::model::{BackendKind, RepoPath, Result, TeamName};
use crate::policy::Policy;
use crate::receipt::{KeyService, Signer};
use crate::sandbox::{Backend, Backends, SystemBackends};
use crate::store::{LazyStore, Store};
use crate::syntax::ParsedFiles;

/// Walking a tree recurses once for each folder, and a waiting thread takes up other walks meanwhile.
const WORKER_STACK_BYTES: usize = 64 << 20;

pub struct Service {
    pub context: Arc<Context>,
    pub(super) actor: Actor,
    pub(super) backends: Arc<dyn Backends>,
    pub(super) signer: OnceCell<Arc<dyn Signer>>,
    /// One for the whole process, so that a server logs in once.
    key_service: Arc<OnceCell<Option<Arc<KeyService>>>>,
    /// For the judgement that follows a run.
    pub(super) parsed_ahead: Mutex<ParsedFiles>,
    store: Arc<LazyStore>,
}

impl Service {
    pub fn new(context: Context, actor: Actor) -> Self {
        let backends = SystemBackends::new(context.variables.clone(), context.interrupted.clone());
        Self::with_backends(context, actor, Arc::new(backends))
    }

    pub(super) fn with_backends(
        context: Context,
        actor: Actor,
        backends: Arc<dyn Backends>,
    ) -> Self {
        // The panic hook has reported it by then, and with no handler a server would abort.
        let _ = rayon::ThreadPoolBuilder::new()
            .stack_size(WORKER_STACK_BYTES)
            .panic_handler(drop)
            .build_global();
        let store = Arc::new(LazyStore::new(&context.home, &context.keys));
        Self {
            context: Arc::new(context),
            actor,
            backends,
            signer: OnceCell::new(),
            parsed_ahead: Mutex::default(),
            key_service: Arc::default(),
            store,
        }
    }

    /// The same store, used for someone else. The key is read anew, since it may have been rotated.
    pub(super) fn acting_for(&self, actor: Actor) -> Self {
        Self {
            context: self.context.clone(),
            actor,
            backends: self.backends.clone(),
            signer: OnceCell::new(),
            parsed_ahead: Mutex::default(),
            key_service: self.key_service.clone(),
            store: self.store.clone(),
        }
    }

    /// The same store, for the tree around another folder.
    pub(super) fn in_folder(&self, folder: &Path) -> Self {
        let context = Context {
            folder: folder.to_owned(),
            ..Context::clone(&self.context)
        };
        Self {
            context: Arc::new(context),
            ..self.acting_for(self.actor.clone())
        }
    }

    pub(super) fn for_team(&self, team: &TeamName) -> Self {
        Self::with_backends(
            Context::clone(&self.context).of_team(team),
            self.actor.clone(),
            self.backends.clone(),
        )
        .signing_as(self)
    }

    pub(super) fn signing_as(self, other: &Self) -> Self {
        Self {
            key_service: other.key_service.clone(),
            ..self
        }
    }

    /// For work whose result would be lost if a key service went down before it was signed.
    pub(super) fn waiting_for_signer(&self) -> Result<Self> {
        let patient = self.acting_for(self.actor.clone());
        if let Some(service) = self.keys().key_service()? {
            let version = self.keys().version_in(service)?;
            let signer = PatientSigner::new(self.context.clone(), service.clone(), version);
            patient.signer.get_or_init(|| Arc::new(signer));
        }
        Ok(patient)
    }

    /// The store that holds the keys: for a team's the server's own, and otherwise this one.
    pub(super) fn for_server(&self) -> Self {
        let context = Context {
            home: self.context.keys.clone(),
            team: None,
            ..Context::clone(&self.context)
        };
        Self::with_backends(context, self.actor.clone(), self.backends.clone())
    }

    /// Settles the checks of runners that have died, signs what they left unsigned, and removes their sandboxes.
    /// An error that `is_about_signer` means that only signatures are missing.
    pub fn recover(&self) -> Result<()> {
        if !Store::exists(&self.context.home) {
            return Ok(());
        }
        let signers_fault = self.requests()?.settle_lost()?;
        self.store()?
            .runners
            .sweep_dead(|scratch| discard(&*self.backends, scratch, true));
        signers_fault.map_or(Ok(()), Err)
    }

    pub(super) fn store(&self) -> Result<&Store> {
        self.store.get()
    }

    pub(super) fn backend(&self, kind: BackendKind) -> Result<Box<dyn Backend>> {
        self.backends.open(kind, &self.store()?.home)
    }

    pub fn keys(&self) -> Keys<'_> {
        Keys {
            context: &self.context,
            store: &self.store,
            loaded: &self.signer,
            key_service: &self.key_service,
            is_for_member: self.actor.is_member(),
        }
    }

    pub fn team_policies(&self) -> TeamPolicies<'_> {
        TeamPolicies {
            context: &self.context,
            store: &self.store,
        }
    }

    pub(super) fn policies(&self) -> Policies<'_> {
        Policies {
            context: &self.context,
            actor: &self.actor,
            teams: self.team_policies(),
        }
    }

    pub(super) fn capturer<'a>(&'a self, terms: &'a Terms) -> Capturer<'a> {
        Capturer {
            context: &self.context,
            actor: &self.actor,
            store: &self.store,
            keys: self.keys(),
            terms,
        }
    }

    pub(super) fn admitter<'a>(&'a self, terms: &'a Terms) -> Admitter<'a> {
        Admitter {
            capturer: self.capturer(terms),
            backends: &self.backends,
            checks: Vec::new(),
        }
    }

    pub(super) fn submitter<'a>(
        &'a self,
        terms: &'a Terms,
        repeat: &'a Repeat,
    ) -> Result<Submitter<'a>> {
        Ok(Submitter {
            requests: self.requests()?,
            policy: &terms.policy,
            repeat,
        })
    }

    pub(super) fn requests(&self) -> Result<Requests<'_>> {
        Ok(Requests {
            context: &self.context,
            actor: &self.actor,
            store: self.store()?,
            keys: self.keys(),
        })
    }

    pub(super) fn invoker<'a>(&'a self, backend: &'a dyn Backend) -> Result<Invoker<'a>> {
        Ok(Invoker {
            context: &self.context,
            store: self.store()?,
            backends: &self.backends,
            backend,
        })
    }

    pub(super) fn execution<'a>(
        &'a self,
        terms: &'a Terms,
        backend: &'a dyn Backend,
        project_folders: &'a [RepoPath],
        observer: &'a dyn Observer,
    ) -> Result<Execution<'a>> {
        Ok(Execution {
            invoker: self.invoker(backend)?,
            terms,
            project_folders,
            observer,
            warm_bases: None,
        })
    }

    pub fn inspector(&self) -> Result<Inspector<'_>> {
        Ok(Inspector {
            context: &self.context,
            actor: &self.actor,
            store: self.store()?,
            policies: self.policies(),
        })
    }

    pub(super) fn gatekeeper<'a>(&'a self, policy: &'a Policy) -> Result<Gatekeeper<'a>> {
        Ok(Gatekeeper {
            actor: &self.actor,
            store: self.store()?,
            policy,
            held_out: super::judge::held_out_versions(self, policy),
        })
    }

    pub(super) fn remarks(&self) -> Result<Remarks<'_>> {
        Ok(Remarks {
            actor: &self.actor,
            store: self.store()?,
            keys: self.keys(),
            policies: self.policies(),
        })
    }
}
