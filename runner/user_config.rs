//! The user's config file. It stands in for the `PROCTOR_*` variables, which some agents' clients strip.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml_edit::DocumentMut;

use crate::model::{Error, InputCode, Problem, Result, Size};
use crate::policy::{Policy, parse_toml};
use crate::receipt::is_key_address;
use crate::text_file::{self, Readers};

/// In the home folder. `XDG_CONFIG_HOME` has no say, since it is stripped too, and the file would go unseen.
const FILE: &str = ".config/proctor/config.toml";
const MAX_SIZE: Size = Size(1 << 20);
/// Set where the file's token comes before a `PROCTOR_TOKEN`. That keeps its value, and so stays protected.
pub const LOGIN_TOKEN: &str = "PROCTOR_LOGIN_TOKEN";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Stated {
    server: Option<String>,
    policy: Option<PathBuf>,
    store: Option<PathBuf>,
    user: Option<String>,
    signing_key: Option<PathBuf>,
    /// By each server's address, so that none is ever sent to another.
    tokens: BTreeMap<String, String>,
}

pub struct UserConfig {
    pub file: PathBuf,
    home: PathBuf,
    text: String,
    stated: Stated,
}

pub fn home_folder(variables: &BTreeMap<String, OsString>) -> Option<PathBuf> {
    let named = variables.get("HOME").filter(|home| !home.is_empty());
    let account = || nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()?;
    named.map(PathBuf::from).or_else(|| Some(account()?.dir))
}

fn address(url: &str) -> &str {
    url.trim().trim_end_matches('/')
}

impl UserConfig {
    /// With no file, it states nothing. A file that cannot be used is an error, and never passed over.
    pub fn load(variables: &BTreeMap<String, OsString>) -> Result<Self> {
        let home = home_folder(variables).unwrap_or_else(|| "/".into());
        let file = home.join(FILE);
        let mut bytes = Vec::new();
        if file.symlink_metadata().is_ok() {
            bytes = text_file::read_bounded(&file, MAX_SIZE).map_err(|cause| {
                let message = format!("{} cannot be read: {cause}.", file.display());
                Error::invalid(
                    InputCode::Config,
                    message,
                    "Make it readable, or remove it.",
                )
            })?;
        }
        Ok(Self {
            stated: parse_toml(&bytes, &file.display().to_string(), InputCode::Config)?,
            text: text_file::decode_lossy(&bytes),
            file,
            home,
        })
    }

    /// What the file says, as variables. The token is that of `server`, or else of the file's own.
    pub fn variables(&self, server: Option<&str>) -> BTreeMap<&'static str, OsString> {
        let stated = &self.stated;
        let path = |written: &PathBuf| self.resolve(written).into_os_string();
        let policy = |written: &PathBuf| {
            let is_built_in = Policy::built_in().any(|policy| written == Path::new(&policy.name));
            if is_built_in {
                written.into()
            } else {
                path(written)
            }
        };
        let key = |written: &PathBuf| {
            if is_key_address(&written.to_string_lossy()) {
                written.into()
            } else {
                path(written)
            }
        };
        let token = server
            .or(stated.server.as_deref())
            .and_then(|server| self.token_of(server));
        let values = [
            ("PROCTOR_SERVER", stated.server.as_ref().map(Into::into)),
            ("PROCTOR_TOKEN", token.map(Into::into)),
            ("PROCTOR_POLICY", stated.policy.as_ref().map(policy)),
            ("PROCTOR_HOME", stated.store.as_ref().map(path)),
            ("PROCTOR_USER", stated.user.as_ref().map(Into::into)),
            ("PROCTOR_SIGNING_KEY", stated.signing_key.as_ref().map(key)),
        ];
        let given = values.into_iter();
        given
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }

    /// The file's token for the server in use, if nothing says that `PROCTOR_TOKEN` was meant for that one.
    /// `chosen` is from a flag or else from `exported`, which is `PROCTOR_SERVER`.
    pub fn overriding_token(
        &self,
        chosen: Option<&str>,
        exported: Option<&str>,
    ) -> Option<&String> {
        let Some(chosen) = chosen else {
            return self.token_of(self.stated.server.as_deref()?);
        };
        let is_for_another =
            exported.is_some_and(|url| !url.is_empty() && address(url) != address(chosen));
        self.token_of(chosen).filter(|_| is_for_another)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.stated.tokens.values().map(|token| token.trim())
    }

    /// `login` writes a private file, but one that was written by hand may not be.
    pub fn exposure(&self) -> Option<Problem> {
        let mode = self.file.metadata().ok()?.permissions().mode();
        let file = self.file.display();
        (mode & 0o044 != 0 && self.tokens().next().is_some()).then(|| Problem {
            code: "config_readable".to_owned(),
            message: format!("{file} holds tokens, and other users may read it."),
            remedy: format!("Run `chmod 600 {file}`."),
        })
    }

    fn token_of(&self, server: &str) -> Option<&String> {
        let mut tokens = self.stated.tokens.iter();
        tokens.find_map(|(url, token)| (address(url) == address(server)).then_some(token))
    }

    /// A path must mean the same in whichever folder a client starts proctor.
    fn resolve(&self, written: &Path) -> PathBuf {
        match written.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            // Like an empty variable, it counts as unset.
            Err(_) if written.as_os_str().is_empty() => PathBuf::new(),
            Err(_) => self.file.with_file_name("").join(written),
        }
    }

    /// Makes `server` the one that commands ask.
    pub fn log_in(&self, server: &str, token: &str) -> Result<()> {
        self.edit(|document| {
            forget_token(document, server);
            document["server"] = toml_edit::value(address(server));
            let tokens = document.entry("tokens").or_insert_with(toml_edit::table);
            tokens[address(server)] = toml_edit::value(token);
        })
    }

    /// Forgets `server`, or else the file's own. Returns its address, if the file knew it.
    pub fn log_out(&self, server: Option<&str>) -> Result<Option<String>> {
        let usual = self.stated.server.as_deref().map(address);
        let known = |server: &&str| usual == Some(server) || self.token_of(server).is_some();
        let Some(server) = server.map(address).or(usual).filter(known) else {
            return Ok(None);
        };
        self.edit(|document| {
            forget_token(document, server);
            if usual == Some(server) {
                remove_keeping_comment(document, "server");
            }
        })?;
        Ok(Some(server.to_owned()))
    }

    fn edit(&self, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
        let failed = |cause: &dyn std::fmt::Display| {
            let message = format!("{} cannot be written: {cause}.", self.file.display());
            let remedy = "Make it and its folder writable. Inside an agent's sandbox they are not.";
            Error::invalid(InputCode::Config, message, remedy)
        };
        let parsed = self.text.parse::<DocumentMut>();
        let mut document = parsed.map_err(|fault| failed(&fault.message()))?;
        change(&mut document);
        text_file::replace(&self.file, &document.to_string(), Readers::Owner)
            .map_err(|cause| failed(&cause))
    }
}

fn forget_token(document: &mut DocumentMut, server: &str) {
    let tokens = document.get_mut("tokens");
    if let Some(tokens) = tokens.and_then(toml_edit::Item::as_table_like_mut) {
        let urls: Vec<_> = tokens.iter().map(|(url, _)| url.to_owned()).collect();
        for url in urls.iter().filter(|url| address(url) == address(server)) {
            tokens.remove(url);
        }
    }
}

/// The lines above a key belong to it, and may be the file's heading.
fn remove_keeping_comment(document: &mut DocumentMut, key: &str) {
    let Some((key, _)) = document.remove_entry(key) else {
        return;
    };
    let above = key.leaf_decor().prefix().and_then(|above| above.as_str());
    document.decor_mut().set_prefix(above.unwrap_or_default());
}
