//! Copying a store that is in use, and asking SQLite whether its database is sound.

use std::fs::{self};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use rusqlite::Connection;

use super::{DATABASE, Store, Transaction, private_file};
use crate::machine::locked;
use crate::model::Result;

/// All that cannot be made again, beside the database and the keys.
const FOLDERS: [&str; 4] = ["images", "logs", "artifacts", "objects"];

impl Store {
    /// `others` are further files and folders to copy into `to`, which is empty. Returns the bytes written,
    /// which are not yet synced.
    pub fn back_up(&self, to: &Path, others: &[PathBuf]) -> Result<u64> {
        // A file is stored before the row that names it, so those copied after the database cover it.
        let _pin = self.objects.pin()?;
        let copy = to.join(DATABASE);
        private_file()
            .create_new(true)
            .open(&copy)
            .context("creating the copy")?;
        locked(&self.database).execute(
            "VACUUM INTO CAST(? AS TEXT)",
            [copy.as_os_str().as_encoded_bytes()],
        )?;
        Connection::open(&copy)?.pragma_update(None, "journal_mode", "WAL")?;

        let bytes = copy.metadata().context("measuring the copy")?.len();
        Ok(bytes
            + copy_all_into(&FOLDERS.map(|name| self.home.join(name)), to)?
            + copy_all_into(others, to)?)
    }
}

/// Returns the bytes written. A link is copied as what it leads to.
pub fn copy_all_into(paths: &[PathBuf], folder: &Path) -> Result<u64> {
    paths
        .iter()
        .map(|from| {
            Ok(copy_into(from, folder).with_context(|| format!("copying {}", from.display()))?)
        })
        .sum()
}

/// What has gone in the meantime, such as a file that was being staged, is passed over.
fn copy_into(from: &Path, folder: &Path) -> io::Result<u64> {
    let to = folder.join(from.file_name().unwrap_or_default());
    let copied = if from.is_dir() {
        fs::DirBuilder::new().mode(0o700).create(&to)?;
        fs::read_dir(from)
            .and_then(|entries| entries.map(|entry| copy_into(&entry?.path(), &to)).sum())
    } else {
        fs::copy(from, to)
    };
    copied.or_else(|cause| if from.exists() { Err(cause) } else { Ok(0) })
}

impl Transaction<'_> {
    pub fn database_faults(&self) -> Result<Vec<String>> {
        let mut lines: Vec<String> =
            self.rows("PRAGMA integrity_check(20)", [], |row| Ok(row.get(0)?))?;
        lines.retain(|line| line != "ok");
        Ok(lines)
    }
}
