//! Tries each backend for real, and says what it can enforce.

use std::path::Path;

use serde::Serialize;

use super::agents::{AgentHealth, Client, examine_agents};
use super::context::Terms;
use super::steps::Service;
use crate::model::{
    BackendKind, Blocker, BlockerCode, Cpus, Digest, Ending, Enforced, EnvironmentSpec, Error,
    Exit, HostPath, Problem, Result, Size, exit_status,
};
use crate::policy::{PROJECT_FILE, Project, RunSpec};
use crate::receipt::PublicKey;
use crate::snapshot::Location;
use crate::user_config::UserConfig;

const DEFAULT_IMAGES: [&str; 2] = ["proctor/base", "proctor/test"];

#[derive(Serialize)]
pub struct Diagnosis {
    schema: &'static str,
    pub store: HostPath,
    /// The one that commands ask, where one is set.
    pub server: Option<String>,
    pub signer: SignerHealth,
    pub backends: Vec<BackendHealth>,
    pub agents: Vec<AgentHealth>,
    /// None of them keeps a check from running.
    pub warnings: Vec<Problem>,
    #[serde(skip)]
    is_about_agents: bool,
}

impl Diagnosis {
    pub fn exit_status(&self) -> u8 {
        let can_run = self.signer.usable && self.backends.iter().any(|health| health.usable);
        let is_well = if self.is_about_agents {
            let are_set_up = self.agents.iter().all(|health| health.problems.is_empty());
            are_set_up && (can_run || self.server.is_some())
        } else {
            can_run
        };
        if is_well {
            exit_status::PASS
        } else {
            exit_status::REFUSED
        }
    }
}

#[derive(Serialize)]
pub struct SignerHealth {
    /// A file's path, or a key service's address.
    pub place: String,
    /// Whether it made a signature just now.
    pub usable: bool,
    pub algorithm: Option<&'static str>,
    pub id: Option<Digest>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct BackendHealth {
    pub backend: BackendKind,
    pub usable: bool,
    pub image: Option<String>,
    pub enforced: Option<Enforced>,
    /// What stops the backend, or else each limit that it cannot enforce.
    pub problems: Vec<Blocker>,
}

/// `image` is the one to try an engine or a cluster with. A cluster is tried only if it is asked for,
/// because that makes pods on whichever one the kubeconfig points at.
pub fn doctor(
    service: &Service,
    only: Option<BackendKind>,
    image: Option<&str>,
    policy: Option<&Path>,
    clients: &[Client],
) -> Result<Diagnosis> {
    let terms = &service
        .policies()
        .strict_terms(service.context.policy(policy)?)?;
    let signer = examine_signer(service)?;
    let examine_with_images = |backend| {
        let images = match image {
            None if backend == BackendKind::Native => vec![None],
            None => DEFAULT_IMAGES.map(Some).to_vec(),
            Some(_) if backend == BackendKind::Native && only.is_none() => vec![None],
            named => vec![named],
        };
        let mut tried = images
            .into_iter()
            .map(|image| examine(service, backend, image, terms));
        let first = tried.next()?;
        let lacks_image = first
            .problems
            .iter()
            .any(|problem| problem.code == BlockerCode::ImageUnavailable);
        tried
            .take_while(|_| lacks_image)
            .find(|health| health.usable)
            .or(Some(first))
    };
    let chosen = only.map_or(vec![BackendKind::Native, BackendKind::Docker], |only| {
        vec![only]
    });
    let backends = chosen.into_iter().filter_map(examine_with_images).collect();
    let server = service
        .context
        .variables
        .get("PROCTOR_SERVER")
        .and_then(|url| url.to_str());
    Ok(Diagnosis {
        // An address with a login in it is never shown.
        server: server
            .filter(|url| !url.is_empty() && !url.contains('@'))
            .map(str::to_owned),
        agents: examine_agents(&service.context, clients, &terms.policy)?,
        warnings: Vec::from_iter(UserConfig::load(&service.context.variables)?.exposure()),
        is_about_agents: !clients.is_empty(),
        schema: "proctor.doctor/1",
        store: service.store()?.home.clone().into(),
        signer,
        backends,
    })
}

fn examine_signer(service: &Service) -> Result<SignerHealth> {
    let keys = service.keys();
    keys.check()?;
    let place = keys.place()?;
    let tried = keys.try_signing();
    let key = tried.as_ref().ok();
    Ok(SignerHealth {
        place,
        usable: key.is_some(),
        algorithm: key.map(PublicKey::algorithm),
        id: key.map(PublicKey::id).transpose()?,
        problems: Vec::from_iter(tried.err().map(|fault| fault.problem())),
    })
}

fn examine(
    service: &Service,
    backend: BackendKind,
    image: Option<&str>,
    terms: &Terms,
) -> BackendHealth {
    let image = image.map(str::to_owned);
    let spec = RunSpec {
        backend: Some(backend),
        image: image.clone(),
        ..RunSpec::default()
    };
    let tried = admit_trial(service, &spec, terms)
        .map_err(blocker_of)
        .and_then(|env_spec| {
            if backend == BackendKind::Kubernetes {
                service
                    .backend(backend)
                    .iter()
                    .for_each(|backend| backend.forget());
            }
            Ok((start_sandbox(service, &env_spec)?, env_spec))
        });
    let (enforced, problems) = match tried {
        Err(blocker) => (None, vec![blocker]),
        Ok((enforced, mut env_spec)) => {
            // Demanding the limit draws the backend's own advice on how to get it.
            let demand = |&limit| {
                env_spec.limits.demanded = [limit].into();
                start_sandbox(service, &env_spec).err()
            };
            let problems = enforced.not_enforced.iter().filter_map(demand).collect();
            (Some(enforced), problems)
        }
    };
    BackendHealth {
        backend,
        usable: enforced.is_some(),
        image,
        enforced,
        problems,
    }
}

/// Refuses what would be refused for any command here. The trial is under every limit, to see which ones hold.
fn admit_trial(service: &Service, spec: &RunSpec, terms: &Terms) -> Result<EnvironmentSpec> {
    // In a folder that is no project, such as the home folder, the question is only about the machine.
    let here = Location::of(&service.context.folder).ok();
    if let Some(location) =
        here.filter(|location| location.is_git || location.root.join(PROJECT_FILE).exists())
    {
        service.capturer(terms).refuse_unfit_root(&location)?;
    }
    let mut trial = terms.policy.admit_environment(
        spec,
        &Project::default(),
        &service.context.variables,
        &terms.secrets,
    )?;
    trial.limits.memory = Some(Size(256 << 20));
    trial.limits.processes = Some(64);
    trial.limits.cpus = Some(Cpus(1000));
    trial.may_pull &= trial.backend == BackendKind::Kubernetes;
    Ok(trial)
}

fn start_sandbox(service: &Service, env_spec: &EnvironmentSpec) -> Result<Enforced, Blocker> {
    let backend = service
        .backend(env_spec.backend)
        .map_err(Error::into_blocker)?;
    let environment = backend
        .resolve(env_spec, None::<&Path>, &[])
        .map_err(Error::into_blocker)?;
    service
        .keys()
        .refuse_visible(&*backend, &environment)
        .map_err(Error::into_blocker)?;
    let invoker = service.invoker(&*backend).map_err(Error::into_blocker)?;
    let (observation, _) = invoker.invoke_on_nothing(
        &environment,
        ["/bin/sh", "-c", "exit 7"].map(str::to_owned).into(),
    );
    match (observation.ending, observation.enforced) {
        (Ending::Exited(Exit::Code(7)), Some(enforced)) => Ok(enforced),
        (Ending::NotStarted(blocker), _) => Err(blocker),
        _ => Err(Blocker::new(
            BlockerCode::SandboxUnavailable,
            "A trial command did not end as it should.",
            "Run `proctor run true` to see more.",
        )),
    }
}

/// Keeps the remedy of bad input, which for a run would be an error.
fn blocker_of(refusal: Error) -> Blocker {
    match refusal {
        Error::Invalid {
            message, remedy, ..
        } => Blocker::new(BlockerCode::PolicyDenied, message, remedy),
        other => other.into_blocker(),
    }
}
