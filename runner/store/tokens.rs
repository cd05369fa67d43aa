//! A server's tokens. Only their digests are kept. A team's store keeps a copy of those that were revoked.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Transaction, json, to_json};
use crate::model::{Digest, Member, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    /// The SHA-256 of the secret.
    pub id: Digest,
    #[serde(flatten)]
    pub member: Member,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
    /// `None` where that was never recorded.
    #[serde(default)]
    pub store: Option<TeamStore>,
    /// When the backup that it came back from was taken.
    #[serde(default)]
    pub restored_from: Option<Timestamp>,
}

/// What a token knows of its team's store, so that losing that is noticed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TeamStore {
    Unmade,
    /// By its ledger's name.
    Ledger(String),
}

impl Token {
    pub fn is_valid(&self) -> bool {
        self.revoked_at.is_none() && Timestamp::now() < self.expires_at
    }
}

impl Transaction<'_> {
    pub fn save_token(&self, token: &Token) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO tokens VALUES (?, ?)",
            params![token.id.to_string(), to_json(token)?],
        )
    }

    /// Saves those of the tokens that are revoked, unless this store knows that they are.
    pub fn keep_revocations(&self, tokens: &[Token]) -> Result<()> {
        for token in tokens.iter().filter(|token| token.revoked_at.is_some()) {
            if self
                .token(token.id)?
                .is_none_or(|known| known.revoked_at.is_none())
            {
                self.save_token(token)?;
            }
        }
        Ok(())
    }

    pub fn token(&self, id: Digest) -> Result<Option<Token>> {
        let query = "SELECT token FROM tokens WHERE digest = ?";
        Ok(self
            .rows(query, [id.to_string()], |row| json(row, 0))?
            .pop())
    }

    /// Oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<Token> =
            self.rows("SELECT token FROM tokens", [], |row| json(row, 0))?;
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }
}
