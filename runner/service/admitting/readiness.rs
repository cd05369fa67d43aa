//! Deciding before the start whether the checks' dependencies are there. The ecosystems' own tools are asked, offline
//! and in a sandbox that sees only the manifests. No check's output has a part in it.

use crate::model::{
    BlockerCode, Check, Command, Digest, Ending, Environment, EnvironmentSpec, Error, Exit, Result,
    SetupStep, WorkspaceMode,
};
use crate::project::{Need, Provision};
use crate::service::context::Terms;
use crate::service::executing::{Invoker, inputs_of, pending_steps};
use crate::snapshot::Files;

/// A probe may have to start a JVM and configure a build.
const PROBE_TIMEOUT_MS: u64 = 300_000;
const CANNOT_TELL: i32 = 127;

pub struct Readiness<'a> {
    pub invoker: Invoker<'a>,
    pub terms: &'a Terms,
    pub files: Files<'a>,
}

/// Which of a probe's earlier answers still hold.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Both,
    OnlyPresent,
}

impl Readiness<'_> {
    /// With a setup step for whatever is missing. So installing it on the host makes another environment.
    pub fn environment(
        &self,
        env_spec: &EnvironmentSpec,
        provision: &Provision,
        resolve: &dyn Fn(&EnvironmentSpec) -> Result<Environment>,
    ) -> Result<Environment> {
        let offered = resolve(env_spec)?;
        let complete = |missing: &[bool]| {
            let env_spec = provision.complete(env_spec.clone(), missing);
            if missing.contains(&true) {
                return resolve(&env_spec);
            }
            Ok(Environment {
                setup: env_spec.setup,
                ..offered.clone()
            })
        };
        let mut recalled_missing = false;
        let mut decide = |trust| -> Result<(Vec<_>, bool)> {
            let is_missing = |need| self.is_missing(need, &offered, trust, &mut recalled_missing);
            let missing = provision
                .needs
                .iter()
                .map(is_missing)
                .collect::<Result<_>>()?;
            Ok((missing, recalled_missing))
        };
        let (missing, is_recalled) = decide(Trust::Both)?;
        let environment = complete(&missing)?;
        // An old "missing" may choose a layer that is there. It must not hide an install that the user has made since.
        let pending = pending_steps(self.invoker.store, &environment);
        if is_recalled && pending.iter().any(|step| step.by_hand.is_some()) {
            return complete(&decide(Trust::OnlyPresent)?.0);
        }
        Ok(environment)
    }

    fn is_missing(
        &self,
        need: &Need,
        offered: &Environment,
        trust: Trust,
        recalled_missing: &mut bool,
    ) -> Result<bool> {
        if let Some(known) = need.is_missing {
            return Ok(known);
        }
        // A build script is the request's code, and none of that may run yet.
        if self.terms.policy.needs_approval() {
            let mut layers = offered.layers.iter();
            return Ok(!layers.any(|layer| layer.name == need.ecosystem.name));
        }
        let store = self.invoker.store;
        let on_host = offered
            .host
            .as_ref()
            .map(|_| &self.invoker.context.variables);
        let caches = need.stamp_of_caches(on_host);
        'uses: for probes in &need.probes {
            for probe in probes {
                let key = Digest::of_json(&(offered.setup_key(probe, &offered.layers), caches));
                let recalled = store
                    .recall(key)
                    .filter(|&present: &bool| present || trust == Trust::Both);
                *recalled_missing |= recalled == Some(false);
                let answer =
                    recalled.map_or_else(|| self.run(probe, offered), |known| Ok(Some(known)))?;
                if let Some(answer) = answer.filter(|_| recalled.is_none()) {
                    store.remember(key, &answer)?;
                }
                if answer != Some(false) {
                    continue 'uses;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Whether all is there. `None` if the probe cannot tell.
    fn run(&self, probe: &SetupStep, offered: &Environment) -> Result<Option<bool>> {
        self.files.store_dependencies()?;
        let snapshot = inputs_of(probe, self.files, None, self.invoker, self.terms)?;
        let environment = Environment {
            workspace: WorkspaceMode::Overlay,
            ..offered.clone()
        };
        let command = Command::Shell(probe.command.clone());
        let check = Check::internal(command, probe.cwd.clone(), PROBE_TIMEOUT_MS);
        match self
            .invoker
            .ask(&environment, snapshot, &check, None)
            .0
            .ending
        {
            Ending::Exited(Exit::Code(CANNOT_TELL)) => Ok(None),
            Ending::Exited(exit) => Ok(Some(exit == Exit::Code(0))),
            Ending::TimedOut => Ok(Some(false)),
            Ending::Cancelled => Err(Error::Interrupted),
            Ending::NotStarted(blocker) if blocker.code == BlockerCode::CommandNotStarted => {
                Ok(None)
            }
            Ending::NotStarted(blocker) => Err(blocker.into()),
            Ending::Lost(reason) => Err(Error::refused(
                BlockerCode::SandboxUnavailable,
                format!(
                    "The sandbox that looks for the {} dependencies did not finish. {reason}",
                    probe.name
                ),
                "Try again, or leave the look out with --no-setup.",
            )),
        }
    }
}
