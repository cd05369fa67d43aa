//! Asking a runner to name every test, and to go on after a failure. It runs the same tests.

use std::collections::BTreeMap;

use crate::ecosystem::support::pattern;
use crate::model::{Command, RepoPath};

/// For a command with this word: a pattern, and its replacement. A call's options end with its line, or at an operator.
const REWRITES: [(&str, &str, &str); 6] = [
    ("unittest", r"(-m +unittest(?: +discover\b)?)", "$1 -v"),
    (
        "cargo",
        r"(\bcargo\b[^;&|\n]*?) (?:-q|--quiet)( |$)",
        "$1$2",
    ),
    (
        "cargo",
        r"(\bcargo(?: \+\S+)? (?:test|nextest run))( |$)",
        "$1 --no-fail-fast$2",
    ),
    (
        "--no-fail-fast",
        r"(--no-fail-fast[^;&|\n]*?) --no-fail-fast",
        "$1",
    ),
    (
        "jest",
        r"((?:^|npx |exec |yarn |pnpm |&& |bin/)jest)( |$)",
        "$1 --verbose$2",
    ),
    (
        "vitest",
        r"((?:^|npx |exec |yarn |pnpm |&& |bin/)vitest(?: run)?)( |$)",
        "$1 --reporter=verbose$2",
    ),
];

pub struct Naming {
    pub command: Command,
    pub variables: BTreeMap<String, String>,
}

impl Naming {
    /// `started` are the commands that it is sure to start, and `variables` are the environment's.
    pub fn of(
        command: &Command,
        started: &[(RepoPath, Vec<String>)],
        variables: &BTreeMap<String, String>,
    ) -> Self {
        let calls: Vec<_> = started.iter().map(|(_, words)| &words[..]).collect();
        let pytest = pytest_options(&calls, variables.get("PYTEST_ADDOPTS"));
        Self {
            command: rewritten(command, &calls),
            variables: BTreeMap::from_iter(pytest.map(|all| ("PYTEST_ADDOPTS".to_owned(), all))),
        }
    }

    /// What is started, as one would type it. `None` if that is just the declared command.
    pub fn as_typed(&self, declared: &Command) -> Option<String> {
        let variables = self.variables.iter();
        let variables: String = variables
            .map(|(name, value)| format!("{name}={} ", Command::Argv(vec![value.clone()])))
            .collect();
        (!variables.is_empty() || self.command != *declared)
            .then(|| format!("{variables}{}", self.command))
    }
}

fn calls_program(words: &[String], program: &str) -> bool {
    let mut names = words.iter().map(|word| word.rsplit('/').next());
    names.any(|name| name == Some(program))
}

/// These come after the project's settings and before the command's options. The progress names skipped tests, and
/// the summary names those whose own output broke into the progress.
fn pytest_options(calls: &[&[String]], own: Option<&String>) -> Option<String> {
    let quietness = |word: &String| match word.strip_prefix('-') {
        Some("-quiet") => 1,
        Some(letters) if !letters.starts_with('-') => letters.matches('q').count(),
        _ => 0,
    };
    let is_pytest = |words: &[String]| {
        let names = ["pytest", "py.test", "pytest-3", "tox"];
        names.iter().any(|name| calls_program(words, name))
    };
    let calls = calls.iter().filter(|words| is_pytest(words));
    let quietest: usize = calls.map(|words| words.iter().map(quietness).sum()).max()?;
    let options = format!("--verbosity={} -rpxXfE", quietest + 1);
    Some(own.map_or(options.clone(), |own| format!("{own} {options}")))
}

fn rewritten(command: &Command, calls: &[&[String]]) -> Command {
    let written = command.to_string();
    let mut text = written.clone();
    for (word, from, to) in REWRITES {
        if text.contains(word) {
            text = pattern(from).replace_all(&text, to).into_owned();
        }
    }
    let manager = command.sole_program().unwrap_or_default();
    // A package manager hands further options to the last command of its script.
    let last = calls.last().filter(|_| calls.len() > 1 && text == written);
    let option = [("jest", "--verbose"), ("vitest", "--reporter=verbose")]
        .into_iter()
        .find(|(runner, _)| last.is_some_and(|words| calls_program(words, runner)));
    match (manager.as_str(), option) {
        ("npm", Some((_, option))) if !text.contains(" -- ") => text += &format!(" -- {option}"),
        ("npm" | "pnpm" | "yarn", Some((_, option))) => text += &format!(" {option}"),
        _ => {}
    }
    match command {
        _ if text == written => command.clone(),
        Command::Shell(_) => Command::Shell(text),
        Command::Argv(_) => Command::Argv(Command::Shell(text).words()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runner_is_asked_in_its_own_way() {
        for (command, inner, typed) in [
            (
                "pytest -xq -q",
                "",
                "PYTEST_ADDOPTS='--verbosity=3 -rpxXfE' pytest -xq -q",
            ),
            (
                "python3 -m unittest discover -s t",
                "",
                "python3 -m unittest discover -v -s t",
            ),
            (
                "cargo test -q --lib && grep -q a b",
                "",
                "cargo test --no-fail-fast --lib && grep -q a b",
            ),
            (
                "cargo test --lib --no-fail-fast",
                "",
                "cargo test --no-fail-fast --lib",
            ),
            ("npx jest src", "", "npx jest --verbose src"),
            ("npm test", "vitest run", "npm test -- --reporter=verbose"),
            ("npm test", "node --test", ""),
            ("go test ./...", "", ""),
        ] {
            let [command, inner] = [command, inner].map(|text| Command::Shell(text.to_owned()));
            let started = [&command, &inner].map(|one| (RepoPath::root(), one.words()));
            let naming = Naming::of(&command, &started, &BTreeMap::new());
            assert_eq!(naming.as_typed(&command).unwrap_or_default(), typed);
        }
    }
}
