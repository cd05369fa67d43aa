//! A terminal in a request's environment, for people. It makes no evidence.

use super::deferred::readmit_as_captured;
use super::executing::{Invocation, Observer, prepare_layers};
use super::steps::Service;
use crate::model::{
    Applicability, Check, Command, Ending, Error, Exit, IdPrefix, InputCode, Result, State,
    exit_status,
};
use crate::sandbox::{History, Plan, Purpose, Terminal};

const SESSION_MS: u64 = 24 * 3_600_000;
const START: &str = r#"exec 0<&1 2>&1
export PS1='(proctor) $PWD $ '
if [ -x /bin/bash ]; then exec /bin/bash --norc -i; else exec /bin/sh -i; fi"#;

/// With no id, the latest request's. Returns the shell's own exit status.
pub fn shell(
    service: &Service,
    id: Option<&IdPrefix>,
    terminal: &Terminal,
    observer: &dyn Observer,
    show: &mut dyn FnMut(&[u8]),
) -> Result<u8> {
    let store = service.store()?;
    let record = match id {
        Some(id) => store.find(id)?,
        None => store
            .read(|transaction| transaction.latest_requests(1))?
            .pop()
            .ok_or_else(|| {
                Error::invalid(
                    InputCode::NotFound,
                    "There is no request to open a shell in.",
                    "Make one with `proctor run`.",
                )
            })?,
    };
    if let Some(blocker) = service
        .inspector()?
        .report(&record, Applicability::NotChecked)?
        .blocker
        .filter(|_| record.state() == State::AwaitingApproval)
    {
        return Err(blocker.into());
    }
    let request = &record.request;
    let ready = readmit_as_captured(service, request)?;
    let execution = service.execution(
        &ready.terms,
        &*ready.backend,
        &ready.project_folders,
        observer,
    )?;
    let made = prepare_layers(&execution, &record)?.ok_or(Error::Interrupted)?;

    let argv = Command::Argv(["/bin/sh", "-c", START].map(str::to_owned).into());
    let (cwd, outputs) = request
        .checks
        .first()
        .map(|first| (first.cwd.clone(), first.outputs.clone()))
        .unwrap_or_default();
    let plan = &Plan {
        environment: &request.environment,
        snapshot: request.snapshot.id,
        history: &History::of(&request.snapshot),
        project_folders: &ready.project_folders,
        check: &Check {
            outputs,
            ..Check::internal(argv, cwd, SESSION_MS)
        },
        layers: &[&request.environment.layers[..], &made].concat(),
        purpose: Purpose::Shell(terminal),
    };
    let invocation = Invocation {
        plan,
        cancelled: &service.context.interrupted,
        collector: None,
    };
    match execution
        .invoker
        .invoke(invocation, &mut |_, bytes| show(bytes))
        .observation
        .ending
    {
        Ending::NotStarted(blocker) => Err(blocker.into()),
        Ending::Exited(Exit::Code(code)) => Ok(u8::try_from(code).unwrap_or(exit_status::FAILED)),
        Ending::Exited(Exit::Signal(_)) | Ending::Cancelled => Ok(exit_status::CANCELLED),
        Ending::TimedOut => Ok(exit_status::TIMED_OUT),
        Ending::Lost(_) => Ok(exit_status::UNKNOWN),
    }
}
