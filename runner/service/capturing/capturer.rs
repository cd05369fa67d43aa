//! Reading a source into staging, under a policy.

use std::fs::File;
use std::path::Path;

use super::{BaseSource, Source, Staged};
use crate::machine::joined;
use crate::model::{
    BlockerCode, Error, IdPrefix, InputCode, PathPatterns, Result, Selection, Snapshot,
};
use crate::policy::{PROJECT_FILE, Project};
use crate::service::context::{Actor, Context, Terms};
use crate::service::keys::Keys;
use crate::snapshot::{
    self, Capture, CommittedEdits, Files, Layout, Limits, Location, Objects, Survey,
};
use crate::store::LazyStore;
use crate::text_file;

#[derive(Clone, Copy)]
pub struct Capturer<'a> {
    pub context: &'a Context,
    pub actor: &'a Actor,
    pub store: &'a LazyStore,
    pub keys: Keys<'a>,
    pub terms: &'a Terms,
}

impl Capturer<'_> {
    pub fn stage(
        &self,
        location: &Location,
        source: &Source,
        include: &[String],
    ) -> Result<Staged> {
        let policy = &self.terms.policy;
        let mut selection = Selection {
            allowed: policy.settings.credentials.allow_paths.clone(),
            include: include.to_vec(),
        };
        let tip = match source {
            Source::Tree => Some("HEAD"),
            Source::Revision(revision) | Source::Blobs(revision) => Some(revision.as_str()),
            Source::Base(_) | Source::Tar(_) => None,
        };
        let has_tree = tip.is_some();
        if has_tree {
            self.refuse_unfit_root(location)?;
        }
        if matches!(source, Source::Tree) {
            // What the file includes must be known before the capture. Its faults are reported from the capture.
            let file = location.root.join(PROJECT_FILE);
            let bytes = file
                .is_file()
                .then(|| text_file::read_bounded(&file, policy.settings.limits.config).ok())
                .flatten();
            let project = bytes.and_then(|bytes| Project::parse(&bytes, PROJECT_FILE).ok());
            selection.include.extend(
                project
                    .into_iter()
                    .flat_map(|project| project.environment.include),
            );
        } else if !include.is_empty() {
            return Err(Error::invalid(
                InputCode::Usage,
                "--include applies only to a work tree or a folder.",
                "Leave out --include.",
            ));
        }
        let trusted = policy.settings.gate.trusted_ref.as_deref();
        let (survey, staging, committed) = std::thread::scope(|scope| {
            let committed = tip
                .filter(|_| location.is_git)
                .map(|tip| scope.spawn(|| CommittedEdits::of(location, tip, trusted)));
            let staging =
                scope.spawn(|| self.keys.check().and_then(|()| self.store.get()?.staging()));
            // A revision needs only the dependency folders, so the tree's size is no reason to refuse it.
            let limits = if matches!(source, Source::Tree) {
                &policy.settings.snapshot
            } else {
                &Limits::for_measuring()
            };
            let objects = Some(&Objects::new(&self.context.home));
            let survey = has_tree.then(|| {
                Survey::of(
                    location,
                    &selection,
                    limits,
                    &self.context.interrupted,
                    objects,
                )
            });
            (survey.transpose(), joined(staging), committed.map(joined))
        });
        let survey = survey?;
        let staging = staging?;

        let context = snapshot::Context {
            allowed: &PathPatterns::from_lines(&selection.allowed),
            is_package: false,
            ..self
                .terms
                .for_packages(self.context, self.store.get()?, &staging)
        };
        let mut capture = match (source, survey) {
            (Source::Tar(file), _) => self.capture_tar(file, &context)?,
            (Source::Base(revision), _) => {
                snapshot::capture_revision(location, revision, Layout::Checkout, &context)?
            }
            (Source::Tree, Some(survey)) => survey.capture(&context)?,
            (Source::Revision(revision) | Source::Blobs(revision), Some(mut survey)) => {
                let layout = if matches!(source, Source::Blobs(_)) {
                    Layout::Blobs
                } else {
                    Layout::Checkout
                };
                let mut capture = snapshot::capture_revision(location, revision, layout, &context)?;
                survey.add_dependencies(&mut capture, &context)?;
                capture
            }
            (_, None) => return Err(anyhow::anyhow!("capturing a tree that was not listed").into()),
        };
        if let Some(committed) = committed {
            let uncommitted = std::mem::take(&mut capture.snapshot.edits).concat();
            capture.snapshot.edits =
                committed.followed_by(uncommitted, Files::Staged(&capture, &staging))?;
        }
        Ok(Staged { capture, staging })
    }

    pub fn stage_base(&self, location: &Location, revision: &str) -> Result<Staged> {
        self.stage(location, &Source::Base(revision.to_owned()), &[])
    }

    /// `given` is a revision at the location, or else a stored snapshot's id.
    pub fn find_base(&self, given: &str, location: Option<&Location>) -> Result<BaseSource> {
        if let Some(location) = location.filter(|location| snapshot::is_revision(location, given)) {
            return Ok(BaseSource::Revision(Box::new(
                self.stage_base(location, given)?,
            )));
        }
        let store = self.store.get()?;
        let captures = IdPrefix::parse(given)
            .and_then(|id| store.read(|transaction| transaction.find_captures(&id)));
        match captures.map(|captures| Snapshot::for_member(captures, self.actor.name())) {
            Ok(Some(snapshot)) => {
                store
                    .objects
                    .refuse_protected_values(snapshot.id, &self.terms.secrets)?;
                Ok(BaseSource::Stored(Box::new(snapshot)))
            }
            Err(fault @ Error::Fault(_)) => Err(fault),
            _ => Err(Error::invalid(
                InputCode::Revision,
                format!(
                    "The base `{given}` is neither a commit here nor the id of one stored snapshot."
                ),
                "Name a commit, branch or tag that `git log` knows, or an id that `proctor capture` printed.",
            )),
        }
    }

    fn capture_tar(&self, file: &Path, context: &snapshot::Context) -> Result<Capture> {
        if file == Path::new("-") {
            return snapshot::capture_tar(std::io::stdin().lock(), "on standard input", context);
        }
        let opened = File::open(self.context.folder.join(file)).map_err(|cause| {
            Error::invalid(
                InputCode::Tar,
                format!("The tar {} cannot be opened: {cause}.", file.display()),
                "Name a file that exists.",
            )
        })?;
        snapshot::capture_tar(opened, &file.display().to_string(), context)
    }

    pub fn refuse_unfit_root(&self, location: &Location) -> Result<()> {
        let root = &location.root;
        let user_home = self
            .context
            .variables
            .get("HOME")
            .and_then(|home| Path::new(home).canonicalize().ok());
        if root.parent().is_none()
            || !location.is_git && user_home.is_some_and(|home| home.starts_with(root))
        {
            let survey = root.parent().and_then(|_| {
                Survey::of(
                    location,
                    &Selection::default(),
                    &Limits::for_measuring(),
                    &self.context.interrupted,
                    None,
                )
                .ok()
            });
            let largest =
                survey.map(|survey| format!(" Its largest paths are {}.", survey.largest_paths()));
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
        let store = &self.context.home;
        if store
            .ancestors()
            .find_map(|above| above.canonicalize().ok())
            .is_some_and(|store| store.starts_with(root))
        {
            let message = format!(
                "The store {} would lie inside the tree {}.",
                store.display(),
                root.display()
            );
            return Err(Error::invalid(
                InputCode::Path,
                message,
                "Set PROCTOR_HOME to a folder outside the tree.",
            ));
        }
        self.terms.policy.refuse_if_within(root)?;
        self.keys.refuse_within(root)
    }
}
