//! Binding a request to what its change started from.

use std::collections::BTreeSet;

use crate::credentials::Secrets;
use crate::evidence::Protected;
use crate::model::{
    Base, BlockerCode, Check, Effect, Error, Finding, FindingCode, IdPrefix, InputCode, ProtectedChange, ProtectedKind,
    RepoPath, Request, Result, Snapshot, text,
};
use crate::policy::{Policy, Protection};
use crate::service::capture::Staged;
use crate::service::{Service, Source};
use crate::snapshot::{self, Difference, Entry, Files, Location, Mode};

const MAX_PROTECTED_LISTED: usize = 200;

pub(in crate::service) enum BaseSource {
    Revision(Box<Staged>),
    Stored(Box<Snapshot>),
}

impl BaseSource {
    pub fn snapshot(&self) -> &Snapshot {
        match self {
            Self::Revision(staged) => &staged.capture.snapshot,
            Self::Stored(snapshot) => snapshot,
        }
    }
}

impl Service {
    /// `given` is a revision, or else a stored snapshot's id. A revision is stored only by `store_base`.
    pub(in crate::service) fn find_base(
        &self,
        given: &str,
        location: Option<&Location>,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Result<BaseSource> {
        if let Some(location) = location.filter(|location| snapshot::is_revision(location, given)) {
            return Ok(BaseSource::Revision(Box::new(self.stage_base(location, given, policy, secrets)?)));
        }
        let captures =
            IdPrefix::parse(given).and_then(|id| self.store()?.read(|transaction| transaction.find_captures(&id)));
        match captures.map(|captures| Snapshot::for_member(captures, &self.surroundings.user.name)) {
            Ok(Some(snapshot)) => {
                self.store()?.objects.refuse_protected_values(snapshot.id, secrets)?;
                Ok(BaseSource::Stored(Box::new(snapshot)))
            }
            Err(fault @ Error::Fault(_)) => Err(fault),
            _ => Err(Error::invalid(
                InputCode::Revision,
                format!("The base `{given}` is neither a commit here nor the id of one stored snapshot."),
                "Name a commit, branch or tag that `git log` knows, or an id that `proctor capture` printed.",
            )),
        }
    }

    pub(in crate::service) fn stage_base(
        &self,
        location: &Location,
        revision: &str,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Result<Staged> {
        self.stage(location, &Source::Base(revision.to_owned()), &[], policy, secrets)
    }

    pub(in crate::service) fn files_of<'a>(&'a self, base: &'a BaseSource) -> Result<Files<'a>> {
        Ok(match base {
            BaseSource::Revision(staged) => Files::Staged(&staged.capture, &staged.staging),
            BaseSource::Stored(snapshot) => Files::Stored(&self.store()?.objects, snapshot.id),
        })
    }

    pub(in crate::service) fn store_base(&self, base: Option<&BaseSource>) -> Result<()> {
        let Some(BaseSource::Revision(staged)) = base else { return Ok(()) };
        self.keep_as_base(staged, false)
    }

    /// A base has no dependencies and no live tree, so it must not replace a fuller capture of the same bytes.
    /// Each member has a capture of their own.
    pub(in crate::service) fn keep_as_base(&self, staged: &Staged, durable: bool) -> Result<()> {
        let Snapshot { id, origin, .. } = &staged.capture.snapshot;
        let known = self.store()?.read(|transaction| transaction.find_captures(&(*id).into()));
        if known.is_ok_and(|captures| captures.iter().any(|capture| capture.origin.uploader() == origin.uploader())) {
            staged.capture.store(&staged.staging, durable)
        } else {
            self.keep(staged, durable)
        }
    }

    /// What the base could not be given, and the change has: a submodule, an LFS object or a filter's output. A
    /// check may fail there for want of it alone.
    pub(in crate::service) fn missing_from_base(&self, request: &Request, policy: &Policy) -> Result<Vec<RepoPath>> {
        let Some(base) = &request.judging.base else { return Ok(Vec::new()) };
        let store = self.store()?;
        let protected = protected_paths(policy, &request.checks);
        let mut missing = BTreeSet::new();
        for capture in store.read(|transaction| transaction.find_captures(&base.id.into()))? {
            missing.extend(capture.skipped.into_iter().filter(|path| !request.snapshot.skipped.contains(path)));
            for path in capture.view.into_iter().flat_map(|view| view.unfiltered) {
                let differs =
                    store.objects.entry(base.id, &path)? != store.objects.entry(request.snapshot.id, &path)?;
                missing.extend((differs && !protected.is_test_file(&path)).then_some(path));
            }
        }
        Ok(missing.into_iter().collect())
    }

    /// The base as a request records it, and the findings about the change as a whole.
    pub(in crate::service) fn describe_change(
        &self,
        base: &BaseSource,
        change: (&Snapshot, Files),
        checks: &[Check],
        must_change: bool,
        policy: &Policy,
    ) -> Result<(Base, Vec<Finding>)> {
        let (files_changed, mut protected) = protected_changes(self.files_of(base)?, change, checks, policy)?;
        let finding = |code, effect, message| Finding { code, check: None, effect, message };
        let mut findings = Vec::new();
        if must_change && files_changed == 0 {
            findings.push(finding(
                FindingCode::NothingChanged,
                Effect::Lowers,
                "No file differs from the base.".to_owned(),
            ));
        }
        let suspicious = text::some_of(protected.iter().filter(|change| change.suspicious));
        if !suspicious.is_empty() {
            let message = format!("The change alters its own evidence: {suspicious}.");
            let effect = match policy.settings.judging.protected {
                Protection::Warn => Effect::Warns,
                Protection::Lower => Effect::Lowers,
                Protection::Block => {
                    let remedy = "Undo that, or have it made as a change of its own. `judging.protected` in the policy blocks on protected_path_changed.";
                    return Err(Error::refused(BlockerCode::PolicyDenied, message, remedy));
                }
            };
            findings.push(finding(FindingCode::ProtectedPathChanged, effect, message));
        }
        let protected_omitted = protected.len().saturating_sub(MAX_PROTECTED_LISTED);
        protected.sort_by_key(|change| !change.suspicious);
        protected.truncate(MAX_PROTECTED_LISTED);
        let Snapshot { id, commit, .. } = base.snapshot();
        Ok((Base { id: *id, commit: commit.clone(), files_changed, protected, protected_omitted }, findings))
    }
}

pub(super) fn protected_paths(policy: &Policy, checks: &[Check]) -> Protected {
    let settings = &policy.settings.judging;
    Protected::new(&settings.test_paths, &settings.protected_paths, checks)
}

/// An ignored file that `--include` carried is in no commit, so its absence from the base is no part of the change.
pub(super) fn is_carried(difference: &Difference, snapshot: &Snapshot) -> bool {
    difference.old.is_none() && snapshot.included.iter().any(|included| difference.path.is_within(included))
}

/// How many files the change touches, and the protected ones among them.
pub(super) fn protected_changes(
    base: Files,
    (snapshot, files): (&Snapshot, Files),
    checks: &[Check],
    policy: &Policy,
) -> Result<(usize, Vec<ProtectedChange>)> {
    let differences = snapshot::compare(base, files)?;
    let changed = differences.iter().filter(|difference| !is_carried(difference, snapshot)).count();
    let protected = protected_paths(policy, checks);
    let mut changes = protected.changes(&differences, base, files)?;
    let unverified = snapshot.view.as_ref().map_or(&[][..], |view| &view.unverified);
    if !unverified.is_empty() {
        changes.extend(hidden_by_filters(unverified, &differences, &protected, files)?);
        changes.sort_by(|a, b| a.path.cmp(&b.path).then(b.suspicious.cmp(&a.suspicious)));
        changes.dedup_by(|a, b| a.path == b.path);
    }
    let submodules = snapshot::changed_absent_submodules(base, files);
    for (folder, change) in &submodules {
        // Whatever file it holds is protected if this one would be.
        let entry = Some(Entry { mode: Mode::File, id: snapshot::empty_tree() });
        let inside = Difference { path: folder.join(b"file"), old: entry, new: entry };
        let found = protected.changes(&[inside], files.emptied(), files.emptied())?;
        changes.extend(found.into_iter().map(|found| ProtectedChange {
            path: folder.clone(),
            change: *change,
            ..found
        }));
    }
    Ok((changed + submodules.len(), changes))
}

/// A filter that proctor does not know can make git call any bytes clean. So a protected file under one counts as
/// modified, and so do the attributes that put a file under one.
fn hidden_by_filters(
    unverified: &[RepoPath],
    differences: &[Difference],
    protected: &Protected,
    files: Files,
) -> Result<Vec<ProtectedChange>> {
    let mut doubted = Vec::new();
    for path in unverified.iter().filter(|path| differences.binary_search_by(|known| known.path.cmp(path)).is_err()) {
        doubted.extend(files.entry(path)?.map(|entry| Difference {
            path: path.clone(),
            old: Some(entry),
            new: Some(entry),
        }));
    }
    let mut changes = protected.changes(&doubted, files.emptied(), files)?;
    let attributes = differences.iter().filter(|difference| {
        let folder = difference.path.parent().unwrap_or_default();
        difference.path.name() == b".gitattributes" && unverified.iter().any(|path| path.is_within(&folder))
    });
    changes.extend(attributes.map(|difference| ProtectedChange {
        path: difference.path.clone(),
        change: difference.change(),
        kind: ProtectedKind::IgnoreFile,
        suspicious: true,
    }));
    Ok(changes)
}
