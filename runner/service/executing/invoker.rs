//! Running one command in a sandbox of its own, for a check, a setup step, a probe or a shell.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::machine;
use crate::model::{
    Check, Command, Digest, Ending, Environment, Error, Layer, Observation, RepoPath, Result,
    Stream,
};
use crate::sandbox::{
    Backend, Backends, Cleanup, History, OutputCollector, Plan, Proxy, Purpose, Ran, RunContext,
};
use crate::service::context::Context;
use crate::snapshot::empty_tree;
use crate::store::Store;

const PROBE_TIMEOUT_MS: u64 = 60_000;
const MAX_PROBE_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Invoker<'a> {
    pub context: &'a Context,
    pub store: &'a Store,
    pub backends: &'a Arc<dyn Backends>,
    pub backend: &'a dyn Backend,
}

pub struct Invocation<'a> {
    pub plan: &'a Plan<'a>,
    pub cancelled: &'a AtomicBool,
    pub collector: Option<&'a mut dyn OutputCollector>,
}

pub struct Invoked {
    pub observation: Observation,
    pub collected: Result<()>,
    pub teardown: Teardown,
}

/// Takes the sandbox down when dropped.
pub struct Teardown {
    backends: Arc<dyn Backends>,
    cleanup: Option<Box<dyn Cleanup>>,
    scratch: Option<PathBuf>,
}

impl Drop for Teardown {
    fn drop(&mut self) {
        drop(self.cleanup.take());
        if let Some(scratch) = &self.scratch {
            discard(&*self.backends, scratch, false);
        }
    }
}

/// Removes a sandbox's scratch folder, after all that it lists. `abandoned` is for a dead runner's.
pub fn discard(backends: &dyn Backends, scratch: &Path, abandoned: bool) {
    if backends.sweep(scratch, abandoned) {
        let _ = machine::remove_tree(scratch);
    }
}

impl Invoker<'_> {
    pub fn invoke(&self, invocation: Invocation, output: &mut dyn FnMut(Stream, &[u8])) -> Invoked {
        let mut teardown = Teardown {
            backends: self.backends.clone(),
            cleanup: None,
            scratch: None,
        };
        let ran = self
            .store
            .runners
            .own()
            .and_then(|runner| runner.scratch())
            .and_then(|scratch| {
                let mut context = RunContext {
                    objects: &self.store.objects,
                    home: &self.store.home,
                    scratch: teardown.scratch.insert(scratch),
                    cancelled: invocation.cancelled,
                    output,
                    collector: invocation
                        .collector
                        .map(|collector| collector as &mut dyn OutputCollector),
                };
                let plan = invocation.plan;
                let environment = &plan.environment.in_folder(&plan.check.cwd);
                self.backend.run(
                    &Plan {
                        environment,
                        ..*plan
                    },
                    &mut context,
                )
            });
        let ran = ran.unwrap_or_else(|error| match error {
            Error::Interrupted => Ran::bare(Ending::Cancelled),
            error => Ran::bare(Ending::NotStarted(error.into_blocker())),
        });
        teardown.cleanup = Some(ran.cleanup);
        Invoked {
            observation: ran.observation,
            collected: ran.collected,
            teardown,
        }
    }

    /// For a layer that was stored from the writes of this sandbox alone.
    pub fn adopt(&self, layer: &Layer, teardown: &mut Teardown) {
        if let (Some(cleanup), Some(scratch)) = (&mut teardown.cleanup, &teardown.scratch) {
            let context = RunContext {
                objects: &self.store.objects,
                home: &self.store.home,
                scratch,
                cancelled: &self.context.interrupted,
                output: &mut |_, _| {},
                collector: None,
            };
            cleanup.adopt(layer, &context);
        }
    }

    /// Runs a command of our own in an empty workspace, and returns its standard output too.
    pub fn invoke_on_nothing(
        &self,
        environment: &Environment,
        argv: Vec<String>,
    ) -> (Observation, String) {
        let check = Check::internal(Command::Argv(argv), RepoPath::root(), PROBE_TIMEOUT_MS);
        self.ask(environment, empty_tree(), &check, None)
    }

    /// Runs a command of our own that leaves nothing, and returns its standard output too.
    pub fn ask(
        &self,
        environment: &Environment,
        snapshot: Digest,
        check: &Check,
        proxy: Option<&Proxy>,
    ) -> (Observation, String) {
        let plan = &Plan {
            environment,
            snapshot,
            history: &History::default(),
            project_folders: &[],
            check,
            layers: &environment.layers,
            purpose: Purpose::Setup(proxy),
        };
        let invocation = Invocation {
            plan,
            cancelled: &self.context.interrupted,
            collector: None,
        };
        let mut said = Vec::new();
        let invoked = self.invoke(invocation, &mut |stream, bytes| {
            if stream == Stream::Stdout && said.len() < MAX_PROBE_OUTPUT_BYTES {
                said.extend_from_slice(bytes);
            }
        });
        (
            invoked.observation,
            String::from_utf8_lossy(&said).into_owned(),
        )
    }
}
