//! Receipts and remarks, each proved to be in the ledger, and cut down to what the table needs.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::commit::Commit;
use crate::evidence::adverse_part;
use crate::model::plain::shortened;
use crate::model::{
    Command, Digest, Identity, Occasion, PullRef, Remark, Repository, RequestId, Said, Task,
};
use crate::receipt::ledger::{Checkpoint, Entry, merkle};
use crate::receipt::{Opened, PREDICATE_TYPE, PublicKey, REMARK_TYPE, Trust};

const MAX_COMMAND_CHARS: usize = 80;

/// One line of `evidence.jsonl`.
#[derive(Serialize, Deserialize)]
pub struct Signed {
    pub index: u64,
    pub entry: String,
    /// The inclusion proof, from the leaf's sibling upwards.
    pub hashes: Vec<Digest>,
    /// The signed file, byte for byte.
    pub envelope: String,
}

/// Codes stay text, so that a later release's still open.
#[derive(Deserialize)]
pub struct Receipt {
    pub request: RequestId,
    pub requester: Identity,
    pub settled_at: Timestamp,
    pub verdict: String,
    pub snapshot: Tested,
    pub task: Option<Task>,
    pub repository: Option<Repository>,
    pub pull: Option<PullRef>,
    #[serde(default)]
    pub authors: Vec<String>,
    pub policy: Policy,
    pub checks: Vec<Check>,
}

#[derive(Deserialize)]
pub struct Tested {
    pub commit: Option<String>,
    view: Option<View>,
}

#[derive(Deserialize)]
struct View {
    id: Digest,
}

#[derive(Deserialize)]
pub struct Policy {
    pub name: String,
    pub digest: Digest,
}

#[derive(Deserialize)]
pub struct Check {
    name: Option<String>,
    command: Command,
    pub outcome: String,
    pub earlier_attempts: Attempts,
}

#[derive(Deserialize)]
pub struct Attempts {
    pub unsuccessful: u64,
}

impl Check {
    pub fn is_same(&self, other: &Self) -> bool {
        self.command == other.command
    }

    pub fn label(&self) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| shortened(&self.command.to_string(), MAX_COMMAND_CHARS))
    }
}

pub struct Run {
    pub index: u64,
    pub envelope: Digest,
    /// As git would store it.
    pub snapshot: Digest,
    /// Its key was revoked by then. It opens no gate, and what speaks against it still does.
    pub is_void: bool,
    pub receipt: Receipt,
}

pub struct Entered {
    pub index: u64,
    pub envelope: Digest,
    pub remark: Remark,
}

/// A remark that says that a gate opened.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub run: &'a Run,
    pub entered: &'a Entered,
    /// As git would store it, where the opening says.
    pub base: Digest,
    pub base_given: bool,
    pub policy: Digest,
    pub trusted_ref: Option<&'a str>,
    /// The first release signed none.
    pub occasion: Option<&'a Occasion>,
}

impl Opening<'_> {
    pub fn commit(&self) -> Option<&String> {
        self.occasion
            .map_or(self.run.receipt.snapshot.commit.as_ref(), |occasion| {
                occasion.commit.as_ref()
            })
    }

    pub fn tip(&self) -> Option<&String> {
        self.occasion?.position.tip.as_ref()
    }

    /// Whether the commit was among the change's own when the gate was asked.
    pub fn had(&self, commit: &Commit) -> bool {
        let series = self
            .occasion
            .iter()
            .flat_map(|occasion| &occasion.position.commits);
        series
            .chain(self.commit())
            .any(|id| commit.is_named(Some(id)))
    }

    pub fn trees(&self) -> &[String] {
        self.occasion
            .map_or(&[], |occasion| &occasion.position.trees)
    }

    pub fn branch(&self) -> Option<&String> {
        self.occasion?.branch.as_ref()
    }
}

/// What ties attempts at one change together.
#[derive(PartialEq, Eq, Hash)]
enum Tie {
    Snapshot(Digest),
    Pull(String, u64),
    Task(String),
}

#[derive(Default)]
pub struct Evidence {
    runs: Vec<Run>,
    ties: HashMap<Tie, Vec<usize>>,
    remarks: HashMap<RequestId, Vec<Entered>>,
    void: HashMap<RequestId, Vec<(u64, Digest)>>,
}

impl Evidence {
    /// They must come in the ledger's order. The error completes the sentence "The ledger's entry …".
    pub fn add(
        &mut self,
        signed: &Signed,
        checkpoint: &Checkpoint,
        trust: &Trust,
    ) -> Result<(), String> {
        let index = signed.index;
        if !merkle::is_included(
            signed.entry.as_bytes(),
            index,
            &signed.hashes,
            checkpoint.tree(),
        ) {
            return Err("is not in the ledger that the checkpoint signs".to_owned());
        }
        let bytes = signed.envelope.as_bytes();
        let digest = Digest::of(bytes);
        let revoked_key = |key: Option<&PublicKey>| {
            let key = key.ok_or("is signed by a key that is not trusted")?;
            Ok::<_, String>(
                key.id()
                    .ok()
                    .filter(|_| !trust.accepts(key, &checkpoint.origin, Some(index))),
            )
        };
        match serde_json::from_str(&signed.entry) {
            Ok(Entry::Receipt { envelope, .. }) if envelope == digest => {
                let opened = Opened::<Receipt>::parse(bytes, PREDICATE_TYPE)?;
                let revoked = revoked_key(opened.signer(trust.keys()))?;
                let is_void = self.note_void(opened.predicate.request, index, revoked);
                let view = opened.predicate.snapshot.view.as_ref();
                self.add_run(Run {
                    index,
                    envelope: digest,
                    snapshot: view.map_or(opened.snapshot, |view| view.id),
                    is_void,
                    receipt: opened.predicate,
                });
            }
            Ok(Entry::Remark { envelope, .. }) if envelope == digest => {
                let opened = Opened::<Remark>::parse(bytes, REMARK_TYPE)?;
                let revoked = revoked_key(opened.signer(trust.keys()))?;
                let is_void = self.note_void(opened.predicate.request, index, revoked);
                let remark = if is_void {
                    adverse_part(opened.predicate)
                } else {
                    Some(opened.predicate)
                };
                remark
                    .into_iter()
                    .for_each(|remark| self.add_remark(index, digest, remark));
            }
            _ => return Err("does not name the envelope that comes with it".to_owned()),
        }
        Ok(())
    }

    fn note_void(&mut self, request: RequestId, index: u64, revoked_key: Option<Digest>) -> bool {
        revoked_key
            .inspect(|&key| self.void.entry(request).or_default().push((index, key)))
            .is_some()
    }

    /// How many receipts and remarks a key signed after it was revoked.
    pub fn count_void(&self) -> usize {
        self.void.values().map(Vec::len).sum()
    }

    /// The index and the key of each of those about a request.
    pub fn void_on(&self, run: &Run) -> &[(u64, Digest)] {
        self.void
            .get(&run.receipt.request)
            .map_or(&[], Vec::as_slice)
    }

    /// Whether the gate may have relied on something that has turned out to be void.
    pub fn undermines(&self, opening: &Opening) -> bool {
        let was_known = |&(index, key): &(u64, Digest)| {
            opening
                .occasion
                .and_then(|occasion| occasion.revoked.get(&key))
                .is_some_and(|&point| point <= index)
        };
        let attempts = self.attempts_like(opening.run);
        let mut void = attempts.into_iter().flat_map(|run| self.void_on(run));
        void.any(|one| one.0 < opening.entered.index && !was_known(one))
    }

    fn add_run(&mut self, run: Run) {
        for tie in ties_of(&run) {
            self.ties.entry(tie).or_default().push(self.runs.len());
        }
        self.runs.push(run);
    }

    fn add_remark(&mut self, index: u64, envelope: Digest, remark: Remark) {
        // They can be large, and the table has no column for them.
        if !matches!(remark.said, Said::Judgement { .. } | Said::Challenge { .. }) {
            let remarks = self.remarks.entry(remark.request).or_default();
            remarks.reserve_exact(1);
            remarks.push(Entered {
                index,
                envelope,
                remark,
            });
        }
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    fn tied<'a>(&'a self, tie: &Tie) -> impl DoubleEndedIterator<Item = &'a Run> + use<'a> {
        self.ties
            .get(tie)
            .into_iter()
            .flatten()
            .map(|&at| &self.runs[at])
    }

    pub fn runs_on(&self, snapshot: Digest) -> impl DoubleEndedIterator<Item = &Run> {
        self.tied(&Tie::Snapshot(snapshot))
    }

    /// The requests on the same files, in the same pull request, or earlier in the same task. Oldest first.
    pub fn attempts_like(&self, run: &Run) -> Vec<&Run> {
        let mut found = Vec::new();
        for tie in ties_of(run) {
            let others = self.tied(&tie);
            if matches!(tie, Tie::Task(_)) {
                // A task's name may be used again once its change is done.
                let earlier = others.rev().filter(|other| {
                    other.index < run.index
                        && Repository::may_be_same(other.receipt.repository, run.receipt.repository)
                });
                found.extend(earlier.take_while(|other| self.openings_of(other).next().is_none()));
            } else {
                found.extend(others);
            }
        }
        found.sort_by_key(|run| run.index);
        found.dedup_by_key(|run| run.index);
        found
    }

    pub fn remarks_on(&self, run: &Run) -> &[Entered] {
        self.remarks
            .get(&run.receipt.request)
            .map_or(&[], Vec::as_slice)
    }

    pub fn openings_of<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = Opening<'a>> {
        self.remarks_on(run)
            .iter()
            .filter(|_| !run.is_void)
            .filter_map(move |entered| {
                let Said::GateOpened {
                    base,
                    base_given,
                    policy,
                    trusted_ref,
                    occasion,
                    ..
                } = &entered.remark.said
                else {
                    return None;
                };
                Some(Opening {
                    run,
                    entered,
                    base: occasion
                        .as_ref()
                        .map_or(*base, |occasion| occasion.base_view),
                    base_given: *base_given,
                    policy: *policy,
                    trusted_ref: trusted_ref.as_deref(),
                    occasion: occasion.as_deref(),
                })
            })
    }

    pub fn openings_on(&self, snapshot: Digest) -> impl Iterator<Item = Opening<'_>> {
        self.runs_on(snapshot).flat_map(|run| self.openings_of(run))
    }
}

fn ties_of(run: &Run) -> impl Iterator<Item = Tie> + use<> {
    let receipt = &run.receipt;
    let pull = receipt
        .pull
        .as_ref()
        .map(|pull| Tie::Pull(pull.repository.clone(), pull.number));
    let task = receipt
        .task
        .as_ref()
        .filter(|_| pull.is_none())
        .map(|task| Tie::Task(task.name.clone()));
    [Some(Tie::Snapshot(run.snapshot)), pull, task]
        .into_iter()
        .flatten()
}
