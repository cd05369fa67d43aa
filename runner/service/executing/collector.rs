//! Takes the JUnit reports that a check wrote, and passes its other outputs on.

use std::io::Read as _;

use anyhow::Context as _;

use crate::evidence::{Counted, ReportError, read_junit};
use crate::model::{Digest, RepoPath, Result, Size};
use crate::sandbox::{OutputCollector, WrittenFile};
use crate::snapshot::{Mode, Objects, blob_hasher};

pub(super) struct Collector<'a> {
    artifacts: Option<&'a mut dyn OutputCollector>,
    declared: Option<&'a RepoPath>,
    captured: (&'a Objects, Digest),
    limit: Size,
    read: u64,
    report: Option<Result<Counted, String>>,
}

impl<'a> Collector<'a> {
    /// `captured` is the snapshot that the check runs on.
    pub fn new(
        artifacts: Option<&'a mut dyn OutputCollector>,
        declared: Option<&'a RepoPath>,
        captured: (&'a Objects, Digest),
        limit: Size,
    ) -> Self {
        Self {
            artifacts,
            declared,
            captured,
            limit,
            read: 0,
            report: None,
        }
    }

    /// `None` if no report was declared. The error completes the sentence "The declared report …".
    pub fn finish(self, collected: &Result<()>) -> Option<Result<Counted, String>> {
        self.declared?;
        Some(match (collected, self.report) {
            (Err(fault), _) => Err(format!("could not be fetched: {fault}")),
            (_, None) => Err("was not written by the check".to_owned()),
            (_, Some(report)) => report,
        })
    }

    fn is_report(&self, path: &RepoPath) -> bool {
        self.declared.is_some_and(|declared| {
            path == declared || path.is_within(declared) && path.name().ends_with(b".xml")
        })
    }

    fn add(&mut self, report: Result<Counted, String>) {
        self.report = Some(match (self.report.take(), report) {
            (Some(Err(first)), _) => Err(first),
            (Some(Ok(mut all)), Ok(more)) => {
                all.add(more);
                Ok(all)
            }
            (_, report) => report,
        });
    }

    /// Touching a committed report copies it up, and is not writing it.
    fn is_as_captured(&self, path: &RepoPath, bytes: &[u8]) -> Result<bool> {
        let mut hasher = blob_hasher(bytes.len() as u64);
        hasher.update(bytes);
        Ok(self
            .captured
            .0
            .entry(self.captured.1, path)?
            .is_some_and(|entry| entry.id == hasher.finish()))
    }

    fn pass_on(&mut self, path: RepoPath, file: WrittenFile) -> Result<()> {
        self.artifacts
            .as_mut()
            .filter(|artifacts| artifacts.wants(&path, false))
            .map_or(Ok(()), |artifacts| artifacts.take_file(path, file))
    }
}

impl OutputCollector for Collector<'_> {
    fn wants(&self, path: &RepoPath, is_folder: bool) -> bool {
        let leads_to_report = self
            .declared
            .is_some_and(|declared| declared.is_within(path) || path.is_within(declared));
        (if is_folder {
            leads_to_report
        } else {
            self.is_report(path)
        }) || self
            .artifacts
            .as_ref()
            .is_some_and(|artifacts| artifacts.wants(path, is_folder))
    }

    fn take_file(&mut self, path: RepoPath, file: WrittenFile) -> Result<()> {
        if !self.is_report(&path) || file.mode == Mode::Link {
            return self.pass_on(path, file);
        }
        self.read = self.read.saturating_add(file.size);
        if self.read > self.limit.0 {
            self.add(Err(format!(
                "is larger than the limit of {} (`limits.report`)",
                self.limit
            )));
            return self.pass_on(path, file);
        }
        let mut bytes = Vec::with_capacity(usize::try_from(file.size).unwrap_or(0));
        file.content
            .take(file.size)
            .read_to_end(&mut bytes)
            .context("reading a test report")?;
        if !self.is_as_captured(&path, &bytes)? {
            let is_in_a_folder = self.declared != Some(&path);
            match read_junit(bytes.as_slice()) {
                // Tools leave other XML beside their reports, such as `failsafe-summary.xml`.
                Err(ReportError::NotAReport(_)) if is_in_a_folder => {}
                report => {
                    let place = if is_in_a_folder {
                        format!("{path}, ")
                    } else {
                        String::new()
                    };
                    self.add(report.map_err(|problem| format!("cannot be read: {place}{problem}")));
                }
            }
        }
        self.pass_on(
            path,
            WrittenFile {
                content: &mut bytes.as_slice(),
                ..file
            },
        )
    }
}
