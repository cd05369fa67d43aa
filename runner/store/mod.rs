//! proctor's state: a SQLite database, with objects, logs and scratch space as files beside it.
//! Many processes use one store at once.

mod backup;
mod judging;
mod ledger;
mod logs;
mod manifest;
mod queue;
mod requests;
mod retention;
mod runners;
mod schema;
mod search;
mod setups;
mod snapshots;
mod tokens;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context as _;
pub use backup::copy_all_into;
pub use ledger::LedgerRow;
pub use logs::LogFile;
pub use manifest::Manifest;
pub use queue::{EventKind, Queued};
pub use retention::{StoredFile, admitted_life, after, files_in};
pub use runners::Runner;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior};
pub use search::Filter;
pub use tokens::{TeamStore, Token};

use crate::machine;
use crate::model::{Error, InputCode, Result};
use crate::snapshot::Objects;

const DATABASE: &str = "proctor.db";
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Store {
    pub home: PathBuf,
    pub objects: Objects,
    database: Mutex<Connection>,
}

/// A view of the database that no other process changes meanwhile.
pub struct Transaction<'a>(rusqlite::Transaction<'a>);

/// A server makes the same few statements for every request, so each is compiled once.
impl Transaction<'_> {
    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.0.prepare_cached(sql)?.execute(values)
    }

    fn query_row<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl FnOnce(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.0.prepare_cached(sql)?.query_row(values, read)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Fault(anyhow::Error::new(cause).context("using the store's database"))
    }
}

impl Store {
    pub fn exists(home: &Path) -> bool {
        home.join(DATABASE).exists()
    }

    pub fn open(home: &Path) -> Result<Self> {
        let file = home.join(DATABASE);
        if !file.exists() {
            create(home, &file).map_err(|cause| {
                let message = format!("The store cannot be made at {}: {cause}.", home.display());
                Error::invalid(InputCode::Path, message, "Set PROCTOR_HOME to a folder that you may write to.")
            })?;
        }
        let mut database = Connection::open(&file)?;
        database.busy_timeout(LOCK_TIMEOUT)?;
        database.set_prepared_statement_cache_capacity(64);
        // Folding the log in at every exit would cost more than the run. A short log is quick to open.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        database.execute_batch("PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 200;")?;
        schema::migrate(&mut database, home)?;
        let home = home.canonicalize().context("finding the store")?;
        Ok(Self { objects: Objects::new(&home), home, database: Mutex::new(database) })
    }

    pub fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// What the work changed is durable when this returns.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(&self, behavior: TransactionBehavior, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let transaction = Transaction(database.transaction_with_behavior(behavior)?);
        let result = work(&transaction)?;
        transaction.0.commit()?;
        Ok(result)
    }
}

fn create(home: &Path, file: &Path) -> Result<()> {
    machine::create_private_folder(home)?;
    // A folder that holds other things keeps its mode. What proctor puts in it is private either way.
    if fs::read_dir(home).is_ok_and(|mut entries| entries.next().is_none()) {
        let _ = fs::set_permissions(home, Permissions::from_mode(0o700));
    }
    // SQLite gives its other files the mode of this one.
    File::options().append(true).create(true).mode(0o600).open(file).context("creating the database")?;
    Ok(())
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).context("writing a record")?)
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_json::from_str(text).context("reading a record in the store")?)
}

/// The one match of a shortened id. `what` names its kind.
fn only_match<T>(mut matches: Vec<T>, what: &str, prefix: &str, where_to_look: &str) -> Result<T> {
    match (matches.pop(), matches.is_empty()) {
        (Some(found), true) => Ok(found),
        (Some(_), false) => Err(Error::invalid(
            InputCode::Id,
            format!("More than one {what} has an id that begins with {prefix}."),
            "Give more of the id.",
        )),
        (None, _) => Err(Error::invalid(
            InputCode::NotFound,
            format!("No {what} has an id that begins with {prefix}."),
            where_to_look,
        )),
    }
}
