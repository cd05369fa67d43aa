//! The command line's grammar.

pub mod shared;
mod spec;
pub mod values;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use shared::{PolicyChoice, Scope, Watching};
use spec::SpecOptions;

use super::agents::{AgentHook, Init};
use super::audit::AuditCommand;
use super::doctor::Doctor;
use super::hosting::HostingCommand;
use super::judging::{Hook, JudgingCommand};
use super::logs::Logs;
use super::ranges::RangeCommand;
use crate::model::{BackendKind, TeamName};

const EXIT_STATUSES: &str = "Exit status: 0 pass, 1 failed, 2 invalid input, 3 blocked or refused, 4 timed out, 5 unknown, \
    6 cancelled, 7 skipped, not run or lowered by a finding, 70 a fault of proctor's own.";

/// Runs a project's checks once each in read-only sandboxes, and signs a receipt.
#[derive(Parser)]
#[command(name = "proctor", version, after_help = EXIT_STATUSES, max_term_width = 110)]
pub struct Cli {
    /// Act as if started in this folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        help_heading = "Global options"
    )]
    pub folder: Option<PathBuf>,
    /// Print exactly one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Ask this server, with the token from `proctor login` or PROCTOR_TOKEN
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "PROCTOR_SERVER",
        hide_env_values = true,
        help_heading = "Global options"
    )]
    pub server: Option<String>,
    /// On a server's own machine: this team's store, or its tokens
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        help_heading = "Global options"
    )]
    pub team: Option<TeamName>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Capture the source, run checks on it, and sign a receipt
    #[command(after_help = EXIT_STATUSES)]
    Run {
        #[command(flatten)]
        options: Box<SpecOptions>,
        /// Capture this revision instead of the work tree
        #[arg(long, value_name = "REV")]
        rev: Option<String>,
        /// Run anew, even if an identical request has a result
        #[arg(long)]
        again: bool,
        #[command(flatten)]
        watching: Watching,
    },
    /// Capture the source, and run nothing
    Capture {
        /// Capture this revision instead of the work tree
        #[arg(long, value_name = "REV", conflicts_with = "tar")]
        rev: Option<String>,
        /// Capture this tar, plain or gzipped; - is standard input
        #[arg(long, value_name = "FILE")]
        tar: Option<PathBuf>,
        /// Capture ignored files that match, as in .gitignore
        #[arg(long, value_name = "GLOB")]
        include: Vec<String>,
        #[command(flatten)]
        policy: PolicyChoice,
    },
    /// Admit a request now, and run it later
    #[command(subcommand)]
    Request(RequestCommand),
    /// Show a request's result
    Show {
        id: String,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
    },
    /// Print a request's stored output
    Logs(Logs),
    /// Say why a result may differ from the host's
    Explain {
        /// [default: the latest request]
        id: Option<String>,
    },
    /// Show the change against its base, or what has moved since a capture
    Diff {
        /// A request's id, or a snapshot's
        id: String,
        /// Compare the tree on disk with the capture
        #[arg(long)]
        live: bool,
    },
    /// Fetch the files that checks wrote in their declared outputs
    Artifacts {
        id: String,
        /// With several checks, each one's files go in check-N inside it
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Only this check, numbered from 1
        #[arg(long, value_name = "N")]
        check: Option<usize>,
    },
    #[command(flatten)]
    Judging(JudgingCommand),
    #[command(flatten)]
    Audit(AuditCommand),
    #[command(flatten)]
    Range(RangeCommand),
    #[command(flatten)]
    Hosting(HostingCommand),
    /// Write a first proctor.toml, and set up a coding agent
    Init(Init),
    /// Act as a coding agent's hook: judge what its turn changed, and send it back or let it stop
    #[command(
        after_help = "It reads the client's event on standard input, answers in the client's JSON, and exits with 0."
    )]
    Hook(AgentHook),
    /// Keep a server and its token, read from standard input, in your config file
    Login { url: String },
    /// Forget a server and its token
    Logout {
        /// [default: the one that commands ask]
        url: Option<String>,
    },
    /// Try each backend and each agent's set-up, and say what works
    Doctor(Doctor),
    /// Open a terminal in a request's environment; it makes no evidence
    Shell {
        /// [default: the latest request]
        id: Option<String>,
    },
    /// The images that the native backend can run
    #[command(subcommand)]
    Image(ImageCommand),
    /// Print a script that completes proctor's commands
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Manual {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

impl Command {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Audit(command) => command.scope(),
            Self::Range(command) => command.scope(),
            Self::Hosting(HostingCommand::Serve { .. } | HostingCommand::Token(_)) => Scope::Server,
            Self::Init(_) | Self::Doctor(_) => Scope::Machine,
            Self::Completions { .. }
            | Self::Manual { .. }
            | Self::Login { .. }
            | Self::Logout { .. }
            | Self::Hosting(HostingCommand::Witness(_)) => Scope::Files,
            Self::Shell { .. } | Self::Image(_) | Self::Hosting(HostingCommand::Team(_)) => {
                Scope::Store
            }
            _ => Scope::Api,
        }
    }

    pub fn is_for_an_agent(&self) -> bool {
        self.hook().is_some()
            || matches!(
                self,
                Self::Hook(_) | Self::Hosting(HostingCommand::Mcp { .. })
            )
    }

    pub fn hook(&self) -> Option<Hook> {
        if let Self::Judging(JudgingCommand::Gate { hook, .. }) = self {
            *hook
        } else {
            None
        }
    }
}

#[derive(Subcommand)]
pub enum ImageCommand {
    /// Take in an image, checking every digest
    Import {
        /// What `docker save` wrote, or an OCI layout in a tar; - is standard input
        #[arg(value_name = "ARCHIVE", required_unless_present = "from_engine")]
        archive: Option<PathBuf>,
        /// Take this image from Docker or Podman instead
        #[arg(long, value_name = "REF", conflicts_with = "archive")]
        from_engine: Option<String>,
        /// The name to give it [default: its own]
        #[arg(long, value_name = "REF")]
        name: Option<String>,
        #[command(flatten)]
        policy: PolicyChoice,
    },
    /// List the imported images
    List,
    /// Forget an imported image
    Remove {
        #[arg(value_name = "REF")]
        name: String,
    },
}

#[derive(Subcommand)]
pub enum RequestCommand {
    /// Admit checks on a captured snapshot, and run nothing
    Create {
        /// The id that `proctor capture` printed
        #[arg(long, value_name = "ID")]
        snapshot: String,
        #[command(flatten)]
        options: Box<SpecOptions>,
        /// Record who is asked to run it
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Let it run even after the tree has changed
        #[arg(long)]
        allow_changed: bool,
    },
    /// Run the checks that have not run
    #[command(after_help = EXIT_STATUSES)]
    Run {
        id: String,
        /// Only this check, numbered from 1
        #[arg(long, value_name = "N")]
        check: Option<usize>,
        /// The backend that this runner offers
        #[arg(long)]
        backend: Option<BackendKind>,
        /// The image that this runner offers
        #[arg(long, value_name = "REF")]
        image: Option<String>,
        #[command(flatten)]
        watching: Watching,
    },
    /// Stop the running checks, and cancel the rest
    Cancel { id: String },
    /// Permit a request that the policy holds back
    Approve { id: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    /// For a pull request
    Markdown,
    /// A short, fixed block for agents
    Report,
    Junit,
    /// A judgement, for a forge's or an editor's annotations
    Sarif,
}
