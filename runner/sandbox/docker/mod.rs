//! Sandboxes on Docker, or on Podman's Docker-compatible socket.
//!
//! The engine need not share a file system with the runner: the snapshot can be uploaded into volumes, and
//! the writes are downloaded. So an engine in a virtual machine, or on another host, works the same.

mod cleanup;
mod container;
mod endpoint;
mod engine;
mod errors;
mod found;
mod identity;
mod image;
mod in_place;
mod login;
mod relay;
mod seal;
mod upper;
mod version;
mod volumes;
mod watch;
mod without_volumes;
mod workspace;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use anyhow::Context as _;
use cleanup::CleanupGuard;
pub use cleanup::sweep;
use container::Template;
use engine::Engine;
use identity::Identities;
use workspace::Workspace;

use super::supervisor::watchdog;
use super::{Backend, OnDrop, Plan, Purpose, Ran, RunContext, guest, headroom};
use crate::image::is_shell_startup;
use crate::machine::InBackground;
use crate::model::{
    BlockerCode, Ending, Environment, EnvironmentSpec, Error, Image, Observation, Result, Size,
};

/// What `supervisor.sh` says when a layer's marker is missing.
const PARTIAL_SNAPSHOT: &str = "the whole snapshot";
const CHANGED_LAYER: &str = "A cached layer's volume was changed on the engine, so the check may not have seen the captured \
    files. The layer has been dropped: run the check again, with --again.";

pub struct Docker {
    engine: Engine,
    identities: Identities,
}

impl Docker {
    pub fn connect(variables: &BTreeMap<String, OsString>) -> Result<Self> {
        let engine = Engine::connect(endpoint::discover(variables)?)?;
        engine.prefetch_info();
        Ok(Self {
            engine,
            identities: Identities::default(),
        })
    }

    /// Keeps what it learns of images in the store's folder.
    pub fn with_store(self, home: &Path) -> Self {
        Self {
            identities: Identities::in_store(home),
            ..self
        }
    }

    /// The image as an archive.
    pub fn export(&self, reference: &str) -> Result<impl Read> {
        image::find(&self.engine, &self.identities, reference, false)?;
        Ok(self.engine.export(reference))
    }

    /// The default depends on the engine's machine, so it is no part of what was admitted.
    fn with_memory_limit(&self, admitted: &Environment) -> Result<Environment> {
        let mut environment = admitted.clone();
        if environment.limits.memory.is_none() {
            environment.limits.memory = self
                .engine
                .memory()?
                .map(|total| Size(headroom::default_memory(total)));
        }
        Ok(environment)
    }

    fn template(&self, plan: &Plan, context: &RunContext) -> Result<Template> {
        let admitted = plan.environment.image.as_ref().ok_or_else(|| {
            Error::refused(
                BlockerCode::ImageUnavailable,
                "The request names no image.",
                "Name one with --image.",
            )
        })?;
        let found = image::find_admitted(&self.engine, &self.identities, admitted)?;
        let ignored = found
            .variables
            .iter()
            .filter(|variable| is_shell_startup(variable));
        let blanked = ignored
            .filter_map(|variable| Some(variable.split_once('=')?.0.to_owned()))
            .collect();
        let image = without_volumes::image_for(&self.engine, found, context)?;
        Ok(Template {
            engine: self.engine.clone(),
            image,
            runtime: plan.environment.runtime.clone(),
            blanked,
        })
    }

    fn start_and_watch(
        &self,
        image: &Template,
        workspace: &Workspace,
        plan: &Plan,
        context: &mut RunContext,
        cleanup: &mut CleanupGuard,
    ) -> Result<Observation> {
        let environment = &self.with_memory_limit(plan.environment)?;
        let plan = &Plan {
            environment,
            ..*plan
        };
        let container = container::create(image, plan, workspace, cleanup)?;
        if context.is_cancelled() {
            return Err(Error::Interrupted);
        }
        self.engine
            .block_on(watch::run(&self.engine, &container, plan, context))
    }
}

impl Backend for Docker {
    fn resolve(
        &self,
        env_spec: &EnvironmentSpec,
        _tree: Option<&Path>,
        _words: &[String],
    ) -> Result<Environment> {
        let reference = env_spec.image.clone().unwrap_or_default();
        let found = image::find(
            &self.engine,
            &self.identities,
            &reference,
            env_spec.may_pull,
        )?;
        let digest = self.identities.of(&self.engine, &found)?;
        let variables = guest::variables_in_image(&found.variables);
        let environment =
            env_spec.environment(found.platform(), guest::WORKSPACE.into(), variables);
        Ok(Environment {
            image: Some(Image { reference, digest }),
            ..environment
        })
    }

    fn refresh(&self, admitted: &Environment, _words: &[String]) -> Result<Environment> {
        let mut image = admitted
            .image
            .clone()
            .context("the request was not admitted for an engine")?;
        let found = image::find(&self.engine, &self.identities, &image.reference, false)?;
        // The engine's own id pins the same image, and older requests hold that.
        if found.id != image.digest {
            image.digest = self.identities.of(&self.engine, &found)?;
        }
        Ok(Environment {
            platform: found.platform(),
            image: Some(image),
            ..admitted.clone()
        })
    }

    fn run(&self, plan: &Plan, context: &mut RunContext) -> Result<Ran> {
        let engine = &self.engine;
        let image = &self.template(plan, context)?;
        let mut reader_cleanup = CleanupGuard::new(
            engine,
            context.home,
            &context.scratch.join(cleanup::INSPECTOR),
        );
        let mut cleanup = CleanupGuard::new(engine, context.home, context.scratch);
        let cached = volumes::cached_layers(image, plan, context)?;
        let sealed = cached.sealed.clone();
        let (watched, changed_layers) =
            seal::confirm_around(image, &sealed, &mut reader_cleanup, || {
                let workspace = volumes::prepare(image, plan, context, cached, &mut cleanup)?;
                let watched = self.start_and_watch(image, &workspace, plan, context, &mut cleanup);
                Ok::<_, Error>((workspace, watched))
            });
        let reader_removal = InBackground::drop(reader_cleanup);
        let (mut workspace, watched) = watched?;
        let is_partial = watched
            .as_ref()
            .is_err_and(|refusal| refusal.to_string().contains(PARTIAL_SNAPSHOT));
        for (at, layer) in workspace.held.iter().enumerate() {
            if is_partial
                || changed_layers
                    .as_ref()
                    .is_ok_and(|changed| changed.contains(&at))
            {
                layer.abandon(context.scratch);
            }
        }
        let mut observation = watched?;
        if !matches!(observation.ending, Ending::Lost(_) | Ending::Cancelled) {
            match changed_layers {
                Ok(changed) if changed.is_empty() => {}
                Ok(_) => observation = watch::lost(CHANGED_LAYER),
                Err(cause) => {
                    observation = watch::lost(&format!(
                        "The cached layers could not be confirmed. {cause}"
                    ))
                }
            }
        }
        let mut collected = Ok(());
        if observation.out_of_disk {
            observation.writes = Err(watchdog::WRITES_REMOVED.to_owned());
        } else if observation.writes.is_err() && !matches!(observation.ending, Ending::Lost(_)) {
            if matches!(plan.purpose, Purpose::Check) {
                let writes = upper::writes(image, &mut workspace, plan, context, &mut cleanup);
                observation.writes = writes.map_err(|fault| fault.to_string());
            }
            collected = context.collect(|collector| {
                upper::collect(engine, &workspace.carrier(image, &mut cleanup)?, collector)
            });
        }
        Ok(Ran {
            observation,
            collected,
            cleanup: Box::new(OnDrop((cleanup, reader_removal, workspace))),
        })
    }
}
