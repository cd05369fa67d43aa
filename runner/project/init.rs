//! The `proctor.toml` that `proctor init` writes.

use super::Sources;
use super::detect::detect_each;
use crate::ecosystem;
use crate::ecosystem::support::Folder as _;
use crate::model::{RepoPath, Result};

const AGENT_NOTES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const CHECKING_WORDS: [&str; 9] = [
    "test", "check", "lint", "clippy", "fmt", "vet", "verify", "mypy", "tsc",
];
const OTHER_TOOLS: [&str; 8] = [
    "make", "just", "tox", "nox", "ruff", "mypy", "bun", "poetry",
];
const MAX_OFFERED_COMMANDS: usize = 6;

const ENVIRONMENT: &str = r#"# What `proctor run` checks. proctor's docs/projects.md explains each key.

[environment]
# image = "proctor/base"     # run in an image, and not on the host's toolchains
# workspace = "overlay"      # let checks write anywhere, to a throwaway layer
# include = ["_version.py"]  # ignored files that the checks need
"#;

/// Detected commands are declared. Those that notes for agents name are only offered, as comments.
pub fn starter_file(sources: Sources) -> Result<String> {
    let root = sources.folder(RepoPath::root());
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut file = ENVIRONMENT.to_owned();
    let mut commands = Vec::new();
    for detected in detect_each(&root) {
        let (ecosystem, draft) = detected?;
        // A Makefile beside another manifest usually wraps the same command.
        let mark = if ecosystem == "make" && !commands.is_empty() {
            "# "
        } else {
            ""
        };
        let name = if commands.is_empty() {
            "test"
        } else {
            ecosystem
        };
        let command = draft.command.to_string();
        file += &format!(
            "\n{mark}[checks.{name}]  # {}\n{mark}command = {}\n",
            draft.purpose.unwrap_or_default(),
            quoted(&command)
        );
        commands.push(command);
    }
    if commands.is_empty() {
        file += "\n# No test command was detected. Declare one:\n# [checks.test]\n# command = \"make test\"\n";
    }
    let mut offered = 0;
    for notes in AGENT_NOTES {
        // One of the two is often a link to the other.
        for command in commands_in(&root.text(notes).unwrap_or_default().unwrap_or_default()) {
            if !commands.contains(&command) && offered < MAX_OFFERED_COMMANDS {
                offered += 1;
                file += &format!(
                    "\n# [checks.suggested-{offered}]  # named in {notes}\n# command = {}\n",
                    quoted(&command)
                );
                commands.push(command);
            }
        }
    }
    Ok(file)
}

/// The commands in code spans and blocks that look like checks.
fn commands_in(markdown: &str) -> Vec<String> {
    let code = markdown.replace("```", "`");
    let lines = code.split('`').skip(1).step_by(2).flat_map(str::lines);
    let lines = lines.map(|line| {
        line.split(" #")
            .next()
            .unwrap_or_default()
            .trim()
            .trim_start_matches("$ ")
    });
    let is_check = |line: &&str| {
        let program = line.split(' ').next().unwrap_or_default();
        let is_tool = OTHER_TOOLS.contains(&program)
            || program.starts_with("./")
            || ecosystem::every(|ecosystem| ecosystem.tools).any(|tool| tool == program);
        is_tool
            && CHECKING_WORDS.iter().any(|word| line.contains(word))
            && !line.contains(|c: char| c.is_control() || c == '<')
    };
    lines.filter(is_check).map(str::to_owned).collect()
}
