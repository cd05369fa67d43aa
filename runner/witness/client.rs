//! Asking one witness to cosign a checkpoint.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use super::list::Witness;
use super::protocol::AddCheckpoint;
use crate::machine::locked;
use crate::model::plain::{plain_line, shortened};
use crate::model::{Digest, Result};
use crate::outbound;
use crate::receipt::ledger::{Checkpoint, Cosignature, body_of};
use crate::text_file::{self, Readers};

/// Sixteen ML-DSA cosignatures fit.
const MAX_ANSWER_BYTES: u64 = 64 << 10;
/// One call to learn the witness's size, one to add older keys, and some for races with other callers.
const MAX_CALLS: usize = 6;

/// The witnesses whose last call timed out, and whether another is under way. Only one caller at a time waits for
/// such a witness, or exports would take up the threads that a server answers gates with.
static SILENT: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());

/// What a witness may need of the ledger.
pub trait Log: Sync {
    /// The store's folder, where each witness's last cosignature is kept.
    fn home(&self) -> &Path;

    fn size(&self) -> Result<u64>;

    fn prove(&self, old_size: u64, size: u64) -> Result<Vec<Digest>>;

    /// Signature lines by the keys that came before the current one.
    fn earlier_signatures(&self, checkpoint: &Checkpoint) -> Result<String>;
}

/// What to do about a witness that cannot be reached.
#[derive(Clone, Copy, PartialEq)]
pub enum IfAway {
    /// Its last cosignature serves, if that is of the same checkpoint.
    UseKept,
    GoWithout,
}

/// Why there is no cosignature. As text, it completes the sentence "The witness …".
pub enum Failure {
    Unavailable(String),
    /// It has cosigned a later checkpoint meanwhile.
    Overtaken,
    /// It has cosigned this many entries, which is more than the ledger has.
    Shorter(u64),
    /// The ledger does not begin with the entries that it has cosigned, which are this many.
    Forked(u64),
    UnknownLedger,
    UnknownKey,
    WrongCosignature,
}

impl Failure {
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Unavailable(_) | Self::Overtaken | Self::WrongCosignature => false,
            Self::Shorter(_) | Self::Forked(_) | Self::UnknownLedger | Self::UnknownKey => true,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let after_restore = "If the store was restored from a backup, its operator tells the auditors and runs `proctor ledger rename`";
        match self {
            Self::Unavailable(cause) => write!(f, "gave no cosignature ({cause}). Try again later"),
            Self::Overtaken => write!(f, "has cosigned a later checkpoint. Try again"),
            Self::Shorter(size) => write!(
                f,
                "refuses: it has cosigned the size {size}, and the ledger is now shorter. {after_restore}"
            ),
            Self::Forked(size) => write!(
                f,
                "refuses: the ledger does not extend what it cosigned at the size {size}. {after_restore}"
            ),
            Self::UnknownLedger => write!(
                f,
                "refuses: it does not follow this ledger. Give its operator the checkpoint's first line"
            ),
            Self::UnknownKey => write!(
                f,
                "refuses: it does not trust the signing key. Give its operator the output of `proctor key show --all`"
            ),
            Self::WrongCosignature => write!(
                f,
                "answered with no cosignature by its key. Correct the `key` in witnesses.toml"
            ),
        }
    }
}

fn unavailable(cause: impl fmt::Display) -> Failure {
    Failure::Unavailable(shortened(&plain_line(cause), 200))
}

impl Witness {
    /// It is always asked, since a store that is rolled back takes the kept cosignature back with it.
    pub fn cosign(
        &self,
        checkpoint: &Checkpoint,
        log: &dyn Log,
        if_away: IfAway,
        deadline: Instant,
    ) -> Result<Cosignature, Failure> {
        let body = body_of(&checkpoint.note);
        let file = self.last_note_in(log.home());
        let last = fs::read_to_string(&file).unwrap_or_default();
        let mut lines = last.lines();
        let last_size = lines
            .next()
            .filter(|origin| *origin == checkpoint.origin)
            .and_then(|_| lines.next()?.parse().ok())
            .filter(|size| *size <= checkpoint.size);
        let answer = match self.submit(checkpoint, last_size.unwrap_or(0), log, deadline) {
            Err(away @ Failure::Unavailable(_)) if if_away == IfAway::UseKept => {
                return self.key.find(body, &last).ok_or(away);
            }
            Err(refusal @ (Failure::Shorter(_) | Failure::Forked(_))) => {
                // Or its next outage would hide the refusal.
                let _ = fs::remove_file(&file);
                return Err(refusal);
            }
            answer => answer?,
        };
        let cosignature = self.key.find(body, &answer);
        let cosignature = cosignature.ok_or(Failure::WrongCosignature)?;
        // Without the file, the next caller only has to ask again.
        let note = format!("{}{}", checkpoint.note, cosignature.line);
        let _ = text_file::replace(&file, &note, Readers::Owner);
        Ok(cosignature)
    }

    fn last_note_in(&self, home: &Path) -> PathBuf {
        home.join(format!("witnessed/{:08x}", self.key.id()))
    }

    /// Returns the witness's signature lines.
    fn submit(
        &self,
        checkpoint: &Checkpoint,
        mut old_size: u64,
        log: &dyn Log,
        deadline: Instant,
    ) -> Result<String, Failure> {
        let mut note = checkpoint.note.clone();
        for _ in 0..MAX_CALLS {
            let call = AddCheckpoint {
                old_size,
                proof: log.prove(old_size, checkpoint.size).map_err(unavailable)?,
                note: note.clone(),
            };
            let (status, answer) = self.post(&call, deadline)?;
            match (status, answer.trim().parse()) {
                (200, _) => return Ok(answer),
                // Version 1.0 of the protocol says so of a second root for one size.
                (409, Ok(size)) if size == old_size => return Err(Failure::Forked(size)),
                (409, Ok(size)) if size <= checkpoint.size => old_size = size,
                (409, Ok(size)) if size <= log.size().map_err(unavailable)? => break,
                (409, Ok(size)) => {
                    // This cannot succeed. It lets the witness tell a rollback from a caller that was only late.
                    let rollback = AddCheckpoint {
                        old_size: size,
                        proof: Vec::new(),
                        note,
                    };
                    let _ = self.post(&rollback, deadline);
                    return Err(Failure::Shorter(size));
                }
                // It may not have been told of a rotation yet.
                (403, _) if note == checkpoint.note => {
                    note += &log.earlier_signatures(checkpoint).map_err(unavailable)?;
                    if note == checkpoint.note {
                        return Err(Failure::UnknownKey);
                    }
                }
                (403, _) => return Err(Failure::UnknownKey),
                (404, _) => return Err(Failure::UnknownLedger),
                (422, _) => return Err(Failure::Forked(old_size)),
                _ => return Err(unavailable(format!("HTTP {status} {}", answer.trim()))),
            }
        }
        Err(Failure::Overtaken)
    }

    fn post(&self, call: &AddCheckpoint, deadline: Instant) -> Result<(u16, String), Failure> {
        if let Some(is_called) = locked(&SILENT).get_mut(&self.url)
            && std::mem::replace(is_called, true)
        {
            return Err(unavailable("it has stopped answering"));
        }
        let answer = outbound::agent_for(&self.url)
            .post(format!("{}/add-checkpoint", self.url))
            .config()
            .timeout_global(Some(deadline.saturating_duration_since(Instant::now())))
            .build()
            .send(call.to_string())
            .and_then(|mut response| {
                let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
                let text = body.lossy_utf8(true).read_to_string()?;
                Ok((response.status().as_u16(), text))
            });
        match answer {
            Err(ureq::Error::Timeout(_)) => locked(&SILENT).insert(self.url.clone(), false),
            _ => locked(&SILENT).remove(&self.url),
        };
        answer.map_err(unavailable)
    }
}
