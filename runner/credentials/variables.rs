//! Which of the runner's variables hold credentials.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MIN_SECRET_BYTES: usize = 8;
const MAX_PLAIN_WORD_BYTES: usize = 12;

/// Parts of a name that mark it wherever they stand.
const SECRET_FRAGMENTS: [&str; 8] = [
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "ACCESSKEY",
    "AUTHORIZATION",
];
/// Words that mark a name only when whole, so that AUTHOR, KEYBOARD and TOKENIZERS do not.
const SECRET_WORDS: [&str; 9] = [
    "KEY", "AUTH", "PASS", "PAT", "DSN", "COOKIE", "JWT", "BEARER", "TOKENS",
];
/// Last words which say that the value only points at a credential.
const POINTER_WORDS: [&str; 12] = [
    "FILE", "PATH", "DIR", "SOCK", "NAME", "TYPE", "METHOD", "HELPER", "HOST", "USER", "USERNAME",
    "ENDPOINT",
];

/// The part of a variable's value that must be protected, if any.
pub fn secret_in<'a>(name: &str, value: &'a [u8]) -> Option<&'a [u8]> {
    let value = value.trim_ascii();
    if is_address_without_pin(value) {
        return None;
    }
    match url_password(value) {
        Some(password) => Some(password).filter(|password| could_be_secret(password)),
        None => Some(value).filter(|value| is_secret_name(name) && could_be_secret(value)),
    }
}

/// It only says where a key is, and a project's deployment files may well say so too.
fn is_address_without_pin(value: &[u8]) -> bool {
    let text = String::from_utf8_lossy(value);
    (text.starts_with("hashivault://") || text.starts_with("pkcs11:"))
        && !text.contains("pin-value")
}

/// Whether a PIN or a token can be searched for. `123456` or `changeit` would be found in honest files everywhere.
pub fn is_distinctive(secret: &str) -> bool {
    let is_short_number =
        secret.len() <= MAX_PLAIN_WORD_BYTES && secret.bytes().all(|byte| byte.is_ascii_digit());
    could_be_secret(secret.as_bytes()) && !is_short_number
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    if words
        .clone()
        .next_back()
        .is_some_and(|last| POINTER_WORDS.contains(&last))
    {
        return false;
    }
    SECRET_FRAGMENTS
        .iter()
        .any(|fragment| name.contains(fragment))
        || words.any(|word| word.ends_with("TOKEN") || SECRET_WORDS.contains(&word))
}

fn could_be_secret(value: &[u8]) -> bool {
    let in_one_case = value.iter().all(u8::is_ascii_uppercase)
        || value.split_first().is_some_and(|(first, rest)| {
            first.is_ascii_alphabetic() && rest.iter().all(u8::is_ascii_lowercase)
        });
    let is_plain_word = in_one_case && value.len() <= MAX_PLAIN_WORD_BYTES;
    let is_flag = value.starts_with(b"--") && value.get(2).is_some_and(u8::is_ascii_lowercase);
    value.len() >= MIN_SECRET_BYTES && !is_plain_word && !is_flag && !is_path(value)
}

/// A base64 secret can begin with a slash too, so an absolute path must begin with a real folder.
fn is_path(value: &[u8]) -> bool {
    let path = Path::new(OsStr::from_bytes(value));
    [&b"./"[..], b"../", b"~/"]
        .iter()
        .any(|start| value.starts_with(start))
        || path.is_absolute()
            && path
                .components()
                .take(2)
                .collect::<std::path::PathBuf>()
                .exists()
}

pub fn url_password(value: &[u8]) -> Option<&[u8]> {
    let after_scheme = &value[value.windows(3).position(|window| window == b"://")? + 3..];
    let authority = after_scheme.split(|&b| b == b'/').next()?;
    let login = &authority[..authority.iter().rposition(|&b| b == b'@')?];
    Some(&login[login.iter().position(|&b| b == b':')? + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_like_variables_are_protected() {
        for name in [
            "GITHUB_TOKEN",
            "aws_secret_access_key",
            "PGPASSWORD",
            "STRIPE_KEY",
            "npm_config__authToken",
        ] {
            assert_eq!(
                secret_in(name, b"/x9+Lq2w81zz\n"),
                Some(&b"/x9+Lq2w81zz"[..]),
                "{name}"
            );
        }
        assert_eq!(
            secret_in("DATABASE_URL", b"postgres://app:s3cr3t-pw@db/app"),
            Some(&b"s3cr3t-pw"[..])
        );
    }

    #[test]
    fn lookalikes_are_not_protected() {
        for (name, value) in [
            ("GIT_AUTHOR_NAME", "Build Account 7"),
            ("GIT_AUTHOR_EMAIL", "build@example.com"),
            ("SSH_AUTH_SOCK", "/nowhere/agent.1"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google/key.json"),
            ("TOKENIZERS_PARALLELISM", "enabled-1"),
            ("DB_PASSWORD", "postgres"),
            ("API_TOKEN", "short-1"),
            ("PROCTOR_SIGNING_KEY", "hashivault://proctor"),
            ("PROCTOR_SIGNING_KEY", "pkcs11:token=ci?pin-source=/pin"),
            ("AUTH_FLAGS", "--no-verify"),
            ("DATABASE_URL", "postgres://app:postgres@db/app"),
        ] {
            assert_eq!(secret_in(name, value.as_bytes()), None, "{name}");
        }
    }
}
