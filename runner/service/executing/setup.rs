//! Setup steps: each runs once for its inputs and its environment, and leaves an immutable layer.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::execution::Execution;
use super::invoker::{Invocation, Invoker};
use super::observer::Event;
use super::setup_network::connect;
use crate::model::{
    Blocker, BlockerCode, Check, Command, Digest, Ending, Environment, Error, Exit, Layer,
    LayerKind, PathPatterns, Record, RepoPath, Request, Result, SetupStep, WorkspaceMode,
};
use crate::policy::SetupNetwork;
use crate::sandbox::{History, OutputCollector, Plan, Purpose, WrittenFile};
use crate::snapshot::{Files, Mode, TreeBuilder};
use crate::store::Store;

/// The number of the log that setup steps write to. Checks are numbered from 1.
pub const SETUP_LOG: usize = 0;
const STUB: &str = "#![allow(warnings)]\nfn main() {}\n";
const POLL: Duration = Duration::from_millis(50);

/// Whether a step that wants the network has no layer yet.
pub fn setup_needs_network(store: &Store, environment: &Environment) -> bool {
    let mut layers = environment.layers.clone();
    for (at, step) in environment.setup.iter().enumerate() {
        match store.cached_layer(environment.setup_key(step, &layers)) {
            Some(layer) => layers.push(layer),
            None => return environment.setup[at..].iter().any(|step| step.network),
        }
    }
    false
}

/// The layers that the request's setup steps give, from the cache or by running them. `None` after an interrupt
/// while another process was running one.
pub fn prepare_layers(execution: &Execution, record: &Record) -> Result<Option<Vec<Layer>>> {
    let Invoker { context, store, .. } = execution.invoker;
    let environment = &record.request.environment;
    let mut layers = environment.layers.clone();
    for step in &environment.setup {
        let key = environment.setup_key(step, &layers);
        let _turn = match store.lock_setup(key, &context.interrupted) {
            Err(Error::Interrupted) => return Ok(None),
            turn => turn?,
        };
        let make = || store.cache_layer(key, make_layer(record, step, &layers, execution)?);
        let made = store.cached_layer(key).map_or_else(make, Ok);
        match made {
            Ok(layer) => layers.push(layer),
            // A check does not need a warm cache, and will itself show what is wrong.
            Err(Error::Refused(_)) if step.kind == LayerKind::WarmCache => {}
            Err(error) => return Err(error),
        }
    }
    let mut made = layers.split_off(environment.layers.len());
    made.retain(|layer| !layer.paths.is_empty());
    Ok(Some(made))
}

fn make_layer(
    record: &Record,
    step: &SetupStep,
    layers: &[Layer],
    execution: &Execution,
) -> Result<Layer> {
    let request = &record.request;
    let settings = &execution.terms.policy.settings.setup;
    let network =
        step.network && (settings.network == SetupNetwork::Allow || record.approval.is_some());
    let mut environment = Environment {
        workspace: WorkspaceMode::Overlay,
        ..request.environment.clone()
    };
    let certificates = if network {
        connect(&mut environment, execution)?
    } else {
        None
    };
    let snapshot = inputs_of(step, request, certificates, execution)?;
    let plan = &Plan {
        environment: &environment,
        snapshot,
        history: &History::default(),
        project_folders: &[],
        check: &Check::internal(
            Command::Shell(step.command.clone()),
            step.cwd.clone(),
            settings.timeout.0,
        ),
        layers,
        purpose: Purpose::Setup { network },
    };

    execution.observer.observe(Event::SettingUp(&format!(
        "{} {}",
        step.name,
        step.kind.name().replace('_', " ")
    )));
    let staging = execution.invoker.store.staging()?;
    let tree = execution.tree_builder(&staging);
    let mut outputs = Outputs {
        patterns: PathPatterns::from_lines(&step.outputs),
        tree,
        paths: BTreeSet::new(),
    };
    let log = execution.invoker.store.log(request.id, SETUP_LOG);
    let (ending, collected) = until_cancelled(execution.invoker, request, |cancelled| {
        let invocation = Invocation {
            plan,
            cancelled,
            collector: Some(&mut outputs),
        };
        let (invoked, _) = execution.invoke_logged(invocation, log, SETUP_LOG, &mut |_, _| {});
        (invoked.observation.ending, invoked.collected)
    });
    let problem = match ending {
        Ending::Exited(Exit::Code(0)) => {
            collected?;
            let sealed = outputs.tree.seal()?;
            sealed.store(&staging, false)?;
            return Ok(Layer {
                kind: step.kind,
                name: step.name.clone(),
                digest: sealed.snapshot.id,
                paths: outputs.paths.into_iter().collect(),
            });
        }
        Ending::Cancelled => return Err(Error::Interrupted),
        Ending::NotStarted(blocker) if blocker.code != BlockerCode::CommandNotStarted => {
            return Err(blocker.into());
        }
        Ending::NotStarted(Blocker { message, .. }) | Ending::Lost(message) => {
            format!("could not run. {message}")
        }
        Ending::Exited(Exit::Code(code)) => format!("ended with status {code}."),
        Ending::Exited(Exit::Signal(signal)) => format!("was ended by signal {signal}."),
        Ending::TimedOut => format!("ran out of its {} (`setup.timeout`).", settings.timeout),
    };
    Err(Error::refused(
        BlockerCode::SetupFailed,
        format!(
            "The {} setup step{} {problem}",
            step.name,
            if network {
                ""
            } else {
                ", which had no network,"
            }
        ),
        format!(
            "Read its log with `proctor logs {:.12} --setup`. A [setup] table in proctor.toml can replace the step.",
            request.id
        ),
    ))
}

/// A snapshot of only what the step may see, so that nothing else can get into a cached layer.
fn inputs_of(
    step: &SetupStep,
    request: &Request,
    extra: Option<(RepoPath, Vec<u8>)>,
    execution: &Execution,
) -> Result<Digest> {
    let files = Files::Stored(&execution.invoker.store.objects, request.snapshot.id);
    let staging = execution.invoker.store.staging()?;
    let mut tree = execution.tree_builder(&staging);
    let stubs = files
        .matching(&step.stubs)?
        .into_iter()
        .map(|(path, _)| (path, STUB.as_bytes().to_vec()));
    // The step's own folder must exist, even if it holds no input.
    let anchor = (!step.cwd.is_root())
        .then(|| (step.cwd.join(b".proctor-setup"), Vec::new()))
        .filter(|_| step.kind != LayerKind::Git);
    for (path, content) in stubs.chain(extra).chain(anchor) {
        tree.add_file(
            path,
            Mode::File,
            content.len() as u64,
            0,
            content.as_slice(),
        )?;
    }
    files
        .matching(&step.inputs)?
        .into_iter()
        .for_each(|(path, entry)| tree.add_stored(path, entry));
    let inputs = tree.finish();
    inputs.store(&staging, false)?;
    Ok(inputs.snapshot.id)
}

/// Gives `work` a flag that is set on Ctrl-C, or when another process cancels the request.
fn until_cancelled<T>(
    invoker: Invoker,
    request: &Request,
    work: impl FnOnce(&AtomicBool) -> T,
) -> T {
    let cancelled = &AtomicBool::new(false);
    let (working, done) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(POLL) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                let is_cancelled = invoker
                    .store
                    .record(request.id)
                    .is_ok_and(|record| record.cancel_requested);
                cancelled.fetch_or(
                    is_cancelled || invoker.context.is_interrupted(),
                    Ordering::Relaxed,
                );
            }
        });
        let _working = working;
        work(cancelled)
    })
}

struct Outputs<'a> {
    patterns: PathPatterns,
    tree: TreeBuilder<'a>,
    /// The outermost paths that were kept.
    paths: BTreeSet<RepoPath>,
}

impl Outputs<'_> {
    /// Returns whether the path is an output, or lies in one.
    fn claim(&mut self, path: &RepoPath, is_folder: bool) -> bool {
        let is_inside = path
            .ancestors()
            .skip(1)
            .any(|above| self.paths.contains(&above));
        is_inside
            || self.patterns.decide(path.as_bytes(), is_folder, false) == Some(true)
                && self.paths.insert(path.clone())
    }
}

impl OutputCollector for Outputs<'_> {
    fn wants(&self, path: &RepoPath, is_folder: bool) -> bool {
        is_folder || self.patterns.covers(path)
    }

    fn take_folder(&mut self, path: RepoPath) {
        if self.claim(&path, true) {
            self.tree.add_folder(path);
        }
    }

    fn take_file(&mut self, path: RepoPath, file: WrittenFile) -> Result<()> {
        self.claim(&path, false);
        self.tree
            .add_file(path, file.mode, file.size, file.modified, file.content)
    }

    fn take_link(&mut self, path: RepoPath, earlier: &RepoPath) -> bool {
        self.claim(&path, false);
        self.tree.add_link(path, earlier)
    }
}
