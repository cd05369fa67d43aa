//! The commands about a range of commits: `audit` and `hold`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde::Serialize;

use super::args::shared::Scope;
use super::args::values::moment;
use super::audit::witnesses::WitnessOptions;
use super::console::{Console, Page, Tone};
use crate::model::plain::{plain_line, shortened};
use crate::model::{HostPath, Result, exit_status, text};
use crate::service::ranges::{
    HoldOrder, Holds, OutFolder, Range, RangeQuery, Summary, Verified, verify_export,
};
use crate::service::{Api, Service};

const MAX_EXCEPTIONS_SHOWN: usize = 20;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum RangeCommand {
    /// Show whether every commit of a range was gated before it was merged
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Keep a range's evidence from being pruned
    #[command(subcommand)]
    Hold(HoldCommand),
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Write a table of the commits, a report, and the signed evidence
    #[command(after_help = "Exit status: 0 if every commit was gated; 1 if any was not.")]
    Export {
        #[command(flatten)]
        range: RangeOptions,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Work an export's table out again, offline
    #[command(
        after_help = "Exit status: 0 authentic, and every commit was gated; 1 authentic, but not every commit was; 8 otherwise."
    )]
    Verify {
        #[arg(value_name = "DIR")]
        export: PathBuf,
        /// A public key to trust
        #[arg(long = "key", value_name = "PEM", required = true)]
        keys: Vec<PathBuf>,
        /// A clone, in which to check what the export says of each commit's files
        #[arg(long, value_name = "DIR")]
        source: Option<PathBuf>,
        #[command(flatten)]
        witnesses: WitnessOptions,
    },
}

#[derive(Subcommand)]
pub enum HoldCommand {
    /// Keep the logs, artifacts and snapshots of a range's requests
    Place {
        name: String,
        #[command(flatten)]
        range: RangeOptions,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Let them be pruned again
    Lift {
        name: String,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// List the holds
    List,
}

#[derive(Args)]
pub struct RangeOptions {
    /// Such as v1.0..v1.1, or one revision for all of its history [with dates, default: HEAD]
    #[arg(required_unless_present_any = ["since", "until"])]
    range: Option<String>,
    /// Committed at or after a date (2030-01-31, in UTC), a time (2030-01-31T09:00+01:00) or an age (90d)
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Committed before then
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Read a server's copy of this registered repository, and not the clone here
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
}

impl From<RangeOptions> for RangeQuery {
    fn from(options: RangeOptions) -> Self {
        Self {
            range: Range {
                range: options.range,
                since: options.since,
                until: options.until,
            },
            repository: options.repository,
        }
    }
}

#[derive(Serialize)]
struct Exported {
    schema: &'static str,
    folder: HostPath,
    #[serde(flatten)]
    summary: Summary,
}

impl RangeCommand {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Audit(AuditCommand::Verify { .. }) => Scope::Files,
            Self::Audit(AuditCommand::Export { .. }) | Self::Hold(_) => Scope::Api,
        }
    }

    pub fn run(self, service: &Service, api: &dyn Api, console: Console) -> Result<u8> {
        let context = &service.context;
        match self {
            Self::Audit(AuditCommand::Export { range, out }) => {
                let folder = context.folder.join(&out);
                let exported = Exported {
                    schema: "proctor.audit/1",
                    summary: api.export_range(&range.into(), OutFolder::new(&folder)?)?,
                    folder: folder.as_path().into(),
                };
                console.print(&exported, |exported, page| {
                    summary(&exported.summary, page);
                    page.plain_fields("warning", &exported.summary.unwitnessed);
                    page.field("report", plain_line(out.join("report.html").display()));
                });
                Ok(exported.summary.exit_status())
            }
            Self::Audit(AuditCommand::Verify {
                export,
                keys,
                source,
                witnesses,
            }) => {
                let witnesses = witnesses.rule(&context.folder)?;
                let verified =
                    verify_export(context, &export, &keys, &witnesses, source.as_deref())?;
                console.print(&verified, verification);
                Ok(verified.exit_status())
            }
            Self::Hold(command) => {
                let all = match command {
                    HoldCommand::Place {
                        name,
                        range,
                        reason,
                    } => api.place_hold(&HoldOrder { name, reason }, &range.into()),
                    HoldCommand::Lift { name, reason } => {
                        api.lift_hold(&HoldOrder { name, reason })
                    }
                    HoldCommand::List => api.holds(),
                };
                console.print(&all?, holds);
                Ok(exit_status::PASS)
            }
        }
    }
}

fn summary(summary: &Summary, page: &mut Page) {
    let exceptions = &summary.exceptions;
    for exception in exceptions.iter().take(MAX_EXCEPTIONS_SHOWN) {
        let gate = page.paint(format!("{:9}", exception.gate), Tone::Bad);
        page.line(format!(
            "{gate} {:.12}  {}",
            plain_line(&exception.commit),
            shortened(&plain_line(&exception.subject), 72)
        ));
        page.line(format!("  {}", plain_line(&exception.why)));
    }
    if let Some(more @ 1..) = exceptions.len().checked_sub(MAX_EXCEPTIONS_SHOWN) {
        page.field("more", format!("{more} in commits.csv"));
    }
    page.field(
        "range",
        format!(
            "{:.12} to {:.12}",
            plain_line(&summary.first),
            plain_line(&summary.last)
        ),
    );
    let tone = if exceptions.is_empty() {
        Tone::Good
    } else {
        Tone::Bad
    };
    let gated = page.paint(
        format!(
            "{} of {}",
            summary.gated,
            text::count(summary.commits, "commit")
        ),
        tone,
    );
    page.field(
        "gated",
        format!("{gated}, {} with a waiver or a sign-off", summary.waived),
    );
}

fn verification(verified: &Verified, page: &mut Page) {
    page.plain_fields("problem", &verified.problems);
    verified
        .summary
        .iter()
        .for_each(|found| summary(found, page));
    if let Some(ledger) = &verified.ledger {
        page.field(
            "ledger",
            format!("{}, size {}", plain_line(&ledger.origin), ledger.size),
        );
        page.plain_fields(
            "witness",
            ledger
                .cosignatures
                .iter()
                .map(|one| format!("{}, at {:.0}", one.witness, one.at)),
        );
    }
    let result = match (verified.verified, verified.source_checked) {
        (false, _) => page.paint("not verified", Tone::Bad),
        (true, false) => "verified: the table follows from the signed evidence".to_owned(),
        (true, true) => {
            "verified: the table follows from the signed evidence and the clone".to_owned()
        }
    };
    page.field("result", result);
}

fn holds(all: &Holds, page: &mut Page) {
    if all.holds.is_empty() {
        page.line("There is no hold.");
    }
    for hold in &all.holds {
        page.line(plain_line(format!(
            "{}  {:.12} to {:.12}, {}, by {} at {:.0}: {}",
            hold.name,
            hold.first,
            hold.last,
            text::count(hold.requests, "request"),
            hold.by.name,
            hold.at,
            hold.reason
        )));
    }
    if let Some(count @ 1..) = all.already_pruned {
        page.line(format!(
            "The files of {} had been pruned already. Their receipts stay in any case.",
            text::count(count, "request")
        ));
    }
}
