//! Sandboxes on Kubernetes: one bare pod for each check.
//!
//! A pod's containers only wait. The snapshot, the check and its writes all travel through `exec`, which
//! keeps the two streams whole and apart, and leaves no copy of them in the node's logs.

mod api;
mod cache;
mod canary;
mod cleanup;
mod context;
mod exec;
mod fill;
mod image;
mod image_volumes;
mod listing;
mod names;
mod network_policy;
mod pod;
mod pod_exec;
mod spec;
mod status;
mod watch;
mod written;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context as _;
use api::ApiServer;
pub use cleanup::sweep;
use context::ClusterContext;
use pod::Pod;
use spec::{DEFAULT_CPUS, DEFAULT_MEMORY};

use super::supervisor::watchdog;
use super::{Backend, Plan, Purpose, Ran, RunContext, guest, reference};
use crate::model::cluster::Placement;
use crate::model::{
    BlockerCode, Cluster, Ending, Environment, EnvironmentSpec, Error, Image, Limit, Observation,
    Result,
};

/// In the store: the notes of pods that are made at admission, when there is no scratch folder yet.
const PROBES: &str = "probes";

pub struct Kubernetes {
    server: ApiServer,
    home: PathBuf,
    interrupted: Arc<AtomicBool>,
}

impl Kubernetes {
    pub fn connect(
        home: &Path,
        variables: &BTreeMap<String, OsString>,
        interrupted: Arc<AtomicBool>,
    ) -> Result<Self> {
        let server = ApiServer::connect(api::Access::discover(variables)?)?;
        sweep(&home.join(PROBES), true);
        Ok(Self {
            server,
            home: home.to_owned(),
            interrupted,
        })
    }

    /// Completes an environment with what the cluster makes of its image.
    fn place(
        &self,
        settings: &Cluster,
        reference: &str,
        may_pull: bool,
    ) -> Result<(Placement, image::Found)> {
        reference::check(reference)?;
        let placement = Placement {
            server: self.server.address.clone(),
            namespace: settings
                .namespace
                .clone()
                .map_or_else(|| self.server.own_namespace(), Ok)?,
            settings: settings.clone(),
            may_pull,
            image: reference.to_owned(),
        };
        let notes = &self.home.join(PROBES);
        let cluster = ClusterContext {
            server: &self.server,
            placement: &placement,
            home: &self.home,
            notes,
            cancelled: &self.interrupted,
        };
        let found = image::find(&cluster)?;
        Ok((
            Placement {
                image: found.source.clone(),
                ..placement
            },
            found,
        ))
    }
}

impl Backend for Kubernetes {
    fn resolve(
        &self,
        env_spec: &EnvironmentSpec,
        _tree: Option<&Path>,
        _words: &[String],
    ) -> Result<Environment> {
        let settings = &env_spec.cluster;
        let reference = env_spec.image.clone().unwrap_or_default();
        if let (Some(runtime), None) = (&env_spec.runtime, &settings.runtime_class) {
            return Err(Error::refused(
                BlockerCode::PolicyDenied,
                format!(
                    "The policy requires the runtime {runtime} (`admission.runtime`), and names no class for it."
                ),
                "Set `kubernetes.runtime_class` to the cluster's RuntimeClass for that runtime.",
            ));
        }
        settings
            .canary_image
            .as_deref()
            .map_or(Ok(()), reference::check)?;
        let (placement, found) = self.place(settings, &reference, env_spec.may_pull)?;
        let variables = guest::variables_in_image(&found.variables);
        let mut environment =
            env_spec.environment(found.platform, guest::WORKSPACE.into(), variables);
        environment.limits.memory.get_or_insert(DEFAULT_MEMORY);
        environment.limits.cpus.get_or_insert(DEFAULT_CPUS);
        if settings.allow_unenforced_network {
            "none-where-enforced".clone_into(&mut environment.network);
        }
        Ok(Environment {
            image: Some(Image {
                reference,
                digest: found.digest,
            }),
            runtime: settings.runtime_class.clone(),
            cluster: Some(Box::new(placement)),
            ..environment
        })
    }

    fn refresh(&self, admitted: &Environment, _words: &[String]) -> Result<Environment> {
        let (was, image) = admitted_parts(admitted)?;
        let (placement, found) = self.place(&was.settings, &image.reference, was.may_pull)?;
        Ok(Environment {
            platform: found.platform,
            image: Some(Image {
                digest: found.digest,
                ..image.clone()
            }),
            cluster: Some(Box::new(placement)),
            ..admitted.clone()
        })
    }

    fn forget(&self) {
        cache::forget_all(&self.home);
    }

    fn run(&self, plan: &Plan, context: &mut RunContext) -> Result<Ran> {
        let (placement, image) = admitted_parts(plan.environment)?;
        plan.environment.limits.check_demands(
            &[Limit::Processes].into(),
            "A pod has no process limit of its own. Drop the demand, and set `podPidsLimit` on the nodes.",
        )?;
        let cluster = &ClusterContext {
            server: &self.server,
            placement,
            home: context.home,
            notes: context.scratch,
            cancelled: context.cancelled,
        };
        let is_isolated = canary::confirm_isolation(cluster, image)?;

        let volumes = image::volumes(cluster, image)?;
        let pod = Pod::create(cluster, spec::check(cluster, plan, &volumes))?;
        let running = pod.wait_until_running(cluster)?;
        image::confirm(cluster, image, &running.record)?;
        let filled = fill::fill(&pod, plan, context)?;
        if context.is_cancelled() {
            return Err(Error::Interrupted);
        }

        let settings = filled.watch_settings(placement.settings.disk);
        let relay = plan.proxy().map(|proxy| pod.handle.start_relay(proxy));
        let mut observation = watch::run(&pod, settings, plan, context)?;
        drop(relay);
        if let Some(enforced) = &mut observation.enforced {
            enforced.no_network = is_isolated;
            enforced.pod = Some(Box::new(running.record));
        }
        let is_wanted = matches!(plan.purpose, Purpose::Check) || context.collector.is_some();
        let mut collected = Ok(());
        if observation.out_of_disk {
            observation.writes = Err(watchdog::WRITES_REMOVED.to_owned());
        } else if is_wanted && !matches!(observation.ending, Ending::Lost(_)) {
            collected = written::read(&pod, filled, plan, context, &mut observation.writes);
        }
        Ok(Ran {
            observation: unless_lost(&pod, observation),
            collected,
            cleanup: Box::new(super::OnDrop(pod)),
        })
    }
}

fn admitted_parts(environment: &Environment) -> Result<(&Placement, &Image)> {
    let parts = environment
        .cluster
        .as_deref()
        .zip(environment.image.as_ref());
    Ok(parts.context("the request was not admitted for a cluster")?)
}

/// A check that is ended with its pod has a status too, so an exit counts only if the pod outlived it.
fn unless_lost(pod: &Pod, observation: Observation) -> Observation {
    let was_cut_short = observation.writes.is_err() && !observation.out_of_memory;
    let needs_pod = matches!(observation.ending, Ending::Exited(_)) && !observation.out_of_disk;
    match needs_pod.then(|| pod.confirm_alive(was_cut_short)) {
        Some(Err(reason)) => watch::lost(&reason, observation.enforced),
        _ => observation,
    }
}
