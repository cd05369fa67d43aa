//! Paths as bytes, with a text form that loses nothing.

use std::ffi::OsStr;
use std::fmt::{self, Write as _};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::serde_as_text;

/// A path inside a snapshot: relative, separated by `/`, with no `.` or `..`. The root is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepoPath(Vec<u8>);

impl RepoPath {
    pub fn root() -> Self {
        Self::default()
    }

    /// Follows a relative path from here. `None` if it is absolute or leaves the tree.
    pub fn resolve(&self, relative: &[u8]) -> Option<Self> {
        if relative.starts_with(b"/") || relative.contains(&0) {
            return None;
        }
        relative
            .split(|&b| b == b'/')
            .try_fold(self.clone(), |path, part| match part {
                b"" | b"." => Some(path),
                b".." => path.parent(),
                name => Some(path.join(name)),
            })
    }

    pub fn join(&self, name: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(self.0.len() + name.len() + 1);
        if !self.is_root() {
            bytes.extend_from_slice(&self.0);
            bytes.push(b'/');
        }
        bytes.extend_from_slice(name);
        Self(bytes)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The folder's bytes and the last name.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match self.0.iter().rposition(|&b| b == b'/') {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (&[], &self.0),
        }
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.split().0.to_vec()))
    }

    /// This path, and then each folder above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Each folder above it, nearest first.
    pub fn parents(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    pub fn components(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&b| b == b'/').filter(|part| !part.is_empty())
    }

    /// Whether this is `folder` or lies beneath it.
    pub fn is_within(&self, folder: &Self) -> bool {
        folder.is_root()
            || self
                .0
                .strip_prefix(&folder.0[..])
                .is_some_and(|rest| rest.first().is_none_or(|&b| b == b'/'))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(if self.is_root() {
            b"."
        } else {
            &self.0
        }))
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_escaped(self.as_path(), f)
    }
}

impl FromStr for RepoPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::root()
            .resolve(&unescape(text)?)
            .ok_or_else(|| format!("`{text}` leaves the tree"))
    }
}

serde_as_text!(RepoPath);

/// An absolute path, on the host or in a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPath(pub PathBuf);

impl<P: Into<PathBuf>> From<P> for HostPath {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl std::ops::Deref for HostPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_escaped(&self.0, f)
    }
}

impl FromStr for HostPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(OsStr::from_bytes(&unescape(text)?).into()))
    }
}

serde_as_text!(HostPath);

fn write_escaped(path: &Path, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character == '\\' {
                f.write_char('\\')?;
            }
            f.write_char(character)?;
        }
        for byte in chunk.invalid() {
            write!(f, "\\x{byte:02x}")?;
        }
    }
    Ok(())
}

fn unescape(text: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        rest = match rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', tail @ ..] => {
                bytes.push(b'\\');
                tail
            }
            [b'\\', b'x', high, low, tail @ ..] => {
                bytes.extend(
                    hex::decode([*high, *low]).map_err(|_| format!("bad escape in `{text}`"))?,
                );
                tail
            }
            [b'\\', ..] => return Err(format!("bad escape in `{text}`")),
            [byte, tail @ ..] => {
                bytes.push(*byte);
                tail
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_its_text_form() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut name = vec![b'n'];
            name.extend(
                (0..random.usize(..12)).map(|_| *random.choice(b"\\x4f\n \xc3\xa9\xff").unwrap()),
            );
            let path = RepoPath::root().join(&name);
            assert_eq!(path.to_string().parse(), Ok(path));
        }
        assert_eq!(RepoPath::root().join(b"a\\b\xff").to_string(), r"a\\b\xff");
    }

    #[test]
    fn resolving_never_leaves_the_tree() {
        let folder: RepoPath = "a/b".parse().unwrap();
        assert_eq!(folder.resolve(b"../c/./d/").unwrap().to_string(), "a/c/d");
        assert_eq!(folder.resolve(b"../..").unwrap().to_string(), ".");
        assert_eq!(folder.resolve(b"../../.."), None);
        assert_eq!(folder.resolve(b"/etc"), None);
    }

    #[test]
    fn a_shared_prefix_is_not_a_parent() {
        let path = |text: &str| text.parse::<RepoPath>().unwrap();
        assert!(path("src/a").is_within(&path("src")));
        assert!(!path("src2/a").is_within(&path("src")));
    }
}
