//! Whether a server is the required check on the audited branch, and when it has been.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::source::{Fetch, RangeSource};
use crate::audit::git::{Objects, fork_of};
use crate::audit::{Line, Watch};
use crate::forge::Mirror;
use crate::model::{Error, Registration, Result};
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
        source: &RangeSource,
        line: &Line,
        fetch: Fetch,
    ) -> Result<Option<Watcher>> {
        let mut watchers = Vec::new();
        let mut unfetched = Vec::new();
        for registration in store.read(|transaction| transaction.repositories())? {
            let mirror = Mirror::of(&registration, &store.home);
            let through = || {
                let objects = Objects::new(&Default::default());
                objects.add_repository(&mirror.location().ok()?).ok()?;
                fork_of(&objects, line, &mirror.tip()?, &mut HashMap::new())
            };
            let mut place = through();
            // A copy that was registered a moment ago, or restored from a backup, is empty.
            if mirror.tip().is_none() || place.is_some_and(|place| place + 1 < line.commits.len()) {
                match fetch(&registration.name) {
                    Ok(()) => place = through().or(place),
                    Err(error) => unfetched.push((registration.clone(), error)),
                }
            }
            watchers.extend(place.map(|through| Watcher {
                registration,
                through,
            }));
        }
        let rank = |watcher: &Watcher| {
            let name = watcher.registration.name.as_str();
            let age = self.0.iter().position(|(known, _)| known.name == name);
            (
                watcher.through,
                source.is_of(&watcher.registration),
                Reverse(age),
            )
        };
        let best = watchers.into_iter().max_by_key(rank);
        // A copy that is behind matters only if it might have won.
        let is_settled = best.as_ref().is_some_and(|best| {
            best.through + 1 == line.commits.len()
                && (source.is_of(&best.registration)
                    || !unfetched.iter().any(|(other, _)| source.is_of(other)))
        });
        match unfetched.pop().filter(|_| !is_settled) {
            Some((registration, error)) => Err(not_fetched(&registration, error)),
            None => Ok(best),
        }
    }

    /// A repository that was removed has no copy, nor has a backup, and its past is still under the same rules.
    /// `tips` are those that the server's openings name, each with its branch.
    pub fn watcher_without_copy(
        &self,
        source: &RangeSource,
        line: &Line,
        tips: &BTreeSet<(String, String)>,
    ) -> Option<Watcher> {
        let reach = |name: &str| {
            let tips = source.trunk_tips(name).into_iter();
            tips.filter_map(|tip| fork_of(&source.objects, line, &tip, &mut HashMap::new()))
                .max()
        };
        let ranked = self.0.iter().map(|(registration, _)| {
            let name = registration.branch_name();
            let own = tips.iter().filter(|(branch, _)| *branch == name);
            let seen = own.filter_map(|(_, tip)| line.place_named(tip)).max();
            ((source.is_of(registration), seen), registration)
        });
        let ((_, seen), registration) = ranked
            .filter(|((is_own, seen), _)| *is_own || seen.is_some())
            .max_by_key(|(rank, _)| *rank)?;
        let branch = reach(&format!("origin/{}", registration.branch));
        Some(Watcher {
            registration: registration.clone(),
            through: branch.or_else(|| reach("")).max(seen)?,
        })
    }
}

fn not_fetched(registration: &Registration, mut error: Error) -> Error {
    let name = &registration.name;
    if let Error::Declined {
        message, remedy, ..
    }
    | Error::Invalid {
        message, remedy, ..
    } = &mut error
    {
        *message = format!(
            "The repository `{name}` may have these commits, and was not fetched. {message}"
        );
        *remedy = format!("{remedy} If it is gone, run `proctor repository remove {name}`.");
    }
    error
}
