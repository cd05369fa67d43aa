//! Sandboxes made of Linux namespaces, with no daemon, on the host's own toolchains.
//!
//! The runner sends a spec to a helper: a copy of its own binary, which has no threads, and usually comes from the
//! `pool`. As `supervisor` it creates the namespaces; `init` is their PID 1, builds the file system and reports the
//! end; `workload` gives up every privilege and becomes the check.

mod adoption;
mod filesystem;
mod fingerprint;
mod handoff;
mod init;
mod layers;
mod layout;
mod limits;
mod listeners;
mod pool;
mod process;
mod protocol;
mod restored;
mod seccomp;
mod stamps;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod toolchains;
mod workload;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use limits::Confinement;
pub(super) use limits::sweep;
pub(super) use pool::HelperPool;
use protocol::{HostUser, SandboxSpec};
pub(super) use stamps::rotten_file;
pub use supervisor::{HELPER_NAME, supervise};

use super::{
    Backend, Cleanup, OnDrop, Plan, Proxy, Purpose, Ran, RunContext, guest, launcher, upper_folder,
};
use crate::image::{Images, StoredImage};
use crate::machine;
use crate::model::{
    BlockerCode, Ending, Environment, EnvironmentSpec, Error, HostPath, Image, Layer, Result,
};

const LAYER_CHANGED: &str = "A cached layer in the store was changed while the check ran, so it may not have tested the \
    snapshot. The next run builds the layer anew.";

pub(super) struct Native {
    variables: BTreeMap<String, OsString>,
    images: Images,
    pool: Arc<HelperPool>,
}

/// Its helper is building it, and has not started the check. The helper must go before the layers.
struct Sandbox {
    helper: process::Helper,
    layers: layers::Prepared,
    confinement: Confinement,
}

/// Nothing in it is alive, so its folders can go while the kernel takes its namespaces down.
struct Ended {
    layers: layers::Prepared,
    _helper: process::Helper,
}

impl Cleanup for Ended {
    fn adopt(&mut self, layer: &Layer, context: &RunContext) {
        // Failing that, it is unpacked when it is first needed.
        let _ = self.layers.adopt(layer, context);
    }
}

impl Native {
    pub fn new(home: &Path, variables: &BTreeMap<String, OsString>, pool: Arc<HelperPool>) -> Self {
        Self {
            variables: variables.clone(),
            images: Images::new(home),
            pool,
        }
    }

    fn build(
        &self,
        plan: &Plan,
        context: &RunContext,
        is_usable: fn(&Path) -> bool,
    ) -> Result<Sandbox> {
        let user = HostUser::choose()?;
        let (confinement, helper) = Confinement::prepare(&self.pool, user, plan, context.scratch)?;
        let image = plan.environment.image.as_ref();
        let tree = image.map(|image| self.image(&image.digest).map(|stored| stored.tree));
        let layers = layers::prepare(plan, tree.transpose()?, context, user, is_usable)?;
        let shell = [
            launcher::SHELL,
            "-c",
            &launcher::script("_proctor_launch \"$@\""),
            "proctor",
        ]
        .map(OsString::from);
        helper.send(&SandboxSpec {
            mounts: layout::mounts(plan, context, &layers)?,
            image: layers.image.as_ref().map(Into::into),
            terminal: plan.terminal().is_some(),
            cgroups: confinement.cgroups.joins(),
            processes: plan.environment.limits.processes,
            timeout_ms: plan.check.timeout_ms,
            variables: plan.environment.variables.clone(),
            argv: shell
                .into_iter()
                .chain(launcher::arguments(plan))
                .map(HostPath::from)
                .collect(),
            watch: confinement.watch.clone(),
            proxy_ports: plan.proxy().map(Proxy::ports).unwrap_or_default(),
        });
        Ok(Sandbox {
            helper,
            layers,
            confinement,
        })
    }

    fn image(&self, name: &str) -> Result<StoredImage> {
        self.images.find(name).ok_or_else(|| {
            Error::refused(
                BlockerCode::ImageUnavailable,
                format!("The image {name} is not in the store, where the native backend looks for it."),
                format!("Import it with `proctor image import --from-engine {name}`, or from an archive."),
            )
        })
    }
}

impl Backend for Native {
    fn resolve(
        &self,
        env_spec: &EnvironmentSpec,
        tree: Option<&Path>,
        words: &[String],
    ) -> Result<Environment> {
        if let Some(reference) = &env_spec.image {
            let stored = self.image(reference)?;
            let variables = guest::variables_with(&stored.variables, |name| name != "HOME");
            let image = Some(Image {
                reference: reference.clone(),
                ..stored.image
            });
            return Ok(Environment {
                image,
                ..env_spec.environment(stored.platform, guest::WORKSPACE.into(), variables)
            });
        }
        let workspace = tree.unwrap_or(Path::new(guest::WORKSPACE));
        let found = toolchains::find(&self.variables, workspace, env_spec);
        let mut variables = guest::variables(&found.home);
        variables.extend(found.variables);
        let mut environment =
            env_spec.environment(machine::platform(), workspace.into(), variables);
        environment.host = Some(fingerprint::take(
            &environment,
            found.home.into(),
            found.folders,
            found.caches,
            words,
        ));
        Ok(environment)
    }

    fn refresh(&self, admitted: &Environment, words: &[String]) -> Result<Environment> {
        let host = admitted.host.as_ref().map(|host| {
            let folders = host
                .toolchains
                .keys()
                .filter(|folder| folder.exists())
                .cloned();
            fingerprint::take(
                admitted,
                host.home.clone(),
                folders.collect(),
                host.caches.clone(),
                words,
            )
        });
        let image = admitted.image.as_ref().map(|image| {
            Ok::<_, Error>(Image {
                digest: self.image(&image.reference)?.image.digest,
                ..image.clone()
            })
        });
        Ok(Environment {
            platform: machine::platform(),
            host,
            image: image.transpose()?,
            ..admitted.clone()
        })
    }

    fn visible_folders(&self, environment: &Environment) -> Vec<std::path::PathBuf> {
        environment
            .host
            .as_ref()
            .map(layout::host_folders)
            .unwrap_or_default()
    }

    fn run(&self, plan: &Plan, context: &mut RunContext) -> Result<Ran> {
        // A cached layer is seldom damaged, so it is mounted on trust, and confirmed meanwhile. Nothing runs until it is.
        let mut sandbox = self.build(plan, context, |_| true)?;
        let mut confirmations = sandbox.layers.confirm();
        if confirmations.is_none() {
            drop(sandbox);
            sandbox = self.build(plan, context, |layer| stamps::confirm(layer).is_some())?;
            confirmations = sandbox.layers.confirm();
        }
        let Some(confirmations) = confirmations else {
            return Ok(Ran::bare(Ending::Lost(LAYER_CHANGED.to_owned())));
        };
        if context.is_cancelled() {
            return Err(Error::Interrupted);
        }

        let Sandbox {
            mut helper,
            mut layers,
            confinement,
        } = sandbox;
        let _listeners = plan.proxy().map(|proxy| helper.listen(proxy)).transpose()?;
        let (mut observation, restored) =
            restored::watching(plan, &layers.upper, context.objects, || {
                helper.run(plan, context)
            });
        let mut collected = Ok(());
        if !matches!(observation.ending, Ending::NotStarted(_)) {
            confinement.conclude(&mut observation, &helper.alerts, plan);
            if observation.duration.is_some() {
                layers.remove_scratch();
            }
            if matches!(plan.purpose, Purpose::Check) {
                observation.writes =
                    upper_folder::writes(&layers.upper, context.objects, plan.snapshot, restored)
                        .map_err(|fault| fault.to_string());
            }
            let mut unwanted = Vec::new();
            collected = context.collect(|collector| {
                upper_folder::collect(&layers.upper, collector, &mut unwanted)
            });
            if observation.duration.is_some() {
                layers.remove_unwanted(unwanted);
            }
        }
        if matches!(observation.ending, Ending::Exited(_) | Ending::TimedOut)
            && !layers.stayed_unchanged(&confirmations)
        {
            observation.ending = Ending::Lost(LAYER_CHANGED.to_owned());
        }
        let cleanup: Box<dyn Cleanup> = if observation.duration.is_some() {
            Box::new(Ended {
                layers,
                _helper: helper,
            })
        } else {
            Box::new(OnDrop((helper, layers)))
        };
        Ok(Ran {
            observation,
            collected,
            cleanup,
        })
    }
}
