//! A registered repository, with what it takes to reach it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::forge::{Credential, Forge, Mirror, Site};
use crate::machine::locked;
use crate::model::{Error, ForgeKind, QueueEntry, Registration, Result, TeamName};

/// A team, and the name of one of its repositories.
pub type LinkId = (TeamName, String);

#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    pub credential: Credential,
    pub webhook: String,
}

pub struct Link {
    pub id: LinkId,
    pub registration: Registration,
    pub kind: ForgeKind,
    pub webhook_secret: String,
    pub forge: Box<dyn Forge>,
    pub mirror: Mirror,
    pub notes: Mutex<Notes>,
    /// Held while the copy is written: an audit fetches beside the chores, and two gits would trip over each other's locks.
    is_removed: Mutex<bool>,
}

/// What a restart may forget, since the first poll finds it out again.
#[derive(Default)]
pub struct Notes {
    /// The pull requests that may have changed on the forge.
    pub stale: HashSet<u64>,
    /// Those that a person has asked to run again.
    pub again: HashSet<u64>,
    pub queue: Vec<QueueEntry>,
    /// How often in a row the chore of each pull request has failed. `None` is the poll.
    pub failures: HashMap<Option<u64>, u32>,
    /// The latest of those failures.
    pub fault: Option<String>,
}

impl Link {
    /// `home` is the team's store.
    pub fn new(
        team: &TeamName,
        registration: Registration,
        secrets: Secrets,
        sites: &[Site],
        home: &Path,
    ) -> Result<Self> {
        let (site, path) = Site::of(sites, &registration.url)?;
        Ok(Self {
            id: (team.clone(), registration.name.clone()),
            kind: site.kind,
            webhook_secret: secrets.webhook,
            forge: site.connect(&path, &secrets.credential)?,
            mirror: Mirror::of(&registration, home),
            registration,
            notes: Mutex::default(),
            is_removed: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.registration.name
    }

    pub fn fetch(&self, other: Option<(&str, &str)>) -> Result<()> {
        let is_removed = locked(&self.is_removed);
        if *is_removed {
            return Err(Error::Interrupted);
        }
        self.mirror.fetch(self.forge.git_login()?, other)
    }

    /// A chore that is under way cannot bring it back.
    pub fn remove_copy(&self) -> Result<()> {
        let mut is_removed = locked(&self.is_removed);
        *is_removed = true;
        self.mirror.remove()
    }
}
