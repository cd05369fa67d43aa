//! Running one command in a sandbox of its own, for a check, a setup step, a probe or a shell.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use super::execute::{Event, Execution};
use super::{Service, discard};
use crate::credentials::Redactor;
use crate::model::{Check, Command, Ending, Environment, Error, KeptOutput, Observation, RepoPath, Result, Stream};
use crate::sandbox::{Backend, History, OutputCollector, Plan, Purpose, Ran, RunContext};
use crate::snapshot::empty_tree;
use crate::store::LogFile;

const PROBE_TIMEOUT_MS: u64 = 60_000;
const MAX_PROBE_OUTPUT: usize = 1 << 20;

pub(super) struct Trial<'a> {
    pub backend: &'a dyn Backend,
    pub plan: &'a Plan<'a>,
    pub cancelled: &'a AtomicBool,
    pub harvest: Option<&'a mut dyn OutputCollector>,
}

pub(super) struct Tried {
    pub observation: Observation,
    pub harvested: Result<()>,
    pub teardown: Teardown,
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
    pub(super) fn try_once(&self, trial: Trial, output: &mut dyn FnMut(Stream, &[u8])) -> Tried {
        let Trial { backend, plan, cancelled, harvest } = trial;
        let mut teardown = Teardown { remains: None, scratch: None };
        let ran = (|| {
            let (store, scratch) = (self.store()?, teardown.scratch.insert(self.runner()?.scratch()?));
            let harvest = harvest.map(|harvest| harvest as &mut dyn OutputCollector);
            backend.run(
                plan,
                &mut RunContext {
                    objects: &store.objects,
                    home: &store.home,
                    scratch,
                    cancelled,
                    output,
                    collector: harvest,
                },
            )
        })();
        let Ran { observation, collected: harvested, cleanup: remains } = match ran {
            Ok(ran) => ran,
            Err(Error::Interrupted) => Ran::bare(Ending::Cancelled),
            Err(error) => Ran::bare(Ending::NotStarted(error.into_blocker())),
        };
        teardown.remains = Some(remains);
        Tried { observation, harvested, teardown }
    }

    pub(super) fn try_logged(
        &self,
        trial: Trial,
        execution: &Execution,
        log: LogFile,
        number: usize,
    ) -> (Tried, KeptOutput) {
        self.try_scanned(trial, execution, log, number, &mut |_, _| {})
    }

    /// The output is redacted before it is scanned, cut, stored, hashed or shown. `number` labels it for the observer.
    pub(super) fn try_scanned(
        &self,
        trial: Trial,
        execution: &Execution,
        log: LogFile,
        number: usize,
        scan: &mut dyn FnMut(Stream, &[u8]),
    ) -> (Tried, KeptOutput) {
        let mut log = log.writer(execution.policy.settings.limits.output);
        let mut keep = |stream, safe: &mut Vec<u8>| {
            if !safe.is_empty() {
                scan(stream, safe);
                log.push(stream, safe);
                execution.observer.observe(Event::Output { number, stream, bytes: safe });
                safe.clear();
            }
        };
        let mut redactors = [Stream::Stdout, Stream::Stderr].map(|stream| (stream, Redactor::new(execution.secrets)));
        let mut safe = Vec::new();
        let tried = self.try_once(trial, &mut |stream, bytes| {
            redactors[usize::from(stream == Stream::Stderr)].1.push(bytes, &mut safe);
            keep(stream, &mut safe);
        });
        for (stream, redactor) in &mut redactors {
            redactor.finish(&mut safe);
            keep(*stream, &mut safe);
        }
        (tried, log.finish())
    }

    /// Runs a command of our own in an empty workspace, and returns its standard output too.
    pub(super) fn try_on_nothing(
        &self,
        backend: &dyn Backend,
        environment: &Environment,
        argv: Vec<String>,
    ) -> (Observation, String) {
        let check = &Check::internal(Command::Argv(argv), RepoPath::root(), PROBE_TIMEOUT_MS);
        let (snapshot, layers) = (empty_tree(), &environment.layers);
        let plan = &Plan {
            environment,
            snapshot,
            history: &History::default(),
            project_folders: &[],
            check,
            layers,
            purpose: Purpose::Setup { network: false },
        };
        let mut said = Vec::new();
        let tried = self.try_once(
            Trial { backend, plan, cancelled: &self.surroundings.interrupted, harvest: None },
            &mut |stream, bytes| {
                if stream == Stream::Stdout && said.len() < MAX_PROBE_OUTPUT {
                    said.extend_from_slice(bytes);
                }
            },
        );
        (tried.observation, String::from_utf8_lossy(&said).into_owned())
    }
}
