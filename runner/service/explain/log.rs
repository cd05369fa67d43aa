//! The complaints in a check's output, each held against what the host has.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Difference, DifferenceKind};
use crate::ecosystem::support::pattern;
use crate::evidence::signs;
use crate::model::plain::{plain_text, shortened};
use crate::model::{Command, PathPatterns, RepoPath};
use crate::service::reading::{CheckReport, Report};
use crate::snapshot::Files;

const MAX_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 1000;

static TOOL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"([\w.+-]+): (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT|"([\w.+-]+)": executable file not found|or directory: '([\w+-]+)'|program "([\w.+-]+)""#,
    )
});
static MODULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"No module named '([\w.]+)'"));

pub struct Reading<'a> {
    pub report: &'a Report,
    pub check: &'a CheckReport,
    /// The tree on the host.
    pub root: &'a Path,
    /// What a capture of it holds.
    pub files: Files<'a>,
    pub host: &'a BTreeMap<String, OsString>,
}

/// The words that could be paths.
fn words_in(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
    let bare =
        line.split(|letter: char| letter.is_whitespace() || "'\"`‘’:,()[]<>".contains(letter));
    quoted
        .chain(bare.map(|word| word.trim_end_matches('.')))
        .filter(|word| word.len() > 1)
}

fn quoted(word: impl ToString) -> Command {
    Command::Argv(vec![word.to_string()])
}

impl Reading<'_> {
    pub fn differences(&self, output: &str) -> Vec<Difference> {
        let output = plain_text(output);
        let all_signs = [
            &signs::REFUSED_WRITE[..],
            &signs::NO_NETWORK,
            &signs::NO_FILE,
        ]
        .concat();
        let lines = output
            .lines()
            .map(|line| &line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
        let lines = lines.map(|line| (line.trim(), line.to_lowercase()));
        let complaints =
            lines.filter(|(_, lower)| all_signs.iter().any(|sign| lower.contains(sign)));
        let mut found = Vec::new();
        for (line, lower) in complaints.take(MAX_LINES) {
            let shows = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
            if shows(&signs::NO_NETWORK) {
                found.push(Difference::new(
                    DifferenceKind::Network,
                    format!("It tried the network, which a check never has: {}", shortened(line, 200)),
                    "Fetch what it needs in a [setup] step, serve it from the check itself, or leave that test out.",
                ));
            } else if shows(&signs::REFUSED_WRITE) {
                found.push(self.refused_write(line));
            } else {
                found.extend(self.missing_tool(line));
                found.extend(self.missing_files(line));
            }
        }
        found
    }

    fn in_tree(&self, word: &str) -> Option<RepoPath> {
        let workspace = &self.report.environment.as_ref()?.workspace_path;
        match Path::new(word).strip_prefix(&**workspace) {
            Ok(inside) => RepoPath::root().resolve(inside.as_os_str().as_encoded_bytes()),
            Err(_) => self.check.cwd.resolve(word.as_bytes()),
        }
    }

    fn on_host(&self, path: &RepoPath) -> PathBuf {
        self.root.join(path.as_path())
    }

    fn refused_write(&self, line: &str) -> Difference {
        let refused = |what: String, remedy: String| {
            Difference::new(
                DifferenceKind::RefusedWrite,
                format!("A write was refused: {what}"),
                remedy,
            )
        };
        let overlay = "`--workspace overlay` lets it write anywhere, to a throwaway layer.";
        let is_likely = |path: &RepoPath| {
            let folder = path.parent().unwrap_or_default();
            self.files.has(path) || !folder.is_root() && !self.files.names_in(&folder).is_empty()
        };
        // A line usually names who complains first, and the file last.
        let path = words_in(line)
            .filter_map(|word| self.in_tree(word))
            .filter(is_likely)
            .last();
        match path {
            Some(path) if self.files.has(&path) => refused(
                format!("{path} is a captured file."),
                format!("If the check makes it, delete it or have git ignore it. {overlay}"),
            ),
            Some(path) => {
                let folder = path.parent().unwrap_or_default();
                let to_root = "../".repeat(self.check.cwd.components().count());
                let flag = quoted(format!("{to_root}{folder}"));
                refused(
                    format!("{path} is in a read-only folder."),
                    format!("`--output {flag}` opens that folder. {overlay}"),
                )
            }
            None => refused(
                shortened(line, 200).to_string(),
                format!(
                    "Outside the tree, a check can write only to /tmp and $HOME, and it is never root. Inside, {overlay}"
                ),
            ),
        }
    }

    fn missing_tool(&self, line: &str) -> Option<Difference> {
        let [tool] = TOOL.captures(line)?.extract().1;
        let mut folders = std::env::split_paths(self.host.get("PATH")?);
        let on_host = folders.find(|folder| folder.join(tool).is_file());
        let image = self.report.environment.as_ref()?.image.as_ref();
        let (message, remedy) = match (on_host, image) {
            (Some(folder), Some(image)) => (
                format!(
                    "{tool} is in {} on the host, and not in the image {image}.",
                    folder.display()
                ),
                "Install it in the image.",
            ),
            (Some(folder), None) => (
                format!(
                    "{tool} is in {}, which the sandbox did not have on its PATH.",
                    folder.display()
                ),
                "Install it in a `bin` folder on PATH that is not your home folder itself, nor ignored in the tree.",
            ),
            (None, _) if line.contains("or directory: '") => return None,
            (None, _) => (
                format!("{tool} was not found, and it is not on the host's PATH either."),
                "Install it.",
            ),
        };
        Some(Difference::new(
            DifferenceKind::ToolMissing,
            message,
            remedy,
        ))
    }

    fn missing_files(&self, line: &str) -> Vec<Difference> {
        let mut words: Vec<_> = words_in(line).map(str::to_owned).collect();
        if let Some(found) = MODULE.captures(line) {
            let module = found[1].replace('.', "/");
            words.extend(["", "src/"].map(|top| format!("{top}{module}.py")));
        }
        words
            .iter()
            .filter_map(|word| self.missing_file(word))
            .collect()
    }

    fn missing_file(&self, word: &str) -> Option<Difference> {
        let Some(path) = self.in_tree(word) else {
            let file = self.on_host(&self.check.cwd).join(word);
            let environment = self.report.environment.as_ref()?;
            let toolchains = environment
                .host
                .iter()
                .flat_map(|host| host.toolchains.keys());
            let mut shown = toolchains
                .map(|folder| &**folder)
                .chain(["/usr", "/bin", "/lib", "/proc", "/dev"].map(Path::new));
            return (file.exists() && !shown.any(|folder| file.starts_with(folder))).then(|| {
                let message = format!(
                    "{word} is on the host, but outside the tree, where a check cannot see it."
                );
                Difference::new(
                    DifferenceKind::OutsideTree,
                    message,
                    "Copy it into the tree, or have the check make it.",
                )
            });
        };
        let snapshot = self.report.snapshot.as_ref()?;
        let is_there = self.files.has(&path)
            || !self.files.names_in(&path).is_empty()
            || snapshot
                .included
                .iter()
                .any(|included| included.is_within(&path))
            || snapshot
                .dependencies
                .iter()
                .flat_map(|layer| &layer.paths)
                .any(|folder| path.is_within(folder))
            || path.components().next() == Some(b".git");
        let found = self
            .on_host(&path)
            .symlink_metadata()
            .ok()
            .filter(|_| !is_there)?;
        let is_empty = || {
            self.on_host(&path)
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none())
        };
        let (why, remedy) = if snapshot.withheld.contains(&path) {
            (
                "it looks like a credential",
                "If it is none, list it under `credentials.allow_paths` in a policy file."
                    .to_owned(),
            )
        } else if found.is_dir() && is_empty() {
            ("it is an empty folder", "Put a .gitkeep in it.".to_owned())
        } else {
            (
                "git ignores it",
                format!("Add `--include {}`.", quoted(PathPatterns::exactly(&path))),
            )
        };
        let message = format!("{path} is in your tree, and was left out because {why}.");
        Some(Difference::new(
            DifferenceKind::FileLeftOut,
            message,
            remedy,
        ))
    }
}
