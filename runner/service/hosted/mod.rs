//! Hosting teams. Each has a store of its own beneath the server's, so nothing can cross between them.

mod caller;
mod events;
mod policies;
mod queue;
mod restore;
mod tokens;
mod uploads;
mod work;

use std::collections::HashMap;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Context as _;
pub use caller::{Caller, RunOrder, Submission};
pub use events::Event;
use policies::NoPolicy;
pub use policies::TeamPolicy;
pub use queue::Load;
use queue::Queue;
pub use restore::{Gap, Reconciled};
pub use tokens::TokenList;
use tokio::sync::broadcast;
pub use uploads::MAX_IDS;

use super::{Hosting, Service, Surroundings};
use crate::model::{
    BackendKind, DeclineCode, Digest, Error, InputCode, Member, RequestId, Result, Role, TeamName, Verdict,
};
use crate::policy::Policy;
pub use crate::store::Token;

const TEAMS: &str = "teams";
const SERVER_LOCK: &str = "server.lock";
/// What a server's store and a team's hold beyond any other, and cannot make again.
pub(super) const SERVER_FILES: [&str; 2] = [policies::POLICIES, policies::FLOOR];
pub(super) const TEAM_FILES: [&str; 2] = [policies::HAS_OWN, policies::INHERITS];

pub struct HostSettings {
    /// It holds for teams that have none of their own, and is a floor for the others'.
    pub policy: Option<PathBuf>,
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
    /// The checks that run at once, and the requests that may wait, over all teams.
    pub jobs: NonZeroUsize,
    pub queue: usize,
}

/// Something has happened to a request.
#[derive(Clone, Copy)]
pub struct News {
    pub request: RequestId,
    /// Set when a run has just settled it.
    pub verdict: Option<Verdict>,
}

pub struct Host {
    /// Its store holds the tokens.
    own: Service,
    settings: HostSettings,
    teams: Mutex<HashMap<TeamName, Arc<Service>>>,
    queue: Queue,
    news: broadcast::Sender<News>,
    /// Each member's spare calls, and when they were counted.
    allowances: Mutex<HashMap<(TeamName, String), (f64, Instant)>>,
    /// Cancels the running checks. A first signal only drains.
    abandoned: Arc<AtomicBool>,
    /// What the operator should hear at the start.
    pub warnings: Vec<String>,
    _only_server: File,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn team_home(home: &Path, team: &TeamName) -> PathBuf {
    home.join(TEAMS).join(team.to_string())
}

impl Surroundings {
    /// The store of one of this server's teams.
    pub fn of_team(self, team: &TeamName) -> Self {
        Self { home: team_home(&self.home, team), team: Some(team.clone()), ..self }
    }
}

impl Service {
    pub(super) fn for_team(&self, team: &TeamName) -> Self {
        Self::new(self.surroundings.clone().of_team(team))
    }

    fn lock_server(&self) -> Result<File> {
        let home = &self.store()?.home;
        let lock = File::create(home.join(SERVER_LOCK)).context("creating the server's lock")?;
        if lock.try_lock().is_err() {
            let message = format!("Another server is using the store {}.", home.display());
            return Err(Error::invalid(InputCode::Path, message, "Stop it, or set PROCTOR_HOME to another folder."));
        }
        Ok(lock)
    }
}

impl Host {
    /// Settles what a crash left in flight, and takes up what it left queued.
    pub fn open(service: &Service, settings: HostSettings) -> Result<Self> {
        let own = Service::new(service.surroundings.clone());
        Policy::load(settings.policy.as_deref(), own.folder())?;
        // Before anything is made that would hide what a restore left out.
        own.refuse_gaps()?;
        let only_server = own.lock_server()?;
        own.key()?;
        let mut warnings = own.policy_warnings(settings.policy.as_deref())?;
        own.note_floor(settings.policy.as_deref())?;
        warnings.extend(own.end_restore()?);
        let mut host = Self {
            warnings,
            own,
            queue: Queue::new(settings.jobs.get(), settings.queue),
            settings,
            teams: Mutex::default(),
            news: broadcast::Sender::new(1024),
            allowances: Mutex::default(),
            abandoned: Arc::default(),
            _only_server: only_server,
        };
        for team in host.own.teams()? {
            host.take_up(&team, None)?;
            if let Err(none) = host.policy_of(&team) {
                let problem = none.for_operator(&host.own, &team).problem();
                host.warnings.push(format!("The team {team} is refused. {} {}", problem.message, problem.remedy));
            }
        }
        Ok(host)
    }

    fn team(&self, name: &TeamName) -> Result<Arc<Service>> {
        let mut teams = locked(&self.teams);
        if let Some(team) = teams.get(name) {
            return Ok(team.clone());
        }
        let own = self.own.surroundings.clone();
        let team = Service::new(Surroundings { interrupted: self.abandoned.clone(), ..own }.of_team(name));
        team.runner()?;
        self.own.bind_tokens(name, team.store()?)?;
        Ok(teams.entry(name.clone()).or_insert(Arc::new(team)).clone())
    }

    fn service_for(&self, member: &Member, policy: &Policy) -> Result<Service> {
        let hosting = Hosting {
            backend: self.settings.backend,
            image: self.settings.image.clone(),
            is_reviewer: member.roles.contains(&Role::Reviewer),
            policy: Arc::new(policy.clone()),
        };
        Ok(self.team(&member.team)?.acting_for(member.identity(), hosting))
    }

    /// It is read for every call and every job, so an edit needs no restart.
    fn policy_of(&self, team: &TeamName) -> Result<Policy, NoPolicy> {
        self.team(team)?.team_policy(team, self.settings.policy.as_deref())
    }

    /// `token` is the digest of the secret. It is looked up for every call, so a revocation holds at once.
    fn member(&self, token: Option<Digest>) -> Result<Member> {
        let found = token.map(|id| self.own.store()?.read(|transaction| transaction.token(id))).transpose()?;
        found.flatten().filter(Token::is_valid).map(|token| token.member).ok_or_else(|| {
            Error::declined(
                DeclineCode::Unauthenticated,
                "The token is missing, unknown, expired or revoked.",
                "Set PROCTOR_TOKEN to one from the server's operator, or send it as a bearer token. They make one there with `proctor token create --team TEAM --name NAME --role ROLE`.",
            )
        })
    }

    pub fn caller(self: &Arc<Self>, token: Option<Digest>) -> Result<Caller> {
        let member = self.member(token)?;
        let team = &member.team;
        let policy = self.policy_of(team).map_err(|none| {
            let refusal = none.for_member(team);
            let fault = self.redact(&none.for_operator(&self.own, team).to_string());
            tracing::error!(%team, fault, "no policy holds for the team");
            refusal
        })?;
        self.spend_call(&member, policy.settings.hosting.calls_per_second)?;
        let service = self.service_for(&member, &policy)?;
        Ok(Caller { host: self.clone(), service, member, policy })
    }

    /// The metrics are of all teams together, and so do not depend on one's policy.
    pub fn allow_metrics(&self, token: Option<Digest>) -> Result<()> {
        let member = self.member(token)?;
        if [Role::Auditor, Role::Admin].iter().any(|role| member.roles.contains(role)) {
            return Ok(());
        }
        let remedy = format!(
            "Use an auditor's token. The server's operator makes one with `proctor token create --team {} --name prometheus --role auditor`.",
            member.team
        );
        Err(Error::declined(DeclineCode::Forbidden, format!("{} may not read the metrics.", member.name), remedy))
    }

    fn spend_call(&self, member: &Member, per_second: u32) -> Result<()> {
        let (mut allowances, rate) = (locked(&self.allowances), f64::from(per_second));
        let (spare, counted) =
            allowances.entry((member.team.clone(), member.name.clone())).or_insert((2.0 * rate, Instant::now()));
        *spare = (*spare + std::mem::replace(counted, Instant::now()).elapsed().as_secs_f64() * rate).min(2.0 * rate);
        if *spare < 1.0 {
            let message =
                format!("{} has passed {per_second} calls a second (`hosting.calls_per_second`).", member.name);
            return Err(Error::declined(
                DeclineCode::Overloaded,
                message,
                "Wait a moment. To wait for a result, use `wait` instead of polling.",
            ));
        }
        *spare -= 1.0;
        Ok(())
    }

    pub fn news(&self) -> broadcast::Receiver<News> {
        self.news.subscribe()
    }

    fn announce(&self, request: RequestId, verdict: Option<Verdict>) {
        let _ = self.news.send(News { request, verdict });
    }

    pub fn slots(&self) -> usize {
        self.settings.jobs.get()
    }

    pub fn load(&self) -> Load {
        self.queue.load()
    }

    /// Whether the server has been told to stop.
    pub fn is_draining(&self) -> bool {
        self.own.is_interrupted()
    }

    pub fn abandon_running_checks(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    /// For a message that may quote the server's own surroundings.
    pub fn redact(&self, text: &str) -> String {
        super::redact(text, &self.own.surroundings.variables)
    }
}
