//! `proctor witness`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::json;

use super::args::values::{address, moment};
use super::console::{Console, Page, Tone};
use crate::http;
use crate::model::plain::plain_line;
use crate::model::{Result, exit_status};
use crate::service::Context;
use crate::witness::{Follower, Ledgers, Report, State};

#[derive(Args)]
pub struct StateFolder {
    /// The folder with the witness's key and all that it has seen
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
}

#[derive(Subcommand)]
pub enum WitnessCommand {
    /// Print the witness's verifier key
    Key {
        #[command(flatten)]
        folder: StateFolder,
        /// Make a witness of this name, such as audit.example.com/witness, if the folder has none
        #[arg(long)]
        name: Option<String>,
    },
    /// Cosign each checkpoint that extends the last one of its ledger
    Serve {
        #[command(flatten)]
        folder: StateFolder,
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7879", value_parser = address)]
        listen: SocketAddr,
        /// The output of the server's `key show --all`; it is read again for each checkpoint
        #[arg(long = "key", value_name = "PEM", required = true)]
        keys: Vec<PathBuf>,
        /// A ledger to follow, as in its checkpoints' first line
        #[arg(
            long = "ledger",
            value_name = "ORIGIN",
            required_unless_present = "any_ledger"
        )]
        ledgers: Vec<String>,
        /// Follow every ledger that the keys sign, even a fork under a new name
        #[arg(long, conflicts_with = "ledgers")]
        any_ledger: bool,
    },
    /// List the ledgers that it has cosigned, and the checkpoints that it refused
    #[command(after_help = "Exit status: 0 if it refused none; 8 if it did.")]
    Status {
        #[command(flatten)]
        folder: StateFolder,
        /// Leave out the refusals before a date, a time or an age
        #[arg(long, value_name = "TIME", value_parser = moment)]
        since: Option<Timestamp>,
    },
}

pub fn dispatch(command: WitnessCommand, context: &Context, console: Console) -> Result<u8> {
    let open = |folder: StateFolder, name: Option<&str>| {
        State::open(&context.folder.join(folder.state), name)
    };
    match command {
        WitnessCommand::Key { folder, name } => {
            let key = open(folder, name.as_deref())?.key();
            console.print(&json!({ "key": key }), |_, page| page.line(&key));
        }
        WitnessCommand::Serve {
            folder,
            listen,
            keys,
            ledgers,
            any_ledger,
        } => {
            let key_files = keys.iter().map(|file| context.folder.join(file)).collect();
            let ledgers = match any_ledger {
                true => Ledgers::Any,
                false => Ledgers::Named(
                    ledgers
                        .iter()
                        .map(|origin| origin.trim().to_owned())
                        .collect(),
                ),
            };
            let follower = Follower::new(open(folder, None)?, key_files, ledgers)?;
            http::witness::serve(follower, listen, || context.is_interrupted())?;
        }
        WitnessCommand::Status { folder, since } => {
            let report = open(folder, None)?.report(since)?;
            console.print(&report, view);
            if !report.refusals.is_empty() {
                return Ok(exit_status::UNVERIFIED);
            }
        }
    }
    Ok(exit_status::PASS)
}

fn view(report: &Report, page: &mut Page) {
    page.field("key", &report.key);
    for ledger in &report.ledgers {
        let line = format!(
            "{}, size {} at {}, followed since {}",
            ledger.origin, ledger.size, ledger.at, ledger.first_at
        );
        page.field("ledger", plain_line(line));
    }
    for refusal in &report.refusals {
        let mut line = format!(
            "{}: {}, size {} at {}",
            refusal.cause, refusal.origin, refusal.size, refusal.at
        );
        line.extend(
            refusal
                .cosigned_size
                .map(|size| format!(", against size {size}")),
        );
        page.field("refused", page.paint(plain_line(line), Tone::Bad));
    }
    if report.refusals.is_empty() {
        page.field("result", page.paint("nothing refused", Tone::Good));
    } else {
        page.field(
            "next",
            "keep the output of --json, which has the signed checkpoints",
        );
    }
}
