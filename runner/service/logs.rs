//! Reading stored output.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context as _;
use regex::bytes::Regex;

use super::Service;
use crate::model::{BlockerCode, Error, IdPrefix, InputCode, Record, Result, Stream};

const FOLLOW_POLL: Duration = Duration::from_millis(50);

pub struct LogQuery {
    pub check: Option<usize>,
    /// The setup steps' log, in place of the checks'.
    pub setup: bool,
    pub stream: Option<Stream>,
    pub grep: Option<String>,
    /// Only the last lines, counted after `grep`.
    pub tail: Option<usize>,
    /// Go on until the checks have ended.
    pub follow: bool,
}

/// Takes the request, a check's number and some of its log. Returns whether it wants more.
pub type LogSink<'a> = &'a mut dyn FnMut(&Record, usize, &[u8]) -> bool;

impl Service {
    /// Each check's log goes to `sink` in turn, in one piece at least.
    pub fn logs(&self, id: &IdPrefix, query: &LogQuery, sink: LogSink) -> Result<()> {
        let pattern = query.grep.as_deref().map(Regex::new).transpose().map_err(|cause| {
            let cause = cause.to_string();
            let message = format!(
                "--grep is not a regular expression: {}.",
                cause.lines().last().unwrap_or_default().trim_start_matches("error: ")
            );
            Error::invalid(InputCode::Usage, message, "Put a backslash before characters such as ( [ and *.")
        })?;
        let mut record = self.find(id)?;
        query.check.map_or(Ok(()), |number| super::read::check_number(&record, number))?;
        let checks =
            (1..=record.results.len()).filter(|number| !query.setup && query.check.is_none_or(|only| only == *number));
        for number in checks.chain(query.setup.then_some(super::setup::LOG)) {
            let log = self.store()?.log(record.request.id, number);
            let kept = record.result(number).and_then(|result| result.output.as_ref());
            if kept.is_some_and(|kept| kept.bytes > kept.dropped_bytes) && !log.path().exists() {
                return Err(Error::refused(
                    BlockerCode::EvidenceExpired,
                    format!("The output of check {number} is no longer available: it was pruned (`retention.output`)."),
                    "Run the check anew, with --again. Its receipt still verifies.",
                ));
            }
            let (mut offset, mut tail) = (0, query.tail);
            loop {
                let is_last = !query.follow || record.result(number).is_none_or(|result| result.outcome.is_settled());
                let mut bytes = query
                    .stream
                    .map_or_else(|| log.read_from(offset), |stream| log.read_stream(stream))
                    .context("reading a log")?;
                if !is_last && pattern.is_some() {
                    bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
                }
                offset += bytes.len() as u64;
                if !sink(&record, number, &select_lines(bytes, pattern.as_ref(), tail.take())) {
                    return Ok(());
                }
                if is_last {
                    break;
                }
                if self.surroundings.interrupted.load(Ordering::Relaxed) {
                    return Err(Error::Interrupted);
                }
                std::thread::sleep(FOLLOW_POLL);
                self.settle_lost_checks()?;
                record = self.find(id)?;
            }
        }
        Ok(())
    }
}

fn select_lines(bytes: Vec<u8>, pattern: Option<&Regex>, tail: Option<usize>) -> Vec<u8> {
    if pattern.is_none() && tail.is_none() {
        return bytes;
    }
    let is_wanted =
        |line: &&[u8]| pattern.is_none_or(|pattern| pattern.is_match(line.strip_suffix(b"\n").unwrap_or(line)));
    let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').filter(is_wanted).collect();
    lines[lines.len().saturating_sub(tail.unwrap_or(usize::MAX))..].concat()
}
