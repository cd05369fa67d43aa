//! Registering a team's repositories, and taking their webhooks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use ureq::http::HeaderMap;

use super::desk::Chore;
use super::link::{Link, Secrets};
use crate::forge::{Credential, Delivery, Site};
use crate::machine::{self, locked};
use crate::model::{Action, DeclineCode, Error, InputCode, Registration, Result, TeamName};
use crate::receipt::ledger::AdminSubject;
use crate::service::hosted::caller::Caller;
use crate::service::hosted::host::Host;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRepository {
    /// Giving a name again, with the same address, replaces its login and settings.
    pub name: String,
    /// The address of its page.
    pub url: String,
    /// Of an account that may read it, and write statuses and comments.
    pub token: Option<String>,
    /// A GitHub App's id and private key, in place of a token.
    pub app_id: Option<String>,
    pub app_key: Option<String>,
    /// The trusted branch. Left out, the repository's default one.
    pub branch: Option<String>,
    /// The name of its statuses. Left out, `proctor`.
    pub context: Option<String>,
    /// Run a fork's pull request without an approval.
    #[serde(default)]
    pub run_forks: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Registered {
    #[serde(flatten)]
    pub registration: Registration,
    pub webhook_url: String,
    /// Only in the answer to registering it.
    pub webhook_secret: Option<String>,
    /// Why the forge is not up to date.
    pub fault: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RepositoryList {
    pub repositories: Vec<Registered>,
}

/// What an admin's command line asks of a server.
pub trait Registrar {
    fn add_repository(&self, new: &NewRepository) -> Result<Registered>;
    fn list_repositories(&self) -> Result<RepositoryList>;
    fn remove_repository(&self, name: &TeamName) -> Result<RepositoryList>;
}

pub struct Registry<'a>(pub &'a Caller);

fn invalid(message: impl Into<String>, remedy: &str) -> Error {
    Error::invalid(InputCode::Usage, message, remedy)
}

impl NewRepository {
    fn credential(&self) -> Result<Credential> {
        let is_plain =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        match (
            self.token.as_deref().map(str::trim),
            &self.app_id,
            &self.app_key,
        ) {
            (Some(token), None, None) if is_plain(token) => Ok(Credential::Token(token.to_owned())),
            (None, Some(id), Some(key)) if is_plain(id) => Ok(Credential::App {
                id: id.clone(),
                key: key.clone(),
            }),
            _ => Err(invalid(
                "The login is missing, or is more than one word.",
                "Give the forge's token alone, or a GitHub App's id and key.",
            )),
        }
    }
}

fn refuse_unfit(registration: &Registration, others: &[Registration]) -> Result<()> {
    let Registration {
        name,
        url,
        branch,
        context,
        ..
    } = registration;
    if [name.clone(), context.replace('/', "-")]
        .iter()
        .any(|text| text.parse::<TeamName>().is_err())
    {
        return Err(invalid(
            "The name or the context is not plain.",
            "Use up to 64 letters, digits, dots, dashes and underscores. A context may have slashes too.",
        ));
    }
    if gix::refs::FullName::try_from(format!("refs/heads/{branch}")).is_err() {
        return Err(invalid(
            "The trusted branch has no name that git allows.",
            "Push to the repository first, or give --branch.",
        ));
    }
    for other in others {
        let (message, remedy) = match (other.name == *name, other.url.eq_ignore_ascii_case(url)) {
            (true, false) => (
                format!("{name} is the name of {}.", other.url),
                "Choose another, or remove that one.",
            ),
            (false, true) if other.context == *context => (
                format!("{} posts the same status on that repository.", other.name),
                "For a second branch, give another --context.",
            ),
            _ => continue,
        };
        return Err(Error::declined(DeclineCode::Conflict, message, remedy));
    }
    Ok(())
}

impl Registry<'_> {
    /// The forge is asked first, so that a wrong address or login stores nothing.
    pub fn add(&self, new: NewRepository) -> Result<Registered> {
        let Caller { host, member, .. } = self.0;
        let store = self.0.allowed(Action::Administer)?.store()?;
        let sites = &host.settings.forges.sites;
        let (site, path) = Site::of(sites, &new.url)?;
        let credential = new.credential()?;
        let forge = site.connect(&path, &credential)?;
        // A client would wait for an unavailable server, and here it is the admin who must look.
        let unreached = |error: Error| {
            let problem = error.problem();
            invalid(
                problem.message,
                "See that the address is right, that the forge is up, and that the login may read the repository.",
            )
        };
        let default_branch = forge.default_branch().map_err(unreached)?;
        let registration = Registration {
            account: forge.account().map_err(unreached)?,
            name: new.name,
            url: format!("{}/{path}", site.url),
            branch: new.branch.unwrap_or(default_branch),
            context: new.context.unwrap_or_else(|| "proctor".to_owned()),
            run_forks: new.run_forks,
        };
        let name = &registration.name;
        refuse_unfit(
            &registration,
            &store.read(|transaction| transaction.repositories())?,
        )?;
        let own = host.own.store()?;
        let earlier: Option<Secrets> =
            own.read(|transaction| transaction.forge_secrets(&member.team, name))?;
        let webhook = match earlier {
            Some(earlier) => earlier.webhook,
            None => hex::encode(machine::random::<32>()?),
        };
        let secrets = Secrets {
            credential,
            webhook,
        };
        own.write(|transaction| transaction.save_forge_secrets(&member.team, name, &secrets))?;
        store.write(|transaction| {
            refuse_unfit(&registration, &transaction.repositories()?)?;
            transaction.save_repository(&registration)?;
            transaction.record_change(
                Some(&member.identity()),
                AdminSubject::Repository,
                "registered",
                name,
                json!(registration),
            )
        })?;
        let link = Link::new(
            &member.team,
            registration.clone(),
            secrets.clone(),
            sites,
            &store.home,
        )?;
        host.desk.watch(link);
        Ok(Registered {
            webhook_secret: Some(secrets.webhook),
            ..self.described(registration)
        })
    }

    pub fn list(&self) -> Result<RepositoryList> {
        let all = self
            .0
            .allowed(Action::Read)?
            .store()?
            .read(|transaction| transaction.repositories())?;
        let repositories = all.into_iter().map(|one| self.described(one)).collect();
        Ok(RepositoryList { repositories })
    }

    /// Its evidence stays, and so do the statuses that the forge shows.
    pub fn remove(&self, name: &str) -> Result<RepositoryList> {
        let Caller { host, member, .. } = self.0;
        let link = self
            .0
            .allowed(Action::Administer)?
            .store()?
            .write(|transaction| {
                let all = transaction.repositories()?;
                let Some(registration) = all.iter().find(|one| one.name == name) else {
                    return Err(Error::invalid(
                        InputCode::NotFound,
                        "The team has no such repository.",
                        "`proctor repository list` shows them.",
                    ));
                };
                transaction.remove_repository(name)?;
                transaction.record_change(
                    Some(&member.identity()),
                    AdminSubject::Repository,
                    "removed",
                    name,
                    json!(registration),
                )?;
                Ok(locked(&host.desk.links).remove(&(member.team.clone(), name.to_owned())))
            })?;
        host.own
            .store()?
            .write(|transaction| transaction.remove_forge_secrets(&member.team, name))?;
        link.map_or(Ok(()), |link| link.remove_copy())?;
        self.list()
    }

    fn described(&self, registration: Registration) -> Registered {
        let Caller { host, member, .. } = self.0;
        let url = &host.settings.forges.url;
        let fault = match host
            .desk
            .link(&(member.team.clone(), registration.name.clone()))
        {
            Some(link) => locked(&link.notes).fault.clone(),
            None => Some(
                "The server no longer allows its forge, or has lost its login. Register it again."
                    .to_owned(),
            ),
        };
        Registered {
            webhook_url: format!(
                "{url}/api/v1/teams/{}/repositories/{}/webhook",
                member.team, registration.name
            ),
            webhook_secret: None,
            fault,
            registration,
        }
    }
}

/// A stranger does not learn whether the repository exists.
pub fn receive_webhook(
    host: &Host,
    team: &str,
    name: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<()> {
    let link = team
        .parse()
        .ok()
        .and_then(|team| host.desk.link(&(team, name.to_owned())));
    let read = |link: &Link| {
        Delivery::read(
            link.kind,
            &link.webhook_secret,
            &link.registration.branch,
            headers,
            body,
        )
    };
    let Some((link, delivery)) = link.as_deref().and_then(|link| Some((link, read(link)?))) else {
        return Err(Error::declined(
            DeclineCode::Unauthenticated,
            "The delivery was not sent with the secret of a repository here.",
            "Give the webhook the address and the secret that `proctor repository add` printed.",
        ));
    };
    if let Some((branch, pusher)) = &delivery.push {
        host.team(&link.id.0)?
            .store()?
            .write(|transaction| match pusher {
                Some(pusher) => transaction.add_pusher(name, branch, pusher),
                None => transaction.forget_pushers(name, branch),
            })?;
    }
    if let Some(number) = delivery.pull {
        if let Some(pusher) = delivery.pusher {
            let service = host.team(&link.id.0)?;
            service
                .store()?
                .write(|transaction| transaction.add_pull_people(name, number, &[pusher]))?;
        }
        locked(&link.notes).stale.insert(number);
        host.desk.ask(&link.id, Chore::Pull(number));
    }
    if delivery.is_about_the_branch {
        host.desk.ask(&link.id, Chore::Poll);
    }
    Ok(())
}
