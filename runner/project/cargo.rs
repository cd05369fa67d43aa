//! Whether a Rust project has dependencies, and the step that compiles them ahead of its checks.

use super::Sources;
use super::outfit::strings;
use super::profiles::{CARGO, CARGO_INPUTS, Profile};
use crate::model::{Check, Command, LayerKind, PathPatterns, RepoPath, Result, SetupStep, Size};

/// Flags that change how a crate's dependencies are compiled.
const CARGO_FLAGS: [&str; 5] = ["--workspace", "--all", "--all-features", "--no-default-features", "--release"];
const CARGO_FLAGS_WITH_VALUES: [&str; 6] = ["--features", "-F", "--package", "-p", "--profile", "--target"];

impl Sources<'_> {
    /// Whether anything comes from a registry or from git, as far as can be told without resolving.
    pub(super) fn has_crates(self, folder: &RepoPath) -> Result<bool> {
        let sources = Self { limit: Size(self.limit.0.max(16 << 20)), ..self };
        Ok(match sources.text(folder, "Cargo.lock").unwrap_or_default() {
            Some(lock) => lock.contains("\nsource = "),
            None => {
                let manifest = sources.text(folder, "Cargo.toml").unwrap_or_default().unwrap_or_default();
                let mut sections = manifest.split("\n[").map(|section| section.split_once(']').unwrap_or_default());
                sections.any(|(name, body)| {
                    name.contains("dependencies") && body.contains('=')
                        || name == "workspace" && body.contains("members")
                })
            }
        })
    }

    pub(super) fn warm_cargo(self, profile: &'static Profile, check: &Check) -> Result<Option<SetupStep>> {
        let words = check.command.words();
        let Some((folder, _)) = self.installer(profile, &check.cwd) else { return Ok(None) };
        let compiles = words
            .windows(2)
            .any(|pair| pair[0] == "cargo" && ["test", "build", "nextest", "run"].contains(&pair[1].as_str()));
        if !compiles || !self.has_crates(&folder)? {
            return Ok(None);
        }
        let mut flags = vec!["set".to_owned(), "--".to_owned()];
        let mut words = words.into_iter().take_while(|word| word != "--");
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default();
            let takes_next = CARGO_FLAGS_WITH_VALUES.contains(&word.as_str());
            if CARGO_FLAGS.contains(&name) || CARGO_FLAGS_WITH_VALUES.contains(&name) {
                flags.push(word);
                flags.extend(takes_next.then(|| words.next()).flatten());
            }
        }
        let command = format!("{}\n{}", Command::Argv(flags), include_str!("scripts/cargo.sh"));
        let target = PathPatterns::exactly(&folder.join(b"target"));
        let step = self.step(LayerKind::WarmCache, CARGO, &command, &check.cwd, strings(CARGO_INPUTS), vec![target])?;
        Ok(Some(SetupStep { stubs: strings(&["*.rs"]), ..step }))
    }
}
