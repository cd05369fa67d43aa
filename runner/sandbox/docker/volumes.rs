//! Gets a snapshot into the engine: a cached lower layer volume, a volume for this run, and an overlay of the two.
//!
//! Each layer holds the captured `tree` one level down, because Podman changes the owner of a volume's
//! root, and beside it a marker that is uploaded last, because both engines accept a tar that stops short.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;

use anyhow::Context as _;
use bollard::models::VolumeCreateRequest;
use bollard::query_parameters::UploadToContainerOptions;

use super::cleanup::{CleanupGuard, LABEL};
use super::container::Template;
use super::engine::{Engine, Upload};
use super::seal::{self, Inspector};
use super::workspace::{CARRIED, Sealed, Volume, Workspace};
use super::{container, in_place};
use crate::model::{Digest, Result, WorkspaceMode};
use crate::sandbox::lower_layers::{LowerLayer, LowerLayerCache};
use crate::sandbox::tar_layer::{Owner, TarWriter};
use crate::sandbox::{Plan, Purpose, RunContext, guest};
use crate::snapshot::{Item, Objects};

const SNAPSHOT_MARKER: &str = "base.whole";
const CHANGES_MARKER: &str = "changes.whole";

/// The part of a workspace that outlasts a run, and what the snapshot has changed since.
pub struct Cached {
    pub sealed: Vec<Sealed>,
    held: Vec<LowerLayer>,
    markers: Vec<String>,
    has_snapshot_layer: bool,
    changes: Vec<Item>,
}

pub fn cached_layers(image: &Template, plan: &Plan, context: &RunContext) -> Result<Cached> {
    let engine = &image.engine;
    let objects = context.objects;
    let cancelled = context.cancelled;
    let mode = plan.environment.workspace;
    let find = |folder: &Path| {
        let name = CleanupGuard::kept_volume(folder)?;
        let found = engine
            .call("finding a volume", engine.api.inspect_volume(&name))
            .ok()?;
        // Mounting a volume that was deleted makes an empty one, without the label.
        let volume = Volume {
            name: found.name,
            mountpoint: found.mountpoint,
        };
        found
            .labels
            .contains_key(LABEL)
            .then(|| Sealed::open(folder, volume))?
    };
    let address = Digest::of(&engine.endpoint.address);
    let cache =
        |family: &str| LowerLayerCache::new(context, &format!("docker-{address:.12}-{family}"));
    let is_whole =
        |folder: &Path| find(folder).is_some_and(|layer| !layer.is_plainly_changed(engine));
    let build = |folder: &Path, items: Vec<Item>, mode, marker: &str| {
        let mut cleanup = CleanupGuard::new(engine, context.home, folder);
        let volume = create(engine, "base", None, &mut cleanup)?;
        let carrier = container::create_carrier(image, &volume.name, &mut cleanup)?;
        upload(engine, &carrier, cancelled, |tar| {
            match marker {
                SNAPSHOT_MARKER => tar.tree("tree", &items, objects, mode)?,
                _ => tar.linked_tree("tree", &items, objects, mode)?,
            }
            tar.file(marker, "")
        })?;
        let volumes = [volume];
        seal::write(
            folder,
            &volumes[0],
            &items,
            &mut Inspector::new(image, &volumes, &mut cleanup),
        )?;
        cleanup.keep_volumes()
    };
    let layers = cache(mode.name()).layers(plan, is_whole, |folder, items| {
        build(folder, items, mode, SNAPSHOT_MARKER)
    })?;
    let mut markers = vec![CHANGES_MARKER.to_owned()];
    markers.extend(layers.lower.iter().map(|_| SNAPSHOT_MARKER.to_owned()));
    let has_snapshot_layer = layers.lower.is_some();
    let mut held: Vec<_> = layers.lower.into_iter().collect();
    for layer in plan.layers.iter().rev() {
        let marker = markers.push_mut(format!("{:.16}.whole", layer.digest));
        // Tools write in their dependency folders, whatever the workspace's mode.
        held.push(
            cache(layer.kind.name()).sealed(layer.digest, is_whole, |folder, items| {
                build(folder, items, WorkspaceMode::Overlay, marker)
            })?,
        );
    }
    let sealed: Option<Vec<_>> = held.iter().map(|layer| find(&layer.folder)).collect();
    Ok(Cached {
        sealed: sealed.context("a layer's volume was removed from the engine")?,
        held,
        markers,
        has_snapshot_layer,
        changes: layers.changes,
    })
}

pub fn prepare(
    image: &Template,
    plan: &Plan,
    context: &RunContext,
    cached: Cached,
    cleanup: &mut CleanupGuard,
) -> Result<Workspace> {
    let engine = &image.engine;
    let objects = context.objects;
    let run = create(engine, "run", None, cleanup)?;
    let carrier = if in_place::is_reachable(engine, &run) {
        let mut tar = TarWriter(Vec::new());
        write_run(&mut tar, &cached.changes, objects, plan)?;
        in_place::fill(&run, &tar.0).context("filling a volume")?;
        None
    } else {
        let carrier = container::create_carrier(image, &run.name, cleanup)?;
        upload(engine, &carrier, context.cancelled, |tar| {
            write_run(tar, &cached.changes, objects, plan)
        })?;
        Some(carrier)
    };

    let at = &run.mountpoint;
    let lower = [format!("{at}/changes")].into_iter().chain(
        cached
            .sealed
            .iter()
            .map(|layer| layer.volume.mountpoint.clone()),
    );
    // With redirects or metadata-only copies, the upper folder would not tell the whole story. But in a read-only
    // workspace only dependency folders can be renamed, which takes a redirect, and only root's overlays may have those.
    let is_harmless = plan.environment.workspace == WorkspaceMode::ReadOnly
        && !matches!(plan.purpose, Purpose::Setup(_));
    let redirects = if is_harmless && !plan.layers.is_empty() && in_place::is_privileged(engine) {
        "on"
    } else {
        "off"
    };
    // An incremental compiler links what it keeps, which would copy each file. But one that is collected or compared
    // with the capture needs its bytes.
    let needs_no_bytes = context.collector.is_none() && in_place::protects_hard_links();
    let metacopy = if needs_no_bytes { redirects } else { "off" };
    let options = format!(
        "lowerdir={},upperdir={at}/upper,workdir={at}/work,redirect_dir={redirects},metacopy={metacopy},index=off",
        lower.collect::<Vec<_>>().join(":")
    );
    let overlay = create(engine, "workspace", Some(options), cleanup)?;
    Ok(Workspace {
        lower: cached.sealed,
        run,
        overlay,
        carrier,
        markers: cached.markers,
        held: cached.held,
        has_snapshot_layer: cached.has_snapshot_layer,
    })
}

fn write_run(
    tar: &mut TarWriter<impl Write>,
    changes: &[Item],
    objects: &Objects,
    plan: &Plan,
) -> Result<()> {
    for folder in ["etc", "work", "upper", "changes"] {
        tar.folder(folder, Owner::root(0o755))?;
    }
    tar.folder("tmp", Owner::guest(0o1777))?;
    tar.folder("home", Owner::guest(0o700))?;
    for (name, text) in guest::etc_files(guest::HOME.as_ref()) {
        tar.file(&format!("etc/{name}"), &text)?;
    }
    tar.tree("changes/tree", changes, objects, plan.environment.workspace)?;
    tar.repository("changes/tree", plan)?;
    tar.file(&format!("changes/{CHANGES_MARKER}"), "")
}

fn create(
    engine: &Engine,
    role: &str,
    overlay_options: Option<String>,
    cleanup: &mut CleanupGuard,
) -> Result<Volume> {
    let options = overlay_options.map(|options| {
        [("type", "overlay"), ("device", "overlay"), ("o", &options)]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
    });
    let request = VolumeCreateRequest {
        name: Some(cleanup.name_volume(role)?),
        driver: Some("local".to_owned()),
        driver_opts: options.map(HashMap::from),
        labels: Some(cleanup.labels()),
        ..Default::default()
    };
    let created = engine.call("creating a volume", engine.api.create_volume(request))?;
    Ok(Volume {
        name: created.name,
        mountpoint: created.mountpoint,
    })
}

/// Streams a tar into the carrier's volume as it is written.
fn upload(
    engine: &Engine,
    carrier: &str,
    cancelled: &AtomicBool,
    write: impl FnOnce(&mut TarWriter<BufWriter<Upload>>) -> Result<()>,
) -> Result<()> {
    // Podman gives every entry to the container's user unless this is spelt out.
    let options = UploadToContainerOptions {
        path: CARRIED.to_owned(),
        copy_uidgid: Some("false".to_owned()),
        ..Default::default()
    };
    let call = |body| {
        engine
            .api
            .upload_to_container(carrier, Some(options), bollard::body_try_stream(body))
    };
    engine.upload("receiving the snapshot", cancelled, call, |body| {
        let mut tar = TarWriter(body);
        write(&mut tar).and_then(|()| tar.finish())
    })
}

impl Workspace {
    pub fn carrier(&mut self, image: &Template, cleanup: &mut CleanupGuard) -> Result<String> {
        let create = || container::create_carrier(image, &self.run.name, cleanup);
        let carrier = self.carrier.take().map_or_else(create, Ok)?;
        Ok(self.carrier.insert(carrier).clone())
    }
}
