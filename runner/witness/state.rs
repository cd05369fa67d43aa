//! A witness's memory: its key, each checkpoint that it has cosigned, and the evidence of each that it refused.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context as _;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension as _, TransactionBehavior, params};
use serde::Serialize;

use crate::machine::{self, locked};
use crate::model::{Digest, Error, InputCode, Result, named_enum};
use crate::receipt::ledger::{Checkpoint, Cosigner, WitnessKey, body_of};

const DATABASE: &str = "witness.db";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// For one cause, in one ledger and in all. A forked ledger goes on sending, and the first refusals say it all.
const MAX_REFUSALS_OF_A_LEDGER: u32 = 10;
const MAX_REFUSALS: u32 = 10_000;

named_enum! {
    Cause {
        /// Another root was cosigned for its size. The two notes prove it to anyone.
        Fork = "fork",
        /// Its proof does not lead from the last cosigned checkpoint.
        Inconsistent = "inconsistent",
        Shorter = "shorter",
        /// A followed key signed it, for a ledger that is not followed.
        UnknownLedger = "unknown_ledger",
    }
}

pub struct State {
    database: Mutex<Connection>,
    cosigner: Cosigner,
}

/// The state, while no other call or process can change it.
pub(super) struct Turn<'a>(rusqlite::Transaction<'a>);

#[derive(Serialize)]
pub struct Report {
    schema: &'static str,
    pub key: WitnessKey,
    pub ledgers: Vec<Followed>,
    /// Oldest first.
    pub refusals: Vec<Refusal>,
}

#[derive(Serialize)]
pub struct Followed {
    pub origin: String,
    pub size: u64,
    pub first_at: Timestamp,
    pub at: Timestamp,
    /// The latest, with its cosignature.
    pub checkpoint: Option<String>,
}

#[derive(Serialize)]
pub struct Refusal {
    pub origin: String,
    pub size: u64,
    pub cause: Cause,
    pub at: Timestamp,
    /// As it came: the old size, the proof and the signed checkpoint.
    pub request: String,
    pub cosigned_size: Option<u64>,
    /// The checkpoint that it conflicts with.
    pub cosigned: Option<String>,
}

fn time(seconds: i64) -> Result<Timestamp> {
    Ok(Timestamp::from_second(seconds).context("reading the witness's state")?)
}

impl State {
    /// With a `name`, a witness is made if the folder has none.
    pub fn open(folder: &Path, name: Option<&str>) -> Result<Self> {
        let unfit = |message: String, remedy| Error::invalid(InputCode::Path, message, remedy);
        let missing = || {
            unfit(
                format!("{} holds no witness.", folder.display()),
                "Give --state the witness's folder. To make a new witness, run `proctor witness key` with --name.",
            )
        };
        if name.is_some_and(|name| {
            !signed_note::is_key_name_valid(name) || name.contains(char::is_control)
        }) {
            return Err(Error::invalid(
                InputCode::Usage,
                "A witness's name cannot be empty, or have a space or a plus sign.",
                "Give --name one such as audit.example.com/witness.",
            ));
        }
        let file = folder.join(DATABASE);
        if !file.exists() {
            name.ok_or_else(missing)?;
            machine::create_private_folder(folder)?;
            let mut private = File::options();
            private.append(true).create(true).mode(0o600);
            private
                .open(&file)
                .and_then(|_| File::open(folder)?.sync_all())
                .with_context(|| format!("creating {}", file.display()))?;
        }
        let mut database = Connection::open(&file)?;
        database.busy_timeout(LOCK_TIMEOUT)?;
        database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;
        let turn = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if turn.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? == 0 {
            let identity = params![name.ok_or_else(missing)?, machine::random::<32>()?];
            turn.execute_batch(include_str!("schema.sql"))?;
            turn.execute("INSERT INTO identity VALUES (?, ?)", identity)?;
        }
        let (own_name, seed): (String, [u8; 32]) =
            turn.query_row("SELECT name, seed FROM identity", [], |row| row.try_into())?;
        turn.commit()?;
        if name.is_some_and(|name| name != own_name) {
            return Err(unfit(
                format!("The witness in {} is named {own_name}.", folder.display()),
                "Leave out --name, or give --state a new folder.",
            ));
        }
        Ok(Self {
            database: Mutex::new(database),
            cosigner: Cosigner::new(own_name, &seed),
        })
    }

    pub fn key(&self) -> WitnessKey {
        self.cosigner.public()
    }

    /// What `work` changed is on disk when this returns.
    pub(super) fn update<T>(&self, work: impl FnOnce(&Turn) -> Result<T>) -> Result<T> {
        let mut database = locked(&self.database);
        let turn = Turn(database.transaction_with_behavior(TransactionBehavior::Immediate)?);
        let done = work(&turn)?;
        turn.0.commit()?;
        Ok(done)
    }

    /// Only for a note and a time that `update` has saved.
    pub(super) fn cosign(&self, note: &str, seconds: i64) -> String {
        self.cosigner.cosign(body_of(note), seconds)
    }

    fn cosigned_note(&self, turn: &Turn, origin: &str, size: i64) -> Result<Option<String>> {
        let query = "SELECT note, at FROM cosigned WHERE origin = ? AND size = ?";
        let row = turn
            .0
            .query_row(query, params![origin, size], |row| row.try_into());
        let cosigned = |(note, at): (String, i64)| format!("{note}{}", self.cosign(&note, at));
        Ok(row.optional()?.map(cosigned))
    }

    /// The last cosigned note of the ledger whose origin has this digest.
    pub fn latest_note(&self, origin_digest: Digest) -> Result<Option<String>> {
        self.update(|turn| {
            let mut origins = turn.origins()?.into_iter();
            let Some(origin) = origins.find(|origin| Digest::of(origin) == origin_digest) else {
                return Ok(None);
            };
            let size = turn.latest(&origin)?.map_or(0, |(size, _)| size);
            self.cosigned_note(turn, &origin, size.cast_signed())
        })
    }

    /// Refusals from before `since` are left out.
    pub fn report(&self, since: Option<Timestamp>) -> Result<Report> {
        self.update(|turn| {
            Ok(Report {
                schema: "proctor.witness/1",
                key: self.key(),
                ledgers: self.ledgers(turn)?,
                refusals: self.refusals(turn, since.map_or(0, Timestamp::as_second))?,
            })
        })
    }

    fn ledgers(&self, turn: &Turn) -> Result<Vec<Followed>> {
        let mut query = turn.0.prepare(
            "SELECT origin, max(size), min(first_at), max(at) FROM cosigned GROUP BY origin ORDER BY 3, 1",
        )?;
        let ledgers = query.query_and_then([], |row| {
            let (origin, size, first_at, at): (String, i64, _, _) = row.try_into()?;
            Ok(Followed {
                checkpoint: self.cosigned_note(turn, &origin, size)?,
                origin,
                size: size.cast_unsigned(),
                first_at: time(first_at)?,
                at: time(at)?,
            })
        })?;
        ledgers.collect()
    }

    fn refusals(&self, turn: &Turn, since: i64) -> Result<Vec<Refusal>> {
        let mut query = turn.0.prepare(
            "SELECT origin, size, cause, at, request, against FROM refused WHERE at >= ? ORDER BY rowid",
        )?;
        let refusals = query.query_and_then([since], |row| {
            let (origin, size, cause, at, request, against): (
                String,
                i64,
                String,
                _,
                _,
                Option<i64>,
            ) = row.try_into()?;
            let cosigned = against.map(|size| self.cosigned_note(turn, &origin, size));
            Ok(Refusal {
                cosigned: cosigned.transpose()?.flatten(),
                cosigned_size: against.map(i64::cast_unsigned),
                origin,
                size: size.cast_unsigned(),
                cause: cause.parse().map_err(anyhow::Error::msg)?,
                at: time(at)?,
                request,
            })
        })?;
        refusals.collect()
    }
}

impl Turn<'_> {
    pub fn origins(&self) -> Result<Vec<String>> {
        let mut query = self.0.prepare("SELECT DISTINCT origin FROM cosigned")?;
        let origins = query.query_map([], |row| row.get(0))?;
        Ok(origins.collect::<Result<_, _>>()?)
    }

    pub fn latest(&self, origin: &str) -> Result<Option<(u64, Digest)>> {
        let query = "SELECT size, root FROM cosigned WHERE origin = ? ORDER BY size DESC LIMIT 1";
        let row = self.0.query_row(query, [origin], |row| row.try_into());
        let tree = |(size, root): (i64, _)| (size.cast_unsigned(), Digest(root));
        Ok(row.optional()?.map(tree))
    }

    pub fn root_at(&self, origin: &str, size: u64) -> Result<Option<Digest>> {
        let query = "SELECT root FROM cosigned WHERE origin = ? AND size = ?";
        let values = params![origin, size.cast_signed()];
        let root = self.0.query_row(query, values, |row| row.get(0));
        Ok(root.optional()?.map(Digest))
    }

    pub fn save(&self, checkpoint: &Checkpoint, seconds: i64) -> Result<()> {
        let Checkpoint {
            origin, root, note, ..
        } = checkpoint;
        let size = checkpoint.size.cast_signed();
        self.0.execute(
            "INSERT INTO cosigned VALUES (?1, ?2, ?3, ?4, ?5, ?5) ON CONFLICT DO UPDATE SET note = ?4, at = ?5",
            params![origin, size, root.0, note, seconds],
        )?;
        // Anyone can send an honest checkpoint with a wrong proof. The right one clears it.
        self.0.execute(
            "DELETE FROM refused WHERE origin = ? AND size = ? AND root = ? AND cause = ?",
            params![origin, size, root.0, Cause::Inconsistent.name()],
        )?;
        Ok(())
    }

    /// Past the limit, the newest takes the place of the one before it, so that a report by time still shows it.
    pub fn keep_refusal(
        &self,
        checkpoint: &Checkpoint,
        cause: Cause,
        request: &str,
        against: Option<u64>,
    ) -> Result<()> {
        let origin = &checkpoint.origin;
        let cause = cause.name();
        self.0.execute(
            "INSERT INTO refused SELECT ?1, ?2, ?3, ?4, unixepoch(), ?5, ?6
             WHERE (SELECT count(*) FROM refused WHERE cause = ?2) < ?7 ON CONFLICT DO NOTHING",
            params![
                origin,
                cause,
                checkpoint.size.cast_signed(),
                checkpoint.root.0,
                request,
                against.map(u64::cast_signed),
                MAX_REFUSALS
            ],
        )?;
        self.0.execute(
            "WITH alike AS (SELECT rowid AS id FROM refused WHERE origin = ?1 AND cause = ?2)
             DELETE FROM refused WHERE rowid < (SELECT max(id) FROM alike)
                AND rowid IN (SELECT id FROM alike ORDER BY id LIMIT -1 OFFSET ?3)",
            params![origin, cause, MAX_REFUSALS_OF_A_LEDGER - 1],
        )?;
        Ok(())
    }
}
