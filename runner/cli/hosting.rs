//! The commands that host proctor for others: `serve`, `repository`, `token`, `team`, `witness` and `mcp`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Subcommand;

use super::console::Console;
use super::repositories::{self, RepositoryCommand};
use super::teams::{self, TeamCommand};
use super::tokens::{self, TokenCommand};
use super::witness::{self, WitnessCommand};
use crate::cli::args::shared::PolicyChoice;
use crate::cli::args::values::address;
use crate::forge::Site;
use crate::model::{BackendKind, IdPrefix, Result, Span, TeamName, exit_status};
use crate::service::hosted::pulls::ForgeSettings;
use crate::service::hosted::{Access, Host, HostSettings, Operator};
use crate::service::{Api, Service};
use crate::{formats, http, mcp, web};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum HostingCommand {
    /// Host verification for teams: an API, a queue and a web page
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", value_parser = address)]
        listen: SocketAddr,
        /// A name by which clients reach the server; localhost and addresses always work
        #[arg(long, value_name = "NAME")]
        allow_host: Vec<String>,
        #[command(flatten)]
        policy: PolicyChoice,
        /// The backend for requests that name none
        #[arg(long)]
        backend: Option<BackendKind>,
        /// The image for requests and projects that name none
        #[arg(long, value_name = "REF")]
        image: Option<String>,
        /// How many checks run at once [default: the number of CPUs]
        #[arg(long, short, value_name = "N")]
        jobs: Option<NonZeroUsize>,
        /// How many requests may wait, over all teams
        #[arg(long, value_name = "N", default_value_t = 10_000)]
        queue: usize,
        /// How long running checks get after SIGTERM, before they are cancelled
        #[arg(long, value_name = "T", default_value = "10m")]
        drain: Span,
        /// Who may sign in with OpenID Connect, and which CI jobs get a token
        #[arg(long, value_name = "FILE")]
        settings: Option<PathBuf>,
        /// A forge whose repositories teams may register: gitea, forgejo, github or gitlab, and its address
        #[arg(long, value_name = "KIND=URL")]
        forge: Vec<Site>,
        /// Where people and forges reach the server [default: the `url` of --settings, or the address of --listen]
        #[arg(long, value_parser = public_url)]
        url: Option<String>,
        /// How often each forge is asked for what no webhook told
        #[arg(long, value_name = "T", default_value = "1m")]
        poll: Span,
    },
    /// The repositories whose pull requests a server judges
    #[command(subcommand)]
    Repository(RepositoryCommand),
    /// The tokens that a server takes
    #[command(subcommand)]
    Token(TokenCommand),
    /// The policy that holds for a server's team
    #[command(subcommand)]
    Team(TeamCommand),
    /// Cosign a server's checkpoints, so that it cannot rewrite its ledgers unseen
    #[command(subcommand)]
    Witness(WitnessCommand),
    /// Speak MCP on standard input and output
    Mcp {
        /// Offer only the reading of this request, and the running of its checks
        #[arg(long, value_name = "ID", conflicts_with = "reviewer")]
        specialist: Option<String>,
        /// Offer the tools to review this request
        #[arg(long, value_name = "ID")]
        reviewer: Option<String>,
        #[command(flatten)]
        policy: PolicyChoice,
    },
}

fn public_url(text: &str) -> Result<String, String> {
    crate::outbound::plain_url(text)
        .ok_or_else(|| "write it as in https://proctor.example.com".to_owned())
}

pub fn dispatch(
    command: HostingCommand,
    service: &Service,
    api: Arc<dyn Api>,
    team: Option<&TeamName>,
    console: Console,
) -> Result<u8> {
    match command {
        HostingCommand::Serve {
            listen,
            mut allow_host,
            policy,
            backend,
            image,
            jobs,
            queue,
            drain,
            settings,
            forge,
            url,
            poll,
        } => {
            let access = settings
                .map(|file| Access::load(&service.context.folder.join(file)))
                .transpose()?;
            allow_host.extend(access.as_ref().and_then(Access::host_name));
            let url = url.or_else(|| Some(access.as_ref()?.address().to_owned()));
            allow_host.extend(
                url.iter()
                    .filter_map(|url| Some(url::Url::parse(url).ok()?.host_str()?.to_owned())),
            );
            let forges = ForgeSettings {
                sites: forge,
                url: url.unwrap_or_else(|| format!("http://{listen}")),
                poll: Duration::from_millis(poll.0),
                summary: formats::pull_comment,
            };
            let jobs = jobs
                .or_else(|| std::thread::available_parallelism().ok())
                .unwrap_or(NonZeroUsize::MIN);
            let host = Host::open(
                service,
                HostSettings {
                    policy: policy.policy,
                    backend,
                    image,
                    jobs,
                    queue,
                    access,
                    forges,
                },
            )?;
            http::serve(
                host,
                http::Settings {
                    listen,
                    hosts: allow_host,
                    drain: Duration::from_millis(drain.0),
                },
                web::pages(),
            )?;
        }
        HostingCommand::Repository(command) => repositories::dispatch(command, &*api, console)?,
        HostingCommand::Team(command) => teams::dispatch(&command, service, team, console)?,
        HostingCommand::Witness(command) => {
            return witness::dispatch(command, &service.context, console);
        }
        HostingCommand::Mcp {
            specialist,
            reviewer,
            policy,
        } => {
            let mode = match (specialist, reviewer) {
                (Some(id), _) => mcp::Mode::Specialist(IdPrefix::parse(&id)?),
                (_, Some(id)) => mcp::Mode::Reviewer(IdPrefix::parse(&id)?),
                _ => mcp::Mode::Requester {
                    policy: policy.policy,
                },
            };
            super::failure::survive_panics(console);
            mcp::serve(api, mode, || service.context.is_interrupted())?;
        }
        HostingCommand::Token(command) => {
            let operator = Operator { service, team };
            tokens::dispatch(command, api.token_keeper().unwrap_or(&operator), console)?;
        }
    }
    Ok(exit_status::PASS)
}
