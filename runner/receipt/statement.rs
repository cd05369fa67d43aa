//! What a receipt says. `docs/receipts.md` describes each field; a released one never changes its meaning.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{Digest, Record, Request, Result};

pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "urn:proctor:receipt:v1";
pub const REMARK_TYPE: &str = "urn:proctor:remark:v1";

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
                "junit": check.junit,
                "min_tests": check.min_tests,
                "fails_on_base": check.fails_on_base,
                "tests": result.tests,
                "base": result.base,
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
            "base": request.judging.base,
            "task": request.judging.task,
            "repository": request.judging.repository,
            "spec": request.judging.spec.as_ref().map(|spec| json!({ "sha256": Digest::of(spec) })),
            "criteria": request.judging.criteria,
            "policy": { "name": request.policy.name, "digest": request.policy.digest, "key": request.policy.key(environment.backend) },
            "environment": {
                "digest": environment.digest(),
                "key": environment.key(),
                "asked": request.judging.asked,
                "usual_image": request.judging.usual_image,
                "identity": if environment.image.is_some() { "pinned" } else { "fingerprinted" },
                "admitted": environment,
            },
            "fail_fast": request.fail_fast,
            "allow_changed": request.allow_changed,
            "checks": checks.collect::<Vec<_>>(),
            "findings": record.findings().collect::<Vec<_>>(),
        });
        Ok(Self::about(request, PREDICATE_TYPE, predicate))
    }
}

impl<P> Statement<P> {
    /// A statement whose subject is the request's snapshot.
    pub fn about(request: &Request, predicate_type: &str, predicate: P) -> Self {
        let id = request.snapshot.id;
        Self {
            kind: STATEMENT_TYPE.to_owned(),
            subject: vec![Subject { name: "snapshot".to_owned(), digest: SubjectDigest { sha256: id, git_tree: id } }],
            predicate_type: predicate_type.to_owned(),
            predicate,
        }
    }
}
