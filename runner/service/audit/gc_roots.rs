//! All that a store could give up, each with the strongest reason to keep it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use crate::image::Images;
use crate::model::{Digest, Outcome, Record, RequestId, Result, Span};
use crate::sandbox::lower_layers;
use crate::store::{Store, StoredFile, Transaction, admitted_life, after, files_in};

/// A file's time comes from a coarser clock than a check's.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

pub struct Lives {
    pub output: Span,
    pub snapshots: Span,
    pub gate_evidence: Span,
    /// Whether a request's own policy may ask for longer.
    pub may_be_longer: bool,
}

/// Strongest first. When the store is too large, things go in the reverse order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// An unsettled request needs it, a hold keeps it, or it is an imported image.
    Needed,
    OpenedGate,
    Recent,
    /// A copy that can be made again from the objects.
    Cache,
    Unwanted,
}

pub enum Thing {
    /// All the logs of one request.
    Logs(Vec<StoredFile>),
    Artifact(StoredFile),
    Tree(Digest),
    LowerLayer(PathBuf, Digest),
}

/// The greater the key, the sooner the thing goes.
type Rank = (Reason, Reverse<Timestamp>);

fn before(time: Timestamp, span: Span) -> Timestamp {
    time.checked_sub(SignedDuration::from_millis(
        span.0.try_into().unwrap_or(i64::MAX),
    ))
    .unwrap_or(Timestamp::MIN)
}

#[derive(Default)]
struct Reasons {
    trees: HashMap<Digest, Rank>,
    /// For output that has another reason than its age, or a longer life.
    logs: HashMap<RequestId, (Reason, Span)>,
    artifacts: HashMap<Digest, (Reason, Span)>,
    /// A running check's artifacts are in no record yet.
    earliest_start: Option<Timestamp>,
}

impl Reasons {
    fn keep_trees(
        &mut self,
        trees: impl IntoIterator<Item = Digest>,
        reason: Reason,
        used: Timestamp,
    ) {
        for tree in trees {
            let rank = self.trees.entry(tree).or_insert((reason, Reverse(used)));
            *rank = (*rank).min((reason, Reverse(used)));
        }
    }

    fn need(&mut self, trees: impl IntoIterator<Item = Digest>) {
        self.keep_trees(trees, Reason::Needed, Timestamp::MAX);
    }

    fn keep_output(&mut self, record: &Record, reason: Reason, life: Span) {
        let strengthen = |held: &mut (Reason, Span)| *held = (held.0.min(reason), held.1.max(life));
        strengthen(self.logs.entry(record.request.id).or_insert((reason, life)));
        for artifact in record.results.iter().flat_map(|result| &result.artifacts) {
            strengthen(
                self.artifacts
                    .entry(artifact.sha256)
                    .or_insert((reason, life)),
            );
        }
    }

    fn keep_whole(&mut self, record: &Record, reason: Reason, used: Timestamp) {
        let layers = record
            .results
            .iter()
            .flat_map(|result| &result.layers)
            // A warm build is only a cache.
            .filter(|layer| layer.built_on.is_none())
            .map(|layer| layer.digest);
        self.keep_trees(
            record.request.trees().into_iter().chain(layers),
            reason,
            used,
        );
        self.keep_output(record, reason, Span(u64::MAX));
    }

    /// What is in use, has been captured or set up since `used`, or has opened a gate since `opened`.
    fn of_present_use(
        store: &Store,
        transaction: &Transaction,
        used: Timestamp,
        opened: Timestamp,
    ) -> Result<Self> {
        let mut reasons = Self::default();
        for id in transaction.unsettled()? {
            let record = transaction.record(id)?;
            reasons.keep_whole(&record, Reason::Needed, Timestamp::MAX);
            let environment = &record.request.environment;
            let mut layers = environment.layers.clone();
            for step in &environment.setup {
                layers.extend(store.cached_layer(environment.setup_key(step, &layers)));
            }
            reasons.need(layers.iter().map(|layer| layer.digest));
            let running = record
                .results
                .iter()
                .filter(|result| result.outcome == Outcome::Running);
            reasons.earliest_start = running
                .filter_map(|result| result.started_at)
                .chain(reasons.earliest_start)
                .min();
        }
        for id in transaction
            .holds()?
            .into_iter()
            .flat_map(|hold| hold.requests)
        {
            reasons.keep_whole(&transaction.record(id)?, Reason::Needed, Timestamp::MAX);
        }
        let images = Images::new(&store.home).list();
        reasons.need(images.iter().map(|image| image.tree));
        for (id, opened) in transaction.gate_evidence_since(opened)? {
            reasons.keep_whole(&transaction.record(id)?, Reason::OpenedGate, opened);
        }
        transaction.read_captures(used, |snapshot, captured| {
            let layers = snapshot.dependencies.iter().map(|layer| layer.digest);
            reasons.keep_trees(layers.chain([snapshot.id]), Reason::Recent, captured);
        })?;
        for (note, layer) in store
            .setup_notes()
            .into_iter()
            .filter(|(note, _)| note.modified >= used)
        {
            let base = layer
                .iter()
                .flat_map(|layer| &layer.built_on)
                .map(|base| base.snapshot);
            let trees = base.chain(layer.iter().map(|layer| layer.digest));
            reasons.keep_trees(trees, Reason::Recent, note.modified);
        }
        Ok(reasons)
    }
}

/// The trees that are in use, or have come into use since a time.
pub fn trees_in_use(
    store: &Store,
    transaction: &Transaction,
    since: Timestamp,
) -> Result<Vec<Digest>> {
    Ok(Reasons::of_present_use(store, transaction, since, since)?
        .trees
        .into_keys()
        .collect())
}

/// What is to be kept longest comes first. Trees that nothing keeps are left out.
pub fn ranked(store: &Store, lives: &Lives, now: Timestamp) -> Result<Vec<(Rank, Thing)>> {
    // Files are listed before the database is read, so that it knows the request of each.
    let mut logs: HashMap<_, Vec<_>> = HashMap::new();
    store
        .log_files()
        .for_each(|(request, file)| logs.entry(request).or_default().push(file));
    let artifacts = files_in(&store.artifacts());
    let oldest = before(now, lives.snapshots);

    let reasons = store.read(|transaction| {
        let mut reasons =
            Reasons::of_present_use(store, transaction, oldest, before(now, lives.gate_evidence))?;
        let mut longer = Vec::new();
        let longer_at = if lives.may_be_longer {
            now
        } else {
            Timestamp::MAX
        };
        transaction.read_recent_requests(oldest, longer_at, |request| {
            let own = |setting| {
                if lives.may_be_longer {
                    admitted_life(&request, setting)
                } else {
                    Span(0)
                }
            };
            if after(request.created_at, own("snapshots").max(lives.snapshots)) > now {
                reasons.keep_trees(request.trees(), Reason::Recent, request.created_at);
            }
            longer.extend((own("output") > lives.output).then(|| (request.id, own("output"))));
        })?;
        for (id, life) in longer {
            reasons.keep_output(&transaction.record(id)?, Reason::Recent, life);
        }
        Ok(reasons)
    })?;

    let rank = |reason, is_wanted: bool, used| {
        (
            if is_wanted { reason } else { Reason::Unwanted },
            Reverse(used),
        )
    };
    let rank_output = |held: Option<&(Reason, Span)>, used| {
        let (reason, life) = held.copied().unwrap_or((Reason::Recent, lives.output));
        rank(reason, after(used, life) > now, used)
    };
    let trees = reasons.trees.iter();
    let mut things: Vec<_> = trees.map(|(id, rank)| (*rank, Thing::Tree(*id))).collect();
    for (request, files) in logs {
        let written = files.iter().map(|file| file.modified).max().unwrap_or(now);
        let held = reasons.logs.get(&request);
        things.push((rank_output(held, written), Thing::Logs(files)));
    }
    for file in artifacts {
        let held = match reasons.earliest_start {
            Some(start) if start.duration_since(file.modified) < CLOCK_SLACK => {
                Some(&(Reason::Needed, Span(u64::MAX)))
            }
            _ => file
                .name()
                .parse()
                .ok()
                .and_then(|digest| reasons.artifacts.get(&digest)),
        };
        things.push((rank_output(held, file.modified), Thing::Artifact(file)));
    }
    for (folder, tree, used) in lower_layers::cached(&store.home) {
        let used = used.try_into().unwrap_or(now);
        let is_forgotten =
            lower_layers::is_warm_build(&folder) && !reasons.trees.contains_key(&tree);
        let layer = Thing::LowerLayer(folder, tree);
        things.push((
            rank(Reason::Cache, used > oldest && !is_forgotten, used),
            layer,
        ));
    }
    things.sort_by_key(|(rank, _)| *rank);
    Ok(things)
}
