//! Pins an image's reference to a digest, pulling the image if that is allowed.

use bollard::errors::Error as ApiError;
use bollard::models::ImageInspect;
use bollard::query_parameters::CreateImageOptions;
use futures_util::StreamExt as _;

use super::engine::{self, Engine, PATIENCE};
use crate::model::{BlockerCode, Error, Image, Result};
use crate::sandbox::reference::{self, LOCAL_ONLY};

pub struct Found {
    pub image: Image,
    pub platform: String,
    /// `NAME=value`.
    pub variables: Vec<String>,
}

pub fn find(engine: &Engine, reference: &str, may_pull: bool) -> Result<Found> {
    // bollard puts the reference into a URL's path as it is.
    reference::check(reference)?;
    let unavailable = |problem: String, remedy: &str| {
        Error::refused(BlockerCode::ImageUnavailable, format!("The image {reference} {problem}."), remedy)
    };
    let mut found = inspect(engine, reference)?;
    if found.is_none() && may_pull && !reference.starts_with(LOCAL_ONLY) {
        engine.block_on(pull(engine, reference)).map_err(|cause| {
            let remedy = "Check its name, or pull it yourself with `docker pull`, which can log in and retry.";
            unavailable(format!("could not be pulled: {}", engine::describe(&cause)), remedy)
        })?;
        found = inspect(engine, reference)?;
    }
    let Some(ImageInspect { id: Some(digest), os, architecture, config, .. }) = found else {
        let recipe = reference.strip_prefix(LOCAL_ONLY).and_then(|name| name.split([':', '@']).next());
        let remedy = recipe.map(|recipe| format!("Build it with `images/build {recipe}`."));
        return Err(unavailable(
            "is not on the engine".to_owned(),
            remedy.as_deref().unwrap_or("Pull, load or build it."),
        ));
    };
    let variables = config.and_then(|config| config.env).unwrap_or_default();
    Ok(Found {
        image: Image { reference: reference.to_owned(), digest },
        platform: format!("{}/{}", os.unwrap_or_default(), architecture.unwrap_or_default()),
        variables,
    })
}

fn inspect(engine: &Engine, reference: &str) -> Result<Option<ImageInspect>> {
    match engine.block_on(engine::within(PATIENCE, engine.api.inspect_image(reference))) {
        Ok(found) => Ok(Some(found)),
        Err(cause) if matches!(engine::status_of(&cause), Some(400 | 404)) => Ok(None),
        Err(cause) => Err(engine::failed("looking for the image", &cause).into()),
    }
}

async fn pull(engine: &Engine, reference: &str) -> Result<(), ApiError> {
    // With no tag, the engine would pull every tag.
    let has_tag = reference.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let options = CreateImageOptions {
        from_image: Some(reference.to_owned()),
        tag: (!has_tag).then(|| "latest".to_owned()),
        ..Default::default()
    };
    let mut progress = std::pin::pin!(engine.api.create_image(Some(options), None, None));
    // A fault arrives as one more item, after the answer has begun with 200.
    while let Some(item) = engine::within(PATIENCE * 5, async { progress.next().await.transpose() }).await? {
        if let Some(error) = item.error_detail.and_then(|detail| detail.message) {
            return Err(ApiError::DockerStreamError { error });
        }
    }
    Ok(())
}
