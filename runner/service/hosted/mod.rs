//! Hosting teams. Each has a store of its own beneath the server's, so nothing can cross between them.

mod caller;
mod events;
mod queue;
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
pub use caller::{Caller, GateAsk, RunOrder, Submission};
pub use events::Event;
pub use queue::Load;
use queue::Queue;
pub use tokens::TokenList;
use tokio::sync::broadcast;
pub use uploads::MOST_IDS;

use super::{Hosting, Service, Surroundings};
use crate::model::{
    BackendKind, DeclineCode, Digest, Error, InputCode, Member, RequestId, Result, Role, TeamName, Verdict,
};
use crate::policy::Policy;
pub use crate::store::Token;

pub struct HostSettings {
    /// For teams that have none of their own.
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
    _only_server: File,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn team_home(home: &Path, team: &TeamName) -> PathBuf {
    home.join("teams").join(team.to_string())
}

impl Host {
    /// Settles what a crash left in flight, and takes up what it left queued.
    pub fn open(service: &Service, settings: HostSettings) -> Result<Self> {
        let own = Service::new(service.surroundings.clone());
        Policy::load(settings.policy.as_deref(), own.folder())?;
        own.key()?;
        let home = &own.store()?.home;
        let only_server = File::create(home.join("server.lock")).context("creating the server's lock")?;
        if only_server.try_lock().is_err() {
            let message = format!("Another server is using the store {}.", home.display());
            return Err(Error::invalid(InputCode::Path, message, "Stop it, or set PROCTOR_HOME to another folder."));
        }
        #[cfg(target_os = "linux")]
        crate::sandbox::native::use_nursery();
        let known: Vec<TeamName> = std::fs::read_dir(home.join("teams"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect();
        let (teams, allowances, abandoned) = Default::default();
        let (queue, news) = (Queue::new(settings.jobs.get(), settings.queue), broadcast::Sender::new(1024));
        let host = Self { own, settings, teams, queue, news, allowances, abandoned, _only_server: only_server };
        known.iter().try_for_each(|team| host.take_up(team, None))?;
        Ok(host)
    }

    fn team(&self, name: &TeamName) -> Result<Arc<Service>> {
        let mut teams = locked(&self.teams);
        if let Some(team) = teams.get(name) {
            return Ok(team.clone());
        }
        let own = &self.own.surroundings;
        let team = Service::new(Surroundings {
            home: team_home(&own.home, name),
            interrupted: self.abandoned.clone(),
            ..own.clone()
        });
        team.runner()?;
        Ok(teams.entry(name.clone()).or_insert(Arc::new(team)).clone())
    }

    fn service_for(&self, member: &Member) -> Result<Service> {
        let is_reviewer = member.roles.contains(&Role::Reviewer);
        let hosting = Hosting { backend: self.settings.backend, image: self.settings.image.clone(), is_reviewer };
        Ok(self.team(&member.team)?.acting_for(member.identity(), hosting))
    }

    /// It is read for every call, so an edit needs no restart.
    fn policy_of(&self, team: &TeamName) -> Result<(Option<PathBuf>, Policy)> {
        let own = self.own.surroundings.home.join("policies").join(format!("{team}.toml"));
        let choice = if own.exists() { Some(own) } else { self.settings.policy.clone() };
        let policy = Policy::load(choice.as_deref(), self.own.folder()).map_err(|fault| {
            tracing::error!(%team, %fault, "the team's policy cannot be read");
            Error::declined(
                DeclineCode::ServerUnavailable,
                "The team's policy cannot be read.",
                "Ask the server's operator to look at its log.",
            )
        })?;
        Ok((choice, policy))
    }

    /// `token` is the digest of the secret. It is looked up for every call, so a revocation holds at once.
    pub fn caller(self: &Arc<Self>, token: Option<Digest>) -> Result<Caller> {
        let found = token.map(|id| self.own.store()?.read(|transaction| transaction.token(id))).transpose()?;
        let member = found.flatten().filter(Token::is_valid).map(|token| token.member).ok_or_else(|| {
            Error::declined(
                DeclineCode::Unauthenticated,
                "The token is missing, unknown, expired or revoked.",
                "Set PROCTOR_TOKEN to one from `proctor token create`, or send it as a bearer token.",
            )
        })?;
        let (policy_file, policy) = self.policy_of(&member.team)?;
        self.spend_call(&member, policy.settings.hosting.calls_per_second)?;
        Ok(Caller { host: self.clone(), service: self.service_for(&member)?, member, policy, policy_file })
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
