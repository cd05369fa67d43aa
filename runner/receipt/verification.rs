//! Checks a receipt offline. It trusts only the keys that it is given, and answers each question apart.

use std::path::Path;

use serde::Serialize;

use super::claims::Claims;
use super::envelope::Opened;
use super::statement::{PREDICATE_TYPE, STATEMENT_TYPE, Statement};
use super::{PublicKey, bundle};
use crate::model::{
    CheckDraft, Digest, Error, InputCode, RepoPath, Result, Selection, Size, exit_status, named_enum, text,
};
use crate::text_file::read_bounded;

const LARGEST_FILE: Size = Size(256 << 20);

named_enum! {
    Status {
        Ok = "ok",
        Failed = "failed",
        NotChecked = "not_checked",
    }
}

#[derive(Serialize)]
pub struct Answer {
    pub status: Status,
    pub detail: String,
}

fn ok(detail: impl Into<String>) -> Answer {
    Answer { status: Status::Ok, detail: detail.into() }
}

fn failed(detail: impl Into<String>) -> Answer {
    Answer { status: Status::Failed, detail: detail.into() }
}

fn not_checked(detail: impl Into<String>) -> Answer {
    Answer { status: Status::NotChecked, detail: detail.into() }
}

#[derive(Serialize)]
pub struct Verification {
    schema: &'static str,
    /// Authentic, and matching all that it was compared with.
    pub verified: bool,
    pub passing: bool,
    pub request: Option<String>,
    pub snapshot: Option<Digest>,
    /// What the receipt claims. It means nothing unless `verified` is true.
    pub verdict: Option<String>,
    pub signature: Answer,
    pub signer: Answer,
    pub subject: Answer,
    pub logs: Answer,
    pub source: Answer,
    pub required_checks: Answer,
    pub checks: Vec<CheckThatRan>,
}

#[derive(Serialize)]
pub struct CheckThatRan {
    pub index: usize,
    pub command: String,
    pub cwd: RepoPath,
    pub expected_exit: u8,
    pub outcome: String,
}

/// Gives the id of the source that the auditor holds, captured with the receipt's own patterns.
pub type SourceId<'a> = &'a dyn Fn(&Selection) -> Result<Digest>;

pub struct Expectations<'a> {
    pub keys: &'a [PublicKey],
    pub source: Option<SourceId<'a>>,
    pub checks: Option<&'a [CheckDraft]>,
}

impl Verification {
    pub fn answers(&self) -> [(&'static str, &Answer); 6] {
        [
            ("signature", &self.signature),
            ("signer", &self.signer),
            ("subject", &self.subject),
            ("logs", &self.logs),
            ("source", &self.source),
            ("required", &self.required_checks),
        ]
    }

    pub fn exit_status(&self) -> u8 {
        match (self.verified, self.passing) {
            (true, true) => exit_status::PASS,
            (true, false) => exit_status::FAILED,
            (false, _) => exit_status::UNVERIFIED,
        }
    }

    fn unreadable(problem: String) -> Self {
        let unread = || not_checked("The receipt could not be read.");
        Self {
            schema: "proctor.verification/1",
            verified: false,
            passing: false,
            request: None,
            snapshot: None,
            verdict: None,
            signature: failed(problem),
            signer: unread(),
            subject: unread(),
            logs: unread(),
            source: unread(),
            required_checks: unread(),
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
    let folder = path.is_dir().then_some(path);
    let file = folder.map_or_else(|| path.to_owned(), |folder| folder.join(bundle::RECEIPT));
    let (opened, snapshot, claims) = match read(&file) {
        Ok(read) => read,
        Err(problem) => return Ok(Verification::unreadable(format!("{} {problem}.", file.display()))),
    };
    let (signature, signer) = check_signature(&opened, expected.keys)?;
    let without_bundle = || not_checked("Give the bundle's folder to check this.");
    let mut verification = Verification {
        request: Some(claims.request.clone()),
        snapshot: Some(snapshot),
        verdict: Some(claims.verdict.clone()),
        signature,
        signer,
        subject: folder.map_or_else(without_bundle, |folder| check_file(folder, bundle::SUBJECT, snapshot)),
        logs: folder.map_or_else(without_bundle, |folder| check_logs(folder, &claims)),
        source: match expected.source.map(|source_id| source_id(&claims.snapshot.origin)).transpose()? {
            None => not_checked("Give --source or --rev to tie the receipt to a tree."),
            Some(found) if found == snapshot => ok("The source holds exactly the bytes that were tested."),
            Some(found) => failed(format!("The source is {found:.12}, and the receipt is for {snapshot:.12}.")),
        },
        required_checks: expected.checks.map_or_else(
            || not_checked("Give --checks-from to require checks."),
            |required| check_required(required, &claims),
        ),
        checks: claims
            .checks
            .iter()
            .map(|check| CheckThatRan {
                index: check.index,
                command: check.command.to_string(),
                cwd: check.cwd.clone(),
                expected_exit: check.expected_exit,
                outcome: check.outcome.clone(),
            })
            .collect(),
        ..Verification::unreadable(String::new())
    };
    verification.verified = verification.signature.status == Status::Ok
        && verification.answers().iter().all(|(_, answer)| answer.status != Status::Failed);
    verification.passing = verification.verified && claims.is_passing();
    Ok(verification)
}

fn read(file: &Path) -> Result<(Opened, Digest, Claims), String> {
    let opened = Opened::parse(&read_bounded(file, LARGEST_FILE).map_err(|cause| format!("cannot be read: {cause}"))?)?;
    let statement: Statement<Claims> =
        serde_json::from_slice(&opened.payload).map_err(|cause| format!("is not a proctor receipt: {cause}"))?;
    match statement.subject.as_slice() {
        [subject] if statement.kind == STATEMENT_TYPE && statement.predicate_type == PREDICATE_TYPE => {
            Ok((opened, subject.digest.sha256, statement.predicate))
        }
        _ => Err(format!("is not a statement of the type {PREDICATE_TYPE} about one snapshot")),
    }
}

fn check_signature(opened: &Opened, keys: &[PublicKey]) -> Result<(Answer, Answer)> {
    if let Some(key) = opened.signer(keys) {
        return Ok((ok("The signature is valid."), ok(format!("Signed by the given key {:.12}.", key.id()?))));
    }
    let given = keys.iter().map(|key| Ok(key.id()?.to_string())).collect::<Result<Vec<_>>>()?;
    Ok(match opened.claimed_signers().next() {
        None => (failed("The receipt is not signed."), failed("It names no signer.")),
        Some(claimed) if given.iter().any(|id| id == claimed) => (
            failed("The signature does not fit the content: the receipt was altered."),
            not_checked("It only claims a given key."),
        ),
        Some(claimed) => (
            failed("No given key made the signature."),
            failed(format!("It claims the key {claimed:.12}, which is not one of those given.")),
        ),
    })
}

fn check_file(folder: &Path, name: &str, digest: Digest) -> Answer {
    let file = folder.join(name);
    match file.is_file().then(|| read_bounded(&file, LARGEST_FILE)) {
        Some(Ok(bytes)) if Digest::of(&bytes) == digest => ok(format!("{name} has the signed digest.")),
        Some(Ok(_)) => failed(format!("{name} does not have the signed digest.")),
        Some(Err(cause)) => failed(format!("{name} cannot be read: {cause}.")),
        None => failed(format!("{name} is missing.")),
    }
}

fn check_logs(folder: &Path, claims: &Claims) -> Answer {
    let (mut matched, mut absent) = (0, Vec::new());
    for check in &claims.checks {
        let name = bundle::log_name(check.index);
        let is_there = folder.join(&name).symlink_metadata().is_ok();
        match &check.output {
            Some(output) if is_there => match check_file(folder, &name, output.sha256) {
                answer if answer.status == Status::Failed => return answer,
                _ => matched += 1,
            },
            Some(output) if output.bytes > 0 => absent.push(name),
            None if is_there => return failed(format!("{name} is not part of the receipt.")),
            _ => {}
        }
    }
    match absent.as_slice() {
        [] => ok(format!("{} with the signed digests.", text::count(matched, "log"))),
        _ => not_checked(format!("The bundle does not hold {}.", text::some_of(absent))),
    }
}

fn check_required(required: &[CheckDraft], claims: &Claims) -> Answer {
    let ran = |draft: &CheckDraft| {
        let cwd = RepoPath::root().resolve(draft.cwd.as_deref().unwrap_or_default().as_bytes());
        claims.checks.iter().any(|check| {
            check.command == draft.command
                && Some(&check.cwd) == cwd.as_ref()
                && check.expected_exit == draft.expect_exit.unwrap_or(0)
        })
    };
    let missing: Vec<_> =
        required.iter().filter(|draft| !ran(draft)).map(|draft| format!("`{}`", draft.command)).collect();
    match missing.as_slice() {
        _ if required.is_empty() => failed("The file declares no check."),
        [] => ok(format!("The receipt covers {}.", text::count(required.len(), "required check"))),
        _ => failed(format!(
            "The receipt does not cover {}, with the same folder and expected exit.",
            text::some_of(missing)
        )),
    }
}
