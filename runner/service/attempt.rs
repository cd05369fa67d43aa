//! One claimed check, from its sandbox to its result.

use std::sync::atomic::AtomicBool;

use jiff::Timestamp;

use super::Service;
use super::artifacts::Keeper;
use super::execute::Execution;
use super::trial::{Teardown, Trial, Tried};
use crate::evidence::{Clues, judge};
use crate::model::{Check, CheckResult, Outcome, PathPatterns, RepoPath, Request, Result};
use crate::sandbox::{Harvest, Plan, Purpose};
use crate::snapshot::Mode;
use crate::store::Store;

/// How much of the output's end is searched for the likely cause of a failure.
const CLUE_LENGTH: usize = 64 * 1024;

pub(super) struct Attempt<'a> {
    pub request: &'a Request,
    pub number: usize,
    pub check: &'a Check,
    pub claimed: CheckResult,
    pub cancelled: &'a AtomicBool,
}

impl Service {
    pub(super) fn attempt(&self, store: &Store, execution: &Execution, attempt: Attempt) -> (CheckResult, Teardown) {
        let Attempt { request, number, check, claimed, cancelled } = attempt;
        let settings = &execution.policy.settings;
        let layers = [&request.environment.layers[..], &claimed.layers].concat();
        let plan = Plan {
            environment: &request.environment,
            snapshot: request.snapshot.id,
            project_folders: execution.project_folders,
            check,
            layers: &layers,
            purpose: Purpose::Check,
        };
        let mut artifacts = Keeper::new(store, check, execution.secrets, settings.limits.artifacts);
        let harvest = (!check.outputs.is_empty()).then_some(&mut artifacts as &mut dyn Harvest);
        let trial = Trial { backend: execution.backend, plan: &plan, cancelled, harvest };
        let (Tried { mut observation, harvested, teardown }, kept) =
            self.try_logged(trial, execution, store.log(request.id, number), number);

        // A check chooses the names of the files that it writes.
        for (path, _) in observation
            .writes
            .iter_mut()
            .flatten()
            .filter(|(path, _)| execution.secrets.find(path.as_bytes()).is_some())
        {
            *path = execution.secrets.redact(&path.to_string()).parse().unwrap_or_default();
        }
        let has_failed = observation.outcome(check) == Outcome::Failed;
        let (artifacts, artifacts_omitted) = artifacts.finish(harvested);
        let clues = Clues {
            layers: &layers,
            artifacts_omitted,
            request,
            number,
            check,
            tail: &if has_failed { store.log(request.id, number).tail(CLUE_LENGTH) } else { String::new() },
            exempt: &PathPatterns::from_lines(&settings.workspace.exempt),
            most_writes: settings.limits.writes,
            is_crlf_script: &|path| is_crlf_script(store, request, path).unwrap_or(false),
        };
        let claimed = CheckResult { finished_at: Some(Timestamp::now()), output: Some(kept), artifacts, ..claimed };
        (judge(claimed, observation, &clues), teardown)
    }
}

fn is_crlf_script(store: &Store, request: &Request, path: &RepoPath) -> Result<bool> {
    let entry = store.objects.entry(request.snapshot.id, path)?;
    let Some(entry) = entry.filter(|entry| matches!(entry.mode, Mode::File | Mode::Executable)) else {
        return Ok(false);
    };
    let blob = store.objects.open_blob(entry.id)?;
    let first_line = blob.start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_run_by_a_shell =
        entry.mode == Mode::Executable && first_line.starts_with(b"#!") || path.name().ends_with(b".sh");
    Ok(is_run_by_a_shell && first_line.ends_with(b"\r"))
}
