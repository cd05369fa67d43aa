//! Binding a request to what its change started from.

use std::collections::BTreeSet;

use crate::evidence::Protected;
use crate::model::{
    Base, BlockerCode, Check, Digest, Effect, Error, Finding, FindingCode, InputCode, PathSet,
    ProtectedChange, ProtectedKind, RepoPath, Request, Result, Snapshot, text,
};
use crate::policy::{PROJECT_FILE, Policy, Project, Protection};
use crate::project::Sources;
use crate::snapshot::{self, Difference, Entry, Files, Mode};
use crate::store::Store;

const MAX_PROTECTED_LISTED: usize = 200;

pub fn project_in(sources: Sources) -> Result<Project> {
    let file = RepoPath::root().join(PROJECT_FILE.as_bytes());
    let bytes = sources
        .files
        .read(&file, sources.limit, InputCode::Config)?;
    Ok(bytes
        .map(|bytes| Project::parse(&bytes, PROJECT_FILE))
        .transpose()?
        .unwrap_or_default())
}

/// What the base could not be given, and the change has: a submodule, an LFS object or a filter's output. A
/// check may fail there for want of it alone.
pub fn missing_from_base(
    store: &Store,
    request: &Request,
    policy: &Policy,
) -> Result<Vec<RepoPath>> {
    let Some(base) = &request.judging.base else {
        return Ok(Vec::new());
    };
    let protected = protected_paths(policy, &request.checks);
    let mut missing = BTreeSet::new();
    for capture in store.read(|transaction| transaction.find_captures(&base.id.into()))? {
        missing.extend(
            capture
                .skipped
                .into_iter()
                .filter(|path| !request.snapshot.skipped.contains(path)),
        );
        for path in capture.view.into_iter().flat_map(|view| view.unfiltered) {
            let differs = store.objects.entry(base.id, &path)?
                != store.objects.entry(request.snapshot.id, &path)?;
            missing.extend((differs && !protected.is_test_file(&path)).then_some(path));
        }
    }
    Ok(missing.into_iter().collect())
}

/// The base as a request records it, and the findings about the change as a whole.
pub fn describe_change(
    (base, base_files): (&Snapshot, Files),
    change: (&Snapshot, Files),
    checks: &[Check],
    must_change: bool,
    policy: &Policy,
) -> Result<(Base, Vec<Finding>)> {
    let Compared {
        files_changed,
        mut protected,
        ..
    } = protected_changes(base_files, change, checks, policy)?;
    let finding = |code, effect, message| Finding {
        code,
        check: None,
        effect,
        message,
    };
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
    let base = Base {
        id: base.id,
        commit: base.commit.clone(),
        files_changed,
        protected,
        protected_omitted,
    };
    Ok((base, findings))
}

pub fn compare_stored(store: &Store, old: Digest, new: Digest) -> Result<Vec<Difference>> {
    let files = |id| Files::Stored(&store.objects, id);
    snapshot::compare(files(old), files(new))
}

pub fn protected_paths(policy: &Policy, checks: &[Check]) -> Protected {
    let settings = &policy.settings.judging;
    Protected::new(&settings.test_paths, &settings.protected_paths, checks)
}

/// An ignored file that `--include` carried is in no commit, so its absence from the base is no part of the change.
pub fn is_carried(difference: &Difference, snapshot: &Snapshot) -> bool {
    difference.old.is_none()
        && snapshot
            .included
            .iter()
            .any(|included| difference.path.is_within(included))
}

pub(super) struct Compared {
    pub files_changed: usize,
    pub paths: PathSet,
    pub protected: Vec<ProtectedChange>,
}

pub(super) fn protected_changes(
    base: Files,
    (snapshot, files): (&Snapshot, Files),
    checks: &[Check],
    policy: &Policy,
) -> Result<Compared> {
    let differences = snapshot::compare(base, files)?;
    let changed: Vec<_> = differences
        .iter()
        .filter(|difference| !is_carried(difference, snapshot))
        .map(|difference| &difference.path)
        .collect();
    let protected = protected_paths(policy, checks);
    let mut changes = protected.changes(&differences, base, files)?;
    let unverified = snapshot
        .view
        .as_ref()
        .map_or(&[][..], |view| &view.unverified);
    if !unverified.is_empty() {
        changes.extend(hidden_by_filters(
            unverified,
            &differences,
            &protected,
            files,
        )?);
        changes.sort_by(|a, b| a.path.cmp(&b.path).then(b.suspicious.cmp(&a.suspicious)));
        changes.dedup_by(|a, b| a.path == b.path);
    }
    let submodules = snapshot::changed_absent_submodules(base, files);
    for (folder, change) in &submodules {
        // Whatever file it holds is protected if this one would be.
        let entry = Some(Entry {
            mode: Mode::File,
            id: snapshot::empty_tree(),
        });
        let inside = Difference {
            path: folder.join(b"file"),
            old: entry,
            new: entry,
        };
        let found = protected.changes(&[inside], files.emptied(), files.emptied())?;
        changes.extend(found.into_iter().map(|found| ProtectedChange {
            path: folder.clone(),
            change: *change,
            ..found
        }));
    }
    Ok(Compared {
        files_changed: changed.len() + submodules.len(),
        paths: PathSet::of(changed),
        protected: changes,
    })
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
    for path in unverified.iter().filter(|path| {
        differences
            .binary_search_by(|known| known.path.cmp(path))
            .is_err()
    }) {
        doubted.extend(files.entry(path)?.map(|entry| Difference {
            path: path.clone(),
            old: Some(entry),
            new: Some(entry),
        }));
    }
    let mut changes = protected.changes(&doubted, files.emptied(), files)?;
    let attributes = differences.iter().filter(|difference| {
        let folder = difference.path.parent().unwrap_or_default();
        difference.path.name() == b".gitattributes"
            && unverified.iter().any(|path| path.is_within(&folder))
    });
    changes.extend(attributes.map(|difference| ProtectedChange {
        path: difference.path.clone(),
        change: difference.change(),
        kind: ProtectedKind::IgnoreFile,
        suspicious: true,
    }));
    Ok(changes)
}
