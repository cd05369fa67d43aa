//! Finding a project's test command.

use super::sources::{SourceFolder, Sources};
use crate::ecosystem;
use crate::ecosystem::support::{Condition, Folder as _, Rule};
use crate::model::{CheckDraft, Command, InputCode, PathPatterns, RepoPath, Result};
use crate::policy::parse_toml;

impl Sources<'_> {
    /// The command for the nearest project at or above `here`. Its purpose says where it came from, and
    /// its folder is relative to `here`.
    pub fn detect(self, here: &RepoPath) -> Result<Option<CheckDraft>> {
        for (climbed, folder) in here.ancestors().enumerate() {
            if let Some((_, draft)) = detect_each(&self.folder(folder)).next().transpose()? {
                return Ok(Some(CheckDraft {
                    cwd: Some("../".repeat(climbed)),
                    ..draft
                }));
            }
        }
        Ok(None)
    }
}

/// One command for each ecosystem that has one in this folder, with the ecosystem's name.
pub(super) fn detect_each(
    folder: &SourceFolder,
) -> impl Iterator<Item = Result<(&'static str, CheckDraft)>> {
    ecosystem::ALL.iter().filter_map(move |ecosystem| {
        ecosystem.commands.iter().find_map(|rule| {
            let file = file_that_meets(rule, folder).transpose()?;
            let draft = |file| CheckDraft {
                purpose: Some(format!("detected from {file}")),
                ..CheckDraft::new(Command::Shell(rule.command.to_owned()))
            };
            Some(file.map(|file| (ecosystem.name, draft(file))))
        })
    })
}

fn file_that_meets(rule: &Rule, folder: &SourceFolder) -> Result<Option<RepoPath>> {
    if rule.file.contains('*') {
        let pattern = format!(
            "{}/{}",
            PathPatterns::exactly(&folder.path).trim_end_matches('/'),
            rule.file
        );
        return Ok(folder
            .sources
            .files
            .matching(&[pattern])?
            .into_iter()
            .next()
            .map(|(path, _)| path));
    }
    let file = folder.path(rule.file);
    let holds = match rule.condition {
        _ if !folder.has(rule.file) => false,
        Condition::Exists => true,
        Condition::Holds(holds) => holds(folder, rule.file)?,
        Condition::ValidToml => {
            let text = folder.text(rule.file)?.unwrap_or_default();
            parse_toml::<toml::Table>(text.as_bytes(), &file.to_string(), InputCode::Manifest)
                .map(|_| true)?
        }
    };
    Ok(holds.then_some(file))
}
