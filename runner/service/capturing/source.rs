//! What to capture, and where it lies.

use std::path::{Path, PathBuf};

use crate::model::{Request, Snapshot};

pub enum Source {
    /// The work tree or the folder that the user stands in.
    Tree,
    Revision(String),
    /// A revision without the work tree's dependency folders.
    Base(String),
    /// A revision as git stores it, without the checkout's conversions.
    Blobs(String),
    /// `-` is standard input.
    Tar(PathBuf),
}

/// Where in a repository a change lies. By default it is the work tree that the user stands in.
#[derive(Clone, Copy, Default)]
pub struct Change<'a> {
    pub folder: Option<&'a Path>,
    pub revision: Option<&'a str>,
    pub base: Option<&'a str>,
}

impl<'a> Change<'a> {
    pub fn at(folder: &'a Path, revision: Option<&'a str>) -> Self {
        Self {
            folder: Some(folder),
            revision,
            base: None,
        }
    }

    pub fn of_source(source: &'a Source) -> Self {
        let revision = if let Source::Revision(revision) = source {
            Some(revision.as_str())
        } else {
            None
        };
        Self {
            revision,
            ..Self::default()
        }
    }

    pub fn of_snapshot(snapshot: &'a Snapshot) -> Self {
        Self {
            folder: snapshot.origin.path().map(|path| &**path),
            revision: snapshot.commit.as_deref(),
            base: None,
        }
    }

    pub fn of_request(request: &'a Request) -> Self {
        Self::of_snapshot(&request.snapshot).on(request
            .judging
            .base
            .as_ref()
            .and_then(|base| base.commit.as_deref()))
    }

    pub fn on(self, base: Option<&'a str>) -> Self {
        Self { base, ..self }
    }
}
