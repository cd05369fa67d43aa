//! Which policy holds for a team.
//!
//! A team's store notes that the team has had a policy file. Without that, a file that was lost would read as one
//! that never was, and the team would run under a laxer policy.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::Serialize;

use super::context::Context;
use crate::model::{DeclineCode, Error, InputCode, Result, TeamName, differences};
use crate::policy::Policy;
use crate::store::LazyStore;

/// In the server's store: the teams' files, and what `serve --policy` last named.
pub const POLICIES: &str = "policies";
pub const FLOOR: &str = "server-policy";
/// Empty files in a team's store. Where both are, the first holds.
pub const HAS_OWN: &str = "has-own-policy";
pub const INHERITS: &str = "inherits-policy";

/// Why no policy holds for a team.
pub(super) enum NoPolicy {
    Missing,
    Dangling,
    Empty,
    Unreadable(Error),
}

impl From<Error> for NoPolicy {
    fn from(fault: Error) -> Self {
        Self::Unreadable(fault)
    }
}

impl NoPolicy {
    fn problem(&self) -> &'static str {
        match self {
            Self::Missing => "has gone",
            Self::Dangling => "is a link to nothing",
            Self::Empty => "states no setting",
            Self::Unreadable(_) => "cannot be read",
        }
    }

    fn remedy(team: &TeamName) -> String {
        format!(
            "restore it, or put the team under the server's policy with `proctor team inherit --team {team}` on the server."
        )
    }
    /// It names no path of the server's, and quotes no file.
    pub fn for_member(&self, team: &TeamName) -> Error {
        let remedy = match self {
            Self::Unreadable(_) => format!(
                "Ask the server's operator to run `proctor team policy --team {team}` there, which says why."
            ),
            Self::Missing | Self::Dangling | Self::Empty => {
                format!("The server's operator can {}", Self::remedy(team))
            }
        };
        Error::declined(
            DeclineCode::ServerUnavailable,
            format!("The team's policy {}.", self.problem()),
            remedy,
        )
    }

    pub fn for_operator(self, policies: &TeamPolicies, team: &TeamName) -> Error {
        if let Self::Unreadable(fault) = self {
            return fault;
        }
        let message = format!(
            "The policy {} {}.",
            policies.file(team).display(),
            self.problem()
        );
        Error::invalid(
            InputCode::Policy,
            message,
            format!("Either {}", Self::remedy(team)),
        )
    }
}

#[derive(Serialize)]
pub struct TeamPolicy {
    pub team: TeamName,
    pub name: String,
    /// The name of the server's policy, where the team has a file above it.
    pub floor: Option<String>,
    pub settings: serde_json::Value,
    /// Where the floor makes a setting differ from what the team's file would give.
    pub changed_by_floor: Vec<String>,
}

pub(super) fn load_floor(choice: &Path, folder: &Path) -> Result<Policy> {
    Policy::load_unless_empty(choice, folder)?.ok_or_else(|| {
        let message = format!(
            "The server's policy {} states no setting.",
            choice.display()
        );
        Error::invalid(
            InputCode::Policy,
            message,
            "Restore it, or start the server with `--policy default`.",
        )
    })
}

/// `store` is the team's, where a method names one.
#[derive(Clone, Copy)]
pub struct TeamPolicies<'a> {
    pub(super) context: &'a Context,
    pub(super) store: &'a LazyStore,
}

impl TeamPolicies<'_> {
    /// The team's policy as its server last applied it.
    pub(super) fn as_served(&self, team: &TeamName) -> Result<Policy> {
        self.above(team, self.noted_floor()?.as_deref())
            .map_err(|none| none.for_operator(self, team))
    }

    /// A server that was given no policy has no floor.
    pub(super) fn above(&self, team: &TeamName, floor: Option<&Path>) -> Result<Policy, NoPolicy> {
        let floor = floor
            .map(|choice| load_floor(choice, &self.context.folder))
            .transpose();
        Ok(match (self.own_policy(team)?, floor?) {
            (Some(own), Some(floor)) => own.above(&floor),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => Policy::load(None, &self.context.folder)?,
        })
    }

    pub(super) fn file(&self, team: &TeamName) -> PathBuf {
        self.context
            .keys
            .join(POLICIES)
            .join(format!("{team}.toml"))
    }

    /// `None` for a team that is under the server's.
    fn own_policy(&self, team: &TeamName) -> Result<Option<Policy>, NoPolicy> {
        let file = self.file(team);
        match file.symlink_metadata() {
            Ok(_) => self.note(HAS_OWN)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return if self.inherits(team)? {
                    Ok(None)
                } else {
                    Err(NoPolicy::Missing)
                };
            }
            Err(cause) => {
                let message = format!("The policy {} cannot be read: {cause}.", file.display());
                let remedy = "Make the folder that holds it readable by the server's user.";
                return Err(Error::invalid(InputCode::Policy, message, remedy).into());
            }
        }
        if file.is_symlink() && file.try_exists().is_ok_and(|exists| !exists) {
            return Err(NoPolicy::Dangling);
        }
        Policy::load_unless_empty(&file, &self.context.folder)?
            .map(Some)
            .ok_or(NoPolicy::Empty)
    }

    /// Notes whether the team has a file, whatever is in it.
    pub(super) fn note_policy(&self, team: &TeamName) {
        let _ = self.own_policy(team);
    }

    fn inherits(&self, team: &TeamName) -> Result<bool> {
        let is_noted = |marker| {
            self.context
                .home
                .join(marker)
                .try_exists()
                .context("reading the team's store")
        };
        if is_noted(HAS_OWN)? {
            return Ok(false);
        } else if is_noted(INHERITS)? {
            return Ok(true);
        }
        let folder = self.context.keys.join(POLICIES);
        if folder.is_symlink() && !folder.exists() {
            return Ok(false);
        }
        // A store that has no note yet still tells, since each request names its policy's file.
        let ending = format!("/{POLICIES}/{team}.toml");
        let had_own = self
            .store
            .get()?
            .read(|transaction| transaction.has_used_policy_file(&ending))?;
        self.note(if had_own { HAS_OWN } else { INHERITS })?;
        Ok(!had_own)
    }

    pub(super) fn note(&self, marker: &str) -> Result<()> {
        let home = &self.store.get()?.home;
        if !home.join(marker).exists() {
            let made = File::create(home.join(marker)).and_then(|_| File::open(home)?.sync_all());
            made.context("noting the team's policy")?;
        }
        Ok(())
    }

    /// What suggests that a policy which the operator means to hold does not.
    pub(super) fn warnings(
        &self,
        floor: Option<&Path>,
        teams: &BTreeSet<TeamName>,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if let (None, Some(earlier)) = (floor, self.noted_floor()?) {
            warnings.push(format!(
                "The server last ran with --policy {}, and now has no floor.",
                earlier.display()
            ));
        }
        for entry in fs::read_dir(self.context.keys.join(POLICIES))
            .into_iter()
            .flatten()
            .flatten()
        {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if !is_hidden && !teams.iter().any(|team| self.file(team) == entry.path()) {
                warnings.push(format!(
                    "{} is no team's policy, which would be named TEAM.toml.",
                    entry.path().display()
                ));
            }
        }
        Ok(warnings)
    }

    /// So that commands on a team's store apply the policy that the server does.
    pub(super) fn note_floor(&self, choice: Option<&Path>) -> Result<()> {
        let file = self.context.keys.join(FLOOR);
        let Some(choice) = choice else {
            if file.exists() {
                fs::remove_file(file).context("forgetting the server's policy")?;
            }
            return Ok(());
        };
        let floor = load_floor(choice, &self.context.folder)?.admitted();
        let choice = floor.file.map_or_else(|| floor.name.into(), |file| file.0);
        let save = || {
            let staged = tempfile::NamedTempFile::new_in(&self.context.keys)?;
            fs::write(&staged, choice.as_os_str().as_encoded_bytes())?;
            staged.as_file().sync_all()?;
            staged.persist(&file).map_err(|fault| fault.error)
        };
        Ok(save().map(drop).context("noting the server's policy")?)
    }

    fn noted_floor(&self) -> Result<Option<PathBuf>> {
        match fs::read(self.context.keys.join(FLOOR)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(
                std::ffi::OsString::from_vec(read.context("reading the server's policy")?).into(),
            )),
        }
    }

    pub fn show(&self, team: &TeamName) -> Result<TeamPolicy> {
        let policy = self.as_served(team)?;
        let own = self
            .own_policy(team)
            .map_err(|none| none.for_operator(self, team))?;
        let floor = self.noted_floor()?.filter(|_| own.is_some());
        Ok(TeamPolicy {
            team: team.clone(),
            floor: floor
                .map(|choice| load_floor(&choice, &self.context.folder))
                .transpose()?
                .map(|floor| floor.name),
            changed_by_floor: own
                .map(|own| differences(&own.settings, &policy.settings))
                .unwrap_or_default(),
            settings: serde_json::json!(policy.settings),
            name: policy.name,
        })
    }

    /// Says that the server's policy holds for a team whose own has gone. A file that states nothing is set aside.
    pub fn inherit(&self, team: &TeamName) -> Result<TeamPolicy> {
        let file = self.file(team);
        match self.own_policy(team) {
            Ok(None) | Err(NoPolicy::Missing) => {}
            Err(NoPolicy::Dangling | NoPolicy::Empty) => {
                fs::rename(&file, file.with_added_extension("unused"))
                    .with_context(|| format!("setting {} aside", file.display()))?
            }
            Ok(Some(_)) | Err(NoPolicy::Unreadable(_)) => {
                let message = format!("The team has a policy of its own, {}.", file.display());
                return Err(Error::invalid(
                    InputCode::Policy,
                    message,
                    "Move that file away, then run this again.",
                ));
            }
        }
        self.note(INHERITS)?;
        let marker = self.context.home.join(HAS_OWN);
        if marker.exists() {
            fs::remove_file(marker).context("noting the team's policy")?;
        }
        self.show(team)
    }
}
