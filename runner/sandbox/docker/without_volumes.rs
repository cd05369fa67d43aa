//! An engine mounts a writable volume at each `VOLUME` of an image, even over the workspace, and no call can forbid
//! that. So such an image is run as a copy that declares none. The copy shares its layers, and takes no room.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

use anyhow::Context as _;
use bollard::query_parameters::{ImportImageOptions, ListImagesOptions, RemoveImageOptions};
use futures_util::TryStreamExt as _;
use serde_json::json;

use super::engine::Engine;
use super::found::Found;
use super::identity::{self, MANIFEST, Manifest};
use super::image;
use crate::model::{BlockerCode, Digest, Error, Result};
use crate::sandbox::RunContext;

const REPOSITORY: &str = "proctor/without-volumes";
/// Its value is the original's id.
const LABEL: &str = "proctor.copy-of";
/// An engine would prefer these to our manifest.
const OTHER_INDEXES: [&[u8]; 3] = [b"index.json", b"oci-layout", b"repositories"];

/// The id of the image to run in place of `original`.
pub fn image_for(engine: &Engine, original: Found, context: &RunContext) -> Result<String> {
    if !original.has_volumes {
        return Ok(original.id);
    }
    let name = name_of_copy(&original.id);
    // Anyone can move a tag, so it is only a place to look.
    let is_true_copy = |copy: &Found| {
        !copy.has_volumes && copy.layers == original.layers && copy.variables == original.variables
    };
    let find = || {
        Ok::<_, Error>(
            image::inspect(engine, &name)?
                .filter(is_true_copy)
                .map(|copy| copy.id),
        )
    };
    if let Some(id) = find()? {
        return Ok(id);
    }
    // Checks that start together share one copy.
    let turn = File::create(context.home.join("image-copy.lock"))
        .context("opening the lock on image copies")?;
    turn.lock().context("locking the image copies")?;
    if let Some(id) = find()? {
        return Ok(id);
    }
    let _ = remove_orphans(engine);
    let options = ImportImageOptions {
        quiet: true,
        ..Default::default()
    };
    let load = |body| {
        engine
            .api
            .import_image_stream(options, body, None)
            .try_for_each(|_| async { Ok(()) })
    };
    engine
        .upload(
            "loading a copy of the image without its volumes",
            context.cancelled,
            load,
            |body| Ok(write_copy(engine, &original, body)?),
        )
        .map_err(|error| match error {
            Error::Fault(cause) => identity::unexportable(&original.id, &cause),
            other => other,
        })?;
    find()?.ok_or_else(|| {
        Error::refused(
            BlockerCode::ImageUnavailable,
            "The image declares a VOLUME, and the engine did not keep a copy of it that declares none.",
            "Build the image without VOLUME.",
        )
    })
}

fn name_of_copy(id: &str) -> String {
    format!("{REPOSITORY}:{:.32}", Digest::of(id))
}

/// The original's export, with another config.
fn write_copy(engine: &Engine, original: &Found, body: impl Write) -> anyhow::Result<()> {
    let mut export = tar::Archive::new(engine.export(&original.id));
    let mut copy = tar::Builder::new(body);
    let mut manifest = None;
    for entry in export.entries()? {
        let entry = entry?;
        let name = entry.path_bytes().into_owned();
        if name == MANIFEST.as_bytes() {
            manifest = Some(Manifest::read(entry)?);
        } else if !OTHER_INDEXES.contains(&name.as_slice()) {
            let mut header = entry.header().clone();
            header.set_size(entry.size());
            let path = entry.path()?.into_owned();
            copy.append_data(&mut header, path, entry)?;
        }
    }
    let config = json!({
        "os": original.os,
        "architecture": original.architecture,
        "created": "1970-01-01T00:00:00Z",
        "config": { "Env": original.variables, "Labels": { LABEL: original.id } },
        "rootfs": { "type": "layers", "diff_ids": original.layers },
    })
    .to_string();
    let config_name = format!("{}.json", Digest::of(&config));
    let layers = manifest
        .with_context(|| format!("its archive has no {MANIFEST}"))?
        .layers;
    let manifest = json!([{ "Config": config_name, "RepoTags": [name_of_copy(&original.id)], "Layers": layers }]);
    for (name, text) in [
        (config_name.as_str(), config),
        (MANIFEST, manifest.to_string()),
    ] {
        let mut header = tar::Header::new_ustar();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        copy.append_data(&mut header, name, text.as_bytes())?;
    }
    Ok(copy.into_inner()?.flush()?)
}

/// A copy would keep the layers of a removed image alive.
fn remove_orphans(engine: &Engine) -> Result<()> {
    let filters = Some(HashMap::from([(
        "label".to_owned(),
        vec![LABEL.to_owned()],
    )]));
    let options = ListImagesOptions {
        filters,
        ..Default::default()
    };
    for copy in engine.call("listing its images", engine.api.list_images(Some(options)))? {
        let Some(original) = copy
            .labels
            .get(LABEL)
            .filter(|id| crate::sandbox::reference::check(id).is_ok())
        else {
            continue;
        };
        if image::inspect(engine, original)?.is_none() {
            let name = name_of_copy(original);
            let _ = engine.call(
                "removing an image",
                engine
                    .api
                    .remove_image(&name, None::<RemoveImageOptions>, None),
            );
        }
    }
    Ok(())
}
