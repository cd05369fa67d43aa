//! The repositories that a server watches, and what is to be done for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::backlog::{Backlog, Urgency};
use super::link::{Link, LinkId};
use crate::forge::Site;
use crate::machine::locked;
use crate::model::{CommitStatus, Problem, PullRef, RequestId, Result, TeamName};
use crate::service::reading::Report;
use crate::store::Store;

pub struct ForgeSettings {
    pub sites: Vec<Site>,
    /// Where people and forges reach the server, with no slash at its end.
    pub url: String,
    /// How often each forge is asked for what no webhook told.
    pub poll: Duration,
    /// Writes a pull request's comment, in Markdown.
    pub summary: fn(&CommitStatus, Option<&Report>) -> String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Chore {
    Poll,
    /// Weigh every pull request anew, since a decision on one may bear on others.
    Reweigh,
    Pull(u64),
}

#[derive(Default)]
pub struct Desk {
    pub(super) links: Mutex<HashMap<LinkId, Arc<Link>>>,
    pub(super) chores: Backlog<LinkId, Chore>,
    pub(super) judgements: Backlog<RequestId, (LinkId, u64)>,
    /// When each recent judgement ended, and why it could not be made.
    pub(super) judged: Mutex<HashMap<RequestId, (Instant, Option<Problem>)>>,
    /// The requests that are not settled, each with its pull request.
    pub(super) awaited: Mutex<HashMap<RequestId, (LinkId, u64)>>,
}

impl Desk {
    pub(super) fn link(&self, id: &LinkId) -> Option<Arc<Link>> {
        locked(&self.links).get(id).cloned()
    }

    /// At a server's start. Returns a warning for each of the team's repositories that it cannot watch.
    pub fn take_up(
        &self,
        team: &TeamName,
        store: &Store,
        own: &Store,
        sites: &[Site],
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for registration in store.read(|transaction| transaction.repositories())? {
            let name = registration.name.clone();
            let secrets = own.read(|transaction| transaction.forge_secrets(team, &name))?;
            let why = match secrets
                .map(|secrets| Link::new(team, registration, secrets, sites, &store.home))
            {
                Some(Ok(link)) => {
                    self.watch(link);
                    continue;
                }
                Some(Err(error)) => error.problem().message,
                None => "Its login is lost. Register it again.".to_owned(),
            };
            warnings.push(format!(
                "The repository {name} of {team} gets no statuses. {why}"
            ));
        }
        Ok(warnings)
    }

    pub(super) fn watch(&self, link: Link) {
        let id = link.id.clone();
        locked(&self.links).insert(id.clone(), Arc::new(link));
        self.ask(&id, Chore::Poll);
    }

    pub(super) fn ask(&self, id: &LinkId, chore: Chore) {
        self.chores.add(id, chore, Urgency::Awaited, Duration::ZERO);
    }

    /// A repository that the server cannot watch stays as it was last fetched.
    pub fn fetch(&self, team: &TeamName, name: &str) -> Result<()> {
        let link = self.link(&(team.clone(), name.to_owned()));
        link.map_or(Ok(()), |link| link.fetch(None))
    }

    fn links_of(&self, team: &TeamName) -> Vec<Arc<Link>> {
        let links = locked(&self.links);
        links
            .values()
            .filter(|link| link.id.0 == *team)
            .cloned()
            .collect()
    }

    /// A member's clone may be behind a branch that the server watches.
    pub fn latest_after(&self, team: &TeamName, tip: String) -> String {
        let links = self.links_of(team);
        let mut later = links.iter().filter(|link| link.mirror.has_merged(&tip));
        later.find_map(|link| link.mirror.tip()).unwrap_or(tip)
    }

    pub fn hear_of(&self, request: RequestId) {
        if let Some((id, number)) = locked(&self.awaited).get(&request) {
            self.ask(id, Chore::Pull(*number));
        }
    }

    /// A person has decided something, about this pull request if about any.
    pub fn hear_of_decision(&self, team: &TeamName, pull: Option<&PullRef>) {
        if let Some(pull) = pull {
            self.ask(
                &(team.clone(), pull.repository.clone()),
                Chore::Pull(pull.number),
            );
        }
        for id in locked(&self.links).keys().filter(|id| id.0 == *team) {
            self.chores
                .add(id, Chore::Reweigh, Urgency::Routine, Duration::ZERO);
        }
    }
}
