//! Reading a request's body, within a size and at a tolerable pace.

use std::time::Duration;

use anyhow::Context as _;
use axum::body::{Body, HttpBody as _};
use futures_util::StreamExt as _;
use tokio::time::{Instant, timeout_at};

use crate::model::{DeclineCode, Error, InputCode, Result, Size};

/// A body gets this long, and a second more for each 64 KiB that has come. No pause may be longer either.
const TIMEOUT: Duration = Duration::from_secs(10);
const BYTES_A_SECOND: u64 = 64 << 10;

pub async fn receive(body: Body, limit: Size, to: &mut impl std::io::Write) -> Result<()> {
    let too_large = || {
        Error::declined(
            DeclineCode::TooLarge,
            format!("The body is larger than the limit of {limit}."),
            "Send less.",
        )
    };
    if body.size_hint().lower() > limit.0 {
        return Err(too_large());
    }
    let started = Instant::now();
    let mut chunks = body.into_data_stream();
    let mut size = 0u64;
    loop {
        let deadline =
            (started + Duration::from_secs(size / BYTES_A_SECOND)).min(Instant::now()) + TIMEOUT;
        let next = timeout_at(deadline, chunks.next()).await;
        let next = next.map_err(|_| {
            Error::declined(
                DeclineCode::TooSlow,
                "The body came too slowly.",
                "Send at least 64 KiB a second.",
            )
        })?;
        let Some(chunk) = next else { return Ok(()) };
        let chunk = chunk.map_err(|_| {
            Error::invalid(InputCode::Usage, "The body is cut off.", "Send it again.")
        })?;
        size += chunk.len() as u64;
        if size > limit.0 {
            return Err(too_large());
        }
        to.write_all(&chunk).context("receiving a body")?;
    }
}
