//! Whether an exact tree has the evidence that its base and the policy ask for. Nothing is run.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::base::{BaseSource, protected_changes};
use crate::evidence::{GateCase, GateCode, GateEvidence, GateReason, weigh};
use crate::model::{BlockerCode, Digest, Error, ProtectedChange, RepoPath, Result, Said, Snapshot, exit_status};
use crate::policy::Policy;
use crate::project::Sources;
use crate::service::capture::project_in;
use crate::service::{Ask, Service, Source};
use crate::snapshot::{self, Files, Location};

pub struct GateQuery {
    /// Left out, the work tree.
    pub revision: Option<String>,
    pub base: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Gate {
    schema: String,
    pub open: bool,
    pub snapshot: Digest,
    pub commit: Option<String>,
    pub base: Option<GateBase>,
    pub policy: String,
    pub evidence: Vec<GateEvidence>,
    pub protected: Vec<ProtectedChange>,
    pub reasons: Vec<GateReason>,
}

#[derive(Serialize, Deserialize)]
pub struct GateBase {
    pub id: Digest,
    pub commit: Option<String>,
    /// The caller chose it.
    pub given: bool,
}

impl Gate {
    pub fn exit_status(&self) -> u8 {
        if self.open { exit_status::PASS } else { exit_status::FAILED }
    }

    pub(in crate::service) fn without_base(snapshot: &Snapshot, policy: &str, why: String) -> Self {
        let remedy = "Fetch the remote's default branch, set `gate.trusted_ref` in the policy, or give --base.";
        Self {
            reasons: vec![GateReason::new(
                GateCode::NoBase,
                format!("There is no base to take the required checks from. {why}"),
                remedy,
            )],
            ..Self::closed(snapshot, policy)
        }
    }

    fn closed(snapshot: &Snapshot, policy: &str) -> Self {
        let (base, evidence, protected, reasons) = Default::default();
        let (schema, commit, policy) = ("proctor.gate/1".to_owned(), snapshot.commit.clone(), policy.to_owned());
        Self { schema, open: false, snapshot: snapshot.id, commit, base, policy, evidence, protected, reasons }
    }
}

impl GateQuery {
    pub fn source(&self) -> Source {
        self.revision.clone().map_or(Source::Tree, Source::Revision)
    }

    /// The base's name, or why there is none.
    pub(in crate::service) fn base_in(
        &self,
        location: &Location,
        trusted_ref: Option<&str>,
    ) -> Result<Result<String, String>> {
        match &self.base {
            Some(given) => Ok(Ok(given.clone())),
            None => snapshot::merge_base(location, self.revision.as_deref().unwrap_or("HEAD"), trusted_ref),
        }
    }
}

impl Service {
    pub fn gate(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Gate> {
        let (policy, location) =
            (Policy::load(policy, &self.surroundings.folder)?, Location::of(&self.surroundings.folder)?);
        let secrets = self.secrets(&policy.settings.credentials)?;
        let staged = self.stage(&location, &query.source(), &[], &policy, &secrets)?;
        let snapshot = &staged.capture.snapshot;
        match query.base_in(&location, policy.settings.gate.trusted_ref.as_deref())? {
            Ok(base) => {
                let base = self.find_base(&base, Some(&location), &policy, &secrets)?;
                self.weigh((snapshot, staged.sources(&policy).files), &base, query.base.is_some(), &policy)
            }
            Err(why) => Ok(Gate::without_base(snapshot, &policy.name, why)),
        }
    }

    pub(in crate::service) fn weigh(
        &self,
        change: (&Snapshot, Files),
        base: &BaseSource,
        base_given: bool,
        policy: &Policy,
    ) -> Result<Gate> {
        let (snapshot, settings, base_files) = (change.0, &policy.settings, self.files_of(base)?);
        if base_given && !settings.gate.allow_base {
            let message =
                format!("The policy {} does not let the caller choose the base (`gate.allow_base`).", policy.name);
            return Err(Error::refused(BlockerCode::PolicyDenied, message, "Leave out --base."));
        }
        let project = project_in(Sources { files: base_files, limit: settings.limits.config })?;
        let ask = self.with_defaults(&Ask { only: project.required(), ..Ask::default() }, &project).into_owned();
        let required =
            if ask.only.is_empty() { Vec::new() } else { policy.admit_checks(&ask, &project, &RepoPath::root())?.0 };
        let (_, protected) = protected_changes(base_files, change, &required, policy)?;
        let (base, digest) = (base.snapshot(), policy.admitted().digest);
        let history = self.history_for_gate(snapshot.id, base.id, policy)?;

        let has_criteria = history.0.iter().any(|entry| !entry.record.request.judging.criteria.is_empty());
        let flags = [
            snapshot
                .commit
                .as_ref()
                .filter(|_| snapshot.origin.is_revision())
                .map(|commit| format!(" --rev {commit:.12}")),
            (has_criteria || required.iter().any(|check| check.fails_on_base))
                .then(|| format!(" --base {:.12}", base.commit.clone().unwrap_or_else(|| base.id.to_string()))),
        ];
        let (evidence, reasons) = weigh(&GateCase {
            snapshot: snapshot.id,
            bases: &history.bases_of(snapshot.id, base.id, digest),
            required: &required,
            asked: &policy.asked(&ask, &project)?,
            policy: digest,
            allows_installed: settings.gate.allow_installed,
            needs_review: settings.gate.review,
            needs_sign_off: settings.gate.sign_off,
            needs_challenge: settings.gate.challenge,
            protected: &protected,
            history: &history,
            rerun: &flags.into_iter().flatten().fold("proctor run".to_owned(), |command, flag| command + &flag),
        });
        if reasons.is_empty() {
            self.key()?;
            self.store()?.write(|transaction| {
                for entry in evidence.iter().filter_map(|evidence| history.entry(evidence.request)) {
                    let (id, said) =
                        (entry.record.request.id, Said::GateOpened { base: base.id, base_given, policy: digest });
                    transaction.note_gate_evidence(id)?;
                    if !transaction.remarks(id)?.iter().any(|remark| remark.said == said) {
                        self.remark(transaction, &entry.record, said)?;
                    }
                }
                Ok(())
            })?;
        }
        let base = Some(GateBase { id: base.id, commit: base.commit.clone(), given: base_given });
        Ok(Gate {
            open: reasons.is_empty(),
            base,
            evidence,
            protected,
            reasons,
            ..Gate::closed(snapshot, &policy.name)
        })
    }
}
