//! One claimed check, from its sandbox to its result.

use std::sync::atomic::AtomicBool;

use jiff::Timestamp;

use super::Service;
use super::artifacts::Keeper;
use super::execute::{Execution, Unobserved};
use super::judging::{Collector, TestedBase};
use super::trial::{Teardown, Trial, Tried};
use crate::evidence::{Clues, Observed, Scanner, Side, Tested, judge};
use crate::machine;
use crate::model::{Check, CheckResult, Digest, Outcome, PathPatterns, RepoPath, Request, Result};
use crate::sandbox::{History, OutputCollector, Plan, Purpose};
use crate::snapshot::{Files, Mode};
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

/// What a check runs on.
#[derive(Clone, Copy)]
pub(super) struct Ground<'a> {
    pub snapshot: Digest,
    pub history: &'a History,
    pub log: usize,
    /// False for a run on a derived snapshot, which is not shown and keeps no artifacts.
    pub is_evidence: bool,
}

impl Service {
    pub(super) fn attempt(
        &self,
        execution: &Execution,
        attempt: &Attempt,
        tested_base: &TestedBase,
    ) -> (CheckResult, Option<Teardown>) {
        let history = &History::of(&attempt.request.snapshot);
        let ground = Ground { snapshot: attempt.request.snapshot.id, history, log: attempt.number, is_evidence: true };
        let (result, tested, teardown) = self.run_check(execution, attempt, ground);
        if !attempt.check.fails_on_base {
            return (result, teardown);
        }
        drop(teardown);
        // No request names the snapshot that is derived from the base.
        let _pin = self.store().and_then(|store| store.objects.pin());
        (self.add_base_run(execution, attempt, Side { result: &result, tested: &tested }, tested_base), None)
    }

    /// Runs the check on a derived snapshot, and keeps none of its output.
    pub(super) fn run_unrecorded(
        &self,
        execution: &Execution,
        attempt: &Attempt,
        snapshot: Digest,
        history: &History,
    ) -> Result<(CheckResult, Tested)> {
        // Several such runs of one request may be under way at once.
        let log = (1 << 32) + u32::from_le_bytes(machine::random()?) as usize;
        let (result, tested, _) =
            self.run_check(execution, attempt, Ground { snapshot, history, log, is_evidence: false });
        let log = self.store()?.log(attempt.request.id, log);
        for file in [log.path().to_owned(), log.path().with_extension("streams")] {
            let _ = std::fs::remove_file(file);
        }
        Ok((result, tested))
    }

    pub(super) fn run_check(
        &self,
        execution: &Execution,
        attempt: &Attempt,
        ground: Ground,
    ) -> (CheckResult, Tested, Option<Teardown>) {
        let (&Attempt { request, number, cancelled, .. }, settings) = (attempt, &execution.policy.settings);
        let store = match self.store() {
            Ok(store) => store,
            Err(fault) => {
                return (
                    CheckResult { blocker: Some(fault.into_blocker()), ..CheckResult::new(Outcome::Blocked) },
                    Tested::default(),
                    None,
                );
            }
        };
        let (check, layers) = (
            &attempt.check.with_report_as_output(),
            [&request.environment.layers[..], &attempt.claimed.layers].concat(),
        );
        let plan = Plan {
            environment: &request.environment,
            snapshot: ground.snapshot,
            history: ground.history,
            project_folders: execution.project_folders,
            check,
            layers: &layers,
            purpose: Purpose::Check,
        };
        let mut artifacts = Keeper::new(store, attempt.check, execution.secrets, settings.limits.artifacts);
        let keeper = (ground.is_evidence && !attempt.check.outputs.is_empty())
            .then_some(&mut artifacts as &mut dyn OutputCollector);
        let mut collector =
            Collector::new(keeper, check.junit.as_ref(), (&store.objects, ground.snapshot), settings.limits.report);
        let harvest = collector.wants_anything().then_some(&mut collector as &mut dyn OutputCollector);
        let trial = Trial { backend: execution.backend, plan: &plan, cancelled, harvest };
        let shown =
            Execution { observer: if ground.is_evidence { execution.observer } else { &Unobserved }, ..*execution };
        let log = || store.log(request.id, ground.log);
        let mut scanner = Scanner::default();
        let (Tried { mut observation, harvested, teardown }, kept) =
            self.try_scanned(trial, &shown, log(), number, &mut |stream, bytes| scanner.push(stream, bytes));

        // A check chooses the names of the files that it writes.
        for (path, _) in observation
            .writes
            .iter_mut()
            .flatten()
            .filter(|(path, _)| execution.secrets.find(path.as_bytes()).is_some())
        {
            *path = execution.secrets.redact(&path.to_string()).parse().unwrap_or_default();
        }
        let tail = if kept.bytes > 0 { log().tail(CLUE_LENGTH) } else { String::new() };
        let mut tested = Tested::new(Observed {
            check,
            variables: &request.environment.variables,
            files: Files::Stored(&store.objects, ground.snapshot),
            report: collector.finish(&harvested),
            output: scanner.finish(),
            tail: &tail,
        });
        tested.redact(|text| execution.secrets.redact(text));
        let (artifacts, artifacts_omitted) = artifacts.finish(harvested);
        let clues = Clues {
            layers: &layers,
            artifacts_omitted,
            request,
            number,
            check,
            tail: &tail,
            exempt: &PathPatterns::from_lines(&settings.workspace.exempt),
            most_writes: settings.limits.writes,
            is_crlf_script: &|path| is_crlf_script(store, request, path).unwrap_or(false),
        };
        let claimed = CheckResult {
            finished_at: Some(Timestamp::now()),
            output: Some(kept),
            artifacts,
            ..attempt.claimed.clone()
        };
        let mut result = judge(claimed, observation, &clues);
        tested.add_to(&mut result, number, check);
        (result, tested, Some(teardown))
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
