//! Finds an image on the engine, pulling it if that is allowed.

use bollard::auth::DockerCredentials;
use bollard::errors::Error as ApiError;
use bollard::query_parameters::CreateImageOptions;

use super::engine::{self, CALL_TIMEOUT, Engine};
use super::found::Found;
use super::identity::Identities;
use super::{errors, login};
use crate::model::{BlockerCode, Error, Image, Result};
use crate::sandbox::reference::{self, LOCAL_ONLY};

pub fn find(
    engine: &Engine,
    identities: &Identities,
    reference: &str,
    may_pull: bool,
) -> Result<Found> {
    // bollard puts the reference into a URL's path as it is.
    reference::check(reference)?;
    let unavailable = |problem: String, remedy: &str| {
        Error::refused(
            BlockerCode::ImageUnavailable,
            format!("The image {reference} {problem}."),
            remedy,
        )
    };
    let mut found = inspect_any(engine, identities, reference)?;
    if found.is_none() && may_pull && !reference.starts_with(LOCAL_ONLY) {
        let login = login::for_image(engine, reference);
        engine
            .block_on(pull(engine, reference, login))
            .map_err(|cause| {
                let remedy = "Check its name. For a private one, use `docker login` first.";
                unavailable(
                    format!("could not be pulled: {}", errors::describe(&cause)),
                    remedy,
                )
            })?;
        found = inspect(engine, reference)?;
    }
    found.ok_or_else(|| {
        let recipe = reference
            .strip_prefix(LOCAL_ONLY)
            .and_then(|name| name.split([':', '@']).next());
        let remedy = recipe.map(|recipe| format!("Build it with `images/build {recipe}`."));
        unavailable(
            "is not on the engine".to_owned(),
            remedy.as_deref().unwrap_or("Pull, load or build it."),
        )
    })
}

/// The image with the admitted digest, whatever its reference has come to name since.
pub fn find_admitted(engine: &Engine, identities: &Identities, admitted: &Image) -> Result<Found> {
    if let Some(found) = inspect_any(engine, identities, &admitted.digest)? {
        return Ok(found);
    }
    let found = find(engine, identities, &admitted.reference, false)?;
    if identities.of(engine, &found)? == admitted.digest {
        return Ok(found);
    }
    Err(Error::refused(
        BlockerCode::ImageUnavailable,
        format!(
            "The image that was admitted as {} is no longer on the engine.",
            admitted.reference
        ),
        "Make a new request.",
    ))
}

/// The containerd store cannot find an image by the digest that proctor records.
fn inspect_any(engine: &Engine, identities: &Identities, name: &str) -> Result<Option<Found>> {
    let names = std::iter::once(name.to_owned()).chain(identities.ids_with(name));
    names
        .map(|name| inspect(engine, &name))
        .find_map(Result::transpose)
        .transpose()
}

pub fn inspect(engine: &Engine, name: &str) -> Result<Option<Found>> {
    match engine.block_on(engine::within(CALL_TIMEOUT, engine.api.inspect_image(name))) {
        Ok(image) => Ok(Found::of(image)),
        // An engine that has dropped our version of its API answers 400 too.
        Err(cause)
            if matches!(errors::status_of(&cause), Some(400 | 404))
                && !errors::describe(&cause).contains("client version") =>
        {
            Ok(None)
        }
        Err(cause) => Err(engine::failed("looking for the image", &cause).into()),
    }
}

async fn pull(
    engine: &Engine,
    reference: &str,
    login: Option<DockerCredentials>,
) -> Result<(), ApiError> {
    // With no tag, the engine would pull every tag.
    let has_tag = reference
        .rsplit('/')
        .next()
        .is_some_and(|name| name.contains([':', '@']));
    let options = CreateImageOptions {
        from_image: Some(reference.to_owned()),
        tag: (!has_tag).then(|| "latest".to_owned()),
        ..Default::default()
    };
    let mut progress = std::pin::pin!(engine.api.create_image(Some(options), None, login));
    // A fault arrives as one more item, after the answer has begun with 200.
    while let Some(item) = engine::next_within(CALL_TIMEOUT * 5, &mut progress).await? {
        if let Some(error) = item.error_detail.and_then(|detail| detail.message) {
            return Err(ApiError::DockerStreamError { error });
        }
    }
    Ok(())
}
