//! A member's events, as a page or as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse as _, Response};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep, timeout_at};

use super::call::LOOK_AGAIN;
use super::reply;
use super::server::{Shared, blocking};
use crate::model::{Digest, Result};
use crate::service::hosted::{Caller, Event, News};

/// A proxy closes a connection that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// On a busy server, each listener looks no more often than this.
const PAUSE: Duration = Duration::from_millis(50);

/// Empty if none comes by the deadline.
async fn next_events(
    server: &Shared,
    caller: Arc<Caller>,
    after: i64,
    deadline: Instant,
    news: &mut Receiver<News>,
) -> Result<Vec<Event>> {
    loop {
        *news = news.resubscribe();
        let caller = caller.clone();
        let events = blocking(move || caller.events(after)).await?;
        if !events.is_empty() || Instant::now() >= deadline || server.host.is_draining() {
            return Ok(events);
        }
        sleep(PAUSE).await;
        let _ = timeout_at(deadline.min(Instant::now() + LOOK_AGAIN), news.recv()).await;
    }
}

pub async fn page(
    server: &Shared,
    caller: Arc<Caller>,
    after: i64,
    deadline: Instant,
    mut news: Receiver<News>,
) -> Result<Response> {
    let events = next_events(server, caller, after, deadline, &mut news).await?;
    Ok(reply::json(
        StatusCode::OK,
        &json!({ "last": events.last().map_or(after, |event| event.id), "events": events }),
    ))
}

/// It ends when the token does, or the server stops. The client then resumes with `Last-Event-ID`.
pub fn stream(server: Shared, token: Option<Digest>, after: i64, news: Receiver<News>) -> Response {
    let messages = futures_util::stream::unfold(
        (after, news, Duration::ZERO),
        move |(after, mut news, timeout)| {
            let server = server.clone();
            async move {
                let authenticate = || {
                    let host = server.host.clone();
                    blocking(move || Caller::new(host.clone(), token))
                };
                let events = next_events(
                    &server,
                    Arc::new(authenticate().await.ok()?),
                    after,
                    Instant::now() + timeout,
                    &mut news,
                )
                .await
                .ok()?;
                authenticate()
                    .await
                    .ok()
                    .filter(|_| !events.is_empty() || !server.host.is_draining())?;
                let text = events.iter().fold(":\n\n".to_owned(), |text, event| {
                    format!(
                        "{text}id: {}\nevent: {}\ndata: {}\n\n",
                        event.id,
                        event.kind,
                        json!(event)
                    )
                });
                Some((
                    Ok::<_, Infallible>(text),
                    (
                        events.last().map_or(after, |event| event.id),
                        news,
                        HEARTBEAT,
                    ),
                ))
            }
        },
    );
    (
        [
            (header::CONTENT_TYPE, "text/event-stream"),
            (header::HeaderName::from_static("x-accel-buffering"), "no"),
        ],
        Body::from_stream(messages),
    )
        .into_response()
}
