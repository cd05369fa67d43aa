//! Whether a file is captured, withheld, or a reason to refuse the capture.

use super::committed::Scope;
use super::formats::PRIVATE_KEY;
use super::secrets::{Match, Needle, Secrets, Source};
use crate::model::{Blocker, RepoPath};

const CREDENTIAL_NAMES: [&str; 5] = [".env", ".netrc", "_netrc", ".git-credentials", ".pgpass"];
const CREDENTIAL_ENDINGS: [&str; 6] = [
    ".env",
    ".p12",
    ".pfx",
    ".aws/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
];
const TEMPLATE_WORDS: [&str; 6] = [
    "example", "sample", "template", "dist", "defaults", "schema",
];
/// Settings files that are harmless until they hold a login.
const LOGIN_FILES: [&str; 5] = ["pip.conf", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc"];
const FIXTURE_WORDS: [&str; 14] = [
    "test", "tests", "testdata", "spec", "specs", "fixture", "fixtures", "example", "examples",
    "sample", "doc", "docs", "md", "rst",
];
/// Enough of one chunk's end for the shortest token of any format, and what follows it.
const TOKEN_OVERLAP_BYTES: usize = 256;

/// What a file's content revealed.
#[derive(Debug, Default)]
pub struct Marks {
    value: Option<Source>,
    token: Option<&'static str>,
    holds_key: bool,
    /// The file is itself a key or a login, and not source code that quotes one.
    is_credential: bool,
    is_login: bool,
    /// It holds a value that would be protected on another base.
    holds_committed: bool,
}

pub enum Treatment {
    Capture,
    Withhold,
    Refuse(Blocker),
}

/// For an untracked file, which is then never opened.
pub fn is_withheld_by_name(path: &RepoPath) -> bool {
    let name = String::from_utf8_lossy(path.name());
    let is_credential = CREDENTIAL_NAMES.contains(&&*name)
        || name.starts_with(".env.")
        || CREDENTIAL_ENDINGS
            .iter()
            .any(|ending| path.as_bytes().ends_with(ending.as_bytes()));
    is_credential && !name.split('.').any(|word| TEMPLATE_WORDS.contains(&word))
}

impl Marks {
    /// Such a file is captured whatever its name, whatever the base, and whether or not it is tracked.
    pub fn is_plain(&self) -> bool {
        self.value.is_none()
            && self.token.is_none()
            && !self.holds_key
            && !self.is_credential
            && !self.holds_committed
    }

    /// For a file that someone else published. Packages are full of test keys and sample tokens.
    pub fn treatment_of_package_file(&self, path: &RepoPath) -> Treatment {
        if self.is_login {
            Treatment::Withhold
        } else {
            self.treatment(path, true, true)
        }
    }

    /// `allowed` is the policy's exemption. It lifts what is guessed from a shape, and never a protected value.
    pub fn treatment(&self, path: &RepoPath, tracked: bool, allowed: bool) -> Treatment {
        if self.is_credential && !tracked && !allowed {
            return Treatment::Withhold;
        }
        let guessed = match (self.token, tracked) {
            _ if allowed => None,
            (Some(_), true) if is_fixture(path) => None,
            (None, false) if self.holds_key => Some(PRIVATE_KEY),
            (token, _) => token,
        };
        match self.value.clone().or(guessed.map(Source::Format)) {
            None => Treatment::Capture,
            Some(source) => Treatment::Refuse(source.refusal(
                &format!("The file {path}"),
                "If it is no secret, list the file under `credentials.allow_paths` in a policy file.",
            )),
        }
    }
}

fn is_fixture(path: &RepoPath) -> bool {
    let mut words = path.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    words.any(|word| {
        FIXTURE_WORDS
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
    })
}

/// Searches one file, in chunks, so that none of it need be written before it has been searched.
pub struct FileScanner<'a> {
    secrets: &'a Secrets,
    path: &'a RepoPath,
    /// The end of the last chunk, for matches that span two.
    overlap: Vec<u8>,
    starts_as_key: bool,
    pub marks: Marks,
}

impl<'a> FileScanner<'a> {
    pub fn new(secrets: &'a Secrets, path: &'a RepoPath) -> Self {
        Self {
            secrets,
            path,
            overlap: Vec::new(),
            starts_as_key: false,
            marks: Marks::default(),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let joined;
        let text = if self.overlap.is_empty() {
            self.starts_as_key = chunk.trim_ascii_start().starts_with(b"-----BEGIN")
                || [".pem", ".key", ".json"]
                    .iter()
                    .any(|ending| self.path.name().ends_with(ending.as_bytes()));
            self.marks.is_login = holds_login(self.path.name(), chunk);
            self.marks.is_credential = self.marks.is_login;
            chunk
        } else {
            joined = [&self.overlap, chunk].concat();
            &joined
        };
        // A login or a key is read on every run, mostly to be withheld, and must not cost a search of the whole base.
        let is_key = self.starts_as_key && text.trim_ascii_start().starts_with(b"-----BEGIN");
        let scope = if self.marks.is_login || is_key {
            Scope::OnlyIn(self.path)
        } else {
            Scope::FirstIn(self.path)
        };
        for found in self.secrets.matches(text, 0, scope) {
            let hit = match found {
                Match::Protected(hit) if hit.complete => hit,
                Match::Protected(_) => continue,
                Match::Committed => {
                    self.marks.holds_committed = true;
                    continue;
                }
            };
            match hit.needle {
                Needle::Value(source) => self.marks.value = Some(source.clone()),
                Needle::Format(format) if format.name == PRIVATE_KEY => self.marks.holds_key = true,
                Needle::Format(format) if format.is_convincing(text, &hit.range) => {
                    self.marks.token = Some(format.name)
                }
                Needle::Format(_) => {}
            }
        }
        self.marks.is_credential |= self.starts_as_key && self.marks.holds_key;
        self.overlap = text[text
            .len()
            .saturating_sub(self.secrets.longest.max(TOKEN_OVERLAP_BYTES))..]
            .to_vec();
    }
}

impl std::io::Write for FileScanner<'_> {
    fn write(&mut self, chunk: &[u8]) -> std::io::Result<usize> {
        self.push(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn holds_login(name: &[u8], text: &[u8]) -> bool {
    LOGIN_FILES.iter().any(|known| known.as_bytes() == name)
        && String::from_utf8_lossy(text)
            .to_lowercase()
            .lines()
            .any(|line| {
                let is_login = ["_auth", "password", "npmauth"]
                    .iter()
                    .any(|key| line.contains(key))
                    || super::variables::url_password(line.as_bytes()).is_some();
                is_login && !line.contains("${") && !line.trim_start().starts_with(['#', ';'])
            })
}

#[cfg(test)]
mod tests {
    use super::super::secrets_of;
    use super::*;

    fn treat(path: &str, chunks: &[&str], tracked: bool) -> &'static str {
        let secrets = secrets_of(&["protected-123"]);
        let path = path.parse().unwrap();
        let mut scanner = FileScanner::new(&secrets, &path);
        chunks
            .iter()
            .for_each(|chunk| scanner.push(chunk.as_bytes()));
        match scanner.marks.treatment(&path, tracked, false) {
            Treatment::Capture => "capture",
            Treatment::Withhold => "withhold",
            Treatment::Refuse(_) => "refuse",
        }
    }

    #[test]
    fn a_value_across_two_chunks_is_found() {
        assert_eq!(
            treat("tests/a.txt", &["xx protec", "ted-123 xx"], true),
            "refuse"
        );
    }

    #[test]
    fn fixtures_and_placeholders_stay() {
        let token = format!("key = 'ghp_{}'", "aB3dE5gH7jK9".repeat(3));
        assert_eq!(treat("src/config.py", &[&token], true), "refuse");
        assert_eq!(treat("tests/test_login.py", &[&token], true), "capture");
        assert_eq!(treat("tests/test_login.py", &[&token], false), "refuse");
        assert_eq!(
            treat(
                "src/config.py",
                &[&format!("ghp_{}", "x".repeat(36))],
                false
            ),
            "capture"
        );
    }

    #[test]
    fn an_npmrc_is_withheld_only_with_a_token() {
        assert_eq!(
            treat(".npmrc", &["//host/:_authToken=abc"], false),
            "withhold"
        );
        assert_eq!(
            treat(".npmrc", &["//host/:_authToken=${NPM_TOKEN}"], false),
            "capture"
        );
        assert_eq!(treat(".npmrc", &["save-exact=true"], false), "capture");
    }
}
