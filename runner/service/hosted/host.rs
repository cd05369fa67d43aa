//! A running server: its teams, its queue and who is calling.

use std::collections::HashMap;
use std::fs::File;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::broadcast;

use super::access::Access;
use super::federation::Federation;
use super::measures::Measures;
use super::pulls::{Desk, ForgeSettings};
use super::queue::{Load, Queue, job_for};
use super::recording::{RecordedPolicies, record_access};
use super::server_store::ServerStore;
use crate::machine::locked;
use crate::model::{
    BackendKind, DeclineCode, Digest, Error, Member, RequestId, Result, Role, State, TeamName,
    Verdict,
};
use crate::policy::Policy;
use crate::receipt::RevokedKeys;
use crate::service::context::{Actor, Context, Membership, redact};
use crate::service::steps::Service;
use crate::service::team_policy::NoPolicy;
use crate::store::Token;
use crate::witness::Witness;

pub struct HostSettings {
    /// It holds for teams that have none of their own, and is a floor for the others'.
    pub policy: Option<PathBuf>,
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
    /// The checks that run at once, and the requests that may wait, over all teams.
    pub jobs: NonZeroUsize,
    pub queue: usize,
    pub forges: ForgeSettings,
    pub access: Option<Access>,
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
    pub(super) own: Service,
    pub(super) settings: HostSettings,
    teams: Mutex<HashMap<TeamName, Arc<Service>>>,
    pub(super) federation: Option<Federation>,
    recorded_policies: RecordedPolicies,
    pub(super) queue: Queue,
    pub(super) desk: Desk,
    pub measures: Measures,
    news: broadcast::Sender<News>,
    /// Each member's spare calls, and when they were counted.
    allowances: Mutex<HashMap<(TeamName, String), (f64, Instant)>>,
    /// Cancels the running checks. A first signal only drains.
    abandoned: Arc<AtomicBool>,
    /// What the operator should hear at the start.
    pub warnings: Vec<String>,
    _only_server: File,
}

/// The panic hook has said where it was.
pub(super) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow::anyhow!("proctor panicked").into()))
}

impl Host {
    /// Settles what a crash left in flight, and takes up what it left queued.
    pub fn open(service: &Service, mut settings: HostSettings) -> Result<Self> {
        let own = service.acting_for(service.actor.clone());
        let server_store = ServerStore(&own);
        let floor = settings.policy.as_deref();
        Policy::load(floor, &own.context.folder)?;
        // Before anything is made that would hide what a restore left out.
        server_store.refuse_gaps()?;
        let only_server = server_store.lock()?;
        let signers_outage = match own.keys().try_signing() {
            Ok(_) => None,
            Err(outage @ Error::Declined { .. }) => Some(outage.problem()),
            Err(fault) => return Err(fault),
        };
        Witness::all_in(&own.context.keys)?;
        let mut teams = server_store.teams()?;
        let mut warnings = match &settings.access {
            Some(access) => access.add_teams(&mut teams)?,
            None => Vec::new(),
        };
        warnings.extend(own.team_policies().warnings(floor, &teams)?);
        own.team_policies().note_floor(floor)?;
        warnings.extend(server_store.end_restore()?);
        warnings.extend(signers_outage.map(|outage| {
            format!(
                "{} Checks run, and their receipts wait. {}",
                outage.message, outage.remedy
            )
        }));
        let mut host = Self {
            warnings,
            own,
            federation: settings.access.take().map(Federation::new),
            recorded_policies: RecordedPolicies::default(),
            queue: Queue::new(settings.jobs.get(), settings.queue),
            settings,
            teams: Mutex::default(),
            desk: Desk::default(),
            measures: Measures::default(),
            news: broadcast::Sender::new(1024),
            allowances: Mutex::default(),
            abandoned: Arc::default(),
            _only_server: only_server,
        };
        for team in teams {
            host.take_up(&team, None)?;
            let unwatched = host.desk.take_up(
                &team,
                host.team(&team)?.store()?,
                host.own.store()?,
                &host.settings.forges.sites,
            )?;
            host.warnings.extend(unwatched);
            if let Err(none) = host.policy_of(&team) {
                let problem = none
                    .for_operator(&host.own.team_policies(), &team)
                    .problem();
                host.warnings.push(format!(
                    "The team {team} is refused. {} {}",
                    problem.message, problem.remedy
                ));
            }
        }
        Ok(host)
    }

    pub(super) fn team(&self, name: &TeamName) -> Result<Arc<Service>> {
        let team = self.open_team(name)?;
        // The store stays open, and a `key revoke` may have been cut short before it came to this ledger.
        let revoked = RevokedKeys::of(&team.keys().keyring());
        team.store()?.catch_up_with(&revoked)?;
        Ok(team)
    }

    fn open_team(&self, name: &TeamName) -> Result<Arc<Service>> {
        let mut teams = locked(&self.teams);
        if let Some(team) = teams.get(name) {
            return Ok(team.clone());
        }
        let context = Context {
            interrupted: self.abandoned.clone(),
            ..Context::clone(&self.own.context)
        };
        let team =
            Service::new(context.of_team(name), self.own.actor.clone()).signing_as(&self.own);
        team.store()?.runners.own()?;
        match team.recover() {
            Err(fault) if fault.is_about_signer() => {}
            recovered => recovered?,
        }
        ServerStore(&self.own).bind_tokens(name, team.store()?)?;
        let rules = self
            .federation
            .as_ref()
            .map(|federation| federation.access.rules_for(name));
        record_access(team.store()?, name, rules.unwrap_or_default())?;
        Ok(teams.entry(name.clone()).or_insert(Arc::new(team)).clone())
    }

    pub(super) fn open_teams(&self) -> HashMap<TeamName, Arc<Service>> {
        locked(&self.teams).clone()
    }

    pub(super) fn service_for(&self, member: &Member, policy: &Policy) -> Result<Service> {
        let membership = Membership {
            team: member.team.clone(),
            backend: self.settings.backend,
            image: self.settings.image.clone(),
            is_reviewer: member.roles.contains(&Role::Reviewer),
            reads_held_out_tests: (member.roles.iter())
                .any(|role| !matches!(role, Role::Requester | Role::Specialist)),
            policy: policy.clone(),
        };
        Ok(self.team(&member.team)?.acting_for(Actor {
            identity: member.identity(),
            membership: Some(membership),
        }))
    }

    /// It is read for every call and every job, so an edit needs no restart.
    pub(super) fn policy_of(&self, team: &TeamName) -> Result<Policy, NoPolicy> {
        let service = self.team(team)?;
        let read = || {
            service
                .team_policies()
                .above(team, self.settings.policy.as_deref())
        };
        self.recorded_policies.load(team, service.store()?, read)
    }

    /// `token` is the digest of the secret. It is looked up for every call, so a revocation holds at once.
    fn member(&self, token: Option<Digest>) -> Result<Member> {
        let found = token
            .map(|id| self.own.store()?.read(|transaction| transaction.token(id)))
            .transpose()?;
        found.flatten().filter(Token::is_valid).map(|token| token.member).ok_or_else(|| {
            Error::declined(
                DeclineCode::Unauthenticated,
                "The token is missing, unknown, expired or revoked.",
                "Set PROCTOR_TOKEN to one from the server's operator, or send it as a bearer token. They make one there with `proctor token create --team TEAM --name NAME --role ROLE`.",
            )
        })
    }

    /// Counts a call against the member's allowance.
    pub(super) fn admit_call(&self, token: Option<Digest>) -> Result<(Member, Policy)> {
        let member = self.member(token)?;
        let team = &member.team;
        let policy = self.policy_of(team).map_err(|none| {
            let refusal = none.for_member(team);
            let fault = self.redact(
                &none
                    .for_operator(&self.own.team_policies(), team)
                    .to_string(),
            );
            tracing::error!(%team, fault, "no policy holds for the team");
            refusal
        })?;
        self.spend_call(&member, policy.settings.hosting.calls_per_second)?;
        Ok((member, policy))
    }

    /// Queues what a team's store has promised, or only one request of that. What awaits approval stays where it is.
    pub(super) fn take_up(&self, team: &TeamName, only: Option<RequestId>) -> Result<()> {
        let service = self.team(team)?;
        for queued in service.store()?.read(|transaction| transaction.queued())? {
            if only.is_none_or(|only| only == queued.request) {
                let record = service.store()?.record(queued.request)?;
                if record.state() != State::AwaitingApproval {
                    let policy = Policy::as_admitted(&record.request.policy);
                    self.queue
                        .reserve(team, None)?
                        .fill(job_for(team, queued, &record, &policy));
                }
            }
        }
        Ok(())
    }

    /// The metrics are of all teams together, and so do not depend on one's policy.
    pub fn allow_metrics(&self, token: Option<Digest>) -> Result<()> {
        let member = self.member(token)?;
        if member.roles.contains(&Role::Auditor) || member.roles.contains(&Role::Admin) {
            return Ok(());
        }
        let remedy = format!(
            "Use an auditor's token. The server's operator makes one with `proctor token create --team {} --name prometheus --role auditor`.",
            member.team
        );
        Err(Error::declined(
            DeclineCode::Forbidden,
            format!("{} may not read the metrics.", member.name),
            remedy,
        ))
    }

    fn spend_call(&self, member: &Member, per_second: u32) -> Result<()> {
        let mut allowances = locked(&self.allowances);
        let rate = f64::from(per_second);
        let (spare, counted) = allowances
            .entry((member.team.clone(), member.name.clone()))
            .or_insert((2.0 * rate, Instant::now()));
        *spare = (*spare
            + std::mem::replace(counted, Instant::now())
                .elapsed()
                .as_secs_f64()
                * rate)
            .min(2.0 * rate);
        if *spare < 1.0 {
            return Err(Error::declined(
                DeclineCode::Overloaded,
                format!(
                    "{} has passed {per_second} calls a second (`hosting.calls_per_second`).",
                    member.name
                ),
                "Wait a moment. To wait for a result, use `wait` instead of polling.",
            ));
        }
        *spare -= 1.0;
        Ok(())
    }

    pub fn news(&self) -> broadcast::Receiver<News> {
        self.news.subscribe()
    }

    pub(super) fn announce(&self, request: RequestId, verdict: Option<Verdict>) {
        self.desk.hear_of(request);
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
        self.own.context.is_interrupted()
    }

    pub fn abandon_running_checks(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    /// For a message that may quote the server's own variables.
    pub fn redact(&self, text: &str) -> String {
        redact(text, &self.own.context.variables)
    }
}
