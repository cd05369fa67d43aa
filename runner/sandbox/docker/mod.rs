//! Sandboxes on Docker, or on Podman's Docker-compatible socket.
//!
//! The engine need not share a file system with the runner: the snapshot can be uploaded into volumes, and
//! the writes are downloaded. So an engine in a virtual machine, or on another host, works the same.

mod container;
mod endpoint;
mod engine;
mod image;
mod in_place;
mod remains;
mod upper;
mod volumes;
mod watch;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use engine::{Download, Engine};
use remains::Remains;
pub use remains::sweep;

use super::{Backend, Bench, Plan, Purpose, Ran, guest};
use crate::model::{BlockerCode, Ending, Environment, Error, Result, Wishes};

/// What `supervisor.sh` says when a layer's marker is missing.
const PARTIAL_SNAPSHOT: &str = "the whole snapshot";

pub struct Docker {
    engine: Engine,
}

impl Docker {
    pub fn connect(variables: &BTreeMap<String, OsString>) -> Result<Self> {
        Ok(Self { engine: Engine::connect(endpoint::discover(variables)?)? })
    }

    /// The image as an archive.
    pub fn export(&self, reference: &str) -> Result<impl Read> {
        image::find(&self.engine, reference, false)?;
        Ok(Download::new(&self.engine, self.engine.api.export_image(reference), None))
    }
}

impl Backend for Docker {
    fn resolve(&self, wishes: &Wishes, _tree: Option<&Path>, _words: &[String]) -> Result<Environment> {
        let found = image::find(&self.engine, wishes.image.as_deref().unwrap_or_default(), wishes.may_pull)?;
        let variables = guest::variables_in_image(&found.variables);
        let environment = wishes.environment(found.platform, guest::WORKSPACE.into(), variables);
        Ok(Environment { image: Some(found.image), ..environment })
    }

    fn refresh(&self, admitted: &Environment, _words: &[String]) -> Result<Environment> {
        let found = image::find(&self.engine, admitted.image.as_ref().map_or("", |image| &image.reference), false)?;
        Ok(Environment { platform: found.platform, image: Some(found.image), ..admitted.clone() })
    }

    fn run(&self, plan: &Plan, bench: &mut Bench) -> Result<Ran> {
        // By digest, so that a tag which moves now changes nothing.
        let image = plan.environment.image.as_ref().map(|image| image.digest.as_str()).ok_or_else(|| {
            Error::refused(BlockerCode::ImageUnavailable, "The request names no image.", "Name one with --image.")
        })?;
        let mut remains = Remains::new(&self.engine, bench.home, bench.scratch);
        let mut workspace = volumes::prepare(&self.engine, image, plan, bench, &mut remains)?;
        let container = container::create(&self.engine, image, plan, &workspace, &mut remains)?;
        if bench.is_cancelled() {
            return Err(Error::Interrupted);
        }
        let watched = self.engine.block_on(watch::run(&self.engine, &container, plan, bench));
        if watched.as_ref().is_err_and(|refusal| refusal.to_string().contains(PARTIAL_SNAPSHOT)) {
            workspace.held.iter().for_each(|base| base.abandon(bench.scratch));
        }
        let mut observation = watched?;
        let mut harvested = Ok(());
        if observation.writes.is_err() && !matches!(observation.ending, Ending::Lost(_)) {
            if matches!(plan.purpose, Purpose::Check) {
                let writes = upper::writes(&self.engine, image, &mut workspace, plan, bench, &mut remains);
                observation.writes = writes.map_err(|fault| fault.to_string());
            }
            harvested = bench.harvest.as_deref_mut().map_or(Ok(()), |harvest| {
                upper::harvest(&self.engine, &workspace.carrier(&self.engine, image, &mut remains)?, harvest)
            });
        }
        Ok(Ran { observation, harvested, remains: Box::new((remains, workspace)) })
    }
}
