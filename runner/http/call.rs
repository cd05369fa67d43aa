//! One call to a route, and the kinds of reply.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::model::{Action, Digest, Error, IdPrefix, InputCode, Result};
use crate::service::hosted::Caller;
use crate::service::{Report, Service, parse_json};

pub struct Call {
    pub caller: Arc<Caller>,
    pub path: HashMap<String, String>,
    pub query: Map<String, Value>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub upload: Option<File>,
}

impl Call {
    pub fn path<T: std::str::FromStr>(&self, name: &str) -> Result<T> {
        self.path
            .get(name)
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| invalid(format!("The path's `{name}` is malformed.")))
    }

    pub fn id(&self) -> Result<IdPrefix> {
        IdPrefix::parse(&self.path::<String>("id")?)
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    }

    /// One parameter of the query.
    pub fn given<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |value: &Value| {
            serde_json::from_value(value.clone())
                .map_err(|cause| invalid(format!("The parameter `{name}` is wrong: {cause}.")))
        };
        self.query.get(name).map(read).transpose()
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(Value::Object(self.query.clone()))
            .map_err(|cause| invalid(format!("A parameter is wrong: {cause}.")))
    }

    pub fn take_upload(&mut self) -> Result<File> {
        Ok(self
            .upload
            .take()
            .ok_or_else(|| anyhow::anyhow!("receiving an upload"))?)
    }

    /// An empty body is an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text =
            std::str::from_utf8(&self.body).map_err(|_| invalid("The body is not UTF-8."))?;
        parse_json(
            if text.is_empty() {
                "{}"
            } else {
                text.trim_start_matches('\u{feff}')
            },
            "The body",
            InputCode::Usage,
        )
    }

    /// Does something to the request that the path names.
    pub fn on<T>(
        &self,
        action: Action,
        work: impl FnOnce(&Service, &IdPrefix) -> Result<T>,
    ) -> Result<T> {
        self.caller.on(action, &self.id()?, work)
    }
}

pub enum Reply {
    Done(Response),
    /// Sent once it is at rest, if the caller asked to wait.
    Result {
        report: Box<Report>,
        status: StatusCode,
        only: Option<usize>,
    },
    Events {
        after: i64,
        as_stream: bool,
    },
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::invalid(
        InputCode::Usage,
        message,
        "/api/v1/openapi.json describes the API.",
    )
}

/// Another process may change the store, and it sends no news.
pub const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// The digest of the caller's token.
pub fn bearer_token(headers: &HeaderMap) -> Option<Digest> {
    bearer(headers).map(Digest::of)
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}
