//! The grammar of the commands for auditors and operators.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use jiff::Timestamp;

use super::witnesses::WitnessOptions;
use crate::cli::args::shared::{PolicyChoice, Watching};
use crate::cli::args::values::{age, moment};
use crate::model::{Outcome, Size, Span, Verdict};
use crate::service::Filter;
use crate::service::audit::{Point, SourceChoice};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AuditCommand {
    /// List requests, latest first
    List(ListOptions),
    /// Export and verify signed receipts
    #[command(subcommand)]
    Receipt(ReceiptCommand),
    /// The key that signs receipts
    #[command(subcommand)]
    Key(KeyCommand),
    /// The append-only log of starts, receipts and remarks
    #[command(subcommand)]
    Ledger(LedgerCommand),
    /// Run a bundle's checks again, and compare the outcomes
    #[command(
        after_help = "Exit status: 0 every check ended as before, even if it failed; 1 one ended otherwise; 3, 5 or 6 one was blocked, lost or cancelled."
    )]
    Replay {
        #[arg(value_name = "DIR")]
        bundle: PathBuf,
        /// A public key that must have signed the bundle
        #[arg(long = "key", value_name = "PEM")]
        keys: Vec<PathBuf>,
        #[command(flatten)]
        source: SourceOptions,
        #[command(flatten)]
        policy: PolicyChoice,
        #[command(flatten)]
        watching: Watching,
    },
    /// Remove old output, snapshots, layers and engine volumes; receipts stay
    Prune {
        /// Such as 12h, 30d or 0, in place of the policy's ages
        #[arg(long, value_name = "AGE", value_parser = age)]
        older_than: Option<Span>,
        /// The total to keep at most, such as 10GiB
        #[arg(long, value_name = "SIZE")]
        max_size: Option<Size>,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        policy: PolicyChoice,
    },
    /// Back the store up, or check it
    #[command(subcommand)]
    Store(StoreCommand),
}

#[derive(Args)]
pub struct ListOptions {
    /// Only requests that have a check with this outcome
    #[arg(long)]
    outcome: Option<Outcome>,
    /// pass, fail or inconclusive
    #[arg(long)]
    verdict: Option<Verdict>,
    /// Created at or after a date (2030-01-31, in UTC), a time (2030-01-31T09:00+01:00) or an age (2h)
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Created before then
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    #[arg(long, value_name = "NAME")]
    requester: Option<String>,
    #[arg(long, value_name = "ID")]
    snapshot: Option<String>,
    /// The id of a commit that holds exactly the tested bytes
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// Go on after this request, the last of the page before
    #[arg(long, value_name = "ID")]
    pub before: Option<String>,
    /// How many to list [default: 50, or all as jsonl or csv]
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// jsonl has a line for each request, and csv a row for each check
    #[arg(long, value_enum, default_value_t = ListFormat::Text)]
    pub format: ListFormat,
}

impl ListOptions {
    pub fn filter(&self) -> Filter {
        Filter {
            outcome: self.outcome,
            verdict: self.verdict,
            since: self.since,
            until: self.until,
            requester: self.requester.clone(),
            snapshot: self.snapshot.clone(),
            commit: self.commit.clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ListFormat {
    Text,
    Jsonl,
    Csv,
}

#[derive(Args)]
pub struct SourceOptions {
    /// The folder that must hold the tested bytes
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// The revision that must hold them, in --source or here
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
}

impl From<SourceOptions> for SourceChoice {
    fn from(options: SourceOptions) -> Self {
        Self {
            folder: options.source,
            revision: options.rev,
        }
    }
}

#[derive(Subcommand)]
pub enum ReceiptCommand {
    /// Write a request's receipt, with all that verifying it needs
    Export {
        id: String,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Add the tested bytes, for `replay`
        #[arg(long)]
        with_source: bool,
    },
    /// Check a receipt offline
    #[command(
        after_help = "Exit status: 0 authentic, matching and passing; 1 authentic and matching, but not passing; 8 otherwise."
    )]
    Verify {
        #[arg(value_name = "DIR_OR_FILE")]
        receipt: PathBuf,
        /// A public key to trust
        #[arg(long = "key", value_name = "PEM", required = true)]
        keys: Vec<PathBuf>,
        #[command(flatten)]
        witnesses: WitnessOptions,
        #[command(flatten)]
        source: SourceOptions,
        /// A proctor.toml whose checks the receipt must cover
        #[arg(long, value_name = "FILE")]
        checks_from: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Print the public key, as PEM
    Show {
        /// Add every key that has signed before
        #[arg(long)]
        all: bool,
    },
    /// Sign with a new key from now on; old receipts still verify
    Rotate,
    /// Distrust what a key signed from a point in the ledger on; this cannot be undone
    Revoke {
        /// The key's id, or its start
        id: String,
        /// An index, TEAM=INDEX, a checkpoint's file, a time or `now`; on a server, one must bear on each team
        #[arg(long, value_name = "POINT", required = true, value_parser = point)]
        from: Vec<Point>,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

#[derive(Subcommand)]
pub enum LedgerCommand {
    /// Print the ledger's size and root, signed, for an auditor to keep
    Checkpoint,
    /// List the changes to a team's tokens, policy, rules of access, repositories, keys and holds, oldest first
    Changes {
        /// token, policy, access, repository, key, hold or ledger
        #[arg(long)]
        subject: Option<crate::service::audit::AdminSubject>,
        /// Only those after this index in the ledger
        #[arg(long, value_name = "N")]
        after: Option<u32>,
    },
    /// Check every entry, and list the starts that have no receipt
    #[command(after_help = "Exit status: 0 if the ledger is intact; 8 if it is not.")]
    Verify {
        /// A checkpoint that the ledger must still begin with
        #[arg(long, value_name = "FILE")]
        since: Option<PathBuf>,
        /// Check only what `ledger prove` printed, without a store
        #[arg(long, value_name = "FILE", requires_all = ["since", "keys"])]
        proof: Option<PathBuf>,
        /// A public key to trust, in place of the store's own
        #[arg(long = "key", value_name = "PEM")]
        keys: Vec<PathBuf>,
        #[command(flatten)]
        witnesses: WitnessOptions,
    },
    /// Print a new checkpoint, with the proof that it extends an earlier one
    Prove {
        #[arg(long, value_name = "FILE")]
        since: PathBuf,
    },
    /// Give the ledger a new name, so that witnesses can follow it after a restore
    Rename {
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Copy the store while it is in use, with all of a server's teams; the copy works as PROCTOR_HOME
    Backup {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Check the database, the ledger, and every receipt, log, artifact and object
    #[command(after_help = "Exit status: 0 if the store is sound; 8 if it is not.")]
    Check,
    /// Let a server start on a partial restore, revoking each token that may have been revoked since
    Reconcile,
}

fn point(text: &str) -> Result<Point, String> {
    let of_team = || {
        let (team, index) = text.split_once('=')?;
        Some(Point::TeamIndex(team.parse().ok()?, index.parse().ok()?))
    };
    let point = (text == "now").then_some(Point::Now);
    Ok(point
        .or_else(|| text.parse().ok().map(Point::Index))
        .or_else(of_team)
        .or_else(|| moment(text).ok().map(Point::Time))
        .unwrap_or_else(|| Point::Checkpoint(text.into())))
}
