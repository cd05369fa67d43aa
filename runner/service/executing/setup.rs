//! Setup steps: each runs once for its inputs and its environment, and leaves an immutable layer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::execution::Execution;
use super::invoker::{Invocation, Invoker, Teardown};
use super::observer::Event;
use super::setup_failure::Failure;
use super::setup_files::{Outputs, inputs_of};
use super::setup_network::Network;
use super::setup_survey::beside_survey;
use crate::machine::InBackground;
use crate::model::{
    BackendKind, Check, Command, Ending, Environment, Error, Exit, Layer, LayerKind, Record,
    Request, Result, SetupStep, WorkspaceMode,
};
use crate::sandbox::{History, Plan, Purpose};
use crate::snapshot::Files;
use crate::store::{LogWriter, Store};

/// The number of the log that setup steps write to. Checks are numbered from 1.
pub const SETUP_LOG: usize = 0;
const POLL: Duration = Duration::from_millis(50);
/// How much of a step's output is searched for the cause of its failure.
const CLUE_BYTES: usize = 16 << 10;
/// A folder from which a tool can link files into its outputs. An engine would send all of it back, so only the
/// native backend names one.
const WORKSPACE_SCRATCH: &str = "PROCTOR_SCRATCH";
const SCRATCH_IN_WORKSPACE: &str = ".proctor-scratch";

/// The steps that have yet to give their layers.
pub fn pending_steps<'a>(store: &Store, environment: &'a Environment) -> &'a [SetupStep] {
    let mut layers = environment.layers.clone();
    for (at, step) in environment.setup.iter().enumerate() {
        match store.cached_layer(environment.setup_key(step, &layers)) {
            Some(layer) => layers.push(layer),
            None => return &environment.setup[at..],
        }
    }
    &[]
}

/// The layers that the request's setup steps give, from the cache or by running them. `None` after an interrupt
/// while another process was running one.
pub fn prepare_layers(execution: &Execution, record: &Record) -> Result<Option<Vec<Layer>>> {
    let log = execution.invoker.store.log(record.request.id, SETUP_LOG);
    let mut log = log.writer(execution.terms.policy.settings.limits.output);
    let prepared = run_steps(execution, record, &mut log);
    log.finish();
    prepared
}

fn run_steps(
    execution: &Execution,
    record: &Record,
    log: &mut LogWriter,
) -> Result<Option<Vec<Layer>>> {
    let Invoker { context, store, .. } = execution.invoker;
    let environment = &record.request.environment;
    let mut layers = environment.layers.clone();
    let mut teardowns = Vec::new();
    for step in &environment.setup {
        let key = environment.setup_key(step, &layers);
        let _turn = match store.lock_setup(key, &context.interrupted) {
            Err(Error::Interrupted) => return Ok(None),
            turn => turn?,
        };
        let make = || {
            let (layer, teardown) = make_layer(record, step, &layers, execution, log)?;
            teardowns.push(InBackground::drop(teardown));
            store.remember(key, &layer).map(|()| layer)
        };
        match store.cached_layer(key).map_or_else(make, Ok) {
            Ok(layer) => layers.push(layer),
            // A check does not need a warm cache, and will itself show what is wrong.
            Err(Error::Refused(_)) if step.kind == LayerKind::WarmCache => {}
            Err(error) => return Err(error),
        }
    }
    let mut made = layers.split_off(environment.layers.len());
    made.retain(|layer| !layer.paths.is_empty() || !layer.hosts.is_empty());
    Ok(Some(made))
}

fn make_layer(
    record: &Record,
    step: &SetupStep,
    layers: &[Layer],
    execution: &Execution,
    log: &mut LogWriter,
) -> Result<(Layer, Teardown)> {
    let request = &record.request;
    let invoker = execution.invoker;
    let settings = &execution.terms.policy.settings.setup;
    let label = format!("{} {}", step.name, step.kind.name().replace('_', " "));
    execution.observer.observe(Event::SettingUp(&label));
    let mut environment = Environment {
        workspace: WorkspaceMode::Overlay,
        ..request.environment.clone()
    };
    let may_connect = step.network && (!settings.holds(step) || record.approval.is_some());
    let network = may_connect
        .then(|| Network::open(step, request, execution))
        .transpose()?;
    let network = network.as_ref();
    let script = match network {
        Some(network) => network.join(&mut environment, &step.command),
        None => step.command.clone(),
    };
    if environment.backend == BackendKind::Native {
        let folder = environment.workspace_path.join(SCRATCH_IN_WORKSPACE);
        let variables = &mut environment.variables;
        variables.insert(WORKSPACE_SCRATCH.to_owned(), folder.display().to_string());
    }
    let with_logins = &Execution {
        terms: network
            .and_then(|network| network.terms.as_ref())
            .unwrap_or(execution.terms),
        ..*execution
    };
    let files = Files::Stored(&invoker.store.objects, request.snapshot.id);
    let authorities = network.and_then(Network::authorities);
    let plan = &Plan {
        environment: &environment,
        snapshot: inputs_of(step, files, authorities, invoker, with_logins.terms)?,
        history: &History::default(),
        project_folders: &[],
        check: &Check::internal(Command::Shell(script), step.cwd.clone(), settings.timeout.0),
        layers,
        purpose: Purpose::Setup(network.map(|network| &network.proxy)),
    };

    let staging = invoker.store.staging()?;
    let mut outputs = Outputs::new(&step.outputs, with_logins.tree_builder(&staging));
    let mut tail = Vec::new();
    let mut run = || {
        until_cancelled(invoker, request, |cancelled| {
            let invocation = Invocation {
                plan,
                cancelled,
                collector: Some(&mut outputs),
            };
            with_logins.invoke_logged(invocation, log, SETUP_LOG, &mut |_, bytes| {
                tail.extend_from_slice(bytes);
                tail.drain(..tail.len().saturating_sub(CLUE_BYTES));
            })
        })
    };
    let mut invoked = match network {
        Some(network) => beside_survey(network, step, request, execution, run)?,
        None => run(),
    };
    let traffic = network
        .map(|network| network.proxy.finish())
        .unwrap_or_default();
    let failure = Failure {
        step,
        request,
        network,
        traffic: &traffic,
        tail: &String::from_utf8_lossy(&tail),
        timeout: settings.timeout,
    };
    let ending = &invoked.observation.ending;
    if *ending != Ending::Exited(Exit::Code(0)) || failure.may_have_left_gaps() {
        return Err(failure.into_error(ending, &with_logins.terms.secrets));
    }
    invoked.collected?;
    // A step chooses the names that it asks for.
    let hosts = traffic
        .reached
        .iter()
        .map(|host| with_logins.terms.secrets.redact(&host.to_string()));
    let layer = outputs.store(step, hosts.collect(), &staging)?;
    invoker.adopt(&layer, &mut invoked.teardown);
    Ok((layer, invoked.teardown))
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
