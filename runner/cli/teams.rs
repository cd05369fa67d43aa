//! What a server's operator does about a team's policy, and about backups.

use clap::Subcommand;

use super::console::{Console, Page};
use crate::model::plain::plain_line;
use crate::model::{Command, Error, InputCode, Result, Size, TeamName, text};
use crate::service::audit::BackedUp;
use crate::service::hosted::Reconciled;
use crate::service::{Service, TeamPolicy};

#[derive(Subcommand)]
pub enum TeamCommand {
    /// Show the settings that hold for the team that --team names
    Policy,
    /// Put a team whose policy file has gone, or is empty, under the server's policy
    Inherit,
}

pub fn dispatch(
    command: &TeamCommand,
    service: &Service,
    team: Option<&TeamName>,
    console: Console,
) -> Result<()> {
    let team = team
        .ok_or_else(|| Error::invalid(InputCode::Usage, "No team is named.", "Add --team NAME."))?;
    match command {
        TeamCommand::Policy => console.print(&service.team_policies().show(team)?, policy),
        TeamCommand::Inherit => {
            console.print(&service.team_policies().inherit(team)?, |held, page| {
                page.line(format!(
                    "The team {team} is under the server's policy, {}.",
                    plain_line(&held.name)
                ))
            })
        }
    }
    Ok(())
}

fn policy(held: &TeamPolicy, page: &mut Page) {
    let floor = held
        .floor
        .as_ref()
        .map(|floor| format!(", above the server's {floor}"))
        .unwrap_or_default();
    page.field("policy", plain_line(format!("{}{floor}", held.name)));
    page.plain_fields("floor", &held.changed_by_floor);
    for (section, keys) in held.settings.as_object().into_iter().flatten() {
        let stated = keys
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        stated.for_each(|(key, value)| page.line(plain_line(format!("{section}.{key} = {value}"))));
    }
}

pub fn backed_up(backup: &BackedUp, page: &mut Page) {
    let folder = plain_line(&backup.folder);
    let holds = match (backup.has_private_keys, backup.teams.len()) {
        (true, 0) => "the store's private keys".to_owned(),
        (true, teams) => format!(
            "{}, the tokens, the policies and the private keys",
            text::count(teams, "team")
        ),
        (false, _) => format!(
            "the team {} alone, and no private key",
            text::some_of(&backup.teams)
        ),
    };
    page.field(
        "wrote",
        format!("{folder} ({}); it holds {holds}", Size(backup.bytes)),
    );
    let home = Command::Argv(vec![folder]);
    page.field(
        "next",
        format!("PROCTOR_HOME={home} proctor store check --server ''"),
    );
}

pub fn reconciled(done: &Reconciled, page: &mut Page) {
    if done.gaps.is_empty() {
        return page.line("The store is whole. Nothing was changed.");
    }
    page.plain_fields("found", &done.gaps);
    for token in &done.revoked {
        let name = plain_line(&token.member.name);
        page.field(
            "revoked",
            format!("{:.12}  {}  {name}", token.id, token.member.team),
        );
    }
    for team in &done.emptied {
        let next = format!(
            "{team}: give it new tokens, and its policy file or else `proctor team inherit --team {team}`"
        );
        page.field("emptied", next);
    }
    done.warnings
        .iter()
        .for_each(|warning| page.field("warning", warning));
}
