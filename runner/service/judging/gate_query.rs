//! What the gate is asked, and what it answers.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evidence::{GateCode, GateEvidence, GateReason};
use crate::model::{
    BlockerCode, BuiltOn, Digest, Error, InputCode, Occasion, Position, ProtectedChange, RepoPath,
    Result, Snapshot, exit_status,
};
use crate::policy::{PROJECT_FILE, Policy};
use crate::service::capturing::Source;
use crate::snapshot::{self, Location};
use crate::text_file;

pub struct GateQuery {
    /// Left out, the work tree.
    pub revision: Option<String>,
    pub base: Option<String>,
}

/// How the base was found.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct GateTerms {
    /// The base is not the merge base with the trusted ref.
    pub base_given: bool,
    /// Set when the trusted ref has another `proctor.toml` than the base. That one says what is required.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<TrustedTip>,
    /// It decides nothing here, and is signed for an audit.
    #[serde(default, skip_serializing_if = "Position::is_unknown")]
    pub position: Position,
    /// Those that the change adds or moves, and that are not checked out. A snapshot does not show them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub unseen_submodules: Vec<RepoPath>,
    /// The snapshots of those `unplaced_builds` that the asker found in the base's history. Left out until it has looked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>")]
    pub earlier_bases: Option<Vec<Digest>>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrustedTip {
    /// The ref's name.
    pub name: String,
    /// The text of its `proctor.toml`.
    pub project: String,
}

/// What a client asks a server's gate.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateQuestion {
    /// The ids of two uploaded snapshots.
    pub snapshot: String,
    pub base: String,
    #[serde(flatten)]
    pub terms: GateTerms,
}

/// The first line of an upload that holds a question and its trees, of which the server keeps nothing.
#[derive(Serialize, Deserialize)]
pub struct EnclosedQuestion {
    #[serde(flatten)]
    pub terms: GateTerms,
    /// The length of the snapshot's pack, which follows this line.
    pub snapshot_bytes: u64,
    /// The id of a base that the server has. Left out, the base's pack follows the snapshot's.
    pub base: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Gate {
    pub(super) schema: String,
    pub open: bool,
    pub snapshot: Digest,
    pub commit: Option<String>,
    pub base: Option<GateBase>,
    pub policy: String,
    pub evidence: Vec<GateEvidence>,
    pub protected: Vec<ProtectedChange>,
    pub reasons: Vec<GateReason>,
    /// Those whose waiver or sign-off counts for this snapshot.
    #[serde(default)]
    pub accepted_by: BTreeSet<String>,
    /// Warm builds that a server, which has no history, could not place. A client that can asks again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unplaced_builds: Vec<BuiltOn>,
    #[serde(skip)]
    pub(in crate::service) occasion: Occasion,
}

#[derive(Serialize, Deserialize)]
pub struct GateBase {
    pub id: Digest,
    pub commit: Option<String>,
    /// The caller chose it.
    pub given: bool,
}

impl Gate {
    /// Whether there is no change to speak of.
    pub fn is_its_base(&self) -> bool {
        let mut reasons = self.reasons.iter();
        self.base
            .as_ref()
            .is_some_and(|base| base.id == self.snapshot)
            && reasons.all(|reason| reason.code != GateCode::SubmoduleUnseen)
    }

    pub(in crate::service) fn for_judge(self) -> Self {
        let schema = "proctor.judge/1".to_owned();
        Self { schema, ..self }
    }

    pub fn exit_status(&self) -> u8 {
        if self.open {
            exit_status::PASS
        } else {
            exit_status::FAILED
        }
    }

    pub(in crate::service) fn without_base(snapshot: &Snapshot, policy: &str, why: String) -> Self {
        Self {
            reasons: vec![GateReason::new(
                GateCode::NoBase,
                format!("There is no base to take the required checks from. {why}"),
                "Fetch the remote's default branch, set `gate.trusted_ref` in the policy, or give --base.",
            )],
            ..Self::closed(snapshot, policy)
        }
    }

    pub(super) fn closed(snapshot: &Snapshot, policy: &str) -> Self {
        let (base, evidence, protected, reasons) = Default::default();
        let schema = "proctor.gate/1".to_owned();
        let commit = snapshot.commit.clone();
        let policy = policy.to_owned();
        Self {
            schema,
            open: false,
            snapshot: snapshot.id,
            commit,
            base,
            policy,
            evidence,
            protected,
            reasons,
            accepted_by: BTreeSet::new(),
            unplaced_builds: Vec::new(),
            occasion: Occasion::default(),
        }
    }
}

pub(super) fn refuse_given_base(is_given: bool, policy: &Policy) -> Result<()> {
    if !is_given || policy.settings.gate.allow_base {
        return Ok(());
    }
    let message = format!(
        "The policy {} does not let the caller choose the base (`gate.allow_base`).",
        policy.name
    );
    Err(Error::refused(
        BlockerCode::PolicyDenied,
        message,
        "Leave out --base.",
    ))
}

impl GateQuery {
    /// `None` if there is no base.
    pub(in crate::service) fn base_at(
        &self,
        location: &Location,
        policy: &Policy,
    ) -> Result<Option<String>> {
        refuse_given_base(self.base.is_some(), policy)?;
        Ok(self.resolve(location, policy)?.ok().map(|(base, _)| base))
    }

    pub fn source(&self) -> Source {
        self.revision.clone().map_or(Source::Tree, Source::Revision)
    }

    pub(in crate::service) fn position(
        &self,
        location: &Location,
        base: &str,
        policy: &Policy,
    ) -> Position {
        let revision = self.revision.as_deref().unwrap_or("HEAD");
        snapshot::position(
            location,
            revision,
            base,
            policy.settings.gate.trusted_ref.as_deref(),
        )
    }

    /// The base's name and the terms that come with it, or why there is no base.
    pub(in crate::service) fn resolve(
        &self,
        location: &Location,
        policy: &Policy,
    ) -> Result<Result<(String, GateTerms), String>> {
        let mut terms = GateTerms {
            base_given: self.base.is_some(),
            trusted: None,
            position: Position::default(),
            unseen_submodules: Vec::new(),
            earlier_bases: None,
        };
        if let Some(given) = &self.base {
            return Ok(Ok((given.clone(), terms)));
        }
        let revision = self.revision.as_deref().unwrap_or("HEAD");
        let fork = match snapshot::fork_point(
            location,
            revision,
            policy.settings.gate.trusted_ref.as_deref(),
        )? {
            Ok(fork) => fork,
            Err(why) => return Ok(Err(why)),
        };
        let project_file = RepoPath::root().join(PROJECT_FILE.as_bytes());
        let read = |commit| {
            snapshot::read_committed(
                location,
                commit,
                &project_file,
                policy.settings.limits.config,
            )
        };
        if fork.tip != fork.base
            && let now = read(&fork.tip)?
            && now != read(&fork.base)?
        {
            let name = fork
                .trusted_ref
                .trim_start_matches("refs/remotes/")
                .trim_start_matches("refs/heads/")
                .to_owned();
            let project = text_file::decode(&now.unwrap_or_default()).map_err(|line| {
                let message =
                    format!("{name}:{PROJECT_FILE}, line {line}: this is not UTF-8 text.");
                Error::invalid(InputCode::Config, message, "Save the file as UTF-8.")
            })?;
            terms.trusted = Some(TrustedTip { name, project });
        }
        Ok(Ok((fork.base, terms)))
    }
}
