//! A sealed place for each test, and ways to drive proctor in it.

pub mod cluster;
mod outcome;
pub mod private_engine;
mod registry;
mod target;
mod world;

use std::time::{Duration, Instant};

pub use outcome::Ran;
pub use registry::{Mood, Registry};
pub use target::{IMAGE, Target, is_root, tools_folder};
pub use world::World;

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Some(found) => return found,
            None => assert!(
                started.elapsed() < Duration::from_secs(90),
                "gave up waiting for {what}"
            ),
        }
        std::thread::sleep(Duration::from_millis(15));
    }
}

/// The host's processes that have exactly this argument.
pub fn processes_with_argument(argument: &str) -> Vec<i32> {
    let has_it = |id: &i32| {
        let line = std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
        line.split(|&byte| byte == 0)
            .any(|word| word == argument.as_bytes())
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(has_it)
        .collect()
}

/// A number of seconds to sleep that no other test uses, so that the process can be recognised.
pub fn unique_sleep() -> String {
    fastrand::u32(100_000..2_000_000_000).to_string()
}

/// Made here, so that no file in the repository looks like a credential.
pub fn github_token() -> String {
    format!("ghp_{}", "aB3dE5gH7jK9".repeat(3))
}

pub fn private_key() -> String {
    format!(
        "-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n",
        "PRIVATE",
        "MC4CAQAwBQYDK2Vw".repeat(4)
    )
}

pub const SECRET: &str = "tr0ub4dor-and-3-horses";
