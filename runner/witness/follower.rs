//! What a witness cosigns: a checkpoint of a ledger that it follows, which extends the last one.

use std::path::PathBuf;

use jiff::Timestamp;
use signed_note::Note;

use super::protocol::AddCheckpoint;
use super::state::{Cause, State, Turn};
use crate::model::{Digest, Result};
use crate::receipt::ledger::{Checkpoint, WitnessRule, body_of, merkle};
use crate::receipt::{PublicKey, Trust};

const MAX_LEDGERS: usize = 1000;

pub enum Ledgers {
    /// By their origins.
    Named(Vec<String>),
    /// Whichever a followed key signs, so also a fork under a new name.
    Any,
}

pub struct Follower {
    pub state: State,
    key_files: Vec<PathBuf>,
    ledgers: Ledgers,
}

/// One for each status of the protocol.
pub enum Rejection {
    Malformed(&'static str),
    UnknownLedger,
    NotSigned,
    /// The size that was last cosigned, which the caller did not start from.
    Conflict(u64),
    Inconsistent,
}

impl Follower {
    pub fn new(state: State, key_files: Vec<PathBuf>, ledgers: Ledgers) -> Result<Self> {
        let follower = Self {
            state,
            key_files,
            ledgers,
        };
        follower.keys().map(|_| follower)
    }

    /// They are read for every call, so that a rotation or a revocation needs no restart.
    fn keys(&self) -> Result<Vec<PublicKey>> {
        Ok(Trust::read(&self.key_files, &WitnessRule::default())?.unrevoked_keys())
    }

    /// Returns the cosignature's line.
    pub fn add_checkpoint(&self, body: &[u8]) -> Result<Result<String, Rejection>> {
        let (call, origin) = match parse(body) {
            Ok(parsed) => parsed,
            Err(problem) => return Ok(Err(Rejection::Malformed(problem))),
        };
        let is_named = match &self.ledgers {
            Ledgers::Named(origins) => origins.contains(&origin),
            Ledgers::Any => true,
        };
        let checkpoint = match authentic(&call.note, &self.keys()?) {
            Some(checkpoint) => checkpoint,
            None if is_named => return Ok(Err(Rejection::NotSigned)),
            None => return Ok(Err(Rejection::UnknownLedger)),
        };
        let saved = self.state.update(|turn| {
            let latest = turn.latest(&origin)?;
            if !is_named || latest.is_none() && turn.origins()?.len() >= MAX_LEDGERS {
                refuse(turn, &call, &checkpoint, Cause::UnknownLedger, None)?;
                return Ok(Err(Rejection::UnknownLedger));
            }
            if let Some(rejection) = rejection_of(turn, &call, &checkpoint, latest)? {
                return Ok(Err(rejection));
            }
            if latest.is_none() {
                tracing::warn!(origin, size = checkpoint.size, "following a new ledger");
            }
            let now = Timestamp::now().as_second();
            turn.save(&checkpoint, now).map(|()| Ok(now))
        })?;
        Ok(saved.map(|at| self.state.cosign(&checkpoint.note, at)))
    }
}

/// The call, and its checkpoint's origin.
fn parse(body: &[u8]) -> Result<(AddCheckpoint, String), &'static str> {
    let text = str::from_utf8(body).map_err(|_| "The body is not UTF-8.")?;
    let call: AddCheckpoint = text.parse()?;
    let note = Note::from_bytes(call.note.as_bytes()).map_err(|_| "The note is malformed.")?;
    let claimed = tlog_tiles::Checkpoint::from_bytes(note.text())
        .map_err(|_| "The note is not a checkpoint.")?;
    // SQLite's integers are signed, and the tree's arithmetic doubles a size.
    if claimed.size() >= 1 << 62 {
        return Err("The checkpoint's size is too large.");
    }
    Ok((call, claimed.origin().to_owned()))
}

/// Signatures of unknown keys are ignored. A wrong one of a known key spoils the note.
fn authentic(note: &str, keys: &[PublicKey]) -> Option<Checkpoint> {
    let body = body_of(note);
    let mut opened = None;
    for line in note[body.len()..].lines().skip(1) {
        let with_one_signature = format!("{body}\n{line}\n");
        match Checkpoint::open(&with_one_signature, keys) {
            Ok(checkpoint) => opened = opened.or(Some(checkpoint)),
            problem
                if problem.as_ref().err()
                    == Checkpoint::open(&with_one_signature, &[]).as_ref().err() => {}
            Err(_) => return None,
        }
    }
    // `open` forgives what an editor does to a note, and lines that were never signed must not be cosigned.
    opened.filter(|checkpoint| body_of(&checkpoint.note) == body)
}

/// In the protocol's order. Whatever speaks against the ledger is kept.
fn rejection_of(
    turn: &Turn,
    call: &AddCheckpoint,
    checkpoint: &Checkpoint,
    latest: Option<(u64, Digest)>,
) -> Result<Option<Rejection>> {
    let empty = (0, Digest::of([]));
    let last = latest.unwrap_or(empty);
    let last_size = last.0;
    let rejection = if call.old_size > checkpoint.size {
        Rejection::Malformed("The old size is larger than the checkpoint's.")
    } else if call.old_size != last_size {
        Rejection::Conflict(last_size)
    } else if checkpoint.size == 0 && checkpoint.tree() != empty
        || !merkle::is_consistent(last, checkpoint.tree(), &call.proof)
    {
        Rejection::Inconsistent
    } else {
        return Ok(None);
    };
    let known_root = turn.root_at(&checkpoint.origin, checkpoint.size)?;
    if known_root.is_some_and(|root| root != checkpoint.root) {
        refuse(turn, call, checkpoint, Cause::Fork, Some(checkpoint.size))?;
    } else if last_size > 0 && call.old_size == last_size && checkpoint.size != last_size {
        // A caller that is only late does not know the last size.
        let cause = match checkpoint.size < last_size {
            true => Cause::Shorter,
            false => Cause::Inconsistent,
        };
        refuse(turn, call, checkpoint, cause, Some(last_size))?;
    }
    Ok(Some(rejection))
}

fn refuse(
    turn: &Turn,
    call: &AddCheckpoint,
    checkpoint: &Checkpoint,
    cause: Cause,
    against: Option<u64>,
) -> Result<()> {
    let Checkpoint { origin, size, .. } = checkpoint;
    tracing::error!(origin, size, %cause, cosigned = against, "refused a checkpoint");
    // Without the lines that anyone could have added.
    let request = AddCheckpoint {
        old_size: call.old_size,
        proof: call.proof.clone(),
        note: checkpoint.note.clone(),
    };
    turn.keep_refusal(checkpoint, cause, &request.to_string(), against)
}
