//! Answers that take a pod to get are kept in the store for a few minutes, for every thread and process.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::POLL_INTERVAL;
use super::context::ClusterContext;
use crate::machine;
use crate::model::{Blocker, Digest, Error, Result, Span};
use crate::sandbox::paths_in;

const FOLDER: &str = "clusters";
const MAX_ANSWER_AGE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
enum Cached<T> {
    Answer(T),
    /// With the time that its asker was willing to wait for a node.
    Refusal(Blocker, Span),
}

/// `ask` runs only if there is no fresh answer. A refusal is shared only with those who were waiting for it,
/// so that a cluster which has been mended works at once.
pub fn get_or_ask<T: Serialize + DeserializeOwned>(
    cluster: &ClusterContext,
    question: &Value,
    ask: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let file = file_of(cluster.home, question);
    let began = Instant::now();
    let timeout = cluster.placement.settings.schedule_timeout;
    let known = || {
        let age = age(&file)?;
        match serde_json::from_slice(&fs::read(&file).ok()?).ok()? {
            Cached::Answer(answer) => (age < MAX_ANSWER_AGE).then_some(Ok(answer)),
            Cached::Refusal(blocker, waited) => {
                (age < began.elapsed() && waited >= timeout).then(|| Err(blocker.into()))
            }
        }
    };
    if let Some(known) = known() {
        return known;
    }
    machine::create_private_folder(&cluster.home.join(FOLDER))?;
    let turn = File::options()
        .append(true)
        .create(true)
        .open(&file)
        .context("opening a note on the cluster")?;
    while let Err(TryLockError::WouldBlock) = turn.try_lock() {
        cluster.pause(POLL_INTERVAL)?;
    }
    if let Some(known) = known() {
        return known;
    }
    let answer = ask();
    let cached = match &answer {
        Ok(answer) => Cached::Answer(answer),
        Err(Error::Refused(blocker)) => Cached::Refusal(blocker.clone(), timeout),
        Err(_) => return answer,
    };
    // A reader that meets half of this finds nothing, and waits for its turn.
    fs::write(&file, serde_json::json!(cached).to_string())
        .context("writing a note on the cluster")?;
    remove_where(cluster.home, |file| age(file) > Some(MAX_ANSWER_AGE * 100));
    answer
}

pub fn forget(home: &Path, question: &Value) {
    let _ = fs::remove_file(file_of(home, question));
}

pub fn forget_all(home: &Path) {
    remove_where(home, |_| true);
}

fn remove_where(home: &Path, is_unwanted: impl Fn(&PathBuf) -> bool) {
    paths_in(&home.join(FOLDER))
        .filter(is_unwanted)
        .for_each(|file| drop(fs::remove_file(file)));
}

fn file_of(home: &Path, question: &Value) -> PathBuf {
    home.join(FOLDER)
        .join(Digest::of_json(question).to_string())
}

fn age(file: &Path) -> Option<Duration> {
    fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()
}
