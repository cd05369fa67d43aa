//! Options that several commands take.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct PolicyChoice {
    /// default, strict, online-setup, or a file outside the tree
    #[arg(
        long,
        value_name = "NAME|FILE",
        env = "PROCTOR_POLICY",
        hide_env_values = true
    )]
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
