//! An auditor's calls about a range of commits.

use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _, Seek as _};

use anyhow::Context as _;
use serde::de::DeserializeOwned;

use super::caller::Caller;
use crate::model::{Action, Error, InputCode, Result};
use crate::service::ranges::{self, HoldOrder, Holds, RangeQuestion, RangeSource};

const MAX_QUESTION_BYTES: u64 = 64 << 10;

/// An upload's first line, and whatever follows it.
struct Sent {
    line: Vec<u8>,
    rest: Option<BufReader<File>>,
}

impl Sent {
    fn read(mut upload: File) -> Result<Self> {
        let read = || {
            upload.rewind()?;
            let mut upload = BufReader::new(upload);
            let mut line = Vec::new();
            upload
                .by_ref()
                .take(MAX_QUESTION_BYTES)
                .read_until(b'\n', &mut line)?;
            let has_more = !upload.fill_buf()?.is_empty();
            std::io::Result::Ok(Self {
                line,
                rest: has_more.then_some(upload),
            })
        };
        Ok(read().context("reading an upload")?)
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.line).map_err(|cause| {
            let message = format!(
                "The upload does not begin with a line of JSON that says what is wanted: {cause}."
            );
            Error::invalid(
                InputCode::Upload,
                message,
                "Send it with `proctor audit export` or `proctor hold place`.",
            )
        })
    }
}

impl Caller {
    fn fetch(&self, name: &str) -> Result<()> {
        self.host.desk.fetch(&self.member.team, name)
    }

    fn range_in(&self, sent: Sent) -> Result<RangeSource> {
        let question: RangeQuestion = sent.parse()?;
        RangeSource::asked_for(self.allowed(Action::Audit)?, question, sent.rest, &|name| {
            self.fetch(name)
        })
    }

    pub fn export_range(&self, upload: File) -> Result<File> {
        let source = self.range_in(Sent::read(upload)?)?;
        ranges::export_archive(self.allowed(Action::Audit)?, source, &|name| {
            self.fetch(name)
        })
    }

    pub fn place_hold(&self, upload: File) -> Result<Holds> {
        let sent = Sent::read(upload)?;
        let order = sent.parse()?;
        ranges::place_hold(
            self.allowed(Action::Audit)?,
            &order,
            self.range_in(sent)?,
            &|name| self.fetch(name),
        )
    }

    pub fn lift_hold(&self, order: &HoldOrder) -> Result<Holds> {
        let may_lift = |placer: &_| {
            self.member.may(Action::Administer, None) || self.member.identity().speaks_for(placer)
        };
        ranges::lift_hold(self.allowed(Action::Audit)?, order, &may_lift)
    }
}
