//! Why a setup step gave no layer, and what to do about it.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::setup_network::Network;
use crate::credentials::Secrets;
use crate::ecosystem::support::pattern;
use crate::model::{
    Address, Blocker, BlockerCode, Ending, Error, Exit, Request, SetupStep, Span, text,
};
use crate::sandbox::{Refusal, Traffic};

/// A wait for an answer that is worth naming, in a step that failed.
const LONG_WAIT: Duration = Duration::from_secs(2);
const TRY_LATER: &str = "Try again once the registry answers.";

/// Inside TLS the proxy sees no status, so these are how tools report one.
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)(?:\bE|status(?: code)?:? |got |error:? |HTTP |code: |many )(401|429|50[0234])\b|\b(401|429|50[0234]):? \(?(?:client error|server error|unauthorized|too many|internal|service|gateway)",
    )
});

pub(super) struct Failure<'a> {
    pub step: &'a SetupStep,
    pub request: &'a Request,
    pub network: Option<&'a Network>,
    pub traffic: &'a Traffic,
    /// The end of the step's output.
    pub tail: &'a str,
    pub timeout: Span,
}

/// What happened, and its remedy.
type Cause = (String, String);

impl Failure<'_> {
    /// Package managers pass over an optional package or a second index that they cannot reach. The layer would
    /// then lack it for as long as it is cached.
    pub fn may_have_left_gaps(&self) -> bool {
        self.step.is_built_in() && self.outage().is_some()
    }

    pub fn into_error(self, ending: &Ending, secrets: &Secrets) -> Error {
        let problem = match ending {
            Ending::Cancelled => return Error::Interrupted,
            Ending::NotStarted(blocker) if blocker.code != BlockerCode::CommandNotStarted => {
                return blocker.clone().into();
            }
            Ending::NotStarted(Blocker { message, .. }) | Ending::Lost(message) => {
                format!("could not run. {message}")
            }
            Ending::Exited(Exit::Code(0)) => "may have left something out.".to_owned(),
            Ending::Exited(Exit::Code(127)) => "did not find a program.".to_owned(),
            Ending::Exited(Exit::Code(code)) => format!("ended with status {code}."),
            Ending::Exited(Exit::Signal(signal)) => format!("was ended by signal {signal}."),
            Ending::TimedOut => format!("ran out of its {} (`setup.timeout`).", self.timeout),
        };
        let causes = [
            self.outage(),
            self.refusal(),
            self.status(),
            self.silence(ending),
        ];
        let (causes, remedies): (Vec<_>, Vec<_>) = causes.into_iter().flatten().unzip();
        let offline = self.network.map_or(", which had no network,", |_| "");
        let opening = format!("The {} setup step{offline} {problem}", self.step.name);
        let log = format!(
            "`proctor logs {:.12} --setup` has its log.",
            self.request.id
        );
        let message: Vec<_> = [opening].into_iter().chain(causes).collect();
        let remedy: Vec<_> = remedies
            .into_iter()
            .take(1)
            .chain([self.way_round(), log])
            .collect();
        Error::refused(
            BlockerCode::SetupFailed,
            secrets.redact(&message.join(" ")),
            secrets.redact(&remedy.join(" ")),
        )
    }

    fn way_round(&self) -> String {
        let has_image = self.request.environment.image.is_some();
        let folder = (!self.step.cwd.is_root()).then(|| format!(" in {}", self.step.cwd));
        match &self.step.by_hand {
            Some(command) if !has_image => format!(
                "After `{command}`{}, no setup is needed, and --no-setup goes without.",
                folder.unwrap_or_default()
            ),
            _ if self.step.is_built_in() => {
                "A [setup] table in proctor.toml can replace the step, and --no-setup goes without."
                    .to_owned()
            }
            _ => "--no-setup goes without the step.".to_owned(),
        }
    }

    fn outage(&self) -> Option<Cause> {
        let access = self.network?.proxy.access();
        let (host, what) = self
            .traffic
            .outages()
            .find(|(host, _)| access.is_registry(host))?;
        Some((format!("The registry {host} {what}."), TRY_LATER.to_owned()))
    }

    fn refusal(&self) -> Option<Cause> {
        let refused = &self.traffic.refused;
        let describe = |(host, refusal): (&Address, &Refusal)| match refusal {
            Refusal::Denied => format!("{host} (`setup.deny_hosts`)"),
            Refusal::NotAllowed => format!("{host} (no registry of this machine's)"),
            Refusal::Private(found) => format!("{host} (at the private address {})", found.ip()),
            Refusal::Local(found) => format!("{host} (at the local address {})", found.ip()),
        };
        let entry = |(host, refusal): (&Address, &Refusal)| match refusal {
            Refusal::Denied => None,
            Refusal::NotAllowed | Refusal::Private(_) => Some(format!("\"{host}\"")),
            Refusal::Local(found) => Some(format!("\"{found}\"")),
        };
        let remedy = match text::some_of(refused.iter().filter_map(entry)) {
            entries if entries.is_empty() => {
                "If you trust it, take it out of `setup.deny_hosts` in the policy.".to_owned()
            }
            entries => format!("If you trust it, add {entries} to `setup.hosts` in a policy file."),
        };
        let hosts = text::some_of(refused.iter().map(describe));
        (!refused.is_empty()).then(|| (format!("It was refused {hosts}."), remedy))
    }

    fn status(&self) -> Option<Cause> {
        let seen = self
            .traffic
            .answers(|status| status == 401 || status == 403)
            .next();
        let seen = seen.map(|(host, status)| (format!("The registry {host}"), status.to_string()));
        // The proxy's own answer for a host that is down is a 502.
        let reported = || {
            let found = STATUS
                .captures(self.tail)
                .filter(|_| self.outage().is_none() && !self.traffic.reached.is_empty())?;
            let hosts = text::some_of(&self.traffic.reached);
            Some((
                format!("By its log, a registry ({hosts})"),
                found.extract::<1>().1[0].to_owned(),
            ))
        };
        let (who, status) = seen.or_else(reported)?;
        let remedy = match text::some_of(&self.network?.settings.withheld) {
            _ if !status.starts_with("40") => TRY_LATER.to_owned(),
            files if files.is_empty() => "Check the login. A step gets a variable that holds one only if `setup.credentials` in a policy file lists it.".to_owned(),
            files => format!("It did not get the login in {files}. List that under `setup.credentials` in a policy file."),
        };
        Some((format!("{who} answered {status}."), remedy))
    }

    fn silence(&self, ending: &Ending) -> Option<Cause> {
        let longest = self
            .traffic
            .unanswered
            .iter()
            .max_by_key(|(_, wait)| **wait);
        let cause = match longest.filter(|(_, wait)| **wait >= LONG_WAIT) {
            Some((host, wait)) => format!(
                "The registry {host} gave no answer for {} s.",
                wait.as_secs()
            ),
            None if *ending == Ending::TimedOut && !self.traffic.reached.is_empty() => {
                format!(
                    "A registry may be slow: it was fetching from {}.",
                    text::some_of(&self.traffic.reached)
                )
            }
            None => return None,
        };
        Some((
            cause,
            "Try again later, or raise `setup.timeout` in a policy file.".to_owned(),
        ))
    }
}
