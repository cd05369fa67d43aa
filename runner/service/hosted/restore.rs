//! Whether a server's stores belong together, as they may not after a restore.
//!
//! Each side knows something of the other: a token names its team's ledger, and a team's store keeps its revoked
//! tokens. A backup also lists its parts, until a server first starts on it.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::recording::record_tokens;
use super::server_store::{SERVER_LOCK, ServerStore};
use crate::model::{Error, InputCode, Result, TeamName, text};
use crate::service::context::{TEAMS, team_home};
use crate::service::team_policy::HAS_OWN;
use crate::store::{Manifest, Store, TeamStore, Token};

const MAX_GAPS_NAMED: usize = 5;

/// One way in which the stores do not make a whole server.
pub enum Gap {
    OnlyATeam(TeamName),
    PartMissing(String),
    StoreMissing(TeamName),
    StoreReplaced(TeamName),
    NotFromTheBackup(TeamName),
    RevocationLost(Box<Token>),
    NoServer(TeamName),
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnlyATeam(team) => {
                write!(
                    f,
                    "it is a backup of the team {team} alone, and belongs in {TEAMS}/{team}"
                )
            }
            Self::PartMissing(part) => write!(f, "the backup's {part} is missing"),
            Self::StoreMissing(team) => {
                write!(f, "the team {team} has tokens, and its store is missing")
            }
            Self::StoreReplaced(team) => {
                write!(
                    f,
                    "the store of the team {team} is not the one that its tokens are for"
                )
            }
            Self::NotFromTheBackup(team) => {
                write!(
                    f,
                    "the tokens come from a backup, and the store of the team {team} does not come from that one"
                )
            }
            Self::RevocationLost(token) => {
                write!(
                    f,
                    "the token {:.12} of {} was revoked, and would work again",
                    token.id, token.member.name
                )
            }
            Self::NoServer(team) => {
                write!(
                    f,
                    "the team {team} has evidence, and the server has no tokens or keys for it"
                )
            }
        }
    }
}

#[derive(Default, Serialize)]
pub struct Reconciled {
    /// What did not fit.
    pub gaps: Vec<String>,
    pub revoked: Vec<Token>,
    /// The teams that begin again with an empty store.
    pub emptied: Vec<TeamName>,
    pub warnings: Vec<String>,
}

impl ServerStore<'_> {
    /// The teams that have a store, or a token which is not revoked.
    pub(super) fn teams(&self) -> Result<BTreeSet<TeamName>> {
        let mut teams = self.stored_teams();
        teams.extend(
            self.unrevoked(None)?
                .into_iter()
                .map(|token| token.member.team),
        );
        Ok(teams)
    }

    /// It changes nothing, and makes no team's store.
    pub(in crate::service) fn gaps(&self) -> Result<Vec<Gap>> {
        let home = &self.0.context.home;
        let manifest = Manifest::read(home)?;
        if let Some(team) = manifest.as_ref().and_then(|manifest| manifest.team.clone()) {
            return Ok(vec![Gap::OnlyATeam(team)]);
        }
        let parts = manifest.iter().flat_map(|manifest| &manifest.parts);
        let mut gaps: Vec<_> = parts
            .filter(|part| !home.join(part).exists())
            .cloned()
            .map(Gap::PartMissing)
            .collect();
        let has_signed = home.join("keys").exists();
        // A backup that has no manifest shows by what it leaves out of a store that was in use.
        let is_bare_backup = manifest.is_none()
            && has_signed
            && !home.join(SERVER_LOCK).exists()
            && !home.join("runners").exists();
        for team in self.teams()? {
            let mut tokens = self.tokens(Some(&team))?;
            let has_had_tokens = !tokens.is_empty();
            tokens.retain(|token| token.revoked_at.is_none());
            let folder = team_home(home, &team);
            if !Store::exists(&folder) {
                let had_store = |token: &Token| match token.store {
                    Some(TeamStore::Ledger(_)) => true,
                    Some(TeamStore::Unmade) => false,
                    None => is_bare_backup,
                };
                gaps.extend(
                    tokens
                        .iter()
                        .any(had_store)
                        .then_some(Gap::StoreMissing(team)),
                );
                continue;
            }
            let (names, entries, revoked) = Store::open(&folder)?.read(|transaction| {
                Ok((
                    transaction.ledger_names()?,
                    transaction.ledger_size()?,
                    transaction.tokens()?,
                ))
            })?;
            if tokens.iter().any(
                |token| matches!(&token.store, Some(TeamStore::Ledger(known)) if !names.contains(known)),
            ) {
                gaps.push(Gap::StoreReplaced(team.clone()));
            }
            let taken_at = Manifest::read(&folder)?.map(|manifest| manifest.taken_at);
            if manifest
                .as_ref()
                .is_some_and(|manifest| taken_at != Some(manifest.taken_at))
            {
                gaps.push(Gap::NotFromTheBackup(team.clone()));
            }
            if entries > 0 && !has_had_tokens && !has_signed {
                gaps.push(Gap::NoServer(team));
            }
            let lost = revoked
                .into_iter()
                .filter(|revoked| tokens.iter().any(|token| token.id == revoked.id));
            gaps.extend(lost.map(Box::new).map(Gap::RevocationLost));
        }
        Ok(gaps)
    }

    pub(in crate::service) fn refuse_gaps(&self) -> Result<()> {
        let gaps = self.gaps()?;
        let remedy = match gaps.first() {
            None => return Ok(()),
            Some(Gap::OnlyATeam(_)) => {
                "Move it there, in the server's own store, and set PROCTOR_HOME to that."
            }
            Some(_) => {
                "Restore every part, from one backup. Or go on with what is here: `proctor store reconcile` revokes each token that may have been revoked since, and starts a missing team empty."
            }
        };
        let home = self.0.context.home.display();
        let problems: Vec<_> = gaps
            .iter()
            .take(MAX_GAPS_NAMED)
            .map(ToString::to_string)
            .collect();
        let more = if gaps.len() > problems.len() {
            "; `proctor store check` names the rest"
        } else {
            ""
        };
        let message = format!(
            "The store {home} is not a whole server: {}{more}.",
            problems.join("; ")
        );
        Err(Error::invalid(InputCode::Path, message, remedy))
    }

    /// Ties a team's tokens to its store, tells its ledger of them, and leaves the revoked ones there.
    pub(super) fn bind_tokens(&self, team: &TeamName, store: &Store) -> Result<()> {
        let ledger = Some(TeamStore::Ledger(
            store.read(|transaction| transaction.first_ledger_name())?,
        ));
        let tokens = self.0.store()?.write(|transaction| {
            let mut tokens = transaction.tokens()?;
            tokens.retain(|token| token.member.team == *team);
            for token in tokens.iter_mut().filter(|token| token.store != ledger) {
                token.store.clone_from(&ledger);
                transaction.save_token(token)?;
            }
            Ok(tokens)
        })?;
        store.write(|transaction| record_tokens(transaction, &tokens))
    }

    /// Makes restored stores ordinary ones, and returns what their operator should know.
    pub(super) fn end_restore(&self) -> Result<Vec<String>> {
        let home = &self.0.context.home;
        let mut warnings = Vec::new();
        let whole = Manifest::read(home)?.map(|manifest| manifest.taken_at);
        if let Some(taken_at) = whole {
            let mut tokens = self.tokens(None)?;
            tokens.retain(Token::is_valid);
            self.0.store()?.write(|transaction| {
                tokens.iter_mut().try_for_each(|token| {
                    token.restored_from = Some(taken_at);
                    transaction.save_token(token)
                })
            })?;
            warnings.push(format!(
                "The server is restored from the backup of {taken_at:.0}, with {}. Revoke again any that was revoked since; `proctor token list` marks them.",
                text::count(tokens.len(), "valid token")
            ));
            Manifest::remove(home)?;
        }
        for team in self.stored_teams() {
            let folder = team_home(home, &team);
            let Some(Manifest { taken_at, .. }) = Manifest::read(&folder)? else {
                continue;
            };
            if whole != Some(taken_at) {
                warnings.push(format!(
                    "The team {team} is restored from the backup of {taken_at:.0}, and has lost its later results and reviews."
                ));
            }
            Manifest::remove(&folder)?;
        }
        Ok(warnings)
    }

    /// Lets a server start on the parts that there are.
    pub fn reconcile(&self) -> Result<Reconciled> {
        let gaps = self.gaps()?;
        let mut done = Reconciled {
            gaps: gaps.iter().map(ToString::to_string).collect(),
            ..Reconciled::default()
        };
        if gaps.is_empty() {
            return Ok(done);
        } else if matches!(gaps[..], [Gap::OnlyATeam(_)]) {
            return self.refuse_gaps().map(|()| done);
        }
        let _no_server = self.lock()?;
        for gap in gaps {
            match gap {
                Gap::StoreMissing(team) => {
                    // The team's store knew which tokens were revoked, and which policy held.
                    done.revoked
                        .extend(self.revoke(self.unrevoked(Some(&team))?)?);
                    self.0.for_team(&team).team_policies().note(HAS_OWN)?;
                    done.emptied.push(team);
                }
                Gap::StoreReplaced(team) => done
                    .revoked
                    .extend(self.revoke(self.unrevoked(Some(&team))?)?),
                Gap::RevocationLost(token) => done.revoked.extend(self.revoke(vec![*token])?),
                Gap::NoServer(_) => self.0.keys().signer().map(drop)?,
                Gap::OnlyATeam(_) | Gap::PartMissing(_) | Gap::NotFromTheBackup(_) => {}
            }
        }
        done.warnings = self.end_restore()?;
        Ok(done)
    }

    fn unrevoked(&self, team: Option<&TeamName>) -> Result<Vec<Token>> {
        let mut tokens = self.tokens(team)?;
        tokens.retain(|token| token.revoked_at.is_none());
        Ok(tokens)
    }
}
