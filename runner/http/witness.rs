//! `proctor witness serve`: the HTTP side of c2sp.org/tlog-witness.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use super::{body, connections, logging};
use crate::model::{DeclineCode, Error, Result, Size};
use crate::witness::{Follower, Rejection};

/// A proof of 63 lines, and a note with a hundred signatures, take less.
const MAX_BODY: Size = Size(32 << 10);
const CALL_THREADS: usize = 8;

/// Returns once `must_stop`. A call that is cut off then has been saved or not, and is simply made again.
pub fn serve(follower: Follower, listen: SocketAddr, must_stop: impl Fn() -> bool) -> Result<()> {
    logging::start();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(CALL_THREADS)
        .enable_all()
        .build()
        .context("starting the witness")?;
    let key = follower.state.key();
    let router = Router::new()
        .route("/add-checkpoint", post(add_checkpoint))
        .route("/{origin}/checkpoint", get(latest_checkpoint))
        .with_state(Arc::new(follower));
    runtime.block_on(async {
        let listener = connections::listen(listen).await?;
        tracing::info!(address = %listener.local_addr().context("listening")?, %key, "listening");
        tokio::spawn(connections::accept(listener, router));
        while !must_stop() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    })
}

fn plain(status: StatusCode, sentence: &str) -> Response {
    (status, format!("{sentence}\n")).into_response()
}

async fn off_the_runtime(work: impl FnOnce() -> Result<Response> + Send + 'static) -> Response {
    let done = tokio::task::spawn_blocking(work).await;
    let done = done.unwrap_or_else(|panic| Err(Error::Fault(panic.into())));
    done.unwrap_or_else(|fault| {
        tracing::error!(%fault, "a call failed");
        plain(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The witness failed; its log says why.",
        )
    })
}

async fn add_checkpoint(State(follower): State<Arc<Follower>>, body: Body) -> Response {
    let mut bytes = Vec::new();
    if let Err(unread) = body::receive(body, MAX_BODY, &mut bytes).await {
        let status = match unread {
            Error::Declined {
                code: DeclineCode::TooLarge,
                ..
            } => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Declined {
                code: DeclineCode::TooSlow,
                ..
            } => StatusCode::REQUEST_TIMEOUT,
            _ => StatusCode::BAD_REQUEST,
        };
        return plain(status, &unread.problem().message);
    }
    off_the_runtime(move || {
        Ok(follower
            .add_checkpoint(&bytes)?
            .map_err(rejected)
            .into_response())
    })
    .await
}

fn rejected(rejection: Rejection) -> Response {
    match rejection {
        Rejection::Malformed(problem) => plain(StatusCode::BAD_REQUEST, problem),
        Rejection::NotSigned => plain(
            StatusCode::FORBIDDEN,
            "No key that this witness trusts has signed the checkpoint.",
        ),
        Rejection::UnknownLedger => plain(
            StatusCode::NOT_FOUND,
            "This witness does not follow that ledger.",
        ),
        Rejection::Conflict(size) => {
            let kind = [(header::CONTENT_TYPE, "text/x.tlog.size")];
            (StatusCode::CONFLICT, kind, format!("{size}\n")).into_response()
        }
        Rejection::Inconsistent => plain(
            StatusCode::UNPROCESSABLE_ENTITY,
            "The checkpoint was not shown to extend the last one.",
        ),
    }
}

async fn latest_checkpoint(
    State(follower): State<Arc<Follower>>,
    Path(origin): Path<String>,
) -> Response {
    off_the_runtime(move || {
        let note = match origin.parse() {
            Ok(digest) => follower.state.latest_note(digest)?,
            Err(_) => None,
        };
        Ok(note.map_or_else(
            || {
                plain(
                    StatusCode::NOT_FOUND,
                    "This witness has cosigned nothing of that ledger.",
                )
            },
            IntoResponse::into_response,
        ))
    })
    .await
}
