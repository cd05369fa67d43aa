//! Opening a store, and its transactions.

use std::fs::{self, File, OpenOptions, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context as _;
use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row, TransactionBehavior};

use super::runners::Runners;
use super::schema;
use crate::machine;
use crate::model::{Error, InputCode, Result};
use crate::snapshot::{Objects, Staging};

pub const DATABASE: &str = "proctor.db";
/// The row of the request whose id is a statement's first value.
pub const POSITION: &str = "(SELECT position FROM requests WHERE id = ?1)";
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Store {
    pub home: PathBuf,
    pub objects: Objects,
    pub runners: Runners,
    pub(super) database: Mutex<Connection>,
}

/// A view of the database that no other process changes meanwhile.
pub struct Transaction<'a>(pub(super) rusqlite::Transaction<'a>);

/// A server makes the same few statements for every request, so each is compiled once.
impl Transaction<'_> {
    pub(super) fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    /// The one row of a query, as a tuple.
    pub(super) fn row<T>(&self, sql: &str, values: impl Params) -> Result<T>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        Ok(self
            .0
            .prepare_cached(sql)?
            .query_row(values, |row| row.try_into())?)
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0
            .prepare_cached(sql)?
            .query_and_then(values, read)?
            .collect()
    }

    /// The first column of a query's one row.
    pub(super) fn value<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<T> {
        self.row(sql, values).map(|(value,)| value)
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
                Error::invalid(
                    InputCode::Path,
                    message,
                    "Set PROCTOR_HOME to a folder that you may write to.",
                )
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
        Ok(Self {
            objects: Objects::new(&home),
            runners: Runners::new(&home),
            home,
            database: Mutex::new(database),
        })
    }

    pub fn staging(&self) -> Result<Staging> {
        Staging::new(self.objects.clone(), self.runners.own()?.scratch_path())
    }

    pub fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// What the work changed is durable when this returns.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut database = machine::locked(&self.database);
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
    private_file()
        .append(true)
        .create(true)
        .open(file)
        .context("creating the database")?;
    Ok(())
}

/// For writing a file that, if it is made, only this user can open.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).context("writing a record")?)
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_json::from_str(text).context("reading a record in the store")?)
}

pub fn parse<T: FromStr<Err = String>>(text: &str) -> Result<T> {
    Ok(text
        .parse()
        .map_err(|problem| anyhow::anyhow!("a record in the store is damaged: {problem}"))?)
}

pub fn parsed<T: FromStr<Err = String>>(row: &Row, column: usize) -> Result<T> {
    parse(&row.get::<_, String>(column)?)
}

pub fn json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    from_json(&row.get::<_, String>(column)?)
}

/// The one match of a shortened id. `what` names its kind.
pub fn only_match<T>(
    mut matches: Vec<T>,
    what: &str,
    prefix: &str,
    where_to_look: &str,
) -> Result<T> {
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

/// Changes with each write to the store's database, and is read without opening that.
pub fn change_stamp(home: &Path) -> impl serde::Serialize + use<> {
    [DATABASE.to_owned(), format!("{DATABASE}-wal")].map(|name| {
        let found = home
            .join(name)
            .metadata()
            .ok()
            .filter(|found| found.len() > 0)?;
        Some((found.len(), found.modified().ok()?))
    })
}
