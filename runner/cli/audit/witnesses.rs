//! The options by which a verifier requires cosignatures.

use std::num::NonZeroUsize;
use std::path::Path;

use clap::Args;

use crate::model::Result;
use crate::service::audit::WitnessRule;

#[derive(Args)]
pub struct WitnessOptions {
    /// A witness that must have cosigned the checkpoint: its verifier key, or a file of them
    #[arg(long = "witness", value_name = "VKEY_OR_FILE")]
    witnesses: Vec<String>,
    /// How many of the witnesses are enough [default: all]
    #[arg(long, value_name = "N", requires = "witnesses")]
    quorum: Option<NonZeroUsize>,
    /// A ledger that the checkpoint may be of, as in its first line [default: any]
    #[arg(long = "ledger", value_name = "ORIGIN")]
    ledgers: Vec<String>,
}

impl WitnessOptions {
    /// Files are looked for in `folder`.
    pub fn rule(self, folder: &Path) -> Result<WitnessRule> {
        WitnessRule::read(&self.witnesses, self.quorum, self.ledgers, folder)
    }
}
