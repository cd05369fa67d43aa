//! The server, its remote command line, MCP and the web page.

mod clients;
mod protocol;
mod queue;
mod remote;
mod roles;
pub mod server;

use crate::Suite;
use crate::support::Target;

pub const SUITES: &[Suite] = &[
    (&[Target::Tools("clients")], clients::TESTS),
    (Target::ANY, protocol::TESTS),
    (Target::ANY, remote::TESTS),
    (Target::ANY, roles::TESTS),
    (Target::ANY, queue::TESTS),
];
