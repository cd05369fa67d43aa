//! Checks a receipt offline. It trusts only the keys that it is given, and answers each question apart.

mod answer;
mod folder;
mod inclusion;
mod rule;
mod source;

use std::path::Path;

pub use answer::Status;
use answer::{Answer, failed, not_checked, ok};
pub use folder::Folder;
use serde::Serialize;
pub use source::Held;
use source::Mismatch;

use super::{Claims, Opened, PREDICATE_TYPE, PublicKey, bundle};
use crate::evidence::{GateReason, Objection};
use crate::model::{Digest, Error, InputCode, RepoPath, RequestId, Result, Selection, exit_status};
use crate::policy::Project;

#[derive(Serialize)]
pub struct Verification {
    schema: &'static str,
    /// Authentic, and matching all that it was compared with.
    pub verified: bool,
    pub passing: bool,
    pub request: Option<RequestId>,
    pub snapshot: Option<Digest>,
    /// What the receipt claims. It means nothing unless `verified` is true.
    pub verdict: Option<String>,
    pub signature: Answer,
    pub signer: Answer,
    pub subject: Answer,
    pub inclusion: Answer,
    pub logs: Answer,
    pub policy: Answer,
    pub remarks: Answer,
    pub contents: Answer,
    pub source: Answer,
    /// The first paths at which the source is not what was tested.
    pub mismatches: Vec<Mismatch>,
    required_checks: Answer,
    /// The reviews that stood against these bytes when the bundle was exported.
    pub objections: Vec<Objection>,
    /// With required checks, all that a gate would hold against the receipt.
    pub reasons: Vec<GateReason>,
    pub checks: Vec<CheckThatRan>,
}

#[derive(Serialize)]
pub struct CheckThatRan {
    pub index: usize,
    pub command: String,
    pub cwd: RepoPath,
    pub expected_exit: u8,
    pub outcome: String,
    pub earlier_attempts: u64,
    pub earlier_unsuccessful: u64,
}

/// Gives the source that the auditor holds, captured with the receipt's own patterns.
type Measure<'a> = &'a dyn Fn(&Selection) -> Result<Held>;

pub struct Expectations<'a> {
    pub keys: &'a [PublicKey],
    pub source: Option<Measure<'a>>,
    /// Says which checks are required.
    pub checks: Option<&'a Project>,
}

impl Verification {
    pub fn answers(&self) -> [(&'static str, &Answer); 10] {
        [
            ("signature", &self.signature),
            ("signer", &self.signer),
            ("subject", &self.subject),
            ("inclusion", &self.inclusion),
            ("logs", &self.logs),
            ("policy", &self.policy),
            ("remarks", &self.remarks),
            ("contents", &self.contents),
            ("source", &self.source),
            ("required", &self.required_checks),
        ]
    }

    pub fn first_fault(&self) -> Option<&str> {
        let mut answers = self.answers().into_iter().map(|(_, answer)| answer);
        answers
            .find(|answer| answer.status == Status::Failed)
            .map(|answer| answer.detail.as_str())
    }

    pub fn exit_status(&self) -> u8 {
        match (self.verified, self.passing) {
            (true, true) => exit_status::PASS,
            (true, false) => exit_status::FAILED,
            (false, _) => exit_status::UNVERIFIED,
        }
    }

    fn unanswered(reason: &str) -> Self {
        Self {
            schema: "proctor.verification/1",
            verified: false,
            passing: false,
            request: None,
            snapshot: None,
            verdict: None,
            signature: not_checked(reason),
            signer: not_checked(reason),
            subject: not_checked(reason),
            inclusion: not_checked(reason),
            logs: not_checked(reason),
            policy: not_checked(reason),
            remarks: not_checked(reason),
            contents: not_checked(reason),
            source: not_checked(reason),
            mismatches: Vec::new(),
            required_checks: not_checked(reason),
            objections: Vec::new(),
            reasons: Vec::new(),
            checks: Vec::new(),
        }
    }
}

/// `path` is a bundle's folder, or a receipt on its own.
pub fn verify(path: &Path, expected: &Expectations) -> Result<Verification> {
    if !path.exists() {
        let message = format!("{} does not exist.", path.display());
        return Err(Error::invalid(
            InputCode::Path,
            message,
            "Name a receipt, or a folder that `proctor receipt export` wrote.",
        ));
    }
    let folder = path.is_dir().then_some(Folder(path));
    let file = folder.map_or_else(|| path.to_owned(), |_| path.join(bundle::RECEIPT));
    let bytes = match folder {
        Some(folder) => folder.read(bundle::RECEIPT),
        None => folder::read(&file)
            .map_err(|cause| format!("{} cannot be read: {cause}.", file.display())),
    };
    let opened = bytes.and_then(|bytes| {
        let opened = Opened::<Claims>::parse(&bytes, PREDICATE_TYPE);
        Ok((
            opened.map_err(|problem| format!("{} {problem}.", file.display()))?,
            bytes,
        ))
    });
    let (opened, envelope) = match opened {
        Ok(opened) => opened,
        Err(problem) => {
            return Ok(Verification {
                signature: failed(problem),
                ..Verification::unanswered("The receipt could not be read.")
            });
        }
    };
    let claims = &opened.predicate;
    let snapshot = opened.snapshot;
    let keys = expected.keys;
    let (signature, signer) = check_signature(&opened, &file, keys)?;
    let (source, mismatches) = match expected
        .source
        .map(|measure| measure(&claims.snapshot.origin))
        .transpose()?
    {
        None => (
            not_checked("Give --source or --rev to tie the receipt to a tree."),
            Vec::new(),
        ),
        Some(held) => source::compare(&held, snapshot, claims.snapshot.view.as_ref(), folder),
    };
    let receipt = Digest::of(&envelope);
    let ruling = rule::apply(&envelope, claims, folder, expected.checks)?;
    let is_unopposed = ruling.is_unopposed();
    let checks = claims.checks.iter().map(|check| CheckThatRan {
        index: check.index,
        command: check.command.to_string(),
        cwd: check.cwd.clone(),
        expected_exit: check.expected_exit,
        outcome: check.outcome.clone(),
        earlier_attempts: check.earlier_attempts.count,
        earlier_unsuccessful: check.earlier_attempts.unsuccessful,
    });
    let mut verification = Verification {
        request: Some(claims.request),
        snapshot: Some(snapshot),
        verdict: Some(claims.verdict.clone()),
        signature,
        signer,
        source,
        mismatches,
        required_checks: ruling.required_checks,
        objections: ruling.objections,
        reasons: ruling.reasons,
        checks: checks.collect(),
        ..Verification::unanswered("Give the bundle's folder to check this.")
    };
    if let Some(folder) = folder {
        verification.subject = folder.check_file(bundle::SUBJECT, snapshot).into();
        verification.policy = folder
            .check_file(bundle::POLICY, claims.policy.digest)
            .into();
        verification.logs = folder.check_logs(claims).into();
        verification.contents = folder.check_contents(receipt, keys).into();
        (verification.inclusion, verification.remarks) =
            inclusion::check(folder, &opened, receipt, keys);
    }
    verification.verified =
        verification.signature.status == Status::Ok && verification.first_fault().is_none();
    verification.passing = verification.verified && claims.is_passing() && is_unopposed;
    Ok(verification)
}

fn check_signature(
    opened: &Opened<Claims>,
    file: &Path,
    keys: &[PublicKey],
) -> Result<(Answer, Answer)> {
    if let Some(key) = opened.signer(keys) {
        return Ok((
            ok("The signature is valid."),
            ok(format!("Signed by the given key {:.12}.", key.id()?)),
        ));
    }
    let file = file.display();
    let given = keys
        .iter()
        .map(|key| Ok(key.id()?.to_string()))
        .collect::<Result<Vec<_>>>()?;
    Ok(match opened.claimed_signers().next() {
        None => (
            failed(format!("{file} is not signed.")),
            failed("It names no signer."),
        ),
        Some(claimed) if given.iter().any(|id| id == claimed) => (
            failed(format!(
                "{file} does not fit its signature: it was altered."
            )),
            not_checked("It only claims a given key."),
        ),
        Some(claimed) => (
            failed(format!("No given key signed {file}.")),
            failed(format!(
                "It claims the key {claimed:.12}, which is not one of those given."
            )),
        ),
    })
}
