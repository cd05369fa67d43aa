//! Where a use case runs, for whom, and on what terms.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::credentials::{Rules, Secrets, Source, is_distinctive};
use crate::model::{
    BackendKind, Blocker, BlockerCode, DeclineCode, Error, Identity, PathPatterns, Record, Result,
    TeamName,
};
use crate::policy::{Policy, Project, RunSpec};
use crate::project::Sources;
use crate::receipt::{KeyServiceSettings, SIGNING_KEY};
use crate::snapshot::{self, Files, Staging};
use crate::store::Store;
use crate::user_config::{UserConfig, home_folder};

pub(super) const TEAMS: &str = "teams";

/// What the service knows of the process that it runs in.
#[derive(Clone)]
pub struct Context {
    /// The store's folder.
    pub home: PathBuf,
    /// The folder of the signing keys. For a team, that is the server's own store.
    pub keys: PathBuf,
    /// Set when the store is a team's.
    pub team: Option<TeamName>,
    /// The folder that the user stands in.
    pub folder: PathBuf,
    pub variables: BTreeMap<String, OsString>,
    /// Set on Ctrl-C or SIGTERM.
    pub interrupted: Arc<AtomicBool>,
}

pub(super) fn team_home(home: &Path, team: &TeamName) -> PathBuf {
    home.join(TEAMS).join(team.to_string())
}

impl Context {
    /// The store of one of this server's teams.
    pub fn of_team(self, team: &TeamName) -> Self {
        Self {
            home: team_home(&self.home, team),
            team: Some(team.clone()),
            ..self
        }
    }

    /// The chosen policy, or else that of the user's config file.
    pub(super) fn policy(&self, choice: Option<&Path>) -> Result<Policy> {
        let usual = self.variables.get("PROCTOR_POLICY").map(Path::new);
        let usual = usual.filter(|usual| !usual.as_os_str().is_empty());
        Policy::load(choice.or(usual), &self.folder)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub(super) fn stop_if_interrupted(&self) -> Result<()> {
        if self.is_interrupted() {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    pub(super) fn secrets(&self, rules: &Rules) -> Result<Secrets> {
        let config = UserConfig::load(&self.variables)?;
        secrets_of(&self.variables, config.tokens(), rules)
    }

    /// In a debug build, panics at a text that holds the value of `PROCTOR_TEST_PANIC`. No input is known to cause a
    /// panic, and tests need one.
    pub(super) fn fail_point(&self, text: &[u8]) {
        if cfg!(debug_assertions)
            && let Some(word) = self
                .variables
                .get("PROCTOR_TEST_PANIC")
                .and_then(|word| word.to_str())
        {
            assert!(
                !String::from_utf8_lossy(text).contains(word),
                "a test asked for a panic"
            );
        }
    }
}

pub(super) fn key_service_in(
    variables: &BTreeMap<String, OsString>,
) -> Result<Option<KeyServiceSettings>> {
    KeyServiceSettings::read(variables, || home_folder(variables))
}

fn secrets_of<'a>(
    variables: &BTreeMap<String, OsString>,
    logins: impl Iterator<Item = &'a str>,
    rules: &Rules,
) -> Result<Secrets> {
    let key_service = key_service_in(variables).ok().flatten();
    let login = key_service.and_then(|service| service.secret());
    let login = login.as_deref().filter(|login| is_distinctive(login));
    // However short the PIN in it is.
    let address = variables.get(SIGNING_KEY).and_then(|value| value.to_str());
    let address = address.filter(|address| address.contains("pin-value"));
    let of_signer = login
        .into_iter()
        .chain(address)
        .map(|secret| (Source::Signer, secret));
    let logins = logins
        .map(|token| (Source::Login, token as &str))
        .chain(of_signer);
    Secrets::with_logins(
        variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_encoded_bytes())),
        logins,
        rules,
    )
}

/// For a message that quotes what a user typed.
pub fn redact(text: &str, variables: &BTreeMap<String, OsString>) -> String {
    // The message may be about that very file.
    let config = UserConfig::load(variables).ok();
    let logins = config.iter().flat_map(UserConfig::tokens);
    secrets_of(variables, logins, &Rules::default())
        .map(|secrets| secrets.redact(text))
        .unwrap_or_default()
}

/// Whoever is asking.
#[derive(Clone)]
pub struct Actor {
    pub identity: Identity,
    pub membership: Option<Membership>,
}

/// What holds for a member of a team on a server.
#[derive(Clone)]
pub struct Membership {
    pub team: TeamName,
    /// For requests that name no backend.
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
    pub is_reviewer: bool,
    pub reads_held_out_tests: bool,
    /// The team's, as it read when the call or the job began.
    pub policy: Policy,
}

impl Actor {
    pub(super) fn name(&self) -> &str {
        &self.identity.name
    }

    pub(super) fn is_member(&self) -> bool {
        self.membership.is_some()
    }

    /// A member cannot follow a remedy that is for whoever owns the store.
    pub(super) fn fit(&self, blocker: Blocker) -> Blocker {
        match &self.membership {
            Some(membership) => blocker.on_server(&membership.team),
            None => blocker,
        }
    }

    /// A server may have an environment for requests that name none.
    pub(super) fn with_defaults(&self, spec: &RunSpec, project: &Project) -> RunSpec {
        let mut spec = spec.clone();
        if let Some(usual) = &self.membership
            && spec.backend.is_none()
        {
            let suggested = project.environment.image.as_ref().or(usual.image.as_ref());
            spec.image = spec.image.or(suggested.cloned());
            spec.backend = usual.backend;
        }
        spec
    }

    /// Locally, whoever owns the store can read the folder too.
    pub(super) fn refuse_held_out(&self, record: &Record) -> Result<()> {
        let may_read = |member: &Membership| {
            member.reads_held_out_tests && !self.identity.is(&record.request.requester)
        };
        if self.membership.as_ref().is_none_or(may_read) {
            return Ok(());
        }
        Err(Error::declined(
            DeclineCode::Forbidden,
            "Held-out tests are shown only to reviewers, approvers and auditors, and never on their own requests.",
            "Ask one of them to look.",
        ))
    }

    /// A further sentence, where the names alone do not show why a request is this actor's own.
    pub(super) fn why_own(&self, record: &Record) -> String {
        let requester = &record.request.requester;
        let shared = requester
            .names()
            .find(|name| self.identity.is_known_as(name));
        shared
            .filter(|_| requester.name != self.name())
            .map_or_else(String::new, |shared| {
                format!(
                    " It was made by {}, and both count as {shared}.",
                    requester.name
                )
            })
    }

    /// `action` completes the sentence "… may not … their own request".
    pub(super) fn refuse_own(&self, record: &Record, action: &str) -> Result<(), Blocker> {
        let name = self.name();
        let settings = || Policy::as_admitted(&record.request.policy).settings;
        if !self.identity.is(&record.request.requester)
            || !self.is_member() && settings().admission.self_approval
        {
            return Ok(());
        }
        let why = if self.is_member() {
            ""
        } else {
            " (`admission.self_approval`)"
        };
        let message = format!(
            "{name} may not {action} their own request{why}.{}",
            self.why_own(record)
        );
        Err(Blocker::new(
            BlockerCode::PolicyDenied,
            message,
            "Ask someone else to.",
        ))
    }
}

/// A policy, and the values on this machine that it protects.
pub struct Terms {
    pub policy: Policy,
    pub secrets: Secrets,
}

impl Terms {
    pub fn sources<'a>(&self, files: Files<'a>) -> Sources<'a> {
        Sources {
            files,
            limit: self.policy.settings.limits.config,
        }
    }

    /// For storing files that someone else published.
    pub fn for_packages<'a>(
        &'a self,
        context: &'a Context,
        store: &'a Store,
        staging: &'a Staging,
    ) -> snapshot::Context<'a> {
        static NO_PATTERNS: PathPatterns = PathPatterns::NONE;
        snapshot::Context {
            limits: &self.policy.settings.snapshot,
            secrets: &self.secrets,
            allowed: &NO_PATTERNS,
            is_package: true,
            objects: Some(&store.objects),
            staging: Some(staging),
            interrupted: &context.interrupted,
        }
    }
}
