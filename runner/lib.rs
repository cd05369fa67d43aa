//! proctor runs a project's checks once each in read-only sandboxes, and signs a receipt.
//!
//! Its interface is the command line. `docs/architecture.md` is the map of these modules.

// Some of what the native backend shares with the others is read only by it.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod agents;
mod audit;
mod cli;
mod client;
mod credentials;
mod ecosystem;
mod evidence;
mod forge;
mod formats;
#[cfg(test)]
mod fuzz;
mod http;
mod image;
mod machine;
mod mcp;
mod model;
mod oidc;
mod outbound;
mod platform;
mod policy;
mod project;
mod receipt;
mod sandbox;
mod service;
mod snapshot;
mod store;
mod syntax;
mod text_file;
mod user_config;
mod web;
mod witness;

/// Runs the `proctor` command with this process's arguments.
///
/// Call it first in `main`, before any thread is started: the native backend starts the same binary
/// again to build a sandbox, and that copy must fork.
pub fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    if std::env::args_os()
        .next()
        .is_some_and(|name| name == sandbox::native::HELPER_NAME)
    {
        sandbox::native::supervise();
    }
    cli::main().into()
}
