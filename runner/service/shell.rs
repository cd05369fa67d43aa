//! A terminal in a request's environment, for people. It makes no evidence.

use super::Service;
use super::execute::{Execution, Observer};
use super::trial::Trial;
use crate::model::{
    Applicability, Check, Command, Ending, Error, Exit, IdPrefix, InputCode, Request, Result, State, exit_status,
};
use crate::sandbox::{History, Plan, Purpose, Terminal};

const SESSION_MS: u64 = 24 * 3_600_000;
const START: &str = r#"exec 0<&1 2>&1
export PS1='(proctor) $PWD $ '
if [ -x /bin/bash ]; then exec /bin/bash --norc -i; else exec /bin/sh -i; fi"#;

impl Service {
    /// With no id, the latest request's. Returns the shell's own exit status.
    pub fn shell(
        &self,
        id: Option<&IdPrefix>,
        terminal: &Terminal,
        observer: &dyn Observer,
        show: &mut dyn FnMut(&[u8]),
    ) -> Result<u8> {
        let store = self.store()?;
        let record = match id {
            Some(id) => self.find(id)?,
            None => store.read(|transaction| transaction.latest_requests(1))?.pop().ok_or_else(|| {
                Error::invalid(
                    InputCode::NotFound,
                    "There is no request to open a shell in.",
                    "Make one with `proctor run`.",
                )
            })?,
        };
        if let Some(blocker) = self
            .report(&record, Applicability::NotChecked)?
            .blocker
            .filter(|_| record.state() == State::AwaitingApproval)
        {
            return Err(blocker.into());
        }
        // Looking at old bytes is the point, however old they are and wherever the tree has gone since.
        let request = &Request { allow_changed: true, expires_at: jiff::Timestamp::MAX, ..record.request.clone() };
        let (policy, secrets, backend) = self.readmit(request, true)?;
        let project_folders = &store.read(|transaction| transaction.project_folders(request.snapshot.id))?;
        let (backend, policy, secrets, applicability) = (&*backend, &policy, &secrets, &|| Applicability::NotChecked);
        let made = self.prepare_layers(
            &record,
            &Execution { backend, policy, secrets, project_folders, observer, only: None, applicability },
        )?;

        let argv = Command::Argv(["/bin/sh", "-c", START].map(str::to_owned).into());
        let (cwd, outputs) =
            request.checks.first().map(|first| (first.cwd.clone(), first.outputs.clone())).unwrap_or_default();
        let check = &Check { outputs, ..Check::internal(argv, cwd, SESSION_MS) };
        let (environment, layers) = (&request.environment, &[&request.environment.layers[..], &made].concat());
        let plan = &Plan {
            environment,
            snapshot: request.snapshot.id,
            history: &History::of(&request.snapshot),
            project_folders,
            check,
            layers,
            purpose: Purpose::Shell(terminal),
        };
        let tried = self.try_once(
            Trial { backend, plan, cancelled: &self.surroundings.interrupted, harvest: None },
            &mut |_, bytes| show(bytes),
        );
        match tried.observation.ending {
            Ending::NotStarted(blocker) => Err(blocker.into()),
            Ending::Exited(Exit::Code(code)) => Ok(u8::try_from(code).unwrap_or(exit_status::FAILED)),
            Ending::Exited(Exit::Signal(_)) | Ending::Cancelled => Ok(exit_status::CANCELLED),
            Ending::TimedOut => Ok(exit_status::TIMED_OUT),
            Ending::Lost(_) => Ok(exit_status::UNKNOWN),
        }
    }
}
