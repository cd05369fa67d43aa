//! One call by a member. A front end reaches the team's service only through the checks here.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Context as _;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::queue::{Held, Job, job_for, team_limit};
use super::server_store::ServerStore;
use crate::model::{
    Action, Applicability, BackendKind, DeclineCode, Digest, Error, IdPrefix, InputCode, Member,
    Record, RepoPath, Result, Role, Size, Snapshot, Standing, State, text,
};
use crate::policy::{Policy, RunSpec};
use crate::service::admitting::{Repeat, Subject, Submitted};
use crate::service::api::Api as _;
use crate::service::audit::Bundle;
use crate::service::challenge::Challenged;
use crate::service::create::{Creation, submit_stored};
use crate::service::deferred::{Offer, check_can_run_alone, mismatch_with, source_changed};
use crate::service::executing::Unobserved;
use crate::service::judging::refuse_author;
use crate::service::reading::Report;
use crate::service::steps::Service;
use crate::snapshot::Files;
use crate::store::{EventKind, Queued, Transaction};

const MAX_SOURCE_SENT: Size = Size(32 << 20);

pub struct Caller {
    pub member: Member,
    /// The digest of the secret that they showed.
    pub(super) token: Option<Digest>,
    pub(super) host: Arc<Host>,
    pub(super) service: Service,
    pub(super) policy: Policy,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Submission {
    /// The id of an uploaded snapshot. A `base` is one too.
    pub snapshot: String,
    /// The folder that checks start from.
    #[serde(default)]
    #[schemars(with = "String")]
    pub cwd: RepoPath,
    /// Whether to queue it. By default it is queued, unless it is addressed to an agent.
    pub run: Option<bool>,
    #[serde(default)]
    pub again: bool,
    /// The member who is asked to run it.
    pub agent: Option<String>,
    #[serde(default)]
    pub allow_changed: bool,
    /// The team's policy applies. Naming another is refused.
    pub policy: Option<String>,
    #[serde(flatten)]
    pub spec: RunSpec,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, serde_json::Value>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RunOrder {
    pub check: Option<usize>,
    /// What the caller expects the request to run on.
    #[schemars(with = "Option<String>")]
    pub backend: Option<BackendKind>,
    pub image: Option<String>,
    /// Whether the caller's tree still holds the snapshot.
    #[schemars(with = "Option<String>")]
    pub applicability: Option<Applicability>,
}

impl Caller {
    /// `token` is the digest of the secret.
    pub fn new(host: Arc<Host>, token: Option<Digest>) -> Result<Self> {
        let (member, policy) = host.admit_call(token)?;
        Ok(Self {
            token,
            ..Self::of(host, member, policy)?
        })
    }

    /// It takes no token, so it is for the server's own requests.
    pub(super) fn of(host: Arc<Host>, member: Member, policy: Policy) -> Result<Self> {
        let service = host.service_for(&member, &policy)?;
        Ok(Self {
            member,
            token: None,
            host,
            service,
            policy,
        })
    }

    fn forbidden(&self, action: Action, what: &str) -> Error {
        Error::declined(
            DeclineCode::Forbidden,
            format!(
                "{}, as {}, may not {action} {what}.",
                self.member.name,
                text::some_of(&self.member.roles)
            ),
            "Ask a member who may, or ask the server's operator for another role.",
        )
    }

    /// Another team is just as absent as one that does not exist.
    pub fn check_team(&self, name: &str) -> Result<()> {
        if self.member.team.to_string() == name {
            return Ok(());
        }
        let remedy = format!("This token is for the team {}.", self.member.team);
        Err(Error::invalid(
            InputCode::NotFound,
            "There is no such team.",
            remedy,
        ))
    }

    pub fn allowed(&self, action: Action) -> Result<&Service> {
        self.member
            .may(action, None)
            .then_some(&self.service)
            .ok_or_else(|| self.forbidden(action, "anything here"))
    }

    fn record_for(&self, action: Action, id: &IdPrefix) -> Result<Record> {
        let record = self.allowed(action)?.store()?.find(id)?;
        if self.member.may(action, Some(&record.request)) {
            Ok(record)
        } else {
            Err(self.forbidden(action, "this request"))
        }
    }

    pub fn may(&self, action: Action, id: &IdPrefix) -> bool {
        self.record_for(action, id).is_ok()
    }

    /// Whether they made the request, or are an author of its change.
    pub fn is_own(&self, id: &IdPrefix) -> bool {
        let record = self.record_for(Action::Look, id);
        record
            .and_then(|record| self.refuse_own(&record, ""))
            .is_err()
    }

    fn refuse_own(&self, record: &Record, action: &str) -> Result<()> {
        let actor = &self.service.actor;
        actor.refuse_own(record, action)?;
        self.service
            .store()?
            .read(|transaction| refuse_author(transaction, actor, record, action))
    }

    pub fn may_approve(&self, id: &IdPrefix) -> bool {
        self.may(Action::Permit, id) && !self.is_own(id)
    }

    /// Does something to one request, and tells whoever waits for it.
    pub fn on<T>(
        &self,
        action: Action,
        id: &IdPrefix,
        work: impl FnOnce(&Service, &IdPrefix) -> Result<T>,
    ) -> Result<T> {
        let request = self.record_for(action, id)?.request;
        let id = request.id;
        let answer = work(&self.service, &id.into());
        if matches!(action, Action::Review | Action::Permit) {
            let pull = request.judging.pull.as_ref();
            self.host.desk.hear_of_decision(&self.member.team, pull);
        }
        if !matches!(action, Action::Read | Action::ReadResult) {
            self.host.announce(id, None);
        }
        answer
    }

    pub fn result(&self, id: &IdPrefix) -> Result<Report> {
        self.service.inspector()?.report(
            &self.record_for(Action::ReadResult, id)?,
            Applicability::NotChecked,
        )
    }

    pub fn standing(&self) -> Standing {
        let mut policy = self.policy.admitted();
        policy.file = None;
        Standing {
            member: self.member.clone(),
            policy,
        }
    }

    pub(super) fn snapshot(&self, id: &str) -> Result<Snapshot> {
        let captures = self
            .service
            .store()?
            .read(|transaction| transaction.find_captures(&IdPrefix::parse(id)?))?;
        Ok(Snapshot::for_member(captures, &self.member.name)
            .context("reading a snapshot that has no capture")?)
    }

    pub fn submit(&self, submission: Submission, key: Option<String>) -> Result<Report> {
        let service = self.allowed(Action::Ask)?;
        self.check_submission(&submission)?;
        service.keys().check()?;
        let Submission {
            agent, mut spec, ..
        } = submission;
        let limits = [spec.jobs, NonZeroUsize::new(team_limit(&self.policy))];
        spec.jobs = Some(
            limits
                .into_iter()
                .flatten()
                .fold(self.host.settings.jobs, Ord::min),
        );
        let runs = submission.run.unwrap_or(agent.is_none());
        let store = service.store()?;
        let snapshot = &self.snapshot(&submission.snapshot)?;
        let subject = Subject {
            snapshot,
            files: Files::Stored(&store.objects, snapshot.id),
            here: &submission.cwd,
            location: None,
        };
        let repeat = Repeat {
            again: submission.again || !runs || agent.is_some(),
            key,
        };
        let creation = Creation {
            snapshot: snapshot.id.into(),
            agent,
            allow_changed: submission.allow_changed,
        };
        let mut placed = None;
        let report = submit_stored(
            service,
            subject,
            &creation,
            None,
            &spec,
            &repeat,
            |transaction, Submitted { record, is_new, .. }| {
                if let Some(agent) = creation.agent.as_ref().filter(|_| *is_new) {
                    transaction.add_event(agent, EventKind::Addressed, record.request.id)?;
                }
                placed = if runs {
                    self.promise(transaction, record, None)?
                } else {
                    None
                };
                Ok(())
            },
        );
        // Even if the report could not be made, a promise that was stored must be kept.
        if let Some((place, job)) =
            placed.filter(|(_, job)| report.is_ok() || store.record(job.queued.request).is_ok())
        {
            place.fill(job);
        }
        report
    }

    fn check_submission(&self, submission: &Submission) -> Result<()> {
        let invalid =
            |message: String, remedy: &str| Err(Error::invalid(InputCode::Usage, message, remedy));
        if let Some(field) = submission.unknown.keys().next() {
            return invalid(
                format!("A request has no field `{field}`."),
                "/api/v1/openapi.json lists the fields.",
            );
        }
        if let Some(name) = submission
            .spec
            .env
            .iter()
            .find(|entry| !entry.contains('='))
        {
            return invalid(
                format!(
                    "The variable `{name}` has no value, and a server passes on none of its own."
                ),
                "Write NAME=value.",
            );
        }
        submission.policy.as_ref().map_or(Ok(()), |name| {
            self.standing().refuse_another_policy(Some(name))
        })?;
        let Some(agent) = &submission.agent else {
            return Ok(());
        };
        let members = ServerStore(&self.host.own).tokens(Some(&self.member.team))?;
        if !members.iter().any(|token| {
            token.is_valid()
                && token.member.name == *agent
                && token.member.roles.iter().any(|role| *role != Role::Auditor)
        }) {
            return invalid(
                format!("The team has no member `{agent}` who may run a check."),
                "Give --agent the name in their token.",
            );
        }
        Ok(())
    }

    /// Stores the promise to run. The job goes in its place once that is committed.
    fn promise(
        &self,
        transaction: &Transaction,
        record: &Record,
        only: Option<usize>,
    ) -> Result<Option<(Held<'_>, Job)>> {
        let queued = Queued {
            request: record.request.id,
            only,
            executor: self.member.name.clone(),
        };
        if !record.is_waiting(only)
            || !transaction.enqueue(&queued)?
            || record.state() == State::AwaitingApproval
        {
            return Ok(None);
        }
        if self.host.is_draining() {
            return Err(Error::declined(
                DeclineCode::ServerUnavailable,
                "The server is stopping.",
                "Try again once it is back.",
            ));
        }
        let place = self
            .host
            .queue
            .reserve(&self.member.team, Some(self.policy.settings.hosting.queued))?;
        Ok(Some((
            place,
            job_for(&self.member.team, queued, record, &self.policy),
        )))
    }

    /// Queues what has not run. Only whoever may run the whole request has a say in how.
    pub fn run(&self, action: Action, id: &IdPrefix, order: &RunOrder) -> Result<Report> {
        let record = self.record_for(action, id)?;
        let service = &self.service;
        let request = &record.request;
        let id = &request.id.into();
        check_can_run_alone(&record, order.check)?;
        let offer = Offer {
            backend: order.backend,
            image: order.image.clone(),
            is_cold: false,
        };
        if let Some(blocker) = mismatch_with(&offer, request) {
            return Ok(service.show(id)?.held_back(blocker));
        }
        if order.applicability == Some(Applicability::Changed)
            && !request.allow_changed
            && record.state() != State::AwaitingApproval
        {
            service.requests()?.block(
                request.id,
                source_changed(request, "The requester's tree has changed"),
            )?;
            self.host.announce(request.id, None);
        } else if let Some((place, job)) = service.store()?.write(|transaction| {
            self.promise(transaction, &transaction.record(request.id)?, order.check)
        })? {
            place.fill(job);
        }
        service.show(id)
    }

    /// What was asked to run then does.
    pub fn approve(&self, id: &IdPrefix) -> Result<Report> {
        self.on(Action::Permit, id, |service, id| {
            let record = service.store()?.find(id)?;
            self.refuse_own(&record, "approve")?;
            let report = service.approve(id)?;
            if record.state() == State::AwaitingApproval {
                self.host
                    .take_up(&self.member.team, Some(record.request.id))?;
            }
            Ok(report)
        })
    }

    pub fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Result<Report> {
        let report = self.on(Action::Permit, id, |service, id| {
            service.accept(id, reason, overrules)
        })?;
        self.host.measures.waivers.inc();
        Ok(report)
    }

    pub fn challenge(&self, id: &IdPrefix, most: Option<NonZeroUsize>) -> Result<Challenged> {
        self.on(Action::Challenge, id, |service, id| {
            let _slot = self
                .host
                .queue
                .slot_now(&self.member.team, team_limit(&self.policy))?;
            service.waiting_for_signer()?.challenge(id, most)
        })
    }

    pub fn judge(&self, id: &IdPrefix) -> Result<Report> {
        self.on(Action::Challenge, id, |service, id| {
            let host = &self.host;
            let _slot =
                (host.queue).slot_soon(&self.member.team, team_limit(&self.policy), || {
                    host.is_draining()
                })?;
            service.waiting_for_signer()?.judge_request(id, &Unobserved)
        })
    }

    /// It is sent from memory, so a large source is left to the operator.
    pub fn bundle(&self, id: &IdPrefix, with_source: bool) -> Result<Bundle> {
        if with_source
            && self.record_for(Action::Read, id)?.request.snapshot.bytes > MAX_SOURCE_SENT.0
        {
            return Err(Error::declined(
                DeclineCode::TooLarge,
                format!(
                    "The source is larger than the {MAX_SOURCE_SENT} that a server puts in a bundle."
                ),
                format!(
                    "Leave out --with-source, or have the server's operator run `proctor receipt export {} --with-source --out bundle --team {}` there.",
                    id.as_str(),
                    self.member.team
                ),
            ));
        }
        self.on(Action::Read, id, |service, id| {
            service.bundle(id, with_source)
        })
    }
}
