//! Options that several commands take.

use std::path::PathBuf;

use clap::Args;

/// What a command works on.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A store or a server alike.
    Api,
    /// A store's own files, which a server does not offer.
    Store,
    /// The same, and it must work on a damaged one.
    DamagedStore,
    /// This machine, even where a server is set.
    Machine,
    /// The same, and it must work without a store.
    Files,
    /// The server itself, so it belongs to no team's store.
    Server,
}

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
