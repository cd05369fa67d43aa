//! Finding a project's test command.

use serde_json::Value;

use super::Sources;
use super::profiles::{PROFILES, Rule, Test};
use crate::model::{CheckDraft, Command, Error, InputCode, PathPatterns, RepoPath, Result};
use crate::policy::parse_toml;

/// What `npm init` writes.
const PLACEHOLDER_SCRIPT: &str = "no test specified";

impl Sources<'_> {
    /// The command for the nearest project at or above `here`. Its purpose says where it came from, and
    /// its folder is relative to `here`.
    pub fn detect(self, here: &RepoPath) -> Result<Option<CheckDraft>> {
        for (climbed, folder) in std::iter::successors(Some(here.clone()), RepoPath::parent).enumerate() {
            if let Some((_, draft)) = self.detect_each(&folder).next().transpose()? {
                return Ok(Some(CheckDraft { cwd: Some("../".repeat(climbed)), ..draft }));
            }
        }
        Ok(None)
    }

    /// One command for each ecosystem that has one in this folder, with the ecosystem's name.
    pub(super) fn detect_each(self, folder: &RepoPath) -> impl Iterator<Item = Result<(&'static str, CheckDraft)>> {
        PROFILES.iter().filter_map(move |profile| {
            profile.commands.iter().find_map(|rule| {
                let file = self.applies(rule, folder).transpose()?;
                let draft = |file| CheckDraft {
                    purpose: Some(format!("detected from {file}")),
                    ..CheckDraft::new(Command::Shell(rule.command.to_owned()))
                };
                Some(file.map(|file| (profile.name, draft(file))))
            })
        })
    }

    /// The file that makes the rule apply.
    fn applies(self, rule: &Rule, folder: &RepoPath) -> Result<Option<RepoPath>> {
        if rule.file.contains('*') {
            let pattern = format!("{}/{}", PathPatterns::exactly(folder).trim_end_matches('/'), rule.file);
            return Ok(self.files.matching(&[pattern])?.into_iter().next().map(|(path, _)| path));
        }
        let file = folder.join(rule.file.as_bytes());
        let text = || self.text(folder, rule.file).map(Option::unwrap_or_default);
        let holds = self.files.has(&file)
            && match rule.test {
                Test::Exists => true,
                Test::NodeScript => self.package_json(folder)?["scripts"]["test"]
                    .as_str()
                    .is_some_and(|script| !script.contains(PLACEHOLDER_SCRIPT)),
                Test::ValidToml => {
                    parse_toml::<toml::Table>(text()?.as_bytes(), &file.to_string(), InputCode::Manifest)
                        .map(|_| true)?
                }
                Test::MakeTarget(target) => text()?.lines().filter(|line| !line.starts_with(['\t', '#'])).any(|line| {
                    line.split_once(':').is_some_and(|(targets, rest)| {
                        !rest.starts_with('=')
                            && !targets.contains('=')
                            && targets.split_whitespace().any(|word| word == target)
                    })
                }),
            };
        Ok(holds.then_some(file))
    }

    /// Null if there is none.
    pub(super) fn package_json(self, folder: &RepoPath) -> Result<Value> {
        let Some(text) = self.text(folder, "package.json")? else { return Ok(Value::Null) };
        serde_json::from_str(&text).map_err(|cause| {
            let message = format!("{} is not JSON: {cause}.", folder.join(b"package.json"));
            Error::invalid(InputCode::Manifest, message, "Correct it, or name the command to run.")
        })
    }
}
