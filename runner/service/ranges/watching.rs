//! Whether a server is the required check on the audited branch, and when it has been.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use super::source::Fetch;
use crate::audit::git::{Objects, fork_of};
use crate::audit::{Line, Watch};
use crate::forge::Mirror;
use crate::model::{Registration, Result};
use crate::receipt::ledger::AdminSubject;
use crate::store::Store;

pub struct Watcher {
    pub registration: Registration,
    /// The latest commit of the line that its branch has.
    pub through: usize,
}

/// Each branch that was ever registered, with the stretch of the ledger in which it was.
pub struct Registrations(Vec<(Registration, Range<u64>)>);

impl Registrations {
    pub fn read(store: &Store) -> Result<Self> {
        let changes = store.read(|transaction| {
            transaction.changes(Some(AdminSubject::Repository), None, u32::MAX)
        })?;
        let mut all: Vec<(Registration, Range<u64>)> = Vec::new();
        for (index, change) in changes {
            let index = u64::from(index);
            for (_, period) in all
                .iter_mut()
                .filter(|(known, _)| known.name == change.name)
            {
                period.end = period.end.min(index);
            }
            let registered = serde_json::from_value(change.details)
                .ok()
                .filter(|_| change.verb == "registered");
            all.extend(registered.map(|registration| (registration, index..u64::MAX)));
        }
        Ok(Self(all))
    }

    pub fn watch(&self, branch: String, through: usize) -> Watch {
        let own = self
            .0
            .iter()
            .filter(|(registration, _)| registration.branch_name() == branch);
        Watch {
            periods: own.map(|(_, period)| period.clone()).collect(),
            branch,
            through,
        }
    }

    /// The registered branch that has most of the line. Whoever exports has no say but in a tie, or they could choose laxer rules.
    pub fn watcher_of(
        &self,
        store: &Store,
        named: Option<&str>,
        line: &Line,
        fetch: Fetch,
    ) -> Result<Option<Watcher>> {
        let mut watchers = Vec::new();
        for registration in store.read(|transaction| transaction.repositories())? {
            let mirror = Mirror::of(&registration, &store.home);
            let through = || {
                let objects = Objects::new(&Default::default());
                objects.add_repository(&mirror.location().ok()?).ok()?;
                fork_of(&objects, line, &mirror.tip()?, &mut HashMap::new())
            };
            // A copy that was registered a moment ago, or restored from a backup, is empty.
            if mirror.tip().is_none() {
                fetch(&registration.name)?;
            }
            let Some(mut place) = through() else { continue };
            if place + 1 < line.commits.len() {
                fetch(&registration.name)?;
                place = through().unwrap_or(place);
            }
            watchers.push(Watcher {
                registration,
                through: place,
            });
        }
        let rank = |watcher: &Watcher| {
            let name = watcher.registration.name.as_str();
            let age = self.0.iter().position(|(known, _)| known.name == name);
            (watcher.through, named == Some(name), Reverse(age))
        };
        Ok(watchers.into_iter().max_by_key(rank))
    }
}
