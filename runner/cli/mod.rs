//! The command line: arguments in, text or JSON and an exit status out.

mod agents;
mod args;
mod audit;
mod commands;
mod console;
mod doctor;
mod failure;
mod hosting;
mod judgement;
mod judging;
mod login;
mod logs;
mod manual;
mod progress;
mod ranges;
mod repositories;
mod summary;
mod teams;
mod terminal;
mod tokens;
mod views;
mod witness;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Context as _;
use args::Cli;
use args::shared::Scope;
use clap::Parser as _;
use console::Console;
use hosting::HostingCommand;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::client::{Credential, Remote, Retry};
use crate::model::plain::plain_line;
use crate::model::{Command, Error, Identity, InputCode, Result, exit_status};
use crate::service::agents::{Client, project_folder};
use crate::service::{Actor, Api, Context, Service, redact, unless_locked_out};
use crate::user_config::{LOGIN_TOKEN, UserConfig, home_folder};

/// How long a full queue, or a server that is restarting, is waited for.
const RETRY_TIME: Duration = Duration::from_secs(60);
/// An agent's host gives up on a hook or a tool after a minute, and a hook that it gave up on holds nothing back.
const AGENTS_RETRY_TIME: Duration = Duration::from_secs(20);

pub fn main() -> u8 {
    let mut variables: BTreeMap<_, _> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .collect();
    let parsed = Cli::try_parse();
    let asks_for_json = || {
        std::env::args_os()
            .take_while(|argument| argument != "--")
            .any(|argument| argument == "--json")
    };
    let console = Console::new(
        parsed
            .as_ref()
            .map_or_else(|_| asks_for_json(), |cli| cli.json),
        &variables,
    );
    let hooks_client = parsed.as_ref().ok().and_then(|cli| client_of(&cli.command));
    // With no client to tell a person, a hook must say why on stderr, and a fault must not look like an open gate.
    let fault_status = parsed
        .as_ref()
        .ok()
        .and_then(|cli| cli.command.hook()?.fault_status());
    let console = Console {
        json: console.json && fault_status.is_none(),
        ..console
    };
    failure::report_panics(
        console,
        fault_status
            .filter(|_| hooks_client.is_none())
            .unwrap_or(exit_status::FAULT),
    );

    let mut cli = match parsed {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => {
            return help
                .print()
                .map_or(exit_status::FAULT, |()| exit_status::PASS);
        }
        Err(usage) => return failure::report_usage(console, &usage, &variables),
    };
    if matches!(cli.command, args::Command::Hook(_)) {
        cli.folder = cli.folder.or_else(|| project_folder(&variables));
    }
    let configured = apply_user_config(&mut cli, &mut variables);
    let console = console.with_place(place_flag(&cli, &variables));
    let done = configured.and_then(|()| execute(cli, &variables, console));
    done.unwrap_or_else(|error| match hooks_client {
        Some(client) => agents::give_up(client, error, &variables, console),
        None => {
            let status = failure::report(console, error, &variables);
            fault_status.unwrap_or(status)
        }
    })
}

/// The client that runs this command as its hook.
fn client_of(command: &args::Command) -> Option<Client> {
    match command {
        args::Command::Hook(hook) => Some(hook.client),
        other => other.hook()?.client(),
    }
}

/// A flag comes before a variable, and a variable before the file.
fn apply_user_config(cli: &mut Cli, variables: &mut BTreeMap<String, OsString>) -> Result<()> {
    if matches!(
        cli.command,
        args::Command::Completions { .. } | args::Command::Manual { .. }
    ) {
        return Ok(());
    }
    let config = UserConfig::load(variables)?;
    let exported = variables.get("PROCTOR_SERVER").and_then(|url| url.to_str());
    if let Some(token) = config.overriding_token(cli.server.as_deref(), exported) {
        variables.insert(LOGIN_TOKEN.to_owned(), token.into());
    }
    for (name, value) in config.variables(cli.server.as_deref()) {
        // An empty server chooses the local store. Any other empty variable counts as unset.
        let is_set = |value: &OsString| !value.is_empty() || name == "PROCTOR_SERVER";
        if !variables.get(name).is_some_and(is_set) {
            variables.insert(name.to_owned(), value);
        }
    }
    let usual = || Some(variables.get("PROCTOR_SERVER")?.to_str()?.to_owned());
    cli.server = cli.server.take().or_else(usual);
    if let args::Command::Logout { url } = &mut cli.command {
        *url = url.take().or_else(|| cli.server.clone());
    }
    Ok(())
}

/// The flag that chose the store or the server, which every suggested command needs as well.
fn place_flag(cli: &Cli, variables: &BTreeMap<String, OsString>) -> Option<String> {
    let usual = variables
        .get("PROCTOR_SERVER")
        .and_then(|url| url.to_str())
        .unwrap_or_default();
    match (&cli.team, &cli.server) {
        _ if cli.command.scope() == Scope::Server => None,
        (Some(team), _) => Some(format!("--team {team}")),
        // An address with a login in it is refused, and never shown.
        (None, Some(url)) if url != usual && !url.contains('@') => {
            Some(Command::Argv(vec!["--server".to_owned(), plain_line(url)]).to_string())
        }
        (None, _) => None,
    }
}

fn execute(cli: Cli, variables: &BTreeMap<String, OsString>, console: Console) -> Result<u8> {
    let (mut context, actor) = context_and_actor(cli.folder.as_deref(), variables.clone())?;
    let mut scope = cli.command.scope();
    if let Some(team) = cli.team.as_ref().filter(|_| scope != Scope::Server) {
        context = context.of_team(team);
        if !context.home.exists() && !matches!(cli.command, args::Command::Image(_)) {
            return Err(Error::invalid(
                InputCode::NotFound,
                format!("This machine has no store of the team {team}."),
                "Run this on the server, with its PROCTOR_HOME.",
            ));
        }
    }
    let server = cli.server.filter(|url| !url.is_empty());
    let is_about_tokens = matches!(
        cli.command,
        args::Command::Hosting(HostingCommand::Token(_))
    );
    if server.is_some() && is_about_tokens && cli.team.is_none() {
        scope = Scope::Api;
    } else if server.is_some() && is_about_tokens {
        let home = plain_line(context.home.display());
        console.eprint(&format!(
            "With --team, no server is asked. These tokens are in {home}, for a server that runs on that store.\n"
        ));
    }
    let service = Arc::new(Service::new(context, actor));
    let is_offline = matches!(scope, Scope::Machine | Scope::Files | Scope::Server);
    let server = server.filter(|_| cli.team.is_none() && !is_offline);
    let is_remote = server.is_some();
    let explain = |error| match error {
        Error::Fault(_) if scope != Scope::Files => unless_locked_out(&service.context.home, error),
        other => other,
    };
    // After an idle turn a hook needs no database, and the judge that it starts recovers for itself.
    let is_hook = matches!(cli.command, args::Command::Hook(_));
    if !matches!(scope, Scope::Files | Scope::DamagedStore) && !is_hook {
        // Beside a server, this machine's store is only a cache.
        service.recover().or_else(|fault| {
            if is_remote {
                Ok(())
            } else if fault.is_about_signer() {
                console.eprint(&format!(
                    "{}\n",
                    plain_line(redact(&fault.to_string(), variables))
                ));
                Ok(())
            } else {
                Err(explain(fault))
            }
        })?;
    }
    let api: Arc<dyn Api> = match server {
        None => service.clone(),
        Some(_) if scope != Scope::Api => {
            return Err(Error::invalid(
                InputCode::Usage,
                "This command works on a store, and not through a server.",
                "Run it on the server with --team NAME, or add `--server ''` for this machine's own store.",
            ));
        }
        Some(url) => {
            let within = if cli.command.is_for_an_agent() {
                AGENTS_RETRY_TIME
            } else {
                RETRY_TIME
            };
            connect(service.clone(), &url, within, console)?
        }
    };
    let done =
        commands::dispatch(cli.command, &service, api, cli.team.as_ref(), console).map_err(explain);
    if is_remote {
        done.map_err(Error::under_a_teams_policy)
    } else {
        done
    }
}

/// A server that is away is tried again for as long as `within`.
fn connect(
    service: Arc<Service>,
    url: &str,
    within: Duration,
    console: Console,
) -> Result<Arc<dyn Api>> {
    let announce = Box::new(move |error: &Error| {
        console.eprint(&format!(
            "{} Trying again for up to {} s.\n",
            plain_line(error),
            within.as_secs()
        ));
    });
    let variables = &service.context.variables;
    let credential = match variables.get(LOGIN_TOKEN) {
        Some(token) => Credential::token(&token.to_string_lossy())?,
        None => Credential::from_variables(variables, url)?,
    };
    let retry = Retry { within, announce };
    Ok(Arc::new(Remote::new(service, url, credential, retry)?))
}

fn context_and_actor(
    folder: Option<&Path>,
    variables: BTreeMap<String, OsString>,
) -> Result<(Context, Actor)> {
    let variable = |name: &str| variables.get(name).filter(|value| !value.is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    let folder = folder.join(".").canonicalize().map_err(|cause| {
        Error::invalid(
            InputCode::Path,
            format!("The folder {} cannot be opened: {cause}.", folder.display()),
            "Give -C a folder that exists.",
        )
    })?;
    let account = || {
        nix::unistd::User::from_uid(nix::unistd::geteuid())
            .ok()
            .flatten()
    };

    let state = variable("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|state| state.is_absolute());
    let state = || state.or_else(|| Some(home_folder(&variables)?.join(".local/state")));
    let home = variable("PROCTOR_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(state()?.join("proctor")));
    let home = home
        .and_then(|home| std::path::absolute(home).ok())
        .ok_or_else(|| {
            Error::invalid(
                InputCode::Path,
                "There is no home folder to keep the store in.",
                "Set PROCTOR_HOME to a folder for it.",
            )
        })?;

    let name = ["PROCTOR_USER", "USER", "LOGNAME"]
        .into_iter()
        .find_map(variable)
        .map(|name| name.to_string_lossy().into_owned());
    let name = name
        .or_else(|| Some(account()?.name))
        .unwrap_or_else(|| format!("uid {}", nix::unistd::geteuid()));

    let interrupted = Arc::new(AtomicBool::new(false));
    // Under nohup, which takes the output off the terminal, a hang-up must stay ignored.
    let on_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
    for signal in [SIGINT, SIGTERM]
        .into_iter()
        .chain(on_terminal.then_some(SIGHUP))
    {
        signal_hook::flag::register(signal, interrupted.clone()).context("watching for signals")?;
    }
    let context = Context {
        keys: home.clone(),
        team: None,
        home,
        folder,
        variables,
        interrupted,
    };
    Ok((
        context,
        Actor {
            identity: Identity {
                name,
                unauthenticated: true,
                ..Identity::default()
            },
            membership: None,
        },
    ))
}
