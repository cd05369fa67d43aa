//! Making, listing and revoking a server's tokens.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::recording::record_tokens;
use super::server_store::ServerStore;
use crate::machine;
use crate::model::plain::is_unsafe;
use crate::model::{
    DeclineCode, Digest, Error, IdPrefix, Identity, InputCode, Member, Result, Role, Span,
    TeamName, is_same_name,
};
use crate::service::context::team_home;
use crate::service::steps::Service;
use crate::store::{LazyStore, Origin, Store, TeamStore, Token};

pub const SECRET_PREFIX: &str = "proctor_";
const USUAL_LIFE: Span = Span(90 * 86_400_000);
/// A job in a loop must not fill the store.
const MAX_VALID_FOR_A_NAME: usize = 2000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenOrder {
    pub name: String,
    /// The address of the person whose token it is.
    pub email: Option<String>,
    /// Of requester, specialist, reviewer, approver, auditor and admin.
    #[schemars(with = "Vec<String>")]
    pub roles: BTreeSet<Role>,
    /// How long it is valid, such as `12h`. By default `90d`.
    #[schemars(with = "Option<String>")]
    pub expires: Option<Span>,
}

impl TokenOrder {
    pub(super) fn life(&self) -> Span {
        self.expires.unwrap_or(USUAL_LIFE)
    }

    pub(super) fn into_member(self, team: &TeamName) -> Member {
        Member {
            email: self.email,
            ..Member::named(team.clone(), self.name, self.roles)
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct NewToken {
    /// The secret. It is shown only now.
    pub token: String,
    #[serde(flatten)]
    pub record: Token,
}

#[derive(Serialize, Deserialize)]
pub struct TokenList {
    pub tokens: Vec<Token>,
}

/// The same calls for the operator on the server's machine, and for an admin through the server.
pub trait TokenKeeper {
    fn create_token(&self, order: TokenOrder) -> Result<NewToken>;
    fn list_tokens(&self) -> Result<TokenList>;
    /// `which` is a token's id, the token itself, or the name or address of a member, who loses every token.
    fn revoke_tokens(&self, which: &str) -> Result<TokenList>;
}

/// Whoever can open the server's store. With no team, they work on all.
pub struct Operator<'a> {
    pub service: &'a Service,
    pub team: Option<&'a TeamName>,
}

impl TokenKeeper for Operator<'_> {
    fn create_token(&self, order: TokenOrder) -> Result<NewToken> {
        let team = self.team.ok_or_else(|| {
            Error::invalid(
                InputCode::Usage,
                "A token belongs to a team.",
                "Add --team NAME. A team exists once it has a token.",
            )
        })?;
        let life = order.life();
        let operator = &self.service.actor.identity;
        ServerStore(self.service).issue(order.into_member(team), life, Origin::Operator, operator)
    }

    fn list_tokens(&self) -> Result<TokenList> {
        let tokens = ServerStore(self.service).tokens(self.team)?;
        Ok(TokenList { tokens })
    }

    fn revoke_tokens(&self, which: &str) -> Result<TokenList> {
        let store = ServerStore(self.service);
        let tokens = store.revoke(store.find_tokens(which, self.team)?)?;
        Ok(TokenList { tokens })
    }
}

impl ServerStore<'_> {
    pub(super) fn issue(
        &self,
        member: Member,
        life: Span,
        origin: Origin,
        by: &Identity,
    ) -> Result<NewToken> {
        refuse_unfit(&member)?;
        let token = format!("{SECRET_PREFIX}{}", hex::encode(machine::random::<32>()?));
        let created_at = Timestamp::now();
        let expires_at = created_at
            .checked_add(SignedDuration::from_millis(life.0.cast_signed()))
            .unwrap_or(Timestamp::MAX);
        let mut earlier = self.tokens(Some(&member.team))?;
        refuse_too_many(&member, &earlier)?;
        // The server makes a team's store, so that it is the server's own whoever runs this.
        let folder = team_home(&self.0.context.home, &member.team);
        let has_store = Store::exists(&folder);
        let store = match earlier.last().and_then(|latest| latest.store.clone()) {
            _ if !has_store => TeamStore::Unmade,
            Some(known) => known,
            // A team that only the server's settings name has its store before its first token.
            None => TeamStore::Ledger(
                Store::open(&folder)?.read(|transaction| transaction.first_ledger_name())?,
            ),
        };
        let record = Token {
            id: Digest::of(&token),
            member,
            created_at,
            expires_at,
            revoked_at: None,
            store: Some(store),
            restored_from: None,
            origin: Some(origin),
            created_by: Some(by.clone()),
            revoked_by: None,
        };
        // The ledger keeps what is forgotten here, so it is told first.
        earlier.retain(|token| has_store && token.is_spent());
        self.tell_teams(&earlier)?;
        self.0.store()?.write(|transaction| {
            earlier
                .iter()
                .try_for_each(|spent| transaction.forget_token(spent.id))?;
            transaction.save_token(&record)
        })?;
        self.tell_teams(std::slice::from_ref(&record))?;
        Ok(NewToken { token, record })
    }

    pub fn tokens(&self, team: Option<&TeamName>) -> Result<Vec<Token>> {
        let mut tokens = self.0.store()?.read(|transaction| transaction.tokens())?;
        tokens.retain(|token| team.is_none_or(|team| token.member.team == *team));
        Ok(tokens)
    }

    /// An id comes before a name, or a member who was named after an id could shield that token.
    pub(super) fn find_tokens(&self, which: &str, team: Option<&TeamName>) -> Result<Vec<Token>> {
        let all = self.tokens(team)?;
        let matching = |wanted: &dyn Fn(&Token) -> bool| {
            Vec::from_iter(all.iter().filter(|token| wanted(token)).cloned())
        };
        let mut tokens =
            matching(&|token| token.id == Digest::of(which) || token.id.to_string() == which);
        if tokens.is_empty() {
            tokens = matching(&|Token { member, .. }| {
                std::iter::once(&member.name)
                    .chain(&member.email)
                    .any(|name| is_same_name(name, which))
            });
        }
        let is_by_prefix = tokens.is_empty();
        if is_by_prefix && let Ok(prefix) = IdPrefix::parse(which) {
            tokens = matching(&|token| token.id.to_string().starts_with(prefix.as_str()));
        }
        if tokens.is_empty() {
            return Err(Error::invalid(
                InputCode::NotFound,
                "No token has that id or that name.",
                "`proctor token list` shows them.",
            ));
        } else if is_by_prefix && tokens.len() > 1
            || tokens
                .iter()
                .any(|token| token.member.team != tokens[0].member.team)
        {
            return Err(Error::invalid(
                InputCode::Id,
                "That names several tokens.",
                "Give more of the id, or add --team.",
            ));
        }
        Ok(tokens)
    }

    pub(super) fn revoke(&self, tokens: Vec<Token>) -> Result<Vec<Token>> {
        self.revoke_as(tokens, &self.0.actor.identity)
    }

    /// The server's own store is told first, since it decides.
    pub(super) fn revoke_as(&self, mut tokens: Vec<Token>, by: &Identity) -> Result<Vec<Token>> {
        self.0.store()?.write(|transaction| {
            tokens.iter_mut().try_for_each(|token| {
                if token.revoked_at.is_none() {
                    token.revoked_at = Some(Timestamp::now());
                    token.revoked_by = Some(by.clone());
                }
                transaction.save_token(token)
            })
        })?;
        self.tell_teams(&tokens)?;
        Ok(tokens)
    }

    /// A team that has no store yet, or that a crash left untold, is told when a server next opens its store.
    fn tell_teams(&self, tokens: &[Token]) -> Result<()> {
        for of_team in tokens.chunk_by(|a, b| a.member.team == b.member.team) {
            let folder = team_home(&self.0.context.home, &of_team[0].member.team);
            if Store::exists(&folder) {
                let store = LazyStore::new(&folder, &self.0.context.keys);
                store
                    .get()?
                    .write(|transaction| record_tokens(transaction, of_team))?;
            }
        }
        Ok(())
    }
}

fn refuse_unfit(member: &Member) -> Result<()> {
    let (message, remedy) = if !is_fit_name(&member.name) {
        (
            "The member's name is empty or too long, or holds control characters or outer spaces.",
            "Give a name of up to 100 plain characters.",
        )
    } else if member
        .email
        .as_deref()
        .is_some_and(|email| !is_address(email))
    {
        (
            "The member's address is not an email address.",
            "Give the address alone, such as ann@example.com.",
        )
    } else if member.roles.is_empty() {
        ("The token would have no role.", "Give it at least one.")
    } else {
        return Ok(());
    };
    Err(Error::invalid(InputCode::Usage, message, remedy))
}

fn refuse_too_many(member: &Member, tokens: &[Token]) -> Result<()> {
    let valid = tokens
        .iter()
        .filter(|token| token.member.name == member.name && token.is_valid());
    if valid.count() < MAX_VALID_FOR_A_NAME {
        return Ok(());
    }
    Err(Error::declined(
        DeclineCode::Overloaded,
        format!(
            "{} has {MAX_VALID_FOR_A_NAME} valid tokens already.",
            member.name
        ),
        "Wait for some to expire, or revoke them. For CI jobs, the server's operator can shorten `token_life`.",
    ))
}

pub(super) fn is_fit_name(name: &str) -> bool {
    !name.is_empty() && name.len() <= 100 && name.trim() == name && !name.contains(is_unsafe)
}

pub(super) fn is_address(text: &str) -> bool {
    let is_unfit = |character: char| {
        is_unsafe(character) || character.is_whitespace() || "<>,;@".contains(character)
    };
    let is_part = |part: &str| !part.is_empty() && !part.contains(is_unfit);
    text.len() <= 254
        && text
            .split_once('@')
            .is_some_and(|(user, host)| is_part(user) && is_part(host))
}
