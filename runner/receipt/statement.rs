//! What a receipt says. `docs/receipts.md` describes each field; a released one never changes its meaning.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{Command, Digest, KeptOutput, Record, RepoPath, Result, Selection, Verdict};

pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "urn:proctor:receipt:v1";

#[derive(Serialize, Deserialize)]
pub struct Statement<P = Value> {
    #[serde(rename = "_type")]
    pub kind: String,
    pub subject: Vec<Subject>,
    #[serde(rename = "predicateType")]
    pub predicate_type: String,
    pub predicate: P,
}

#[derive(Serialize, Deserialize)]
pub struct Subject {
    name: String,
    pub digest: SubjectDigest,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubjectDigest {
    pub sha256: Digest,
    git_tree: Digest,
}

impl Statement {
    pub fn of(record: &Record) -> Result<Self> {
        let verdict =
            record.verdict().ok_or_else(|| anyhow::anyhow!("a request that is not settled has no receipt"))?;
        let request = &record.request;
        let checks = record.checks().map(|(number, check, result)| {
            json!({
                "index": number,
                "name": check.name,
                "command": check.command,
                "purpose": check.purpose,
                "cwd": check.cwd,
                "timeout_ms": check.timeout_ms,
                "expected_exit": check.expected_exit,
                "outputs": check.outputs,
                "needs": check.needs,
                "outcome": result.outcome,
                "exit_code": result.exit_code,
                "signal": result.signal,
                "blocker": result.blocker,
                "reason": result.reason,
                "executor": result.executor,
                "started_at": result.started_at,
                "finished_at": result.finished_at,
                "duration_ms": result.duration_ms,
                "peak_memory_bytes": result.peak_memory_bytes,
                "enforced": result.enforced,
                "writes": result.writes,
                "writes_omitted": result.writes_omitted,
                "output": result.output,
                "artifacts": result.artifacts,
                "layers": result.layers,
                "attempt": result.attempt(),
                "earlier_attempts": result.earlier_attempts,
            })
        });
        let environment = &request.environment;
        let predicate = json!({
            "proctor": env!("CARGO_PKG_VERSION"),
            "request": request.id,
            "requester": request.requester,
            "agent": request.agent,
            "approval": record.approval,
            "created_at": request.created_at,
            "settled_at": Timestamp::now(),
            "verdict": verdict,
            "snapshot": request.snapshot,
            "base": null,
            "policy": { "name": request.policy.name, "digest": request.policy.digest },
            "environment": {
                "digest": environment.digest(),
                "identity": if environment.image.is_some() { "pinned" } else { "fingerprinted" },
                "admitted": environment,
            },
            "fail_fast": request.fail_fast,
            "allow_changed": request.allow_changed,
            "checks": checks.collect::<Vec<_>>(),
            "findings": record.findings().collect::<Vec<_>>(),
        });
        let id = request.snapshot.id;
        Ok(Self {
            kind: STATEMENT_TYPE.to_owned(),
            subject: vec![Subject { name: "snapshot".to_owned(), digest: SubjectDigest { sha256: id, git_tree: id } }],
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate,
        })
    }
}

/// The parts of a predicate that a verifier reads. Codes stay text, so that a later release's still open.
#[derive(Deserialize)]
pub struct Claims {
    pub request: String,
    pub verdict: String,
    pub snapshot: ClaimedSnapshot,
    pub checks: Vec<ClaimedCheck>,
}

#[derive(Deserialize)]
pub struct ClaimedSnapshot {
    pub origin: Selection,
}

#[derive(Deserialize)]
pub struct ClaimedCheck {
    pub index: usize,
    pub command: Command,
    pub cwd: RepoPath,
    pub expected_exit: u8,
    pub outcome: String,
    pub output: Option<KeptOutput>,
}

impl Claims {
    pub fn is_passing(&self) -> bool {
        let succeeded = |check: &ClaimedCheck| check.outcome == crate::model::Outcome::Succeeded.name();
        self.verdict == Verdict::Pass.name() && !self.checks.is_empty() && self.checks.iter().all(succeeded)
    }
}
