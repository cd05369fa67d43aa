//! The command line's grammar.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::audit::AuditCommand;
use super::hosting::HostingCommand;
use super::judging::{Hook, JudgingCommand};
use crate::model::{self, BackendKind, CheckDraft, Cpus, Requirement, Result, Size, Span, TeamName, WorkspaceMode};
use crate::service::Ask;
use crate::service::judging::{read_criteria, read_spec};

const JUDGING: &str = "Judging a change";
const EXIT_STATUSES: &str = "Exit status: 0 pass, 1 failed, 2 invalid input, 3 blocked or refused, 4 timed out, 5 unknown, \
    6 cancelled, 7 skipped, not run or lowered by a finding, 70 a fault of proctor's own.";

/// Runs a project's checks once each in read-only sandboxes, and signs a receipt.
#[derive(Parser)]
#[command(name = "proctor", version, after_help = EXIT_STATUSES, max_term_width = 110)]
pub struct Cli {
    /// Act as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    pub folder: Option<PathBuf>,
    /// Print exactly one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Ask this server, with the token in PROCTOR_TOKEN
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
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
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
        options: Box<Options>,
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
    Logs(super::logs::Logs),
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
    Hosting(HostingCommand),
    /// Write a first proctor.toml
    Init,
    /// Try each backend, and say what it can enforce
    Doctor(super::doctor::Doctor),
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
}

impl Command {
    /// Whether it is about the server itself, and so belongs to no team's store.
    pub fn is_the_operators(&self) -> bool {
        matches!(self, Self::Hosting(HostingCommand::Serve { .. } | HostingCommand::Token(_)))
    }

    pub fn is_offline(&self) -> bool {
        self.is_the_operators()
            || matches!(self, Self::Init | Self::Doctor(_) | Self::Completions { .. })
            || matches!(self, Self::Audit(command) if command.is_offline())
    }

    /// Whether it works on a store's own files, which a server does not offer.
    pub fn needs_the_store(&self) -> bool {
        matches!(self, Self::Shell { .. } | Self::Image(_))
            || matches!(self, Self::Audit(command) if command.needs_the_store())
    }

    pub fn hook(&self) -> Option<Hook> {
        if let Self::Judging(JudgingCommand::Gate { hook, .. }) = self { *hook } else { None }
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
        options: Box<Options>,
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
}

#[derive(Args)]
pub struct PolicyChoice {
    /// default, strict, online-setup, or a file outside the tree
    #[arg(long, value_name = "NAME|FILE", env = "PROCTOR_POLICY", hide_env_values = true)]
    pub policy: Option<PathBuf>,
}

#[derive(Args, Clone, Copy)]
pub struct Watching {
    /// Show the checks' output as it comes, in a pipe too
    #[arg(long, short, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Show only the closing summary
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Options {
    /// command [:: purpose [:: cwd [:: timeout]]]; with none, those in proctor.toml, or else the detected one
    #[arg(value_name = "CHECK")]
    checks: Vec<String>,
    /// One check that runs without a shell
    #[arg(last = true, value_name = "ARGV")]
    argv: Vec<String>,
    /// Run this check of proctor.toml, and what it needs
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// native, docker (for Podman too) or kubernetes
    #[arg(long)]
    backend: Option<BackendKind>,
    /// Run in this image
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// read-only, or overlay to let checks write anywhere in a throwaway layer
    #[arg(long, value_name = "MODE")]
    workspace: Option<WorkspaceMode>,
    #[command(flatten)]
    pub policy: PolicyChoice,
    /// A path that checks are expected to write, from their own folder
    #[arg(long = "output", value_name = "PATH")]
    outputs: Vec<String>,
    /// Capture ignored files that match, as in .gitignore
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Give checks a made-up git repository that holds the snapshot
    #[arg(long)]
    git: bool,
    /// Install the project's dependencies first, in a sandbox of their own
    #[arg(long, conflicts_with = "no_setup")]
    setup: bool,
    /// Never install dependencies
    #[arg(long)]
    no_setup: bool,
    /// Set a variable, or pass on the host's
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Each check's time: seconds, or a span such as 2m
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    timeout: Option<Span>,
    /// The exit code that counts as success
    #[arg(long, value_name = "N")]
    expect_exit: Option<u8>,
    /// Each check's memory, such as 512MiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Each check's processes and threads
    #[arg(long, value_name = "N")]
    processes: Option<NonZeroU32>,
    /// Each check's CPUs, such as 0.5
    #[arg(long, value_name = "N")]
    cpus: Option<Cpus>,
    /// Refuse unless the environment has this tool
    #[arg(long, value_name = "TOOL[>=VERSION]")]
    require: Vec<Requirement>,
    /// How many checks run at once [default: the number of CPUs]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Skip what has not started once a check does not succeed
    #[arg(long)]
    fail_fast: bool,
    /// What the change started from: a revision, or an earlier snapshot's id
    #[arg(long, value_name = "REV", help_heading = JUDGING)]
    base: Option<String>,
    /// Also run each check on the base with the change's tests, where it must fail
    #[arg(long, help_heading = JUDGING)]
    fails_on_base: bool,
    /// Lower the verdict if nothing differs from the base
    #[arg(long, help_heading = JUDGING)]
    must_change: bool,
    /// A JUnit report that checks write, or a folder of them
    #[arg(long, value_name = "PATH", help_heading = JUDGING)]
    junit: Option<String>,
    /// Lower the verdict if fewer tests run
    #[arg(long, value_name = "N", help_heading = JUDGING)]
    min_tests: Option<u64>,
    /// Acceptance criteria, in TOML or JSON
    #[arg(long, value_name = "FILE", help_heading = JUDGING)]
    criteria: Option<PathBuf>,
    /// The specification, for reviewers
    #[arg(long, value_name = "FILE", help_heading = JUDGING)]
    spec: Option<PathBuf>,
    /// Count the request against this task's budget of attempts
    #[arg(long, value_name = "NAME", help_heading = JUDGING)]
    task: Option<String>,
}

impl Options {
    pub fn to_ask(&self, folder: &Path) -> Result<Ask> {
        let mut checks = self.checks.iter().map(|text| CheckDraft::parse(text)).collect::<Result<Vec<_>>>()?;
        checks.extend((!self.argv.is_empty()).then(|| CheckDraft::new(model::Command::Argv(self.argv.clone()))));
        Ok(Ask {
            checks,
            only: self.only.clone(),
            backend: self.backend,
            image: self.image.clone(),
            workspace: self.workspace,
            outputs: self.outputs.clone(),
            env: self.env.clone(),
            timeout: self.timeout,
            expect_exit: self.expect_exit,
            memory: self.memory,
            processes: self.processes,
            cpus: self.cpus,
            require: self.require.clone(),
            jobs: self.jobs,
            fail_fast: self.fail_fast,
            include: self.include.clone(),
            git: self.git,
            setup: (self.setup || self.no_setup).then_some(self.setup),
            base: self.base.clone(),
            fails_on_base: self.fails_on_base,
            must_change: self.must_change,
            junit: self.junit.clone(),
            min_tests: self.min_tests,
            criteria: self.criteria.as_ref().map(|file| read_criteria(folder, file)).transpose()?.unwrap_or_default(),
            spec: self.spec.as_ref().map(|file| read_spec(folder, file)).transpose()?,
            task: self.task.clone(),
        })
    }
}
