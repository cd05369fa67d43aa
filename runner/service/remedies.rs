//! Fitting a remedy to its reader. Each is written for someone who works on a store of their own.

use crate::model::{Blocker, BlockerCode, Error, TeamName};

/// These work on a store or on its machine, and not through a server.
const OPERATORS_COMMANDS: [&str; 7] = [
    "image",
    "store",
    "prune",
    "shell",
    "doctor",
    "ledger verify",
    "ledger prove",
];
const COMMAND_START: &str = "`proctor ";

/// Adds `flag` to each quoted proctor command that is `wanted`, unless it already says where it runs.
fn with_flag_where(remedy: &str, flag: &str, wanted: impl Fn(&str) -> bool) -> String {
    let mut pieces = remedy.split(COMMAND_START);
    let mut fitted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        fitted += COMMAND_START;
        match piece.split_once('`') {
            Some((command, rest))
                if wanted(command)
                    && !command.contains("--team")
                    && !command.contains("--server") =>
            {
                let (options, operands) =
                    command.split_at(command.find(" -- ").unwrap_or(command.len()));
                fitted += &format!("{options} {flag}{operands}`{rest}");
            }
            _ => fitted += piece,
        }
    }
    fitted
}

/// For a user who chose a team's store or a server with `flag`, and needs it for the next command too.
pub fn with_flag(remedy: &str, flag: &str) -> String {
    with_flag_where(remedy, flag, |command| {
        !["token", "init"]
            .iter()
            .any(|name| command.starts_with(name))
    })
}

/// A member cannot choose a policy.
pub fn under_a_teams_policy(remedy: &str) -> String {
    if !remedy.contains(" in a policy file") {
        return remedy.to_owned();
    }
    let remedy = remedy.replace(" in a policy file", " in the team's policy");
    format!(
        "{remedy} The server's operator edits that, and it can be no laxer than the server's own."
    )
}

fn on_server(remedy: &str, team: &TeamName, is_about_the_machine: bool) -> String {
    let is_operators = |command: &str| {
        OPERATORS_COMMANDS
            .iter()
            .any(|name| command.starts_with(name))
    };
    let mut fitted = with_flag_where(remedy, &format!("--team {team}"), is_operators);
    if fitted != remedy {
        fitted += " The server's operator runs that, on the server.";
    } else if is_about_the_machine
        || ["on the host", "PROCTOR_HOME"]
            .iter()
            .any(|words| remedy.contains(words))
    {
        fitted += " The machine in question is the server's, so ask its operator.";
    } else if remedy.contains(", unset ") {
        fitted += " The variable is the server's own.";
    }
    under_a_teams_policy(&fitted)
}

impl Blocker {
    /// For a member of a team, when the server is what was blocked.
    pub fn on_server(self, team: &TeamName) -> Self {
        Self {
            remedy: on_server(
                &self.remedy,
                team,
                self.code == BlockerCode::SandboxUnavailable,
            ),
            ..self
        }
    }
}

impl Error {
    /// The same. What a server declines is written for a member already.
    pub fn on_server(self, team: &TeamName) -> Self {
        match self {
            Self::Refused(blocker) => Self::Refused(blocker.on_server(team)),
            Self::Invalid {
                code,
                message,
                remedy,
            } => Self::invalid(code, message, on_server(&remedy, team, false)),
            Self::Declined { .. } | Self::Interrupted | Self::Fault(_) => self,
        }
    }

    /// For what a client refused by itself.
    pub fn under_a_teams_policy(mut self) -> Self {
        if let Self::Refused(Blocker { remedy, .. }) | Self::Invalid { remedy, .. } = &mut self {
            *remedy = under_a_teams_policy(remedy);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operators_commands_go_to_the_server() {
        let fit = |remedy| on_server(remedy, &"shop".parse().unwrap(), false);
        assert_eq!(fit("See `proctor list`."), "See `proctor list`.");
        assert_eq!(
            fit("Run `proctor store check`, then `proctor run`."),
            "Run `proctor store check --team shop`, then `proctor run`. The server's operator runs that, on the server."
        );
    }

    #[test]
    fn a_flag_goes_before_the_operands_and_only_once() {
        assert_eq!(
            with_flag("`proctor run -- make`", "--team a"),
            "`proctor run --team a -- make`"
        );
        assert_eq!(
            with_flag("`proctor prune --team a`", "--server x"),
            "`proctor prune --team a`"
        );
    }
}
