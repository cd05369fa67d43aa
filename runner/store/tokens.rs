//! A server's tokens. Only their digests are kept. A team's store keeps a copy of those that were revoked.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Transaction, json, to_json};
use crate::model::{Digest, Identity, Member, Result, named_enum};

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
    /// This and the next two are `None` where they were never recorded.
    #[serde(default)]
    pub origin: Option<Origin>,
    #[serde(default)]
    pub created_by: Option<Identity>,
    #[serde(default)]
    pub revoked_by: Option<Identity>,
}

named_enum! {
    /// How a token came to be.
    Origin {
        /// On the server's machine.
        Operator = "operator",
        /// Through the API or the page.
        Admin = "admin",
        /// It stands behind a browser's session, and nobody has its secret.
        SignIn = "sign_in",
        /// A person who had signed in asked for it.
        Personal = "personal",
        /// In exchange for a CI job's own.
        Job = "job",
    }
}

/// What a token knows of its team's store, so that losing that is noticed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TeamStore {
    Unmade,
    /// By its ledger's first name.
    Ledger(String),
}

impl Token {
    pub fn is_valid(&self) -> bool {
        self.revoked_at.is_none() && Timestamp::now() < self.expires_at
    }

    /// Whether the ledger alone need remember it. There is one of these for every sign-in and every job.
    pub fn is_spent(&self) -> bool {
        matches!(self.origin, Some(Origin::SignIn | Origin::Job))
            && Timestamp::now() >= self.expires_at
    }

    /// In words, unless the operator made it.
    pub fn provenance(&self) -> Option<String> {
        let maker = self.created_by.as_ref()?;
        Some(match self.origin? {
            Origin::Operator => return None,
            Origin::Admin => format!("made by {maker}"),
            Origin::SignIn => "a sign-in on the page".to_owned(),
            Origin::Personal => "their own, after a sign-in".to_owned(),
            Origin::Job => format!("for the job {maker}"),
        })
    }
}

impl Transaction<'_> {
    pub fn save_token(&self, token: &Token) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO tokens VALUES (?, ?)",
            params![token.id.to_string(), to_json(token)?],
        )
    }

    pub fn forget_token(&self, id: Digest) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE digest = ?", [id.to_string()])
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
