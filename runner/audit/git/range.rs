//! From a range or two dates to the ends of a first-parent line.

use gix::ObjectId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::objects::{Objects, absent};
use crate::model::{Error, InputCode, Result};
use crate::snapshot::{self, Location};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Range {
    /// `A..B`, or `B` for all of its history. An end that is left out is `HEAD`.
    pub range: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// The oldest and the latest commit of a range.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bounds {
    pub first: String,
    pub last: String,
}

impl Bounds {
    pub fn ids(&self) -> Result<[ObjectId; 2]> {
        let ids = [&self.first, &self.last].map(|id| ObjectId::from_hex(id.as_bytes()).ok());
        let (first, last) = ids[0]
            .zip(ids[1])
            .ok_or_else(|| invalid("The range's ends are not git's full ids.".to_owned()))?;
        Ok([first, last])
    }
}

fn invalid(message: String) -> Error {
    Error::invalid(
        InputCode::Revision,
        message,
        "Give a range such as v1.0..v1.1, or dates, for which `git log --first-parent` shows commits.",
    )
}

impl std::fmt::Display for Range {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.range.as_deref().unwrap_or("HEAD"))?;
        self.since
            .iter()
            .try_for_each(|since| write!(f, " since {since:.0}"))?;
        self.until
            .iter()
            .try_for_each(|until| write!(f, " until {until:.0}"))
    }
}

impl Range {
    /// `full_name` gives the name that a revision has at the location.
    pub fn resolve(
        &self,
        objects: &Objects,
        location: &Location,
        full_name: &dyn Fn(&str) -> String,
    ) -> Result<Bounds> {
        let repository = snapshot::open_repository(&location.root)?;
        let find = |name: &str| {
            let name = Some(name.trim())
                .filter(|name| !name.is_empty())
                .unwrap_or("HEAD");
            let commit = snapshot::commit_of(&repository, &full_name(name));
            commit
                .map(|commit| commit.id)
                .ok_or_else(|| invalid(format!("`{name}` is not a commit in the repository.")))
        };
        let text = self.range.as_deref().unwrap_or_default();
        if text.contains("...") {
            return Err(invalid(format!("`{text}` is not one line of commits.")));
        }
        let (before, end) = match text.split_once("..") {
            Some((before, end)) => (Some(find(before)?), find(end)?),
            None => (None, find(text)?),
        };

        let mut line = Vec::new();
        let mut next = Some(end);
        while let Some(commit) = next
            .filter(|&id| Some(id) != before)
            .and_then(|id| objects.commit(id))
        {
            objects.stop_if_interrupted()?;
            next = commit.parents.first().copied();
            line.push((commit.id, commit.date));
        }
        if let Some(before) = before.filter(|&before| next != Some(before)) {
            let is_new = |&(id, _): &(ObjectId, _)| {
                !snapshot::is_ancestor(location, &id.to_string(), &before.to_string())
            };
            line.truncate(line.partition_point(is_new));
        } else if let Some(lacking) = next.filter(|_| before.is_none()) {
            // A shallow clone will do if it reaches back beyond the dates.
            let is_before =
                |&(_, date): &(_, Timestamp)| self.since.is_some_and(|since| date < since);
            line.last()
                .filter(|oldest| is_before(oldest))
                .ok_or_else(|| absent(lacking))?;
        }

        // Whatever lies between the ends is in, so that no commit gets out of an audit by a false date.
        let latest = line
            .iter()
            .position(|(_, date)| self.until.is_none_or(|until| *date < until));
        let oldest = line
            .iter()
            .rposition(|(_, date)| self.since.is_none_or(|since| *date >= since));
        match latest
            .zip(oldest)
            .filter(|(latest, oldest)| latest <= oldest)
        {
            Some((latest, oldest)) => Ok(Bounds {
                first: line[oldest].0.to_string(),
                last: line[latest].0.to_string(),
            }),
            None => Err(invalid(format!("There is no commit in {self}."))),
        }
    }
}
