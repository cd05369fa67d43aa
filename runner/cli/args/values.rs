//! Values that several commands take.

use std::net::SocketAddr;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use crate::model::Span;

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text
        .strip_prefix("localhost:")
        .map_or_else(|| text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse()
        .map_err(|_| "write an address and a port, such as 127.0.0.1:7878".to_owned())
}

/// Unlike a time limit, an age may be zero.
pub fn age(text: &str) -> Result<Span, String> {
    if ["0", "0ms", "0s", "0m", "0h", "0d"].contains(&text.trim()) {
        Ok(Span(0))
    } else {
        text.parse()
    }
}

pub fn moment(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let in_utc = || {
        TimeZone::UTC
            .to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    // A bare number could be a year, seconds ago, or seconds since 1970.
    let span = age(text)
        .ok()
        .filter(|_| text.ends_with(char::is_alphabetic));
    let ago = || {
        Timestamp::now()
            .checked_sub(SignedDuration::from_millis(span?.0.try_into().ok()?))
            .ok()
    };
    text.parse().ok().or_else(in_utc).or_else(ago).ok_or_else(|| {
        "write a date as 2030-01-31, a time as 2030-01-31T09:00 (in UTC, or with an offset), or an age as 2h or 7d"
            .to_owned()
    })
}
