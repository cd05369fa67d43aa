//! What every request passes through: checks of Host and Origin, protective headers, the log and the metrics.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use axum::body::HttpBody as _;
use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::FutureExt as _;

use super::reply;
use super::server::Shared;
use crate::model::{Error, Member};

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn guard(State(server): State<Shared>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let method = request.method().clone();
    let _in_flight = server.metrics.begin_call();
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    let is_form = method == Method::POST && !route.starts_with("/api/") && route != "other";
    let has_body = !request.body().is_end_stream();
    let mut response = match objection(request.headers(), is_form, &server.hosts)
        .filter(|_| route != "/healthz")
    {
        Some(message) => reply::problem(StatusCode::FORBIDDEN, "forbidden", message),
        None => AssertUnwindSafe(next.run(request))
            .catch_unwind()
            .await
            .unwrap_or_else(|_| {
                reply::error(
                    &Error::Fault(anyhow::anyhow!("answering a call, which panicked")),
                    &server.host,
                )
            }),
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    // hyper drops a connection whose body was left unread, and a client that is not told would use it again.
    if has_body && !(method == Method::POST && response.status().is_success()) {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let status = response.status().as_u16();
    let member = response.extensions().get::<Member>();
    if route != "/healthz" && route != "/metrics" {
        // The route and not the path, which is whatever a stranger typed.
        let team = member.map(|member| member.team.to_string());
        let member = member.map(|member| member.name.as_str());
        tracing::info!(%method, route, status, team, member, milliseconds = started.elapsed().as_secs_f64() * 1000.0, "answered");
    }
    server.metrics.end_call(route, status, started.elapsed());
    response
}

/// A page elsewhere can reach this server only under its own name, or with its own Origin.
fn objection(headers: &HeaderMap, is_form: bool, allowed: &[String]) -> Option<&'static str> {
    let text = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let authority = text(header::HOST).unwrap_or_default();
    let is_known = authority.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || allowed
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|known| known.eq_ignore_ascii_case(name))
    });
    let origin = text(header::ORIGIN).map(|origin| {
        origin
            .split_once("://")
            .map_or("", |(_, authority)| authority)
    });
    match origin {
        _ if !is_known => Some(
            "The server does not answer to this Host. Its operator can add the name with --allow-host.",
        ),
        Some(origin) if !origin.eq_ignore_ascii_case(authority) => {
            Some("The request comes from another origin.")
        }
        None if is_form => Some("A form must be sent with its Origin."),
        _ => None,
    }
}
