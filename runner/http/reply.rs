//! Answers and errors as HTTP responses.

use std::fs::File;
use std::io::Read as _;

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse as _, Response};
use serde_json::json;

use crate::model::{BlockerCode, DeclineCode, Error, InputCode, Problem};
use crate::service::hosted::Host;

pub fn json(status: StatusCode, document: &impl serde::Serialize) -> Response {
    match serde_json::to_vec(document) {
        Ok(bytes) => (status, [(header::CONTENT_TYPE, "application/json")], bytes).into_response(),
        Err(_) => problem(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal",
            "The answer could not be written.",
        ),
    }
}

pub fn problem(status: StatusCode, code: &str, message: &str) -> Response {
    json(
        status,
        &json!({ "error": { "code": code, "message": message, "remedy": "/api/v1/openapi.json describes the API." } }),
    )
}

/// A browser saves it, and never shows it.
pub fn download(file: File, name: &str) -> Response {
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        (&file)
            .take(256 << 10)
            .read_to_end(&mut chunk)
            .map(|count| (count > 0).then_some(chunk))
            .transpose()
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{name}\""),
        ),
    ];
    (
        headers,
        Body::from_stream(futures_util::stream::iter(chunks)),
    )
        .into_response()
}

/// A fault's details are for the operator's log.
pub fn status_and_problem(error: &Error, host: &Host) -> (StatusCode, Problem) {
    let status = match error {
        Error::Invalid {
            code: InputCode::NotFound,
            ..
        } => StatusCode::NOT_FOUND,
        Error::Invalid { .. } => StatusCode::BAD_REQUEST,
        Error::Refused(blocker) => match blocker.code {
            BlockerCode::PolicyDenied => StatusCode::FORBIDDEN,
            BlockerCode::EvidenceExpired => StatusCode::GONE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        },
        Error::Declined { code, .. } => match code {
            DeclineCode::Unauthenticated => StatusCode::UNAUTHORIZED,
            DeclineCode::Forbidden => StatusCode::FORBIDDEN,
            DeclineCode::Conflict | DeclineCode::MissingObjects => StatusCode::CONFLICT,
            DeclineCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            DeclineCode::TooSlow => StatusCode::REQUEST_TIMEOUT,
            DeclineCode::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            DeclineCode::ServerUnavailable | DeclineCode::SignerUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        },
        Error::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        Error::Fault(_) => {
            tracing::error!(fault = host.redact(&error.to_string()), "a call failed");
            let message = "The server failed.".to_owned();
            let remedy = "Ask its operator to look at its log.".to_owned();
            return (
                StatusCode::INTERNAL_SERVER_ERROR,
                Problem {
                    code: "internal".to_owned(),
                    message,
                    remedy,
                },
            );
        }
    };
    let problem = error.problem();
    (
        status,
        Problem {
            message: host.redact(&problem.message),
            ..problem
        },
    )
}

pub fn error(error: &Error, host: &Host) -> Response {
    let (status, problem) = status_and_problem(error, host);
    let mut response = json(status, &json!({ "error": problem }));
    let advice = match status {
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "5")),
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        _ => None,
    };
    response
        .headers_mut()
        .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
