//! Capturing a source, and comparing a capture with the tree that it came from.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::Service;
use crate::credentials::{Rules, Secrets};
use crate::ecosystem;
use crate::model::{
    Applicability, BlockerCode, Error, InputCode, Origin, PathPatterns, RepoPath, Result, Selection, Snapshot,
};
use crate::policy::{PROJECT_FILE, Policy, Project};
use crate::project::Sources;
use crate::snapshot::{
    self, Capture, CommittedEdits, Context, Files, Layout, Limits, Location, Objects, Staging, Survey,
};
use crate::text_file;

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

/// A capture whose new objects are discarded unless it is stored.
pub(super) struct Staged {
    pub capture: Capture,
    pub staging: Staging,
}

impl Staged {
    pub fn sources(&self, policy: &Policy) -> Sources<'_> {
        Sources { files: Files::Staged(&self.capture, &self.staging), limit: policy.settings.limits.config }
    }
}

pub(super) fn project_in(sources: Sources) -> Result<Project> {
    let bytes =
        sources.files.read(&RepoPath::root().join(PROJECT_FILE.as_bytes()), sources.limit, InputCode::Config)?;
    Ok(bytes.map(|bytes| Project::parse(&bytes, PROJECT_FILE)).transpose()?.unwrap_or_default())
}

/// Refuses to choose checks for someone who stands in a project that the snapshot does not hold, such as an ignored
/// one. They would be those of the project around it.
pub(super) fn refuse_uncaptured_project(snapshot: &Snapshot, files: Files, here: &RepoPath) -> Result<()> {
    let Some(root) = snapshot.origin.path() else { return Ok(()) };
    for folder in std::iter::successors(Some(here.clone()), RepoPath::parent).filter(|folder| !folder.is_root()) {
        let entries = std::fs::read_dir(root.join(folder.as_path())).into_iter().flatten().flatten();
        let manifests: Vec<_> = entries
            .map(|entry| folder.join(entry.file_name().as_encoded_bytes()))
            .filter(|path| path.name() == PROJECT_FILE.as_bytes() || ecosystem::manifest_named(path.name()).is_some())
            .collect();
        if manifests.iter().any(|path| files.has(path)) {
            break;
        }
        let Some(manifest) = manifests.iter().min() else { continue };
        let (why, remedy) = match snapshot.origin.is_revision() {
            true => ("the revision does not hold", "Commit it, or leave out --rev.".to_owned()),
            false => (
                "git ignores",
                format!("Add `--include '{}'`, or run `git init` in it.", PathPatterns::exactly(&folder)),
            ),
        };
        return Err(Error::refused(
            BlockerCode::CommandNotStarted,
            format!(
                "The folder {folder} was not captured: {why} {manifest}. Only the project around it could be tested."
            ),
            format!("{remedy} To test the outer project, run proctor in {}.", root.display()),
        ));
    }
    Ok(())
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Service {
    pub fn capture(&self, source: &Source, include: &[String], policy: Option<&Path>) -> Result<Snapshot> {
        let policy = self.policy(policy)?;
        let secrets = self.secrets_for(&policy, super::Change::of_source(source))?;
        let staged = self.stage(&Location::of(&self.surroundings.folder)?, source, include, &policy, &secrets)?;
        self.keep(&staged, true)?;
        Ok(staged.capture.snapshot)
    }

    /// Stores a capture and records it. `durable` is for one that is not about to be used.
    pub(super) fn keep(&self, Staged { capture, staging }: &Staged, durable: bool) -> Result<()> {
        capture.store(staging, durable)?;
        let store = self.store()?;
        let subject = store.objects.tree_with_header(capture.snapshot.id)?;
        store.write(|transaction| transaction.add_snapshot(&capture.snapshot, &subject, capture.project_folders()))
    }

    pub(super) fn stage(
        &self,
        location: &Location,
        source: &Source,
        include: &[String],
        policy: &Policy,
        secrets: &Secrets,
    ) -> Result<Staged> {
        let (limits, interrupted) = (&policy.settings.snapshot, &*self.surroundings.interrupted);
        let mut selection =
            Selection { allowed: policy.settings.credentials.allow_paths.clone(), include: include.to_vec() };
        let has_tree = matches!(source, Source::Tree | Source::Revision(_) | Source::Blobs(_));
        if has_tree {
            self.refuse_unfit_root(location)?;
            policy.refuse_if_within(&location.root)?;
            self.refuse_key_within(&location.root)?;
        }
        if matches!(source, Source::Tree) {
            // What the file includes must be known before the capture. Its faults are reported from the capture.
            let file = location.root.join(PROJECT_FILE);
            let bytes =
                file.is_file().then(|| text_file::read_bounded(&file, policy.settings.limits.config).ok()).flatten();
            let project = bytes.and_then(|bytes| Project::parse(&bytes, PROJECT_FILE).ok());
            selection.include.extend(project.into_iter().flat_map(|project| project.environment.include));
        } else if !include.is_empty() {
            return Err(Error::invalid(
                InputCode::Usage,
                "--include applies only to a work tree or a folder.",
                "Leave out --include.",
            ));
        }
        let tip = match source {
            Source::Tree => Some("HEAD"),
            Source::Revision(revision) | Source::Blobs(revision) => Some(revision.as_str()),
            Source::Base(_) | Source::Tar(_) => None,
        };
        let trusted = policy.settings.gate.trusted_ref.as_deref();
        let (survey, opened, committed) = std::thread::scope(|scope| {
            let committed =
                tip.filter(|_| location.is_git).map(|tip| scope.spawn(|| CommittedEdits::of(location, tip, trusted)));
            let opened = scope.spawn(|| self.staging().and_then(|staging| self.key().map(|_| staging)));
            // A revision needs only the dependency folders, so the tree's size is no reason to refuse it.
            let limits = if matches!(source, Source::Tree) { limits } else { &Limits::for_measuring() };
            let survey = has_tree.then(|| Survey::of(location, &selection, limits, interrupted));
            (survey.transpose(), joined(opened), committed.map(joined))
        });
        let (survey, staging, allowed) = (survey?, opened?, PathPatterns::from_lines(&selection.allowed));

        let context = Context { allowed: &allowed, is_package: false, ..self.context(policy, secrets, &staging)? };
        let mut capture = match (source, survey) {
            (Source::Tar(file), _) => self.capture_tar(file, &context)?,
            (Source::Base(revision), _) => snapshot::capture_revision(location, revision, Layout::Checkout, &context)?,
            (Source::Tree, Some(survey)) => survey.capture(&context)?,
            (Source::Revision(revision) | Source::Blobs(revision), Some(mut survey)) => {
                let layout = if matches!(source, Source::Blobs(_)) { Layout::Blobs } else { Layout::Checkout };
                let mut capture = snapshot::capture_revision(location, revision, layout, &context)?;
                survey.add_dependencies(&mut capture, &context)?;
                capture
            }
            (_, None) => return Err(anyhow::anyhow!("capturing a tree that was not listed").into()),
        };
        if let Some(committed) = committed {
            let uncommitted = std::mem::take(&mut capture.snapshot.edits).concat();
            capture.snapshot.edits = committed.followed_by(uncommitted, Files::Staged(&capture, &staging))?;
        }
        Ok(Staged { capture, staging })
    }

    pub(super) fn staging(&self) -> Result<Staging> {
        Staging::new(self.store()?.objects.clone(), self.runner()?.scratch_path())
    }

    /// For storing files that someone else published.
    pub(super) fn context<'a>(
        &'a self,
        policy: &'a Policy,
        secrets: &'a Secrets,
        staging: &'a Staging,
    ) -> Result<Context<'a>> {
        static NO_PATTERNS: PathPatterns = PathPatterns::NONE;
        let (objects, interrupted) = (Some(&self.store()?.objects), &*self.surroundings.interrupted);
        Ok(Context {
            limits: &policy.settings.snapshot,
            secrets,
            allowed: &NO_PATTERNS,
            is_package: true,
            objects,
            staging: Some(staging),
            interrupted,
        })
    }

    fn capture_tar(&self, file: &Path, context: &Context) -> Result<Capture> {
        if file == Path::new("-") {
            return snapshot::capture_tar(std::io::stdin().lock(), "on standard input", context);
        }
        let opened = File::open(self.surroundings.folder.join(file)).map_err(|cause| {
            Error::invalid(
                InputCode::Tar,
                format!("The tar {} cannot be opened: {cause}.", file.display()),
                "Name a file that exists.",
            )
        })?;
        snapshot::capture_tar(opened, &file.display().to_string(), context)
    }

    pub(super) fn refuse_unfit_root(&self, location: &Location) -> Result<()> {
        let root = &location.root;
        let user_home = self.surroundings.variables.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        if root.parent().is_none() || !location.is_git && user_home.is_some_and(|home| home.starts_with(root)) {
            let survey = root.parent().and_then(|_| {
                Survey::of(location, &Selection::default(), &Limits::for_measuring(), &self.surroundings.interrupted)
                    .ok()
            });
            let largest = survey.map(|survey| format!(" Its largest paths are {}.", survey.largest_paths()));
            return Err(Error::refused(
                BlockerCode::PolicyDenied,
                format!(
                    "{} is not a project: it is your home folder, or holds it.{}",
                    root.display(),
                    largest.unwrap_or_default()
                ),
                "Run proctor in the project's own folder, or name that with -C.",
            ));
        }
        let store = &self.surroundings.home;
        if store.ancestors().find_map(|above| above.canonicalize().ok()).is_some_and(|store| store.starts_with(root)) {
            let message = format!("The store {} would lie inside the tree {}.", store.display(), root.display());
            return Err(Error::invalid(InputCode::Path, message, "Set PROCTOR_HOME to a folder outside the tree."));
        }
        Ok(())
    }

    /// Hashes a tree as it is now, or a revision in it, and stores nothing.
    pub(super) fn measure(
        &self,
        location: &Location,
        revision: Option<&str>,
        selection: &Selection,
        objects: Option<&Objects>,
    ) -> Result<Capture> {
        self.measuring(selection, objects, |context| match revision {
            Some(revision) => snapshot::capture_revision(location, revision, Layout::Checkout, context),
            None => Survey::of(location, selection, context.limits, context.interrupted)?.capture(context),
        })
    }

    fn measuring<T>(
        &self,
        selection: &Selection,
        objects: Option<&Objects>,
        work: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let (limits, secrets, allowed) = (
            &Limits::for_measuring(),
            &Secrets::new([], &Rules::default())?,
            &PathPatterns::from_lines(&selection.allowed),
        );
        work(&Context {
            limits,
            secrets,
            allowed,
            is_package: false,
            objects,
            staging: None,
            interrupted: &self.surroundings.interrupted,
        })
    }

    /// For a capture that this process made, which can usually be confirmed without listing the tree again.
    pub(super) fn applicability_of_capture(&self, capture: &Capture) -> Applicability {
        let Origin::Tree { selection, .. } = &capture.snapshot.origin else { return Applicability::NotChecked };
        match self.measuring(selection, None, |context| Ok(capture.is_surely_unchanged(context))) {
            Ok(true) => Applicability::Unchanged,
            _ => self.applicability(&capture.snapshot),
        }
    }

    pub(super) fn applicability(&self, snapshot: &Snapshot) -> Applicability {
        let (Origin::Tree { path, selection }, Ok(store)) = (&snapshot.origin, self.store()) else {
            return Applicability::NotChecked;
        };
        match Location::exactly(path)
            .and_then(|location| self.measure(&location, None, selection, Some(&store.objects)))
        {
            Ok(now) if now.snapshot.id == snapshot.id => Applicability::Unchanged,
            Ok(_) | Err(Error::Refused(_)) => Applicability::Changed,
            Err(_) => Applicability::NotChecked,
        }
    }
}
