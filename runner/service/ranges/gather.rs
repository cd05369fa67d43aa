//! Finding the requests that bear on a range, and the facts that tie them to its commits.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::source::{Fetch, RangeSource};
use super::watching::Registrations;
use crate::audit::Line;
use crate::audit::git::{Bases, Candidate, Snapshots, find_merges, fork_of, read_line};
use crate::forge::Mirror;
use crate::model::{Digest, Repository, RequestId, Result, Said};
use crate::store::{RequestTies, Store};

pub struct Gathered {
    pub line: Line,
    /// Oldest first.
    pub requests: Vec<RequestId>,
    pub url: Option<String>,
}

pub fn gather(store: &Store, source: &RangeSource, fetch: Fetch) -> Result<Gathered> {
    let snapshots = &mut Snapshots::new(&source.objects);
    let mut line = read_line(snapshots, &source.bounds)?;
    let registrations = Registrations::read(store)?;
    let watcher = registrations.watcher_of(store, source, &line, fetch)?;
    if let Some(watcher) = &watcher {
        source
            .objects
            .add_repository(&Mirror::of(&watcher.registration, &store.home).location()?)?;
    }
    let ties = store.read(|transaction| transaction.request_ties())?;
    let bases = Bases::of(snapshots, &line)?;
    let answers = Answers::read(store, &ties, &bases)?;
    let watcher = watcher
        .or_else(|| registrations.watcher_without_copy(source, &line, &answers.servers_tips));
    line.facts.merges = find_merges(snapshots, &line, &bases, &answers.candidates)?;

    let wanted = line.snapshots();
    let ties = bearing_on(&ties, &wanted);
    let tips = ties
        .iter()
        .filter_map(|request| answers.tips.get(&request.id));
    let tips = BTreeSet::from_iter(tips.flatten());
    let start = answers.earliest_place(&line, &wanted, &tips);
    let first = line.facts.first;
    let mut line = line.cut(start.unwrap_or(first), &wanted);
    let watched = watcher
        .as_ref()
        .map(|watcher| watcher.through.saturating_sub(first - line.facts.first));
    place_tips(source, &mut line, &tips, &answers.trusted_refs, watched);

    let branch = watcher
        .as_ref()
        .map(|watcher| watcher.registration.branch_name());
    line.facts.watch = branch
        .zip(watched)
        .map(|(branch, through)| registrations.watch(branch, through));

    let is_borne_out = |url: &String| {
        let remote = Repository::new(Some(url), url).remote;
        !source.is_sent || ties.iter().any(|request| request.remote == remote)
    };
    Ok(Gathered {
        line,
        requests: ties.iter().map(|request| request.id).collect(),
        url: watcher
            .map(|watcher| watcher.registration.url)
            .or_else(|| source.url.clone().filter(is_borne_out)),
    })
}

/// Says where the answers' tips meet the line, and how far each trusted ref reaches now.
fn place_tips(
    source: &RangeSource,
    line: &mut Line,
    tips: &BTreeSet<&String>,
    trusted_refs: &BTreeSet<String>,
    watched: Option<usize>,
) {
    let mut known = HashMap::new();
    let mut fork = |tip: &String| fork_of(&source.objects, line, tip, &mut known);
    let off_the_line = tips.iter().filter(|tip| line.place_named(tip).is_none());
    let forks = off_the_line
        .filter_map(|&tip| Some((tip.clone(), fork(tip)?)))
        .collect();
    let trunks = trusted_refs.iter().filter_map(|name| {
        let tips = source.trunk_tips(name);
        Some((
            name.clone(),
            tips.iter().filter_map(&mut fork).chain(watched).max()?,
        ))
    });
    line.facts.trunks = trunks.collect();
    line.facts.forks = forks;
}

/// The requests on the snapshots, and the other attempts in their pull requests and tasks.
fn bearing_on<'a>(all: &'a [RequestTies], snapshots: &BTreeSet<Digest>) -> Vec<&'a RequestTies> {
    let own = || {
        all.iter()
            .filter(|request| snapshots.contains(&request.snapshot))
    };
    let pulls: HashSet<_> = own().filter_map(|request| request.pull.as_ref()).collect();
    let tasks: HashSet<_> = own()
        .filter(|request| request.pull.is_none())
        .filter_map(|request| request.task.as_ref())
        .collect();
    let bears = |request: &&RequestTies| {
        snapshots.contains(&request.snapshot)
            || request
                .pull
                .as_ref()
                .is_some_and(|pull| pulls.contains(pull))
            || request
                .task
                .as_ref()
                .is_some_and(|task| tasks.contains(task))
    };
    all.iter().filter(bears).collect()
}

/// What the store says that gates have answered. It only guides the search, and is not yet known to be authentic.
#[derive(Default)]
struct Answers {
    candidates: Vec<Candidate>,
    tips: HashMap<RequestId, Vec<String>>,
    /// The branch and the tip of each opening for a pull request.
    servers_tips: BTreeSet<(String, String)>,
    /// The default one's name is empty.
    trusted_refs: BTreeSet<String>,
}

impl Answers {
    /// The oldest commit that the answers about these snapshots name.
    fn earliest_place(
        &self,
        line: &Line,
        wanted: &BTreeSet<Digest>,
        tips: &BTreeSet<&String>,
    ) -> Option<usize> {
        let own = self
            .candidates
            .iter()
            .filter(|candidate| wanted.contains(&candidate.snapshot));
        let named = own.flat_map(|candidate| [candidate.base, candidate.snapshot]);
        let places = named.filter_map(|snapshot| line.places_with(snapshot).first().copied());
        places
            .chain(tips.iter().filter_map(|tip| line.place_named(tip)))
            .min()
    }

    fn read(store: &Store, ties: &[RequestTies], bases: &Bases) -> Result<Self> {
        let by_id: HashMap<_, _> = ties.iter().map(|request| (request.id, request)).collect();
        let mut answers = Self::default();
        store.read(|transaction| {
            transaction.read_gate_answers(|remark| {
                let tips = answers.tips.entry(remark.request).or_default();
                match (remark.said, by_id.get(&remark.request)) {
                    (Said::GateClosed { tip, .. }, _) => tips.extend(tip),
                    (
                        Said::GateOpened {
                            base,
                            occasion,
                            trusted_ref,
                            ..
                        },
                        Some(request),
                    ) => {
                        let occasion = occasion.as_deref();
                        answers.trusted_refs.insert(trusted_ref.unwrap_or_default());
                        answers.servers_tips.extend(occasion.and_then(|occasion| {
                            occasion.branch.clone().zip(occasion.position.tip.clone())
                        }));
                        tips.extend(occasion.and_then(|occasion| occasion.position.tip.clone()));
                        let base = occasion.map_or(base, |occasion| occasion.base_view);
                        answers
                            .candidates
                            .extend(bases.since(base).is_some().then(|| Candidate {
                                snapshot: request.snapshot,
                                base,
                                paths: occasion.map(|occasion| occasion.paths),
                                length:
                                    occasion.map_or(0, |occasion| occasion.position.trees.len()),
                                commit: occasion.and_then(|occasion| occasion.commit.clone()),
                                pull: request.pull.as_ref().map(|(_, number)| *number),
                            }));
                    }
                    _ => {}
                }
            })
        })?;
        // A pull request that was merged with its gate closed should be known too, with its failures.
        let unopened = ties
            .iter()
            .filter(|request| !answers.tips.contains_key(&request.id));
        answers.candidates.extend(unopened.filter_map(|request| {
            Some(Candidate {
                snapshot: request.snapshot,
                base: request.base.filter(|&base| bases.since(base).is_some())?,
                paths: None,
                length: 0,
                commit: None,
                pull: Some(request.pull.as_ref()?.1),
            })
        }));
        Ok(answers)
    }
}
