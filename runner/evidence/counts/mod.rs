//! How many tests ran and how each ended, from JUnit reports and from what test runners print.

mod counted;
mod junit;
mod lines;
mod readers;
mod runner;
mod runs;
mod scanner;
#[cfg(test)]
mod tests;
mod xml_source;

pub use counted::*;
pub use junit::{ReportError, read_junit};
pub(super) use lines::without_escapes;
pub(super) use readers::stopped_package;
pub use runner::Runner;
pub use scanner::Scanner;
