//! The note by which a server's backup, or a team's, is known until a server starts on it.

use std::fs::{self};
use std::io::{ErrorKind, Write as _};
use std::path::Path;

use anyhow::Context as _;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DATABASE, from_json, private_file, to_json};
use crate::model::{Result, TeamName};

const FILE: &str = "backup.json";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The same in every store of one backup.
    pub taken_at: Timestamp,
    /// Set in a team's store.
    pub team: Option<TeamName>,
    /// The paths that a whole restore has.
    pub parts: Vec<String>,
}

impl Manifest {
    pub fn read(home: &Path) -> Result<Option<Self>> {
        match fs::read_to_string(home.join(FILE)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            text => from_json(&text.context("reading the backup's manifest")?).map(Some),
        }
    }

    pub fn write(&self, home: &Path) -> Result<()> {
        let text = to_json(self)?;
        let file = private_file().create_new(true).open(home.join(FILE));
        Ok(file
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .context("writing the backup's manifest")?)
    }

    pub fn remove(home: &Path) -> Result<()> {
        Ok(fs::remove_file(home.join(FILE)).context("removing the backup's manifest")?)
    }

    /// The database, key and folders of the store at `home`, as paths from `root`. An empty folder is lost by some
    /// ways of copying, and so is none.
    pub fn parts_of(home: &Path, root: &Path) -> Vec<String> {
        let is_part = |path: &Path| {
            path.ends_with(DATABASE)
                || path.extension().is_some_and(|ending| ending == "pem")
                || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
        };
        let paths = fs::read_dir(home)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        paths
            .filter(|path| is_part(path))
            .filter_map(|path| Some(path.strip_prefix(root).ok()?.to_str()?.to_owned()))
            .collect()
    }
}
