//! Removing old output, snapshots and layers, beside running processes. Receipts and the ledger always stay.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context as _;
use jiff::Timestamp;
use serde::Serialize;

use super::gc_roots::{self, Lives, Reason, Thing};
use crate::model::{Blocker, Digest, Result, Size, Span, State};
use crate::policy::Policy;
use crate::sandbox::lower_layers;
use crate::service::context::Context;
use crate::service::executing::discard;
use crate::service::steps::Service;
use crate::snapshot::Objects;
use crate::store::{Store, StoredFile};

const DAY: Duration = Duration::from_secs(86_400);
/// How long `prune` waits for captures and setup steps to end, and how soon an automatic one tries again.
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct PruneQuery {
    pub policy: Option<PathBuf>,
    /// In place of every policy's `retention.output` and `retention.snapshots`.
    pub older_than: Option<Span>,
    /// In place of `retention.size`.
    pub size: Option<Size>,
    pub dry_run: bool,
}

#[derive(Default, Serialize)]
pub struct Pruned {
    pub dry_run: bool,
    /// Requests that were never run in time, and are now settled as `evidence_expired`.
    pub expired_requests: u64,
    /// Counted by request.
    pub logs: Amount,
    pub artifacts: Amount,
    /// The bytes are those of the objects that nothing else shares, with those of layers.
    pub snapshots: Amount,
    /// Unpacked copies, on disk or in an engine's volumes.
    pub cached_layers: Amount,
    /// A capture or a setup step was at work, so snapshots and artifacts were left for next time.
    pub deferred: bool,
}

#[derive(Default, Serialize)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, bytes: u64) {
        self.count += 1;
        self.bytes += bytes;
    }
}

pub fn prune(service: &Service, query: &PruneQuery) -> Result<Pruned> {
    prune_under(
        service,
        &service.policies().choose(query.policy.as_deref())?,
        query,
        TIMEOUT,
    )
}

/// Prunes once a day, and costs one `stat` otherwise. A fault is no reason to spoil a run's result.
pub(in crate::service) fn prune_if_due(service: &Service, policy: &Policy) {
    let marker = service.context.home.join(crate::store::PRUNE_MARKER);
    let mark = |time| {
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&marker)?
            .set_modified(time)
    };
    let now = SystemTime::now();
    let last = fs::metadata(&marker).and_then(|found| found.modified());
    let is_recent = |last: &SystemTime| {
        now.duration_since(*last)
            .unwrap_or_else(|ahead| ahead.duration())
            < DAY
    };
    // A store with no marker is new, and has nothing to give up yet.
    if !policy.settings.retention.automatic
        || last.as_ref().is_ok_and(is_recent)
        || mark(now).is_err()
        || last.is_err()
    {
        return;
    }
    if !prune_under(service, policy, &PruneQuery::default(), Duration::ZERO)
        .is_ok_and(|pruned| !pruned.deferred)
    {
        let _ = mark(now - DAY + RETRY);
    }
}

fn prune_under(
    service: &Service,
    policy: &Policy,
    query: &PruneQuery,
    timeout: Duration,
) -> Result<Pruned> {
    let store = service.store()?;
    let retention = &policy.settings.retention;
    let now = Timestamp::now();
    let lives = Lives {
        output: query.older_than.unwrap_or(retention.output),
        snapshots: query.older_than.unwrap_or(retention.snapshots),
        gate_evidence: retention.gate_evidence,
        may_be_longer: query.older_than.is_none(),
    };
    let expired_requests = expire_requests(service, now, query.dry_run)?;
    let (mut kept, doomed) = choose(store, &lives, query.size.or(retention.size), now)?;
    let mut pruned = Pruned {
        dry_run: query.dry_run,
        expired_requests,
        ..Pruned::default()
    };

    let mut artifacts = Vec::new();
    let mut evicted = Vec::new();
    let scratch = store.runners.own()?.scratch()?;
    for thing in doomed {
        match thing {
            Thing::Logs(files) => pruned
                .logs
                .add(files.iter().map(|file| remove(file, query.dry_run)).sum()),
            Thing::Artifact(file) => artifacts.push(file),
            Thing::LowerLayer(folder, tree)
                if query.dry_run || lower_layers::evict(&folder, &scratch) =>
            {
                pruned
                    .cached_layers
                    .add(unpacked_size(&store.objects, tree));
                evicted.push(folder);
            }
            Thing::LowerLayer(..) | Thing::Tree(_) => {}
        }
    }
    discard(&*service.backends, &scratch, false);

    let Some(_lock) = lock_objects(&service.context, store, timeout)? else {
        return Ok(Pruned {
            deferred: true,
            ..pruned
        });
    };
    // A check may have written the same bytes again meanwhile.
    artifacts.retain(|file| {
        StoredFile::at(file.path.clone()).is_some_and(|now| now.modified == file.modified)
    });
    artifacts
        .iter()
        .for_each(|file| pruned.artifacts.add(remove(file, query.dry_run)));
    store.write(|transaction| {
        // A snapshot reaches a sandbox as its changes from a lower layer, so one that stays needs its tree.
        let layers = lower_layers::cached(&store.home)
            .into_iter()
            .filter(|(folder, ..)| !evicted.contains(folder));
        for tree in gc_roots::trees_in_use(store, transaction, now)?
            .into_iter()
            .chain(layers.map(|layer| layer.1))
        {
            store.objects.reach(tree, &mut kept)?;
        }
        for snapshot in transaction
            .captured_snapshots()?
            .into_iter()
            .filter(|id| !kept.contains(id))
        {
            pruned.snapshots.count += 1;
            if !query.dry_run {
                transaction.forget_captures(snapshot)?;
            }
        }
        Ok(())
    })?;
    let unneeded: Vec<_> = store
        .objects
        .ids()
        .filter(|id| !kept.contains(id))
        .collect();
    pruned.snapshots.bytes = unneeded.iter().map(|&id| store.objects.bytes_of(id)).sum();
    if !query.dry_run {
        for (note, layer) in store.setup_notes() {
            if layer.is_none_or(|layer| !kept.contains(&layer.digest)) {
                fs::remove_file(&note.path).context("forgetting a layer")?;
            }
        }
        store.objects.remove(&unneeded)?;
    }
    Ok(pruned)
}

fn expire_requests(service: &Service, now: Timestamp, dry_run: bool) -> Result<u64> {
    let store = service.store()?;
    let mut count = 0;
    for id in store.read(|transaction| transaction.unsettled())? {
        let record = store.record(id)?;
        let expires_at = record.request.expires_at;
        if now <= expires_at || record.state() == State::Running {
            continue;
        }
        count += 1;
        if !dry_run {
            service
                .requests()?
                .block(id, Blocker::request_expired(expires_at))?;
        }
    }
    Ok(count)
}

fn lock_objects(context: &Context, store: &Store, timeout: Duration) -> Result<Option<File>> {
    let asked = Instant::now();
    loop {
        context.stop_if_interrupted()?;
        match store.objects.try_lock()? {
            None if asked.elapsed() < timeout => std::thread::sleep(Duration::from_millis(5)),
            lock => return Ok(lock),
        }
    }
}

/// The objects to keep, and the things to remove. Once one thing does not fit, all that rank below it go too.
fn choose(
    store: &Store,
    lives: &Lives,
    size: Option<Size>,
    now: Timestamp,
) -> Result<(HashSet<Digest>, Vec<Thing>)> {
    let objects = &store.objects;
    let mut kept = HashSet::new();
    let mut doomed = Vec::new();
    let mut total = 0;
    let is_over = |total| size.is_some_and(|size| total > size.0);
    for ((reason, _), thing) in gc_roots::ranked(store, lives, now)? {
        if reason == Reason::Unwanted || reason != Reason::Needed && is_over(total) {
            doomed.push(thing);
            continue;
        }
        let added = match thing {
            Thing::Tree(tree) | Thing::LowerLayer(_, tree) => objects.reach(tree, &mut kept)?,
            Thing::Logs(_) | Thing::Artifact(_) => Vec::new(),
        };
        if size.is_some() {
            total += added.iter().map(|&id| objects.bytes_of(id)).sum::<u64>();
            total += match &thing {
                Thing::Logs(files) => files.iter().map(|file| file.bytes).sum(),
                Thing::Artifact(file) => file.bytes,
                Thing::LowerLayer(_, tree) => unpacked_size(objects, *tree),
                Thing::Tree(_) => 0,
            };
        }
        if reason != Reason::Needed && is_over(total) {
            added.iter().for_each(|id| _ = kept.remove(id));
            doomed.push(thing);
        }
    }
    Ok((kept, doomed))
}

/// An engine does not say how large a volume is without reading it, so a copy counts as much as its objects.
fn unpacked_size(objects: &Objects, tree: Digest) -> u64 {
    objects
        .reach(tree, &mut HashSet::new())
        .unwrap_or_default()
        .into_iter()
        .map(|id| objects.bytes_of(id))
        .sum()
}

/// Returns the bytes that it frees.
fn remove(file: &StoredFile, dry_run: bool) -> u64 {
    if dry_run || fs::remove_file(&file.path).is_ok() {
        file.bytes
    } else {
        0
    }
}
