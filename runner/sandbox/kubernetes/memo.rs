//! Answers that take a pod to get are kept in the store for a few minutes, for every thread and process.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pod::Site;
use crate::machine;
use crate::model::{Digest, Result};

const FOLDER: &str = "clusters";
const LIFE: Duration = Duration::from_secs(300);

/// `ask` runs only if there is no fresh answer. Callers that come together share it. Errors are not kept.
pub fn recall<T: Serialize + DeserializeOwned>(
    site: &Site,
    question: &Value,
    ask: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let file = file_of(site.home, question);
    if let Some(answer) = read(&file) {
        return Ok(answer);
    }
    machine::create_private_folder(&site.home.join(FOLDER))?;
    let turn = File::options().append(true).create(true).open(&file).context("opening a note on the cluster")?;
    while let Err(TryLockError::WouldBlock) = turn.try_lock() {
        site.pause(Duration::from_millis(20))?;
    }
    if let Some(answer) = read(&file) {
        return Ok(answer);
    }
    let answer = ask()?;
    // A reader that meets half of this finds no answer, and waits for its turn.
    fs::write(&file, serde_json::json!(answer).to_string()).context("writing a note on the cluster")?;
    remove_where(site.home, |file| age(file) > Some(LIFE * 100));
    Ok(answer)
}

pub fn forget(home: &Path, question: &Value) {
    let _ = fs::remove_file(file_of(home, question));
}

pub fn forget_all(home: &Path) {
    remove_where(home, |_| true);
}

fn remove_where(home: &Path, is_unwanted: impl Fn(&PathBuf) -> bool) {
    let files = fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(is_unwanted).for_each(|file| drop(fs::remove_file(file)));
}

fn file_of(home: &Path, question: &Value) -> PathBuf {
    home.join(FOLDER).join(Digest::of_json(question).to_string())
}

fn age(file: &Path) -> Option<Duration> {
    fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    age(file).filter(|age| *age < LIFE).and_then(|_| serde_json::from_slice(&fs::read(file).ok()?).ok())
}
