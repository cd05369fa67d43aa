//! The files that define a check: the scripts that its command may run, and the settings that it names.
//!
//! A script also runs the code under test, so from there only what is named like a check is followed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::invocations::{after_options, is_shell_script, unwrap};
use super::makefile::Makefile;
use crate::model::{Command, RepoPath};

const MAX_COMMANDS: usize = 20_000;
const MAX_DEPTH: usize = 16;
const KEYWORDS: [&str; 9] = [
    "if", "then", "else", "elif", "while", "until", "do", "!", "{",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "source"];
const INTERPRETERS: [&str; 5] = ["python", "node", "ruby", "perl", "php"];
const CONFIG_OPTIONS: [&str; 5] = [
    "-c",
    "--config",
    "--config-file",
    "--configuration",
    "--rcfile",
];
const CHECK_WORDS: [&str; 7] = ["ci", "test", "tests", "check", "checks", "verify", "lint"];

pub struct Scripts<'a> {
    /// Gives a file's text.
    read: &'a dyn Fn(&RepoPath) -> Option<String>,
    /// Gives where a link leads.
    follow: &'a dyn Fn(&RepoPath) -> Option<RepoPath>,
    pub found: BTreeSet<RepoPath>,
    commands_seen: usize,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Command,
    Script,
}

impl<'a> Scripts<'a> {
    pub fn new(
        read: &'a dyn Fn(&RepoPath) -> Option<String>,
        follow: &'a dyn Fn(&RepoPath) -> Option<RepoPath>,
    ) -> Self {
        Self {
            read,
            follow,
            found: BTreeSet::new(),
            commands_seen: 0,
            depth: 0,
        }
    }

    pub fn add(&mut self, command: &Command, cwd: &RepoPath) {
        self.commands_seen = 0;
        self.commands(command, cwd, Within::Command);
    }

    fn commands(&mut self, command: &Command, start: &RepoPath, within: Within) {
        let mut cwd = start.clone();
        self.depth += 1;
        for words in command.simple_commands() {
            self.commands_seen += 1;
            let keywords = words
                .iter()
                .take_while(|word| KEYWORDS.contains(&word.as_str()))
                .count();
            match unwrap(&words[keywords..], &mut BTreeMap::new()) {
                _ if self.commands_seen > MAX_COMMANDS || self.depth > MAX_DEPTH => break,
                [cd, folder] if cd == "cd" || cd == "pushd" => {
                    cwd = cwd.resolve(folder.as_bytes()).unwrap_or(cwd)
                }
                [program, arguments @ ..] => {
                    self.command(program, arguments, &cwd, within);
                    // The `cd` may have been in a subshell.
                    if cwd != *start {
                        self.command(program, arguments, start, within);
                    }
                }
                [] => {}
            }
        }
        self.depth -= 1;
    }

    fn command(&mut self, program: &str, arguments: &[String], cwd: &RepoPath, within: Within) {
        let name = program.rsplit('/').next().unwrap_or_default();
        let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let is_shell = SHELLS.contains(&name) || program == ".";
        let rest = if is_shell {
            let options = arguments
                .iter()
                .take_while(|word| word.starts_with('-') || *word == "pipefail");
            &arguments[options.count()..]
        } else {
            after_options(arguments)
        };
        let options = &arguments[..arguments.len() - rest.len()];
        let has = |letter| {
            options.iter().any(|word| {
                word.starts_with('-') && !word.starts_with("--") && word.ends_with(letter)
            })
        };
        match (name, rest.first()) {
            (_, Some(script)) if is_shell && has('c') => {
                self.commands(&Command::Shell(script.clone()), cwd, within)
            }
            (_, Some(script)) if is_shell => self.file(script, cwd, within, true),
            ("python", Some(module)) if has('m') => {
                for ending in [".py", "/__main__.py"] {
                    self.file(&(module.replace('.', "/") + ending), cwd, within, false);
                }
            }
            (_, Some(script)) if INTERPRETERS.contains(&name) => {
                self.file(script, cwd, within, false)
            }
            ("make" | "gmake", _) => self.make(arguments, cwd, within),
            ("npm" | "pnpm" | "yarn", _) => self.package_script(rest, cwd, within),
            _ if program.contains('/') => self.file(program, cwd, within, false),
            _ => {}
        }
        // A compiler's `-c` is followed by a source.
        let words: Vec<_> = arguments.iter().flat_map(|word| word.split('=')).collect();
        for pair in words
            .windows(2)
            .filter(|pair| CONFIG_OPTIONS.contains(&pair[0]))
        {
            let is_settings = [
                ".ini", ".toml", ".cfg", ".json", ".yml", ".yaml", ".xml", "js", ".ts", "rc",
            ];
            if is_settings.iter().any(|ending| pair[1].ends_with(ending))
                && !INTERPRETERS[1..].contains(&name)
            {
                self.file(pair[1], cwd, Within::Command, false);
            }
        }
    }

    fn file(&mut self, name: &str, cwd: &RepoPath, within: Within, is_shell: bool) {
        let is_like_a_check = name
            .split(['/', '.', '_', '-'])
            .any(|word| CHECK_WORDS.contains(&word));
        let mut next = cwd
            .resolve(name.as_bytes())
            .filter(|_| within == Within::Command || is_like_a_check);
        while let Some(path) = next.filter(|path| self.found.insert(path.clone())) {
            next = (self.follow)(&path);
            if let Some(text) = (self.read)(&path).filter(|text| is_shell || is_shell_script(text))
            {
                self.commands(&Command::Shell(text), cwd, Within::Script);
            }
        }
    }

    fn make(&mut self, arguments: &[String], cwd: &RepoPath, within: Within) {
        let folder = arguments
            .windows(2)
            .find(|pair| pair[0] == "-C")
            .map(|pair| &pair[1]);
        let cwd = &folder
            .and_then(|folder| cwd.resolve(folder.as_bytes()))
            .unwrap_or_else(|| cwd.clone());
        let goals = arguments
            .iter()
            .filter(|word| !word.starts_with('-') && !word.contains('=') && Some(*word) != folder);
        let goals: Vec<_> = goals.map(String::as_str).collect();
        let text = ["GNUmakefile", "makefile", "Makefile"]
            .iter()
            .find_map(|name| (self.read)(&cwd.join(name.as_bytes())));
        // A rule that makes a file builds the code, and does not test it.
        let makes_a_file = |target: &str| {
            !goals.is_empty() && !goals.contains(&target) || target.contains(['.', '/'])
        };
        for command in Makefile::parse(&text.unwrap_or_default(), &BTreeMap::new())
            .commands(&goals, &makes_a_file)
        {
            self.commands(&Command::Shell(command), cwd, within);
        }
    }

    fn package_script(&mut self, words: &[String], cwd: &RepoPath, within: Within) {
        let Some(name) = words
            .iter()
            .find(|word| !word.starts_with('-') && !["run", "run-script"].contains(&word.as_str()))
        else {
            return;
        };
        let manifest = (self.read)(&cwd.join(b"package.json"))
            .and_then(|text| serde_json::from_str::<Value>(&text).ok());
        if let Some(script) = manifest.unwrap_or_default()["scripts"]
            [if name == "t" { "test" } else { name }]
        .as_str()
        {
            self.commands(&Command::Shell(script.to_owned()), cwd, within);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(command: &str) -> String {
        let read = |path: &RepoPath| {
            Some(
                match path.as_bytes() {
                    b"Makefile" => {
                        "test: app\n\tsh t.sh\napp:\n\tpython3 gen.py\nloop:\n\tmake loop\n"
                    }
                    b"package.json" => {
                        r#"{"scripts": {"test": "node scripts/all.js", "loop": "npm run loop"}}"#
                    }
                    b"all.sh" => "./convert.sh 3\nsh ci/unit.sh\nsh all.sh",
                    _ => return None,
                }
                .to_owned(),
            )
        };
        let follow =
            |path: &RepoPath| (path.as_bytes() == b"link").then(|| "real.sh".parse().unwrap());
        let mut scripts = Scripts::new(&read, &follow);
        scripts.add(&Command::Shell(command.to_owned()), &RepoPath::root());
        scripts
            .found
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn scripts_are_told_from_the_code_that_they_test() {
        for (command, files) in [
            (
                "X=1 ./ci/go a.txt && python3.11 -u run.py b | grep x c",
                "ci/go run.py",
            ),
            ("bash -euo pipefail a.sh", "a.sh"),
            ("timeout 60 uv run python a.py", "a.py"),
            ("cd sub && sh a.sh", "a.sh sub/a.sh"),
            ("bash -ec 'if true; then sh a.sh; fi'", "a.sh"),
            (
                "python3 -m tools.verify",
                "tools/verify.py tools/verify/__main__.py",
            ),
            ("pytest -c cfg/ci.ini", "cfg/ci.ini"),
            ("cc -c main.c", ""),
            ("make -j2 test", "t.sh"),
            ("npm test", "scripts/all.js"),
            ("sh all.sh", "all.sh ci/unit.sh"),
            ("./link", "link real.sh"),
            ("make loop; npm run loop", ""),
        ] {
            assert_eq!(found(command), files, "{command}");
        }
    }
}
