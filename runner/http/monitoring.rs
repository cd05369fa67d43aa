//! What an operator's monitoring asks.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse as _, Response};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::call::bearer_token;
use super::reply;
use super::server::{Shared, blocking};
use crate::service::hosted::News;

pub async fn count_verdicts(server: Shared, mut news: Receiver<News>) {
    loop {
        match news.recv().await {
            Ok(News {
                verdict: Some(verdict),
                ..
            }) => {
                server
                    .metrics
                    .verdicts
                    .get_or_create(&vec![("verdict", verdict.to_string())])
                    .inc();
            }
            Err(RecvError::Closed) => return,
            _ => {}
        }
    }
}

pub async fn show(State(server): State<Shared>, headers: HeaderMap) -> Response {
    let host = server.host.clone();
    if let Err(refusal) = blocking(move || host.allow_metrics(bearer_token(&headers))).await {
        return reply::error(&refusal, &server.host);
    }
    let metrics = &server.metrics;
    let load = server.host.load();
    let mut text = String::new();
    metrics
        .waiting
        .set(load.waiting.try_into().unwrap_or(i64::MAX));
    metrics
        .running
        .set(load.running.try_into().unwrap_or(i64::MAX));
    let _ = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
    (
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
        .into_response()
}

pub(super) async fn health(State(server): State<Shared>) -> axum::response::Response {
    let (status, word) = if server.host.is_draining() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining")
    } else {
        (StatusCode::OK, "ok")
    };
    reply::json(status, &json!({ "status": word }))
}
