//! Gathering the facts about an exact tree, for the one rule to weigh. Nothing is run.

use std::path::Path;

use super::base::{BaseSource, is_carried, protected_changes};
use super::gate_query::{Gate, GateBase, GateQuery, GateTerms};
use crate::evidence::{GateCase, GateRules, Required, Weighed, weigh};
use crate::model::{BlockerCode, Conversion, Error, Remark, Result, Said, Snapshot};
use crate::policy::{PROJECT_FILE, Policy, Project};
use crate::project::Sources;
use crate::service::capture::project_in;
use crate::service::{Change, RunSpec, Service};
use crate::snapshot::{self, Files, Location};

/// A snapshot and its base, as the gate is asked about them.
pub(in crate::service) struct GatedChange<'a> {
    pub snapshot: &'a Snapshot,
    pub files: Files<'a>,
    pub base: &'a BaseSource,
    pub terms: &'a GateTerms,
}

impl Service {
    pub fn gate(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Gate> {
        let policy = self.policy(policy)?;
        let location = Location::of(&self.surroundings.folder)?;
        let source = query.source();
        let secrets = self.secrets_for(&policy, Change::of_source(&source).on(query.base.as_deref()))?;
        let staged = self.stage(&location, &source, &[], &policy, &secrets)?;
        let snapshot = &staged.capture.snapshot;
        let (base, terms) = match query.resolve(&location, &policy)? {
            Ok(found) => found,
            Err(why) => return Ok(Gate::without_base(snapshot, &policy.name, why)),
        };
        let base = self.find_base(&base, Some(&location), &policy, &secrets)?;
        let change = GatedChange { snapshot, files: staged.sources(&policy).files, base: &base, terms: &terms };
        let gate = self.judge_at_gate(&change, &policy)?;
        self.record_opening(&gate, &policy)?;
        Ok(gate)
    }

    /// Stores nothing.
    pub(in crate::service) fn judge_at_gate(&self, change: &GatedChange, policy: &Policy) -> Result<Gate> {
        if change.terms.base_given && !policy.settings.gate.allow_base {
            let message =
                format!("The policy {} does not let the caller choose the base (`gate.allow_base`).", policy.name);
            return Err(Error::refused(BlockerCode::PolicyDenied, message, "Leave out --base."));
        }
        let case = self.gather(change, policy)?;
        let protected = case.protected.clone();
        let Weighed { evidence, reasons } = weigh(case);
        let base = change.base.snapshot();
        Ok(Gate {
            open: reasons.is_empty(),
            base: Some(GateBase { id: base.id, commit: base.commit.clone(), given: change.terms.base_given }),
            evidence,
            protected,
            reasons,
            ..Gate::closed(change.snapshot, &policy.name)
        })
    }

    fn gather(&self, change: &GatedChange, policy: &Policy) -> Result<GateCase> {
        let &GatedChange { snapshot, files, base, terms } = change;
        let base_files = self.files_of(base)?;
        let base = base.snapshot();
        let required_by =
            |project: Project| Required::of(&project, policy, &self.with_defaults(&RunSpec::default(), &project));
        let of_base =
            project_in(Sources { files: base_files, limit: policy.settings.limits.config }).and_then(required_by);
        let checks_of_base = of_base.as_ref().map(|required| required.checks.clone()).unwrap_or_default();
        let required = match &terms.trusted {
            Some(tip) => required_by(Project::parse(tip.project.as_bytes(), &format!("{}:{PROJECT_FILE}", tip.name))?)?,
            None => of_base?,
        };
        let (_, protected) = protected_changes(base_files, (snapshot, files), &required.checks, policy)?;

        let mut judged = snapshot.id;
        let mut history = self.history_on(judged, files, Some(base_files))?;
        // A commit may have been tested as git stores it, without this checkout's conversions. LFS pointers, though,
        // are no evidence for the content that they stand for.
        let is_only_converted =
            snapshot.view.as_ref().is_some_and(|view| !view.converted.contains_key(&Conversion::Lfs));
        if history.0.is_empty() && snapshot.commit.is_some() && is_only_converted {
            judged = snapshot.view_id();
            history = self.history_on(judged, files, Some(base_files))?;
        }
        let mut dated_later = Vec::new();
        if snapshot.is_built_by_date() {
            let differences = snapshot::compare(base_files, files)?.into_iter();
            let edited = differences.filter(|difference| difference.new.is_some() && !is_carried(difference, snapshot));
            dated_later.extend(edited.map(|difference| difference.path));
        }

        let mut rerun = "proctor run".to_owned();
        if let Some(commit) = snapshot.commit.as_ref().filter(|_| snapshot.origin.is_revision()) {
            rerun += &format!(" --rev {commit:.12}");
        }
        let needs_base = history.0.iter().any(|run| !run.criteria.is_empty())
            || required.checks.iter().any(|check| check.fails_on_base)
            || protected.iter().any(|change| change.suspicious)
            || policy.settings.gate.challenge
            || !dated_later.is_empty() && !history.0.is_empty();
        if needs_base {
            rerun += &format!(" --base {:.12}", base.commit.clone().unwrap_or_else(|| base.id.to_string()));
        }
        Ok(GateCase {
            snapshot: judged,
            bases: vec![base.id, base.view_id()],
            required,
            checks_of_base,
            rules: GateRules::of(policy),
            protected,
            dated_later,
            history,
            asker: Some(self.surroundings.user.name.clone()),
            rerun,
            moved_on: terms.trusted.as_ref().map(|tip| tip.name.clone()),
        })
    }

    /// Signs that the evidence opened a gate, and keeps it longer.
    pub(in crate::service) fn record_opening(&self, gate: &Gate, policy: &Policy) -> Result<()> {
        let Some(base) = gate.base.as_ref().filter(|_| gate.open) else { return Ok(()) };
        let said = Said::GateOpened {
            base: base.id,
            base_given: base.given,
            policy: policy.admitted().digest,
            trusted_ref: policy.settings.gate.trusted_ref.clone(),
        };
        self.key()?;
        self.store()?.write(|transaction| {
            for evidence in &gate.evidence {
                transaction.note_gate_evidence(evidence.request)?;
                let is_repeated = |remark: &Remark| {
                    remark.said == said && (remark.by.unauthenticated || remark.by == self.surroundings.user)
                };
                if !transaction.remarks(evidence.request)?.iter().any(is_repeated) {
                    self.remark(transaction, &transaction.record(evidence.request)?, said.clone())?;
                }
            }
            Ok(())
        })
    }
}
