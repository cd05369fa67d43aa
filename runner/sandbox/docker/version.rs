//! Agrees on a version of the API. A call that names none gets the engine's newest, whatever that has come to mean.

use std::time::Duration;

use bollard::{API_DEFAULT_VERSION, ClientVersion, Docker};
use hyper::Uri;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;

use super::errors;

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Greeting {
    /// The newest that the engine speaks.
    pub version: ClientVersion,
    pub is_podman: bool,
}

impl Greeting {
    pub async fn ask(api: &Docker, address: &str) -> Result<Self, String> {
        let ask = async {
            if let Some(socket) = address.strip_prefix("unix://")
                && let Some(greeting) = Self::ping(socket)
                    .await
                    .map_err(|cause| cause.to_string())?
            {
                return Ok(greeting);
            }
            let answer = api
                .version()
                .await
                .map_err(|cause| errors::describe(&cause))?;
            let version = answer
                .api_version
                .as_deref()
                .and_then(parse)
                .ok_or("it names no version of its API")?;
            let is_podman = answer
                .components
                .iter()
                .flatten()
                .any(|part| part.name.contains("Podman"));
            Ok(Self { version, is_podman })
        };
        tokio::time::timeout(GREETING_TIMEOUT, ask)
            .await
            .unwrap_or_else(|_| Err("it stays silent".to_owned()))
    }

    /// `/version` takes Podman half a second, and bollard's own ping drops the headers that say the same.
    async fn ping(socket: &str) -> anyhow::Result<Option<Self>> {
        let stream = TokioIo::new(UnixStream::connect(socket).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let request = hyper::Request::get("/_ping")
            .header("Host", "engine")
            .body(String::new())?;
        let answer = sender.send_request(request).await?;
        let version = answer
            .headers()
            .get("Api-Version")
            .and_then(|version| parse(version.to_str().ok()?));
        Ok(version.map(|version| Self {
            version,
            is_podman: answer.headers().contains_key("Libpod-Api-Version"),
        }))
    }
}

fn parse(version: &str) -> Option<ClientVersion> {
    let (major, minor) = version.split_once('.')?;
    Some(ClientVersion {
        major_version: major.parse().ok()?,
        minor_version: minor.parse().ok()?,
    })
}

/// Makes every call name the newest version that both sides speak. bollard leaves it out, even after negotiating.
pub fn pin(api: Docker, engines_newest: ClientVersion) -> Docker {
    let version = if engines_newest < *API_DEFAULT_VERSION {
        engines_newest
    } else {
        *API_DEFAULT_VERSION
    };
    api.with_request_modifier(move |mut request| {
        let mut parts = request.uri().clone().into_parts();
        parts.path_and_query = parts
            .path_and_query
            .and_then(|path| format!("/v{version}{path}").parse().ok());
        if let Ok(versioned) = Uri::from_parts(parts) {
            *request.uri_mut() = versioned;
        }
        request
    })
}
