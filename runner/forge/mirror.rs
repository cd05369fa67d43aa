//! The server's own copy of a repository. git only fetches into it, and nothing is checked out.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context as _;
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::calls::trouble;
use crate::model::plain::{plain_line, shortened};
use crate::model::{Digest, Error, InputCode, Registration, Result};
use crate::snapshot::{self, Location};

pub const TRUSTED_REF: &str = "refs/remotes/origin/trusted";
const PASSED_VARIABLES: [&str; 6] = [
    "PATH",
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
];
const SETTINGS: [(&str, &str); 6] = [
    // A redirect could take the login elsewhere.
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "60"),
    // Packs must not be rewritten while a commit is being captured.
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    ("init.defaultBranch", "unused"),
];

pub struct Mirror {
    pub folder: PathBuf,
    pub url: String,
    pub branch: String,
}

impl Mirror {
    /// `home` is the team's store.
    pub fn of(registration: &Registration, home: &Path) -> Self {
        let name = Digest::of_json(&(&registration.name, &registration.url));
        Self {
            folder: home.join("repositories").join(format!("{name:.16}")),
            url: registration.url.clone(),
            branch: registration.branch.clone(),
        }
    }

    /// The trusted branch's commit, as last fetched.
    pub fn tip(&self) -> Option<String> {
        let repository = snapshot::open_repository(&self.folder).ok()?;
        Some(
            snapshot::commit_of(&repository, TRUSTED_REF)?
                .id
                .to_string(),
        )
    }

    /// Whether the trusted branch holds the commit.
    pub fn has_merged(&self, commit: &str) -> bool {
        let holds = |location| snapshot::is_ancestor(&location, commit, TRUSTED_REF);
        self.has(commit) && self.location().is_ok_and(holds)
    }

    pub fn location(&self) -> Result<Location> {
        Location::exactly(&self.folder)
    }

    /// `commit` must be a full id.
    pub fn has(&self, commit: &str) -> bool {
        let is_id = [40, 64].contains(&commit.len())
            && commit.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_id
            && self
                .location()
                .is_ok_and(|location| snapshot::is_revision(&location, commit))
    }

    /// Fetches the trusted branch, and one other ref into `refs/changes/NAME`.
    pub fn fetch(
        &self,
        (user, password): (&str, String),
        other: Option<(&str, &str)>,
    ) -> Result<()> {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        if !snapshot::has_repository(&self.folder) {
            std::fs::create_dir_all(&self.folder).context("making a repository's folder")?;
            self.git(&["init", "--quiet", "--template="], &login)?;
        }
        let trusted = format!("+refs/heads/{}:{TRUSTED_REF}", self.branch);
        let other = other.map(|(from, name)| format!("+{from}:refs/changes/{name}"));
        let url = format!("{}.git", self.url);
        let mut arguments = vec![
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            &url,
            &trusted,
        ];
        arguments.extend(other.as_deref());
        let fetched = self.git(&arguments, &login);
        // A git that was killed leaves its locks, and nothing here is lost by starting anew.
        if fetched
            .as_ref()
            .is_err_and(|fault| fault.to_string().contains(".lock"))
        {
            self.remove()?;
        }
        fetched
    }

    pub fn remove(&self) -> Result<()> {
        let removed = self
            .folder
            .exists()
            .then(|| std::fs::remove_dir_all(&self.folder));
        Ok(removed
            .unwrap_or(Ok(()))
            .context("removing a repository's copy")?)
    }

    /// The login goes in a variable, which other users cannot list as they can arguments.
    fn git(&self, arguments: &[&str], login: &str) -> Result<()> {
        let mut git = Command::new("git");
        git.args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env_clear();
        git.envs(
            PASSED_VARIABLES
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        git.envs(std::env::var_os("SSL_CERT_FILE").map(|file| ("GIT_SSL_CAINFO", file)));
        let header = format!("Authorization: Basic {login}");
        git.env("GIT_CONFIG_COUNT", (SETTINGS.len() + 1).to_string());
        for (at, (key, value)) in SETTINGS
            .into_iter()
            .chain([("http.extraHeader", &*header)])
            .enumerate()
        {
            git.env(format!("GIT_CONFIG_KEY_{at}"), key);
            git.env(format!("GIT_CONFIG_VALUE_{at}"), value);
        }
        let output = git.output().map_err(|cause| {
            let message = format!("The server cannot run git: {cause}.");
            Error::invalid(
                InputCode::Path,
                message,
                "Ask its operator to install git 2.31 or later.",
            )
        })?;
        let said = String::from_utf8_lossy(&output.stderr);
        let said = shortened(&plain_line(said.lines().next().unwrap_or_default()), 500);
        match output.status.success() {
            true => Ok(()),
            false => Err(trouble(format!(
                "git could not fetch the repository: {said}"
            ))),
        }
    }
}
