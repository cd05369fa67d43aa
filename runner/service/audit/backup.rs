//! Backing up a store, a whole server, or one of its teams.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::Context as _;
use jiff::Timestamp;
use serde::Serialize;

use crate::machine;
use crate::model::{Error, HostPath, InputCode, Result, TeamName};
use crate::receipt::Keyring;
use crate::service::context::team_home;
use crate::service::hosted::ServerStore;
use crate::service::steps::Service;
use crate::service::team_policy::{FLOOR, HAS_OWN, INHERITS, POLICIES};
use crate::store::{Manifest, Store, Token, copy_all_into};
use crate::witness::WITNESSES_FILE;

/// What a server's store and a team's hold beyond any other, and cannot make again.
const SERVER_FILES: [&str; 3] = [POLICIES, FLOOR, WITNESSES_FILE];
const TEAM_FILES: [&str; 2] = [HAS_OWN, INHERITS];

#[derive(Serialize)]
pub struct BackedUp {
    pub folder: HostPath,
    pub bytes: u64,
    pub teams: BTreeSet<TeamName>,
    pub has_private_keys: bool,
}

/// The copy is a store in its own right, and gets its name only once it is whole.
pub fn back_up(service: &Service, out: &Path) -> Result<BackedUp> {
    let folder = service.context.folder.join(out);
    let invalid = |problem: &dyn std::fmt::Display| {
        let message = format!(
            "The backup cannot be written to {}: {problem}.",
            folder.display()
        );
        Error::invalid(
            InputCode::Path,
            message,
            "Give --out a new or empty folder, outside the store.",
        )
    };
    let homes = [
        service.store()?.home.clone(),
        service
            .context
            .keys
            .canonicalize()
            .context("finding the store")?,
    ];
    let above = folder
        .ancestors()
        .find_map(|above| above.canonicalize().ok());
    if above.is_some_and(|real| homes.iter().any(|home| real.starts_with(home))) {
        return Err(invalid(&"it lies in the store"));
    }
    if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(invalid(&"it is not empty"));
    }
    let team = service.context.team.as_ref();
    if team.is_none() {
        ServerStore(service).refuse_gaps()?;
    }
    let real = fs::create_dir_all(&folder)
        .and_then(|()| folder.canonicalize())
        .map_err(|cause| invalid(&cause))?;
    let parent = real.parent().unwrap_or(&real);
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let staged = tempfile::Builder::new()
        .prefix(".proctor-backup-")
        .permissions(private)
        .tempdir_in(parent)
        .map_err(|cause| invalid(&cause))?;
    let (bytes, teams) = match team {
        Some(team) => (
            copy_team(service, team, staged.path(), Timestamp::now())?,
            [team.clone()].into(),
        ),
        None => copy_all(service, staged.path())?,
    };
    File::open(staged.path())
        .and_then(|copy| crate::platform::sync_file_system(&copy))
        .context("syncing the backup")?;
    fs::rename(staged.path(), &real).map_err(|cause| invalid(&cause))?;
    File::open(parent)
        .and_then(|parent| parent.sync_all())
        .context("syncing the backup")?;
    Ok(BackedUp {
        folder: real.into(),
        bytes,
        teams,
        has_private_keys: team.is_none(),
    })
}

/// Returns the bytes written, and the teams among them.
fn copy_all(service: &Service, to: &Path) -> Result<(u64, BTreeSet<TeamName>)> {
    let taken_at = Timestamp::now();
    let store = service.store()?;
    let keyring = service.keys().keyring();
    let revoked_before = revoked_tokens(service)?;
    // A team's store is made before a token names it, so those listed after the tokens were copied cover them.
    let mut bytes = store.back_up(to, &SERVER_FILES.map(|name| store.home.join(name)))?;
    let teams = ServerStore(service).stored_teams();
    let mut parts = Vec::new();
    for team in &teams {
        let folder = team_home(to, team);
        machine::create_private_folder(&folder)?;
        bytes += copy_team(&service.for_team(team), team, &folder, taken_at)?;
        parts.extend(Manifest::parts_of(&folder, to));
    }
    // Last, so that a key which is rotated in meanwhile is there for all that it signed.
    bytes += copy_all_into(&[keyring.current_file(), keyring.history()], to)?;
    if !teams.is_empty() || !ServerStore(service).tokens(None)?.is_empty() {
        parts.extend(Manifest::parts_of(to, to));
        Manifest {
            taken_at,
            team: None,
            parts,
        }
        .write(to)?;
    }
    // A revocation that came meanwhile may be in a team's copy, and must then be in the tokens' too.
    let revoked = revoked_tokens(service)?;
    let is_new = |token: &Token| revoked_before.iter().all(|known| known.id != token.id);
    if revoked.iter().any(is_new) {
        Store::open(to)?.write(|transaction| transaction.keep_revocations(&revoked))?;
    }
    Ok((bytes, teams))
}

fn revoked_tokens(service: &Service) -> Result<Vec<Token>> {
    let mut tokens = ServerStore(service).tokens(None)?;
    tokens.retain(|token| token.revoked_at.is_some());
    Ok(tokens)
}

/// Of the server's keys it gets the public halves, so that it can be checked by itself.
fn copy_team(service: &Service, team: &TeamName, to: &Path, taken_at: Timestamp) -> Result<u64> {
    let store = service.store()?;
    service.team_policies().note_policy(team);
    let bytes = store.back_up(to, &TEAM_FILES.map(|name| store.home.join(name)))?;
    let keys = service.keys().keyring().public_keys()?;
    keys.iter().try_for_each(|key| Keyring(to).remember(key))?;
    Manifest {
        taken_at,
        team: Some(team.clone()),
        parts: Vec::new(),
    }
    .write(to)?;
    Ok(bytes)
}
