//! A member's events, as a page or as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse as _, Response, Sse, sse};
use futures_util::{StreamExt as _, stream};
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
    let batches = stream::unfold(
        (after, news, Duration::ZERO),
        move |(after, mut news, timeout)| {
            let server = server.clone();
            async move {
                let caller = Arc::new(server.caller(token).await.ok()?);
                let deadline = Instant::now() + timeout;
                let events = next_events(&server, caller, after, deadline, &mut news)
                    .await
                    .ok()?;
                server
                    .caller(token)
                    .await
                    .ok()
                    .filter(|_| !events.is_empty() || !server.host.is_draining())?;
                let after = events.last().map_or(after, |event| event.id);
                // Each batch opens with a comment, which is the first answer and the heartbeat.
                let batch = [sse::Event::DEFAULT_KEEP_ALIVE]
                    .into_iter()
                    .chain(events.into_iter().map(message));
                Some((
                    stream::iter(batch.map(Ok::<_, Infallible>)),
                    (after, news, HEARTBEAT),
                ))
            }
        },
    );
    ([("x-accel-buffering", "no")], Sse::new(batches.flatten())).into_response()
}

fn message(event: Event) -> sse::Event {
    sse::Event::default()
        .id(event.id.to_string())
        .event(event.kind.name())
        .data(json!(event).to_string())
}
