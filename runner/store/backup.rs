//! Copying a store that is in use, and asking SQLite whether its database is sound.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::PoisonError;

use anyhow::Context as _;
use rusqlite::Connection;

use super::{DATABASE, Store, Transaction};
use crate::model::Result;

/// All that cannot be made again, beside the database and the keys.
const FOLDERS: [&str; 4] = ["images", "logs", "artifacts", "objects"];

impl Store {
    /// `others` are further files and folders to copy into `to`, which is empty. Returns the bytes written.
    pub fn back_up(&self, to: &Path, others: &[&Path]) -> Result<u64> {
        // A file is stored before the row that names it, so those copied after the database cover it.
        let _pin = self.objects.pin()?;
        let copy = to.join(DATABASE);
        File::options().write(true).create_new(true).mode(0o600).open(&copy).context("creating the copy")?;
        let database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        database.execute("VACUUM INTO CAST(? AS TEXT)", [copy.as_os_str().as_encoded_bytes()])?;
        drop(database);
        Connection::open(&copy)?.pragma_update(None, "journal_mode", "WAL")?;

        let mut bytes = copy.metadata().context("measuring the copy")?.len();
        let folders = FOLDERS.map(|name| self.home.join(name));
        for from in folders.iter().map(|folder| folder.as_path()).chain(others.iter().copied()) {
            bytes += copy_into(from, to).with_context(|| format!("copying {}", from.display()))?;
        }
        File::open(to).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).context("syncing the copy")?;
        Ok(bytes)
    }
}

/// What has gone in the meantime, such as a file that was being staged, is passed over.
fn copy_into(from: &Path, folder: &Path) -> io::Result<u64> {
    let to = folder.join(from.file_name().unwrap_or_default());
    let copied = if from.is_dir() {
        fs::DirBuilder::new().mode(0o700).create(&to)?;
        fs::read_dir(from).and_then(|entries| entries.map(|entry| copy_into(&entry?.path(), &to)).sum())
    } else {
        fs::copy(from, to)
    };
    copied.or_else(|cause| if from.exists() { Err(cause) } else { Ok(0) })
}

impl Transaction<'_> {
    pub fn database_faults(&self) -> Result<Vec<String>> {
        let mut check = self.0.prepare("PRAGMA integrity_check(20)")?;
        let mut lines = check.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
        lines.retain(|line| line != "ok");
        Ok(lines)
    }
}
