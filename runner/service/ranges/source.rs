//! Where a range's commits are read: in a clone, in a server's own copy, or in what a client sent.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write as _};

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use crate::audit::git::{Bounds, Objects, Range, enclose};
use crate::forge::{Mirror, TRUSTED_REF};
use crate::model::{DeclineCode, Error, InputCode, Registration, Repository, Result, text};
use crate::service::steps::Service;
use crate::snapshot::{self, Location};

/// Brings a server's copy of a registered repository up to date, by its name.
pub type Fetch<'a> = &'a dyn Fn(&str) -> Result<()>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RangeQuery {
    #[serde(flatten)]
    pub range: Range,
    /// A registered one. It is then read in place of a clone.
    pub repository: Option<String>,
}

/// The first line of what a client sends. The range's git objects may follow it.
#[derive(Default, Serialize, Deserialize)]
pub struct RangeQuestion {
    #[serde(flatten)]
    pub query: RangeQuery,
    /// What the range is in the client's clone.
    pub bounds: Option<Bounds>,
    pub url: Option<String>,
    /// The commits of each trusted ref there, by its name in a policy. The default one's name is empty.
    #[serde(default)]
    pub trunks: BTreeMap<String, Vec<String>>,
}

pub struct RangeSource {
    pub(super) objects: Objects,
    pub(super) bounds: Bounds,
    pub(super) asked: String,
    pub(super) url: Option<String>,
    /// The address is only a client's word.
    pub(super) is_sent: bool,
    repository: Option<String>,
    clone: Option<Location>,
    sent_trunks: BTreeMap<String, Vec<String>>,
}

impl RangeSource {
    pub fn here(service: &Service, query: &RangeQuery) -> Result<Self> {
        Self::in_clone(service, query)?
            .map_or_else(|| Self::in_mirror(service, query, &|_| Ok(())), Ok)
    }

    /// `None` if this is no clone, or the query names a registered repository.
    pub fn in_clone(service: &Service, query: &RangeQuery) -> Result<Option<Self>> {
        let location = Location::of(&service.context.folder)?;
        if !location.is_git || query.repository.is_some() {
            return Ok(None);
        }
        let objects = Objects::new(&service.context.interrupted);
        objects.add_repository(&location)?;
        Ok(Some(Self {
            bounds: query.range.resolve(&objects, &location, &str::to_owned)?,
            objects,
            asked: query.range.to_string(),
            url: snapshot::repository_names(&location)?
                .0
                .and_then(|url| without_login(&url)),
            is_sent: false,
            repository: None,
            clone: Some(location),
            sent_trunks: BTreeMap::new(),
        }))
    }

    fn in_mirror(service: &Service, query: &RangeQuery, fetch: Fetch) -> Result<Self> {
        let store = service.store()?;
        let all = store.read(|transaction| transaction.repositories())?;
        let registration = choose(&all, query.repository.as_deref())?;
        fetch(&registration.name)?;
        let location = Mirror::of(registration, &store.home).location()?;
        let objects = Objects::new(&service.context.interrupted);
        objects.add_repository(&location)?;
        let full_name = |revision: &str| {
            let (name, steps) =
                revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
            match name == "HEAD" || name.trim_start_matches("origin/") == registration.branch {
                true => format!("{TRUSTED_REF}{steps}"),
                false => revision.to_owned(),
            }
        };
        let bounds = query.range.resolve(&objects, &location, &full_name).map_err(|error| {
            let remedy = format!("The server's copy has the branch {} and no tags. Give commits' ids or dates, or export in a clone.", registration.branch);
            Error::invalid(InputCode::Revision, error.problem().message, remedy)
        })?;
        Ok(Self {
            objects,
            bounds,
            asked: query.range.to_string(),
            url: Some(registration.url.clone()),
            is_sent: false,
            repository: Some(registration.name.clone()),
            clone: None,
            sent_trunks: BTreeMap::new(),
        })
    }

    /// For a client's question. `rest` is what followed it.
    pub fn asked_for(
        service: &Service,
        question: RangeQuestion,
        rest: Option<BufReader<File>>,
        fetch: Fetch,
    ) -> Result<Self> {
        let Some(bounds) = question.bounds else {
            return Self::in_mirror(service, &question.query, fetch);
        };
        let mut objects = Objects::new(&service.context.interrupted);
        match rest {
            Some(upload) => objects.add_upload(upload, bounds.ids()?[1].kind())?,
            None => {
                objects.add_repository(&mirror_with(service, &bounds.last, fetch)?.location()?)?
            }
        }
        Ok(Self {
            objects,
            bounds,
            asked: question.query.range.to_string(),
            url: question.url.and_then(|url| without_login(&url)),
            is_sent: true,
            repository: None,
            clone: None,
            sent_trunks: question.trunks,
        })
    }

    /// Whether the query named this repository, or the clone is one of it.
    pub(super) fn is_of(&self, registration: &Registration) -> bool {
        let remote = |url: &str| Repository::new(Some(url), url).remote;
        match &self.repository {
            Some(name) => *name == registration.name,
            None => self.url.as_deref().and_then(remote) == remote(&registration.url),
        }
    }

    /// `name` is a policy's `gate.trusted_ref`, or empty.
    pub(super) fn trunk_tips(&self, name: &str) -> Vec<String> {
        match &self.clone {
            Some(location) => {
                snapshot::trunk_tips(location, Some(name).filter(|name| !name.is_empty()))
            }
            None => self.sent_trunks.get(name).cloned().unwrap_or_default(),
        }
    }

    /// `trusted` is the team's `gate.trusted_ref`.
    pub fn question(&self, query: &RangeQuery, trusted: Option<&str>) -> RangeQuestion {
        let names = ["", trusted.unwrap_or_default()].into_iter();
        RangeQuestion {
            query: query.clone(),
            bounds: Some(self.bounds.clone()),
            url: self.url.clone(),
            trunks: names
                .map(|name| (name.to_owned(), self.trunk_tips(name)))
                .collect(),
        }
    }

    /// Appends the range's objects to its question.
    pub fn enclose(&self, question: &RangeQuestion, file: &File) -> Result<()> {
        let tips = question.trunks.values().flatten();
        let tips = Vec::from_iter(tips.filter_map(|tip| tip.parse().ok()));
        let mut out = BufWriter::new(file);
        enclose(&self.objects, &self.bounds, &tips, &mut out)?;
        Ok(out.flush().context("packing the commits")?)
    }
}

fn choose<'a>(all: &'a [Registration], name: Option<&str>) -> Result<&'a Registration> {
    let found = match (name, all) {
        (None, [only]) => Some(only),
        _ => all.iter().find(|one| Some(one.name.as_str()) == name),
    };
    found.ok_or_else(|| {
        let message = name.map_or("This is not a git work tree.".to_owned(), |name| {
            format!("No repository is registered as `{name}`.")
        });
        let remedy = match text::some_of(all.iter().map(|one| &one.name)) {
            names if names.is_empty() => {
                "Run it in a clone that is not bare, without --repository.".to_owned()
            }
            names => format!("Run it in a clone, or give --repository one of these: {names}."),
        };
        Error::invalid(InputCode::Revision, message, remedy)
    })
}

fn mirror_with(service: &Service, commit: &str, fetch: Fetch) -> Result<Mirror> {
    let store = service.store()?;
    let all = store.read(|transaction| transaction.repositories())?;
    let with_it = |one: &Registration| {
        Some(Mirror::of(one, &store.home)).filter(|mirror| mirror.has_merged(commit))
    };
    let after_fetching = || {
        all.iter()
            .filter(|one| fetch(&one.name).is_ok())
            .find_map(with_it)
    };
    all.iter()
        .find_map(with_it)
        .or_else(after_fetching)
        .ok_or_else(|| {
            Error::declined(
                DeclineCode::MissingObjects,
                "No registered branch has the range.",
                "Send its objects after the question.",
            )
        })
}

/// `None` for a path, which means nothing on another machine.
fn without_login(remote: &str) -> Option<String> {
    let with_scheme = match remote.split_once(':') {
        Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
            format!("ssh://{host}/{}", path.trim_start_matches('/'))
        }
        _ => remote.to_owned(),
    };
    let url = url::Url::parse(&with_scheme).ok()?;
    let port = url
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    Some(format!(
        "{}://{}{port}{}",
        url.scheme(),
        url.host_str()?,
        url.path()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_export_names_no_login_and_no_path() {
        for (remote, shown) in [
            (
                "https://ci:secret@forge.example:8443/acme/shop.git?token=secret",
                Some("https://forge.example:8443/acme/shop.git"),
            ),
            (
                "git@forge.example:acme/shop.git",
                Some("ssh://forge.example/acme/shop.git"),
            ),
            ("/home/ann/shop", None),
            ("file:///home/ann/shop", None),
        ] {
            assert_eq!(without_login(remote).as_deref(), shown);
        }
    }
}
