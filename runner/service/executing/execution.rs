//! What all the sandboxes of one request share.

use super::invoker::{Invocation, Invoked, Invoker};
use super::observer::{Event, Observer};
use super::warm::WarmBases;
use crate::credentials::Redactor;
use crate::model::{RepoPath, Stream};
use crate::service::context::Terms;
use crate::snapshot::{Staging, TreeBuilder};
use crate::store::LogWriter;

#[derive(Clone, Copy)]
pub struct Execution<'a> {
    pub invoker: Invoker<'a>,
    pub terms: &'a Terms,
    pub project_folders: &'a [RepoPath],
    pub observer: &'a dyn Observer,
    /// Without any, checks run cold.
    pub warm_bases: Option<&'a dyn WarmBases>,
}

impl Execution<'_> {
    pub(super) fn tree_builder<'a>(&'a self, staging: &'a Staging) -> TreeBuilder<'a> {
        TreeBuilder::new(
            self.terms
                .for_packages(self.invoker.context, self.invoker.store, staging),
        )
    }

    /// The output is redacted before it is scanned, cut, stored, hashed or shown. `number` labels it for the observer.
    pub(super) fn invoke_logged(
        &self,
        invocation: Invocation,
        log: &mut LogWriter,
        number: usize,
        scan: &mut dyn FnMut(Stream, &[u8]),
    ) -> Invoked {
        let mut keep = |stream, safe: &mut Vec<u8>| {
            if !safe.is_empty() {
                scan(stream, safe);
                log.push(stream, safe);
                self.observer.observe(Event::Output {
                    number,
                    stream,
                    bytes: safe,
                });
                safe.clear();
            }
        };
        let mut redactors = [Stream::Stdout, Stream::Stderr]
            .map(|stream| (stream, Redactor::new(&self.terms.secrets)));
        let mut safe = Vec::new();
        let invoked = self.invoker.invoke(invocation, &mut |stream, bytes| {
            redactors[usize::from(stream == Stream::Stderr)]
                .1
                .push(bytes, &mut safe);
            keep(stream, &mut safe);
        });
        for (stream, redactor) in &mut redactors {
            redactor.finish(&mut safe);
            keep(*stream, &mut safe);
        }
        invoked
    }
}
