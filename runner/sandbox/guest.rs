//! The user that a check runs as, and the files that describe it, on every backend.

use std::collections::BTreeMap;
use std::path::Path;

/// Unused on most hosts, and within the range that rootless engines map.
pub const ID: u32 = 61_000;
pub const NAME: &str = "proctor";
pub const HOME: &str = "/home/proctor";
pub const HOSTNAME: &str = "proctor";
/// For an image that sets none.
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const WORKSPACE: &str = "/workspace";

pub fn variables(home: &Path) -> BTreeMap<String, String> {
    let home = home.to_string_lossy();
    // With no TERM, bash would set it to `dumb`, which breaks some tools.
    [
        ("CI", "true"),
        ("HOME", &home),
        ("LANG", "C.UTF-8"),
        ("LOGNAME", NAME),
        ("TERM", "xterm"),
        ("USER", NAME),
    ]
    .into_iter()
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
    .collect()
}

/// `own` are the image's variables, as `NAME=value`.
pub fn variables_in_image(own: &[String]) -> BTreeMap<String, String> {
    variables_with(own, |name| ["PATH", "LANG"].contains(&name))
}

pub fn variables_with(own: &[String], is_kept: fn(&str) -> bool) -> BTreeMap<String, String> {
    let own = own.iter().filter_map(|variable| variable.split_once('='));
    let kept = [("PATH", PATH)]
        .into_iter()
        .chain(own.filter(|(name, _)| is_kept(name)));
    let mut variables = variables(HOME.as_ref());
    variables.extend(kept.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables
}

/// Names and contents of files in `/etc`.
pub fn etc_files(home: &Path) -> [(&'static str, String); 4] {
    let home = home.display();
    [
        (
            "passwd",
            format!(
                "root:x:0:0::/root:/bin/false\n{NAME}:x:{ID}:{ID}:{NAME}:{home}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
            ),
        ),
        (
            "group",
            format!("root:x:0:\n{NAME}:x:{ID}:\nnogroup:x:65534:\n"),
        ),
        // Where git reads no settings, it makes an identity of the user's full name and the host's, if that has a dot.
        (
            "hosts",
            format!(
                "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n\
                 127.0.0.1 {HOSTNAME}.localhost {HOSTNAME}\n::1 {HOSTNAME}.localhost {HOSTNAME}\n"
            ),
        ),
        // On an engine, a read-only workspace belongs to another user.
        (
            "gitconfig",
            format!("[user]\nname = {NAME}\nemail = {NAME}@localhost\n[safe]\ndirectory = *\n"),
        ),
    ]
}
