//! git's commit objects, and the file in which an export holds them.

use std::io::{self, BufRead, Read as _, Write};

use gix::ObjectId;
use gix::objs::{CommitRef, Kind};
use jiff::Timestamp;

use crate::model::plain::shortened;

const MAX_TEXT_CHARS: usize = 300;

pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub author: String,
    pub committer: String,
    /// The committer's, to the second. It is whatever their machine said.
    pub date: Timestamp,
    /// The author's date, in seconds.
    pub authored: i64,
    pub subject: String,
}

impl Commit {
    pub fn parse(id: ObjectId, bytes: &[u8]) -> Option<Self> {
        let commit = CommitRef::from_bytes(bytes, id.kind()).ok()?;
        let encoding = commit
            .encoding
            .and_then(|label| encoding_rs::Encoding::for_label(label));
        let text = |bytes: &[u8]| {
            let decoded = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes).0;
            shortened(decoded.trim(), MAX_TEXT_CHARS)
        };
        let person = |signature: Option<gix::actor::SignatureRef>| {
            signature.map_or_else(String::new, |one| {
                format!("{} <{}>", text(one.name), text(one.email))
            })
        };
        let seconds = commit
            .committer()
            .map_or(0, |committer| committer.seconds());
        Some(Self {
            id,
            tree: commit.tree(),
            parents: commit.parents().collect(),
            author: person(commit.author().ok()),
            committer: person(commit.committer().ok()),
            date: Timestamp::from_second(seconds).unwrap_or_default(),
            authored: commit.author().map_or(0, |author| author.seconds()),
            subject: text(
                commit
                    .message
                    .split(|&byte| byte == b'\n')
                    .next()
                    .unwrap_or_default(),
            ),
        })
    }

    pub fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }

    pub fn is_named(&self, name: Option<&String>) -> bool {
        name.is_some_and(|name| ObjectId::from_hex(name.as_bytes()).is_ok_and(|id| id == self.id))
    }

    /// As `git cat-file --batch` prints it.
    pub fn write(id: ObjectId, bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{id} commit {}", bytes.len())?;
        out.write_all(bytes)?;
        writeln!(out)
    }

    /// A first-parent line, oldest first. The error completes the sentence "The file …".
    pub fn read_line(mut source: impl BufRead) -> Result<Vec<Self>, String> {
        let mut commits: Vec<Self> = Vec::new();
        loop {
            let mut header = String::new();
            source
                .read_line(&mut header)
                .map_err(|cause| format!("cannot be read: {cause}"))?;
            if header.is_empty() {
                return Ok(commits);
            }
            let commit = Self::read(&header, &mut source)
                .ok_or_else(|| format!("has a damaged commit after its first {}", commits.len()))?;
            if commits
                .last()
                .is_some_and(|last| commit.parents.first() != Some(&last.id))
            {
                return Err(format!("lacks the parent of {}", commit.id));
            }
            commits.push(commit);
        }
    }

    fn read(header: &str, source: &mut impl BufRead) -> Option<Self> {
        let (id, size) = header.trim_end().split_once(" commit ")?;
        let id = ObjectId::from_hex(id.as_bytes()).ok()?;
        let mut bytes = Vec::new();
        source
            .take(size.parse::<u64>().ok()?.checked_add(1)?)
            .read_to_end(&mut bytes)
            .ok()?;
        let bytes = bytes.strip_suffix(b"\n")?;
        (gix::objs::compute_hash(id.kind(), Kind::Commit, bytes).ok()? == id).then_some(())?;
        Self::parse(id, bytes)
    }
}
