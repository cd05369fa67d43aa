//! The members of a team on a server, and what each role may do.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{
    AdmittedPolicy, BlockerCode, Error, Identity, Request, Result, named_enum, serde_as_text,
};

/// Safe as the name of a folder, and in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TeamName(String);

impl FromStr for TeamName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_fit = text.len() <= 64
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
        is_fit.then(|| Self(text.to_owned())).ok_or_else(|| "a team's name is up to 64 letters, digits, dots, dashes and underscores, and begins with a letter or a digit".to_owned())
    }
}

impl fmt::Display for TeamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(TeamName);

named_enum! {
    Role {
        Requester = "requester",
        Specialist = "specialist",
        Reviewer = "reviewer",
        Approver = "approver",
        Auditor = "auditor",
        Admin = "admin",
    }
}

named_enum! {
    Action {
        /// One's own events, and the public key.
        Look = "look",
        /// Upload, and make requests.
        Ask = "ask",
        Gate = "ask the gate about",
        /// Everything stored about the team's requests.
        Read = "read",
        /// One request's result.
        ReadResult = "read the result of",
        RunOneCheck = "run a check of",
        Run = "run",
        Cancel = "cancel",
        /// Challenge a change, or judge it.
        Challenge = "challenge or judge",
        Review = "review",
        /// Approve, accept and extend.
        Permit = "permit",
        /// See the team's tokens and the administrative changes in its ledger, export a range, and hold its evidence.
        Audit = "audit",
        /// Change the team's tokens and repositories.
        Administer = "administer",
    }
}

/// Whoever holds a valid token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub team: TeamName,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    /// See `Identity::account`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// See `Identity::acts_for`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub acts_for: Vec<String>,
    pub roles: BTreeSet<Role>,
}

impl Member {
    /// With no address, and acting for nobody else.
    pub fn named(team: TeamName, name: String, roles: BTreeSet<Role>) -> Self {
        Self {
            team,
            name,
            email: None,
            account: None,
            acts_for: Vec::new(),
            roles,
        }
    }

    pub fn identity(&self) -> Identity {
        Identity {
            name: self.name.clone(),
            unauthenticated: false,
            email: self.email.clone(),
            account: self.account.clone(),
            acts_for: self.acts_for.clone(),
        }
    }

    /// With no request, whether there is any on which they may. That nobody permits or reviews their own
    /// request is the service's rule, and holds on top of this.
    pub fn may(&self, action: Action, request: Option<&Request>) -> bool {
        let is_own = request.is_none_or(|request| {
            request.requester.name == self.name || self.identity().speaks_for(&request.requester)
        });
        let is_addressed = request.is_none_or(|request| request.agent.as_ref() == Some(&self.name));
        self.roles.iter().any(|role| match (role, action) {
            (Role::Admin, _) | (_, Action::Look) => true,
            (Role::Auditor, _) => {
                matches!(
                    action,
                    Action::Read | Action::ReadResult | Action::Gate | Action::Audit
                )
            }
            (_, Action::ReadResult | Action::RunOneCheck) if is_addressed => true,
            (Role::Specialist, _) => false,
            (_, Action::Read | Action::ReadResult) => true,
            (Role::Requester, Action::Ask | Action::Gate) => true,
            (
                Role::Requester,
                Action::Run | Action::RunOneCheck | Action::Cancel | Action::Challenge,
            ) => is_own,
            (Role::Reviewer, Action::Review | Action::RunOneCheck | Action::Challenge) => true,
            (Role::Approver, Action::Permit | Action::Cancel) => true,
            _ => false,
        })
    }
}

/// What a server tells a member about themselves.
#[derive(Serialize, Deserialize)]
pub struct Standing {
    #[serde(flatten)]
    pub member: Member,
    pub policy: AdmittedPolicy,
}

impl Standing {
    pub fn refuse_another_policy(&self, named: Option<&str>) -> Result<()> {
        if named.is_none_or(|name| name == self.policy.name) {
            return Ok(());
        }
        let message = format!(
            "The team's policy is {}, and a client cannot choose another.",
            self.policy.name
        );
        Err(Error::refused(
            BlockerCode::PolicyDenied,
            message,
            "Leave out --policy, and unset PROCTOR_POLICY.",
        ))
    }
}
