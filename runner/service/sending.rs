//! A client's side of working with a server. It captures into its own store, which is only a cache.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Seek as _, Write as _};

use anyhow::Context as _;
use serde::Serialize;
use serde_json::{Value, json};

use super::admitting::refuse_uncaptured_project;
use super::audit::prune_if_due;
use super::capturing::{Change, Source, applicability, nearest_capture};
use super::context::Terms;
use super::hosted::MAX_IDS;
use super::judging::{EnclosedQuestion, Gate, GateQuery, GateTerms, repository_at};
use super::reading::Report;
use super::refusals::{refuse_credential, refuse_credentials_in_checks};
use super::remedies;
use super::steps::Service;
use crate::ecosystem::is_portable;
use crate::model::{
    AdmittedPolicy, Applicability, Blocker, BuiltOn, Check, Digest, Error, InputCode, Origin,
    RepoPath, Result, Size, Snapshot,
};
use crate::policy::{Policy, RunSpec};
use crate::snapshot::{
    self, Capture, Entry, Files, Location, Mode, empty_tree, is_revision, write_packed,
};

/// Says which of these objects the server lacks.
type Lacking<'a> = &'a dyn Fn(&[Digest]) -> Result<Vec<Digest>>;

/// The local side of one call, under the team's policy.
pub struct Sender<'a> {
    service: &'a Service,
    admitted: &'a AdmittedPolicy,
    terms: Terms,
    location: Location,
}

/// Only a client that captured the snapshot knows which tree it came from.
pub fn applicability_here(service: &Service, snapshot: Digest) -> Applicability {
    let Ok(store) = service.store() else {
        return Applicability::NotChecked;
    };
    let capture = nearest_capture(&service.context, store, &snapshot.into());
    capture.map_or(Applicability::NotChecked, |capture| {
        applicability(&service.context, store, &capture)
    })
}

impl<'a> Sender<'a> {
    pub fn new(service: &'a Service, admitted: &'a AdmittedPolicy, change: Change) -> Result<Self> {
        let terms = service
            .policies()
            .terms(Policy::as_admitted(admitted), change)?;
        Ok(Self {
            service,
            admitted,
            terms,
            location: Location::of(&service.context.folder)?,
        })
    }

    pub fn here(&self) -> &RepoPath {
        &self.location.here
    }

    pub fn capture(&self, source: &Source, include: &[String]) -> Result<Snapshot> {
        Ok(self.keep(source, include)?.snapshot)
    }

    fn keep(&self, source: &Source, include: &[String]) -> Result<Capture> {
        let staged = self
            .service
            .capturer(&self.terms)
            .stage(&self.location, source, include)?;
        staged.keep(self.service.store()?, false)?;
        prune_if_due(self.service, &self.terms.policy);
        Ok(staged.capture)
    }

    /// The server cannot see what was left out of a snapshot.
    pub fn refuse_uncaptured_project(&self, spec: &RunSpec, snapshot: &Snapshot) -> Result<()> {
        if !spec.checks.is_empty() || !spec.only.is_empty() {
            return Ok(());
        }
        refuse_uncaptured_project(
            snapshot,
            Files::Stored(&self.service.store()?.objects, snapshot.id),
            self.here(),
        )
    }

    /// `None` if it is no revision here, and so may be a snapshot that the server has.
    pub fn capture_base(&self, given: &str) -> Result<Option<Snapshot>> {
        if !is_revision(&self.location, given) {
            return Ok(None);
        }
        let staged = self
            .service
            .capturer(&self.terms)
            .stage_base(&self.location, given)?;
        staged
            .keep_as_base(self.service.store()?, false)
            .map(|()| Some(staged.capture.snapshot))
    }

    pub fn base_of(&self, query: &GateQuery) -> Result<Option<String>> {
        query.base_at(&self.location, &self.terms.policy)
    }

    /// Captures what the gate is asked about. Returns it with the base and its terms, or the answer if there is no base.
    pub fn gate_question(
        &self,
        query: &GateQuery,
    ) -> Result<Result<(Snapshot, String, GateTerms), Gate>> {
        let policy = &self.terms.policy;
        let capture = self.keep(&query.source(), &[])?;
        let (base, mut terms) = match query.resolve(&self.location, policy)? {
            Ok(found) => found,
            Err(why) => {
                return Ok(Err(Gate::without_base(
                    &capture.snapshot,
                    &policy.name,
                    why,
                )));
            }
        };
        terms.position = query.position(&self.location, &base, policy);
        if !capture.snapshot.skipped.is_empty() && is_revision(&self.location, &base) {
            let capturer = self.service.capturer(&self.terms);
            let base = capturer.find_base(&base, Some(&self.location))?;
            terms.unseen_submodules = base.unseen_submodules(&capture);
        }
        Ok(Ok((capture.snapshot, base, terms)))
    }

    /// The snapshots of those builds that are truly of commits in the history of `base`.
    pub fn earlier_bases(&self, base: &str, builds: &[BuiltOn]) -> Vec<Digest> {
        let capturer = self.service.capturer(&self.terms);
        let is_earlier = |build: &&BuiltOn| {
            snapshot::is_ancestor(&self.location, &build.commit, base)
                && (capturer.stage_base(&self.location, &build.commit))
                    .is_ok_and(|staged| staged.capture.snapshot.id == build.snapshot)
        };
        builds
            .iter()
            .filter(is_earlier)
            .map(|build| build.snapshot)
            .collect()
    }

    /// Gives variables their values, and keeps this machine's credentials, which the server cannot know, from it.
    pub fn outgoing(&self, spec: &RunSpec) -> Result<RunSpec> {
        refuse_credentials_in_checks(&self.checks_of(spec), &self.terms.secrets)?;
        let variables = self.terms.policy.admit_variables(
            spec,
            &Default::default(),
            &self.service.context.variables,
            &self.terms.secrets,
        )?;
        let spec = RunSpec {
            env: variables
                .into_iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            repository: Some(repository_at(&self.location)?),
            ..spec.clone()
        };
        self.refuse_credentials_in(&spec).map(|()| spec)
    }

    /// Where CI is the requester, these are all that keeps an author from signing off.
    pub fn authors(&self, snapshot: &Snapshot) -> Vec<String> {
        let location = &self.location;
        let trusted = self.terms.policy.settings.gate.trusted_ref.as_deref();
        let of_commit = |commit: &String| {
            let base = snapshot::fork_point(location, commit, trusted)
                .ok()?
                .ok()
                .map(|fork| fork.base);
            let is_known = base.is_some() || snapshot::is_shallow(location);
            is_known.then(|| snapshot::authors(location, commit, base.as_deref()).ok())?
        };
        snapshot
            .commit
            .as_ref()
            .and_then(of_commit)
            .unwrap_or_default()
    }

    pub fn refuse_credentials_in(&self, sent: &impl Serialize) -> Result<()> {
        let mut to_visit = vec![json!(sent)];
        while let Some(value) = to_visit.pop() {
            match value {
                Value::String(text) => refuse_credential(
                    &text,
                    "What would be sent to the server",
                    &self.terms.secrets,
                )?,
                Value::Array(items) => to_visit.extend(items),
                Value::Object(fields) => {
                    for (name, field) in fields {
                        to_visit.extend([name.into(), field]);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A capture searches each file's bytes, and only those names that are new to this store.
    fn refuse_credential_in_path(&self, path: &RepoPath) -> Result<()> {
        let Some(source) = self.terms.secrets.find(path.as_bytes()) else {
            return Ok(());
        };
        let place = format!("The path {}", self.terms.secrets.redact(&path.to_string()));
        Err(source.refusal(&place, "Or rename it.").into())
    }

    fn checks_of(&self, spec: &RunSpec) -> Vec<Check> {
        self.terms
            .policy
            .admit_checks(spec, &Default::default(), self.here())
            .unwrap_or_default()
            .0
    }

    /// A refusal on this side reads as one by the server would.
    pub fn as_result(&self, spec: &RunSpec, outcome: Result<Report>) -> Result<Report> {
        match outcome {
            Err(Error::Refused(blocker)) => {
                let blocker = Blocker {
                    remedy: remedies::under_a_teams_policy(&blocker.remedy),
                    ..blocker
                };
                Ok(Report::refused(
                    blocker,
                    self.admitted,
                    &self.checks_of(spec),
                    &self.terms.secrets,
                ))
            }
            other => other,
        }
    }

    /// A question for the gate with its trees, for a member who may upload nothing to keep. `base` is the id of one
    /// that the server has, unless it is `captured`.
    pub fn enclose(
        &self,
        (base, terms): &(String, GateTerms),
        snapshot: &Snapshot,
        captured: Option<&Snapshot>,
        lacking: Lacking,
        in_doubt: bool,
    ) -> Result<File> {
        let packs = [Some(snapshot), captured]
            .into_iter()
            .flatten()
            .map(|tree| self.upload_of(tree, lacking, in_doubt));
        let packs = packs.collect::<Result<Vec<_>>>()?;
        let question = EnclosedQuestion {
            terms: terms.clone(),
            snapshot_bytes: packs[0].metadata().context("writing an upload")?.len(),
            base: captured.is_none().then(|| base.clone()),
        };
        self.refuse_credentials_in(&question)?;
        let mut file = tempfile::tempfile_in(&self.service.store()?.home)
            .context("making room for an upload")?;
        writeln!(file, "{}", json!(question)).context("writing an upload")?;
        for mut pack in packs {
            std::io::copy(&mut pack, &mut file).context("writing an upload")?;
        }
        Ok(file)
    }

    /// The snapshot's description, then the objects that the server lacks. A folder that it has stands for all
    /// beneath it, unless `in_doubt`.
    pub fn upload_of(&self, snapshot: &Snapshot, lacking: Lacking, in_doubt: bool) -> Result<File> {
        let store = self.service.store()?;
        let objects = &store.objects;
        let _pin = store.objects.pin()?;
        let selection = if let Origin::Tree { selection, .. } = &snapshot.origin {
            selection.clone()
        } else {
            Default::default()
        };
        let mut sent = Snapshot {
            origin: Origin::Upload {
                by: String::new(),
                selection,
            },
            ..snapshot.clone()
        };
        sent.dependencies.retain(is_portable);
        // It names files that are not sent. A commit's id is no secret, though a cache's key is often one.
        self.refuse_credentials_in(&Snapshot {
            commit: None,
            ..sent.clone()
        })?;
        let mut upload = BufWriter::new(
            tempfile::tempfile_in(&store.home).context("making room for an upload")?,
        );
        writeln!(upload, "{}", sent.description_for_upload()).context("writing an upload")?;

        let roots = sent
            .dependencies
            .iter()
            .map(|layer| layer.digest)
            .chain([sent.id]);
        let mut level: Vec<_> = roots
            .map(|id| {
                (
                    RepoPath::root(),
                    Entry {
                        mode: Mode::Folder,
                        id,
                    },
                )
            })
            .collect();
        let mut seen = HashSet::from([empty_tree()]);
        while !level.is_empty() {
            level.retain(|(_, entry)| seen.insert(entry.id));
            let ids: Vec<_> = level.iter().map(|(_, entry)| entry.id).collect();
            let lacked: HashSet<_> = ids
                .chunks(MAX_IDS)
                .map(lacking)
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .collect();
            for (path, entry) in std::mem::take(&mut level) {
                if lacked.contains(&entry.id) {
                    write_packed(objects, entry, &mut upload)?;
                }
                if entry.mode == Mode::Folder && (in_doubt || lacked.contains(&entry.id)) {
                    for (name, entry) in objects.tree(entry.id)?.entries() {
                        let path = path.join(name);
                        self.refuse_credential_in_path(&path)?;
                        level.push((path, entry));
                    }
                }
            }
        }
        let mut file = upload
            .into_inner()
            .map_err(|fault| fault.into_error())
            .context("writing an upload")?;
        let size = file.stream_position().context("writing an upload")?;
        let limit = self.terms.policy.settings.hosting.upload;
        if size > limit.0 {
            return Err(Error::invalid(
                InputCode::Upload,
                format!(
                    "The upload has {}, and the team's limit is {limit}.",
                    Size(size)
                ),
                "Ignore the large files, or have `hosting.upload` raised.",
            ));
        }
        file.rewind().context("writing an upload")?;
        Ok(file)
    }
}
