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
use inclusion::Place;
use serde::Serialize;
pub use source::Held;
use source::Mismatch;

use super::{Claims, Opened, PREDICATE_TYPE, PublicKey, Trust, bundle};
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
    /// Only where the verifier names witnesses or ledgers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witnesses: Option<Answer>,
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
    pub trust: &'a Trust,
    pub source: Option<Measure<'a>>,
    /// Says which checks are required.
    pub checks: Option<&'a Project>,
}

impl Verification {
    pub fn answers(&self) -> Vec<(&'static str, &Answer)> {
        let mut answers = vec![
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
        ];
        answers.extend(self.witnesses.iter().map(|answer| ("witnesses", answer)));
        answers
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
            witnesses: None,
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
    let trust = expected.trust;
    let receipt = Digest::of(&envelope);
    let ledger = folder.map(|folder| inclusion::check(folder, &opened, receipt, trust));
    let place = ledger.as_ref().and_then(|ledger| ledger.place.as_ref());
    let (signature, signer) = check_signature(&opened, &file, trust, place)?;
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
    let revoked = ledger.as_ref().map(|ledger| &ledger.revoked_remarks[..]);
    let ruling = rule::apply(
        &envelope,
        claims,
        folder,
        revoked.unwrap_or_default(),
        expected.checks,
    )?;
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
    if !trust.witnesses().is_empty() {
        verification.witnesses = Some(inclusion::check_witnesses(folder, trust).into());
    }
    if let Some((folder, ledger)) = folder.zip(ledger) {
        verification.subject = folder.check_file(bundle::SUBJECT, snapshot).into();
        verification.policy = folder
            .check_file(bundle::POLICY, claims.policy.digest)
            .into();
        verification.logs = folder.check_logs(claims).into();
        verification.contents = folder.check_contents(receipt, trust).into();
        verification.inclusion = ledger.inclusion;
        verification.remarks = ledger.remarks;
    }
    verification.verified =
        verification.signature.status == Status::Ok && verification.first_fault().is_none();
    verification.passing = verification.verified && claims.is_passing() && is_unopposed;
    Ok(verification)
}

fn check_signer(key: &PublicKey, trust: &Trust, place: Option<&Place>) -> Result<Answer> {
    let id = key.id()?;
    let Some(revocation) = trust.revocation_of(key) else {
        return Ok(ok(format!("Signed by the given key {id:.12}.")));
    };
    let reason = &revocation.reason;
    let Some(Place { origin, index }) = place else {
        return Ok(failed(format!(
            "The key {id:.12} is revoked ({reason}). Only a bundle that was exported since can show that it signed before."
        )));
    };
    let point = revocation.point_in(origin);
    Ok(if trust.accepts(key, origin, Some(*index)) {
        ok(format!(
            "Signed by the given key {id:.12}, before index {point}, from which it is revoked."
        ))
    } else {
        failed(format!(
            "The key {id:.12} is revoked from index {point} on ({reason}), and the receipt is at {index}."
        ))
    })
}

fn check_signature(
    opened: &Opened<Claims>,
    file: &Path,
    trust: &Trust,
    place: Option<&Place>,
) -> Result<(Answer, Answer)> {
    let keys = trust.keys();
    if let Some(key) = opened.signer(keys) {
        let signer = check_signer(key, trust, place)?;
        return Ok((ok("The signature is valid."), signer));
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
