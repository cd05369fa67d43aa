//! Reads what `list.sh` prints. A pod cannot mount an overlay, so writes are found by comparing two listings.

use std::io::{self, BufRead, BufReader, Read};

use crate::model::{Digest, RepoPath};
use crate::snapshot::Mode;

pub const SCRIPT: &str = include_str!("list.sh");
const RECORD_END: &[u8] = b"//\n";
const MAX_RECORD_BYTES: u64 = 64 * 1024;
const MAX_ENTRIES: usize = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// `None` for a FIFO or a socket.
    pub kind: Option<Mode>,
    pub permissions: u32,
    pub size: u64,
    pub modified: u64,
    /// Of the inode's number and the time of its last change, which no process can set back.
    stamp: Digest,
    /// Some file systems, and old versions of busybox, know only seconds.
    pub has_nanoseconds: bool,
}

/// Gives each entry to `take`, the root too. A listing that stops short is an error.
pub fn read(output: impl Read, mut take: impl FnMut(RepoPath, Stat)) -> io::Result<()> {
    let mut output = BufReader::with_capacity(64 * 1024, output);
    let mut record = Vec::new();
    for _ in 0..MAX_ENTRIES {
        record.clear();
        let mut rest = output.by_ref().take(MAX_RECORD_BYTES);
        while !record.ends_with(RECORD_END) {
            if rest.read_until(b'\n', &mut record)? == 0 {
                return Err(io::Error::other(
                    "the listing of the workspace was cut short",
                ));
            }
        }
        match record.strip_suffix(RECORD_END).unwrap_or_default() {
            b"end" => return Ok(()),
            fields => {
                let (path, stat) = parse(fields)
                    .ok_or_else(|| io::Error::other("the image's `stat` is not understood"))?;
                take(path, stat);
            }
        }
    }
    Err(io::Error::other(format!(
        "the workspace has more than {MAX_ENTRIES} entries"
    )))
}

fn parse(record: &[u8]) -> Option<(RepoPath, Stat)> {
    let mut fields = record.splitn(5, |&byte| byte == b'|');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let mode = u32::from_str_radix(text()?, 16).ok()?;
    let size = text()?.parse().ok()?;
    let modified = text()?;
    let stamp = text()?;
    let kind = match mode & 0o170_000 {
        0o040_000 => Some(Mode::Folder),
        0o100_000 => Some(Mode::of_file(mode)),
        0o120_000 => Some(Mode::Link),
        _ => None,
    };
    let stat = Stat {
        kind,
        permissions: mode & 0o7777,
        size,
        modified: modified.parse().unwrap_or(0),
        stamp: Digest::of(stamp),
        has_nanoseconds: stamp.contains('.') && !stamp.contains(".000000000"),
    };
    Some((RepoPath::root().resolve(fields.next()?)?, stat))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &[u8] =
        b"41ed|4096|5|1 2020-01-01 00:00:00.5|.//\n81ed|3|5|2 2020-01-01 00:00:00|./a|b\nend//\nend//\n";

    #[test]
    fn a_name_cannot_pass_for_a_field_or_for_the_end() {
        let mut found = Vec::new();
        read(LISTING, |path, stat| {
            found.push((path.to_string(), stat.kind, stat.has_nanoseconds))
        })
        .unwrap();
        assert_eq!(
            found,
            [
                (".".into(), Some(Mode::Folder), true),
                ("a|b\nend".into(), Some(Mode::Executable), false)
            ]
        );
    }

    #[test]
    fn a_listing_that_is_cut_anywhere_is_an_error() {
        assert!((0..LISTING.len()).all(|length| read(&LISTING[..length], |_, _| {}).is_err()));
    }
}
