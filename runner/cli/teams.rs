//! What a server's operator does about a team's policy, and about backups.

use clap::Subcommand;

use super::console::{Console, Style, field, joined};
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
            console.print(&service.team_policies().inherit(team)?, |held, _| {
                format!(
                    "The team {team} is under the server's policy, {}.\n",
                    plain_line(&held.name)
                )
            })
        }
    }
    Ok(())
}

fn policy(held: &TeamPolicy, style: Style) -> String {
    let floor = held
        .floor
        .as_ref()
        .map(|floor| format!(", above the server's {floor}"))
        .unwrap_or_default();
    let mut lines = vec![field(
        "policy",
        plain_line(format!("{}{floor}", held.name)),
        style,
    )];
    lines.extend(
        held.changed_by_floor
            .iter()
            .map(|change| field("floor", plain_line(change), style)),
    );
    for (section, keys) in held.settings.as_object().into_iter().flatten() {
        let stated = keys
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        lines.extend(stated.map(|(key, value)| plain_line(format!("{section}.{key} = {value}"))));
    }
    joined(lines)
}

pub fn backed_up(backup: &BackedUp, style: Style) -> String {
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
    joined([
        field(
            "wrote",
            format!("{folder} ({}); it holds {holds}", Size(backup.bytes)),
            style,
        ),
        field(
            "next",
            format!(
                "PROCTOR_HOME={} proctor store check --server ''",
                Command::Argv(vec![folder])
            ),
            style,
        ),
    ])
}

pub fn reconciled(done: &Reconciled, style: Style) -> String {
    if done.gaps.is_empty() {
        return "The store is whole. Nothing was changed.\n".to_owned();
    }
    let mut lines: Vec<_> = done
        .gaps
        .iter()
        .map(|gap| field("found", plain_line(gap), style))
        .collect();
    for token in &done.revoked {
        let holder = format!(
            "{:.12}  {}  {}",
            token.id,
            token.member.team,
            plain_line(&token.member.name)
        );
        lines.push(field("revoked", holder, style));
    }
    for team in &done.emptied {
        let next = format!(
            "{team}: give it new tokens, and its policy file or else `proctor team inherit --team {team}`"
        );
        lines.push(field("emptied", next, style));
    }
    lines.extend(
        done.warnings
            .iter()
            .map(|warning| field("warning", warning, style)),
    );
    joined(lines)
}
