//! Running a bundle's checks again. A bundle only asks, as a requester does: the local policy decides.

mod original;
mod source;

use std::path::{Path, PathBuf};

use original::Original;
use serde::Serialize;
use serde_json::{Value, json};

use super::receipts::SourceChoice;
use crate::model::{
    Effect, Error, Finding, FindingCode, InputCode, Layer, Outcome, RepoPath, Request, RequestId,
    Result, State, differences, exit_status,
};
use crate::policy::{Policy, RunSpec};
use crate::receipt::ledger::WitnessRule;
use crate::receipt::{self, Expectations, Folder, Opened, PREDICATE_TYPE, Trust, bundle};
use crate::service::admitting::{Repeat, Subject};
use crate::service::capturing::Change;
use crate::service::deferred::{Offer, run_request};
use crate::service::executing::Observer;
use crate::service::keys::Keys;
use crate::service::reading::Report;
use crate::service::steps::Service;
use crate::snapshot::Files;

pub struct ReplayQuery {
    pub bundle: PathBuf,
    pub keys: Vec<PathBuf>,
    pub source: SourceChoice,
    pub policy: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Replay {
    schema: &'static str,
    /// Every check was seen to end as it did before, which may be a failure.
    pub reproduced: bool,
    pub original: RequestId,
    /// Whether a given key, or one of this store's, signed the bundle.
    pub signer_trusted: bool,
    /// Of the environment and the policy.
    pub differences: Vec<String>,
    pub checks: Vec<Compared>,
    pub result: Report,
    #[serde(skip)]
    pub exit_status: u8,
}

#[derive(Serialize)]
pub struct Compared {
    pub index: usize,
    pub command: String,
    pub was: Outcome,
    pub now: Outcome,
    pub was_lowered_by: Vec<FindingCode>,
    pub now_lowered_by: Vec<FindingCode>,
}

impl Compared {
    pub fn is_same(&self) -> bool {
        (self.was, &self.was_lowered_by) == (self.now, &self.now_lowered_by)
    }
}

/// The base is not run again, so what was found there cannot be found again.
fn lowering(findings: &[Finding], check: usize) -> Vec<FindingCode> {
    let lowering = findings
        .iter()
        .filter(|finding| finding.check == Some(check) && finding.effect == Effect::Lowers);
    lowering
        .map(|finding| finding.code)
        .filter(|code| *code != FindingCode::PassesOnBase)
        .collect()
}

/// A replay has no warm builds.
fn setup_layers<'a>(of_checks: impl Iterator<Item = &'a Vec<Layer>>) -> Value {
    let layers = of_checks.flatten().filter(|layer| layer.built_on.is_none());
    let named = |layer: &Layer| {
        (
            format!("{} {}", layer.name, layer.kind),
            json!(layer.digest),
        )
    };
    layers.map(named).collect()
}

pub fn replay(service: &Service, query: &ReplayQuery, observer: &dyn Observer) -> Result<Replay> {
    let folder = &service.context.folder.join(&query.bundle);
    let (original, settings, signer_trusted) = open_bundle(service.keys(), folder, &query.keys)?;
    let policy = service.context.policy(query.policy.as_deref())?;
    let request = request_again(
        service,
        &original,
        signer_trusted,
        folder,
        &query.source,
        policy,
    )?;
    let id = request.id.into();
    let cold = Offer {
        is_cold: true,
        ..Offer::default()
    };
    let result = run_request(service, &id, None, &cold, observer)?;

    let was = setup_layers(original.checks.iter().map(|check| &check.layers));
    let now = setup_layers(result.checks.iter().map(|check| &check.layers));
    let mut differing = differences(&original.environment.admitted, &request.environment);
    differing.extend(differences(
        &json!({ "policy": settings, "setup_layers": was }),
        &json!({ "policy": request.policy.settings, "setup_layers": now }),
    ));
    let checks: Vec<_> = (original.checks.iter().zip(&result.checks))
        .map(|(was, now)| Compared {
            index: now.index,
            command: now.command.clone(),
            was: was.outcome,
            now: now.outcome,
            was_lowered_by: lowering(&original.findings, now.index),
            now_lowered_by: lowering(&result.findings, now.index),
        })
        .collect();
    let is_unseen = |outcome: &Outcome| {
        matches!(
            outcome,
            Outcome::Unknown | Outcome::Blocked | Outcome::Cancelled
        )
    };
    let exit_status = match checks.iter().map(|check| check.now).filter(is_unseen).min() {
        _ if result.state != State::Settled => result.exit_status,
        Some(unseen) => Outcome::status_of([unseen], false),
        None if checks.iter().all(Compared::is_same) => exit_status::PASS,
        None => exit_status::FAILED,
    };
    Ok(Replay {
        schema: "proctor.replay/1",
        reproduced: exit_status == exit_status::PASS,
        original: original.request,
        signer_trusted,
        differences: differing,
        checks,
        result,
        exit_status,
    })
}

/// Gives what was asked, the policy's settings, and whether the signer is trusted. With no key given, the
/// keys that the bundle names are enough to show that it is undamaged.
fn open_bundle(keys: Keys, path: &Path, key_files: &[PathBuf]) -> Result<(Original, Value, bool)> {
    let invalid = |problem: String| {
        let message = format!(
            "The bundle {} cannot be replayed. {problem}",
            path.display()
        );
        Error::invalid(
            InputCode::Bundle,
            message,
            "Name a folder just as `proctor receipt export` wrote it.",
        )
    };
    let folder = Folder(path);
    let no_witness = WitnessRule::default();
    let trusted = keys.trust(key_files, &no_witness)?;
    let trust = &if key_files.is_empty() {
        Trust::new(folder.claimed_signers().map_err(invalid)?, &no_witness)
    } else {
        trusted.clone()
    };
    if let Some(fault) = receipt::verify(
        path,
        &Expectations {
            trust,
            source: None,
            checks: None,
        },
    )?
    .first_fault()
    {
        return Err(invalid(fault.to_owned()));
    }
    let opened = Opened::<Original>::authentic(
        &folder.read(bundle::RECEIPT).map_err(invalid)?,
        PREDICATE_TYPE,
        trust.keys(),
    );
    let opened = opened.map_err(|problem| invalid(format!("{} {problem}.", bundle::RECEIPT)))?;
    if opened.predicate.checks.is_empty() || opened.predicate.snapshot.id != opened.snapshot {
        return Err(invalid(format!(
            "{} has no check of its subject.",
            bundle::RECEIPT
        )));
    }
    let settings =
        serde_json::from_slice(&folder.read(bundle::POLICY).map_err(invalid)?).unwrap_or_default();
    let is_trusted = !key_files.is_empty() || opened.signer(&trusted.unrevoked_keys()).is_some();
    Ok((opened.predicate, settings, is_trusted))
}

/// Admits and stores a request as like the original as this runner allows.
fn request_again(
    service: &Service,
    original: &Original,
    is_trusted: bool,
    bundle: &Path,
    source: &SourceChoice,
    policy: Policy,
) -> Result<Request> {
    let store = service.store()?;
    let location = source.locate(&service.context.folder)?;
    let terms = &service.policies().terms(
        policy,
        Change::at(&location.root, source.revision.as_deref()),
    )?;
    let _pin = store.objects.pin()?;
    let (mut snapshot, staged) = source::find_source(
        service.policies(),
        service.capturer(terms),
        &original.snapshot,
        bundle,
        source,
    )?;
    let files = staged
        .as_ref()
        .map_or(Files::Stored(&store.objects, snapshot.id), |staged| {
            staged.files()
        });
    snapshot.is_git = original.snapshot.is_git;
    snapshot.edits.clone_from(&original.snapshot.edits);
    // Only a trusted signer may choose where the workspace is mounted, and which stored trees lie beneath it.
    let dependencies = &original.snapshot.dependencies;
    if is_trusted
        && dependencies
            .iter()
            .all(|layer| store.objects.holds(layer.digest))
    {
        snapshot.dependencies.clone_from(dependencies);
    }
    let mut placed = snapshot.clone();
    if is_trusted {
        placed.origin = original.snapshot.origin.clone();
    }
    let subject = Subject {
        snapshot: &placed,
        files,
        here: &RepoPath::root(),
        location: None,
    };
    let admit = |spec: &RunSpec| service.admitter(terms).admit(spec, subject);
    let spec = original.spec();
    let plain = admit(&spec)?.request.environment;
    let request = Request {
        snapshot,
        allow_changed: true,
        ..admit(&original.with_choices(spec, &plain))?.request
    };
    let submitter = service.submitter(terms, &Repeat::ANEW)?;
    let submitted = submitter.submit(request, None, staged.as_ref(), |_, _| Ok(()))?;
    Ok(submitted.record.request)
}
