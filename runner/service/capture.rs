//! Capturing a source, and comparing a capture with the tree that it came from.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::Service;
use crate::credentials::{Rules, Secrets};
use crate::model::{Applicability, BlockerCode, Error, InputCode, Origin, PathPatterns, Result, Snapshot};
use crate::policy::Policy;
use crate::snapshot::{self, Capture, Context, Limits, Location, Objects, Staging, Survey};

pub enum Source {
    /// The work tree or the folder that the user stands in.
    Tree,
    Revision(String),
    /// `-` is standard input.
    Tar(PathBuf),
}

/// A capture whose new objects are discarded unless it is stored.
pub(super) struct Staged {
    pub capture: Capture,
    pub staging: Staging,
}

impl Service {
    pub fn capture(&self, source: &Source, policy: Option<&Path>) -> Result<Snapshot> {
        let policy = Policy::load(policy, &self.surroundings.folder)?;
        let secrets = self.secrets(&policy.settings.credentials)?;
        let Staged { capture, staging } =
            self.stage(&Location::of(&self.surroundings.folder)?, source, &policy, &secrets)?;
        capture.store(&staging, true)?;
        let store = self.store()?;
        let subject = store.objects.tree_with_header(capture.snapshot.id)?;
        store.write(|transaction| transaction.add_snapshot(&capture.snapshot, &subject, &capture.project_folders()))?;
        Ok(capture.snapshot)
    }

    pub(super) fn stage(
        &self,
        location: &Location,
        source: &Source,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Result<Staged> {
        let (limits, allowed) = (&policy.settings.snapshot, &policy.settings.credentials.allow_paths);
        let interrupted = &*self.surroundings.interrupted;
        if !matches!(source, Source::Tar(_)) {
            self.refuse_unfit_root(location)?;
            policy.refuse_if_within(&location.root)?;
        }
        let (survey, opened) = std::thread::scope(|scope| {
            let opened = scope.spawn(|| self.runner().and_then(|runner| self.key().map(|_| runner)));
            let survey = matches!(source, Source::Tree).then(|| Survey::of(location, limits, interrupted));
            (survey.transpose(), opened.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (survey, runner, objects) = (survey?, opened?, &self.store()?.objects);
        let staging = Staging::new(objects.clone(), runner.scratch_path());
        let context = Context {
            limits,
            secrets,
            allowed: PathPatterns::from_lines(allowed),
            objects: Some(objects),
            staging: Some(&staging),
            interrupted,
        };
        let capture = match (source, survey) {
            (Source::Revision(revision), _) => snapshot::capture_revision(location, revision, &context)?,
            (Source::Tar(file), _) => self.capture_tar(file, &context)?,
            (Source::Tree, survey) => {
                survey.map_or_else(|| Survey::of(location, limits, interrupted), Ok)?.capture(&context, allowed)?
            }
        };
        Ok(Staged { capture, staging })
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

    fn refuse_unfit_root(&self, location: &Location) -> Result<()> {
        let root = &location.root;
        let user_home = self.surroundings.variables.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        if root.parent().is_none() || !location.is_git && user_home.is_some_and(|home| home.starts_with(root)) {
            let survey = root
                .parent()
                .and_then(|_| Survey::of(location, &Limits::for_measuring(), &self.surroundings.interrupted).ok());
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
        allowed: &[String],
        objects: Option<&Objects>,
    ) -> Result<Capture> {
        let (limits, secrets) = (Limits::for_measuring(), Secrets::new([], &Rules::default())?);
        let interrupted = &*self.surroundings.interrupted;
        let context = Context {
            limits: &limits,
            secrets: &secrets,
            allowed: PathPatterns::from_lines(allowed),
            objects,
            staging: None,
            interrupted,
        };
        match revision {
            Some(revision) => snapshot::capture_revision(location, revision, &context),
            None => Survey::of(location, &limits, interrupted)?.capture(&context, allowed),
        }
    }

    pub(super) fn applicability(&self, snapshot: &Snapshot) -> Applicability {
        let (Origin::Tree { path, allowed }, Ok(store)) = (&snapshot.origin, self.store()) else {
            return Applicability::NotChecked;
        };
        match Location::exactly(path).and_then(|location| self.measure(&location, None, allowed, Some(&store.objects)))
        {
            Ok(now) if now.snapshot.id == snapshot.id => Applicability::Unchanged,
            Ok(_) | Err(Error::Refused(_)) => Applicability::Changed,
            Err(_) => Applicability::NotChecked,
        }
    }
}
