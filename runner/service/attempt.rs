//! One claimed check, from its sandbox to its result.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;

use super::execute::{Event, Execution};
use super::{Service, discard};
use crate::credentials::Redactor;
use crate::evidence::{Clues, judge};
use crate::model::{Check, CheckResult, Ending, Error, Outcome, PathPatterns, RepoPath, Request, Result, Stream};
use crate::sandbox::{Bench, Plan, Ran};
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

/// Takes the sandbox down when dropped.
pub(super) struct Teardown {
    remains: Option<Box<dyn Send>>,
    scratch: Option<PathBuf>,
}

impl Drop for Teardown {
    fn drop(&mut self) {
        drop(self.remains.take());
        self.scratch.iter().for_each(|scratch| discard(scratch, false));
    }
}

impl Service {
    pub(super) fn attempt(&self, store: &Store, execution: &Execution, attempt: Attempt) -> (CheckResult, Teardown) {
        let Attempt { request, number, check, claimed, cancelled } = attempt;
        let settings = &execution.policy.settings;
        let mut log = store.log(request.id, number).writer(settings.limits.output);
        let mut keep = |stream, safe: &mut Vec<u8>| {
            if !safe.is_empty() {
                log.push(stream, safe);
                execution.observer.observe(Event::Output { number, stream, bytes: safe });
                safe.clear();
            }
        };
        let mut redactors = [Stream::Stdout, Stream::Stderr].map(|stream| (stream, Redactor::new(execution.secrets)));
        let mut safe = Vec::new();
        let mut output = |stream, bytes: &[u8]| {
            redactors[usize::from(stream == Stream::Stderr)].1.push(bytes, &mut safe);
            keep(stream, &mut safe);
        };

        let mut teardown = Teardown { remains: None, scratch: None };
        let ran = self.runner().and_then(|runner| runner.scratch()).and_then(|scratch| {
            let scratch = teardown.scratch.insert(scratch);
            let plan = Plan {
                environment: &request.environment,
                snapshot: request.snapshot.id,
                project_folders: execution.project_folders,
                check,
            };
            execution.backend.run(
                &plan,
                &mut Bench { objects: &store.objects, home: &store.home, scratch, cancelled, output: &mut output },
            )
        });
        let Ran { mut observation, remains } = match ran {
            Ok(ran) => ran,
            Err(Error::Interrupted) => Ran::bare(Ending::Cancelled),
            Err(error) => Ran::bare(Ending::NotStarted(error.into_blocker())),
        };
        teardown.remains = Some(remains);
        for (stream, redactor) in &mut redactors {
            redactor.finish(&mut safe);
            keep(*stream, &mut safe);
        }
        let kept = log.finish();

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
        let clues = Clues {
            request,
            number,
            check,
            tail: &if has_failed { store.log(request.id, number).tail(CLUE_LENGTH) } else { String::new() },
            exempt: &PathPatterns::from_lines(&settings.workspace.exempt),
            most_writes: settings.limits.writes,
            is_crlf_script: &|path| is_crlf_script(store, request, path).unwrap_or(false),
        };
        let claimed = CheckResult { finished_at: Some(Timestamp::now()), output: Some(kept), ..claimed };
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
