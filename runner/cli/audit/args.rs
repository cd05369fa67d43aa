//! The grammar of the commands for auditors and operators.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum AuditCommand {
    /// List requests, latest first
    List {
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Export and verify signed receipts
    #[command(subcommand)]
    Receipt(ReceiptCommand),
    /// The key that signs receipts
    #[command(subcommand)]
    Key(KeyCommand),
}

#[derive(Subcommand)]
pub enum ReceiptCommand {
    /// Write a request's receipt, with all that verifying it needs
    Export {
        id: String,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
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
        /// The folder that the receipt must be for
        #[arg(long, value_name = "DIR")]
        source: Option<PathBuf>,
        /// The revision that the receipt must be for, in --source or here
        #[arg(long, value_name = "REV")]
        rev: Option<String>,
        /// A proctor.toml whose checks the receipt must cover
        #[arg(long, value_name = "FILE")]
        checks_from: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Print the public key, as PEM
    Show,
}
