//! Gathering the facts about an exact tree, for the one rule to weigh. Nothing is run.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Compared, is_carried, project_in, protected_changes};
use super::gate_query::{Gate, GateBase, GateTerms, refuse_given_base};
use super::history::{history_on, starts_elsewhere};
use crate::evidence::{GateCase, GateRules, Required, Run, Weighed, weigh};
use crate::model::{Conversion, Digest, Occasion, PathSet, PullRef, Result, Snapshot};
use crate::policy::{PROJECT_FILE, Policy, Project, RunSpec};
use crate::project::Sources;
use crate::service::capturing::BaseSource;
use crate::service::context::Actor;
use crate::snapshot::{self, Files, Location};
use crate::store::Store;

/// A snapshot and its base, as the gate is asked about them.
pub struct GatedChange<'a> {
    pub snapshot: &'a Snapshot,
    pub files: Files<'a>,
    pub base: &'a BaseSource,
    pub terms: &'a GateTerms,
    /// The repository, where it is at hand.
    pub location: Option<&'a Location>,
    /// Set when the answer goes to a forge.
    pub pull: Option<&'a PullRef>,
}

pub struct Gatekeeper<'a> {
    pub actor: &'a Actor,
    pub store: &'a Store,
    pub policy: &'a Policy,
    pub held_out: BTreeMap<String, Option<Digest>>,
}

impl Gatekeeper<'_> {
    /// Stores nothing.
    pub fn answer(&self, change: &GatedChange) -> Result<Gate> {
        let policy = self.policy;
        refuse_given_base(change.terms.base_given, policy)?;
        let revoked = self.revoked_keys()?;
        let (case, paths) = self.gather(change)?;
        let protected = case.protected.clone();
        let may_be_placed = change.location.is_none()
            && change.pull.is_none()
            && change.terms.earlier_bases.is_none();
        let mut unplaced_builds = case.untrusted_builds();
        let Weighed {
            evidence,
            reasons,
            accepted_by,
        } = weigh(case);
        unplaced_builds.retain(|_| may_be_placed && !reasons.is_empty());
        let base = change.base.snapshot();
        Ok(Gate {
            unplaced_builds,
            open: reasons.is_empty(),
            base: Some(GateBase {
                id: base.id,
                commit: base.commit.clone(),
                given: change.terms.base_given,
            }),
            evidence,
            protected,
            reasons,
            accepted_by,
            occasion: Occasion {
                position: change.terms.position.clone(),
                commit: change.snapshot.commit.clone(),
                branch: None,
                revoked,
                base_view: base.view_id(),
                paths,
                project: change
                    .terms
                    .trusted
                    .as_ref()
                    .map(|tip| Digest::of(&tip.project)),
            },
            ..Gate::closed(change.snapshot, &policy.name)
        })
    }

    fn revoked_keys(&self) -> Result<BTreeMap<Digest, u64>> {
        self.store.read(|transaction| {
            let origin = transaction.ledger_head()?.0;
            let all = transaction.revocations()?.into_iter();
            all.map(|one| Ok((one.key.id()?, one.point_in(&origin))))
                .collect()
        })
    }

    /// What is in the history of the base, or of the trusted ref, is none of the change's own doing.
    fn foreign_commits<'r>(
        &self,
        change: &GatedChange,
        runs: impl Iterator<Item = &'r Run>,
    ) -> Vec<String> {
        let layers = runs
            .flat_map(|run| &run.results)
            .flat_map(|result| &result.layers);
        let earlier = change.terms.earlier_bases.as_deref().unwrap_or_default();
        let builds = layers.filter_map(|layer| layer.built_on.as_ref());
        let builds =
            builds.filter(|build| build.earlier_builds > 0 || !earlier.contains(&build.snapshot));
        let commits = builds.map(|build| &build.commit);
        let trusted = self.policy.settings.gate.trusted_ref.as_deref();
        let is_trusted = |location, commit: &String| {
            let base = change.base.snapshot().commit.as_ref();
            let fork = || snapshot::fork_point(location, commit, trusted);
            base.is_some_and(|base| snapshot::is_ancestor(location, commit, base))
                || matches!(fork(), Ok(Ok(fork)) if fork.base == *commit)
        };
        let is_foreign = |commit: &&String| {
            !change
                .location
                .is_some_and(|location| is_trusted(location, commit))
        };
        let commits: BTreeSet<_> = commits.collect();
        commits.into_iter().filter(is_foreign).cloned().collect()
    }

    fn gather(&self, change: &GatedChange) -> Result<(GateCase, PathSet)> {
        let &Self {
            actor,
            store,
            policy,
            ..
        } = self;
        let &GatedChange {
            snapshot,
            files,
            base,
            terms,
            ..
        } = change;
        let base_files = base.files(store);
        let base = base.snapshot();
        let required_by = |project: Project| {
            Required::of(
                &project,
                policy,
                &actor.with_defaults(&RunSpec::default(), &project),
            )
        };
        let of_base = project_in(Sources {
            files: base_files,
            limit: policy.settings.limits.config,
        })
        .and_then(required_by);
        let checks_of_base = of_base
            .as_ref()
            .map(|required| required.checks.clone())
            .unwrap_or_default();
        let required = match &terms.trusted {
            Some(tip) => required_by(Project::parse(
                tip.project.as_bytes(),
                &format!("{}:{PROJECT_FILE}", tip.name),
            )?)?,
            None => of_base?,
        };
        let Compared {
            paths,
            mut protected,
            ..
        } = protected_changes(base_files, (snapshot, files), &required.checks, policy)?;

        let mut judged = snapshot.id;
        let mut history = history_on(store, judged, files, Some(base_files))?;
        // A commit may have been tested as git stores it, without this checkout's conversions. LFS pointers, though,
        // are no evidence for the content that they stand for.
        let is_only_converted = snapshot
            .view
            .as_ref()
            .is_some_and(|view| !view.converted.contains_key(&Conversion::Lfs));
        if history.0.is_empty() && snapshot.commit.is_some() && is_only_converted {
            judged = snapshot.view_id();
            history = history_on(store, judged, files, Some(base_files))?;
        }
        if let Some(pull) = change.pull {
            history = history.for_pull(judged, pull);
            protected.extend(pull.protected());
        }
        let mut dated_later = Vec::new();
        if snapshot.is_built_by_date() {
            let differences = snapshot::compare(base_files, files)?.into_iter();
            let edited = differences
                .filter(|difference| difference.new.is_some() && !is_carried(difference, snapshot));
            dated_later.extend(edited.map(|difference| difference.path));
        }

        let on_snapshot = || history.0.iter().filter(|run| run.snapshot == judged);
        let foreign_commits = self.foreign_commits(change, on_snapshot());
        let starts_elsewhere =
            store.read(|transaction| starts_elsewhere(transaction, on_snapshot()))?;

        let mut rerun = "proctor run".to_owned();
        if let Some(commit) = snapshot
            .commit
            .as_ref()
            .filter(|_| snapshot.origin.is_revision())
        {
            rerun += &format!(" --rev {commit:.12}");
        }
        let mut rejudge = rerun.replace("run", "judge");
        let with_base = format!(
            " --base {:.12}",
            base.commit.clone().unwrap_or_else(|| base.id.to_string())
        );
        rejudge.extend(terms.base_given.then_some(with_base.as_str()));
        let rules = GateRules {
            held_out: self.held_out.clone(),
            ..GateRules::of(policy)
        };
        let needs_base = history.0.iter().any(|run| !run.criteria.is_empty())
            || required.checks.iter().any(|check| check.fails_on_base)
            || protected.iter().any(|change| change.suspicious)
            || policy.settings.gate.challenge
            || !foreign_commits.is_empty()
            || !dated_later.is_empty() && !history.0.is_empty();
        if rules.needs_judgement(&required) && !required.checks.is_empty() {
            rerun.clone_from(&rejudge);
        } else if needs_base {
            rerun += &with_base;
        }
        let case = GateCase {
            snapshot: judged,
            bases: vec![base.id, base.view_id()],
            required,
            checks_of_base,
            rules,
            protected,
            unseen_submodules: terms.unseen_submodules.clone(),
            dated_later,
            foreign_commits,
            starts_elsewhere,
            history,
            asker: Some(actor.name().to_owned()),
            rerun,
            rejudge,
            moved_on: terms.trusted.as_ref().map(|tip| tip.name.clone()),
        };
        Ok((case, paths))
    }
}
