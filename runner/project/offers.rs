//! Commands that a project names for its checks: in its notes for agents, and in its CI.

use serde_json::Value;

use super::sources::SourceFolder;
use crate::ecosystem;
use crate::ecosystem::support::Folder as _;

const AGENT_NOTES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const WORKFLOW_FOLDERS: [&str; 3] = [
    ".github/workflows",
    ".gitea/workflows",
    ".forgejo/workflows",
];
const GITLAB_FILE: &str = ".gitlab-ci.yml";
const CHECKING_WORDS: [&str; 12] = [
    "test", "check", "lint", "clippy", "fmt", "vet", "verify", "mypy", "tsc", "spec", "tox", "nox",
];
const OTHER_TOOLS: [&str; 8] = ["make", "just", "tox", "nox", "ruff", "mypy", "bun", "ctest"];
/// A command with one of these prepares or publishes, whatever else it names.
const OTHER_WORDS: [&str; 6] = ["install", "add", "sync", "publish", "upload", "deploy"];

pub struct Offer {
    pub command: String,
    pub cwd: Option<String>,
    pub file: String,
}

pub fn offers(root: &SourceFolder) -> Vec<Offer> {
    let mut offers = Vec::new();
    let mut add = |file: &str, line: &str, cwd: Option<&str>| {
        let command = line
            .split(" #")
            .next()
            .unwrap_or_default()
            .trim()
            .trim_start_matches("$ ");
        // A CI job's own variables and expressions mean nothing here.
        if is_check(command) && !cwd.is_some_and(|cwd| cwd.contains('$')) {
            offers.push(Offer {
                command: command.to_owned(),
                cwd: cwd.map(str::to_owned),
                file: file.to_owned(),
            });
        }
    };
    for notes in AGENT_NOTES {
        let code = root.hint(notes).replace("```", "`");
        let lines = code.split('`').skip(1).step_by(2).flat_map(str::lines);
        lines.for_each(|line| add(notes, line, None));
    }
    let workflows = WORKFLOW_FOLDERS.iter().flat_map(|folder| {
        let names = root.names_in(folder).into_iter();
        names.map(move |name| format!("{folder}/{name}"))
    });
    for file in workflows.chain([GITLAB_FILE.to_owned()]) {
        let workflow: Value = serde_saphyr::from_str(&root.hint(&file)).unwrap_or_default();
        for (script, cwd) in scripts_in(&workflow) {
            let script = script.replace("\\\n", " ");
            // After a `cd`, the folder of a line is not known.
            let lines = script
                .lines()
                .take_while(|line| !line.trim_start().starts_with("cd "));
            lines.for_each(|line| add(&file, line, cwd));
        }
    }
    offers
}

/// Each script of a GitHub or GitLab workflow, with its folder.
fn scripts_in(workflow: &Value) -> Vec<(String, Option<&str>)> {
    fn default_folder(of: &Value) -> Option<&str> {
        of["defaults"]["run"]["working-directory"].as_str()
    }
    let jobs = workflow.get("jobs").unwrap_or(workflow).as_object();
    let mut scripts = Vec::new();
    for job in jobs.into_iter().flat_map(|jobs| jobs.values()) {
        for step in job["steps"].as_array().into_iter().flatten() {
            let cwd = step["working-directory"].as_str();
            let cwd = cwd.or(default_folder(job)).or(default_folder(workflow));
            scripts.extend(step["run"].as_str().map(|script| (script.to_owned(), cwd)));
        }
        let lines = job["script"]
            .as_array()
            .map_or(std::slice::from_ref(&job["script"]), Vec::as_slice);
        let lines: Vec<_> = lines.iter().filter_map(Value::as_str).collect();
        scripts.push((lines.join("\n"), None));
    }
    scripts
}

fn is_check(line: &str) -> bool {
    let mut words = line.split(' ');
    let program = words.next().unwrap_or_default();
    let is_tool = OTHER_TOOLS.contains(&program)
        || program.starts_with("./")
        || ecosystem::every(|ecosystem| ecosystem.tools).any(|tool| tool == program);
    is_tool
        && CHECKING_WORDS.iter().any(|word| line.contains(word))
        && !words.any(|word| OTHER_WORDS.contains(&word))
        && !line.contains(|letter: char| letter.is_control() || "<$".contains(letter))
}
