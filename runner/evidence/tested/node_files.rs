//! Test files that exited part way under `node --test`.
//!
//! node runs each file in a process of its own, and takes an exit with 0 for success. It then reports the tests that it
//! had heard of by then, or if there are none, the file itself as one test that passed.

use std::collections::{HashMap, HashSet};

use crate::evidence::counts::{Case, Counted, Status};
use crate::model::{PathPatterns, RepoPath};
use crate::snapshot::Files;

const SOURCES: [&str; 6] = ["*.js", "*.mjs", "*.cjs", "*.ts", "*.mts", "*.cts"];
const TEST_FILES: &[u8] = b"test/\ntests/\n*[._-]test.*\n*.spec.*\ntest-*\ntest.*";
const DECLARATIONS: [&str; 4] = ["test(", "it(", "describe(", "suite("];

/// A script that tests without node's help has one of these.
const SIGNS_OF_A_TEST: [&str; 7] = [
    "assert", "expect", "should", "throw", "exit", "test(", "it(",
];

fn stands_for(case: &Case, path: &RepoPath) -> bool {
    let name = format!("/{}", case.name);
    let path = format!("/{path}");
    name.ends_with(&path) || path.ends_with(&name)
}

/// Counts a file as skipped that passed merely by being loaded.
pub fn skip_files_without_tests(
    counted: &mut Counted,
    files: Files,
    read: &dyn Fn(&RepoPath) -> Option<String>,
) {
    let sources = files
        .matching(&SOURCES.map(str::to_owned))
        .unwrap_or_default();
    let is_empty = |path| {
        read(path).is_some_and(|text| !SIGNS_OF_A_TEST.iter().any(|sign| text.contains(sign)))
    };
    for case in &mut counted.cases {
        let mut named = sources
            .iter()
            .map(|(path, _)| path)
            .filter(|path| stands_for(case, path))
            .peekable();
        if case.status == Status::Passed
            && case.is_whole_file()
            && named.peek().is_some()
            && named.all(is_empty)
        {
            case.status = Status::Skipped;
            counted.passed = counted.passed.saturating_sub(1);
            counted.skipped += 1;
        }
    }
}

pub fn stopped(
    counted: &Counted,
    files: Files,
    read: &dyn Fn(&RepoPath) -> Option<String>,
) -> Vec<RepoPath> {
    let passes = counted
        .cases
        .iter()
        .filter(|case| case.status == Status::Passed);
    let passed_files: Vec<_> = passes.filter(|case| case.is_whole_file()).collect();
    let is_passed_file = |path: &RepoPath| passed_files.iter().any(|case| stands_for(case, path));
    let test_files = PathPatterns::parse(TEST_FILES);
    let sources = files
        .matching(&SOURCES.map(str::to_owned))
        .unwrap_or_default()
        .into_iter()
        .map(|(path, _)| path);
    let declared: Vec<_> = sources
        .filter(|path| test_files.covers(path) || is_passed_file(path))
        .filter_map(|path| Some((titles(&read(&path)?), path)))
        .collect();

    let mut uses = HashMap::<&str, usize>::new();
    declared
        .iter()
        .flat_map(|(titles, _)| titles)
        .for_each(|title| *uses.entry(title).or_default() += 1);
    let reported: HashSet<_> = counted
        .cases
        .iter()
        .filter_map(|case| case.name.split(" > ").next())
        .collect();
    let has_all_names = counted.cases.len() as u64 >= counted.passed;
    let has_stopped = |titles: &[String], path: &RepoPath| {
        let is_reported = |title: &String| reported.contains(title.as_str());
        let has_begun = titles
            .iter()
            .any(|title| is_reported(title) && uses[title.as_str()] == 1);
        titles.last().is_some_and(|last| !is_reported(last))
            && (is_passed_file(path) || has_begun && has_all_names)
    };
    declared
        .iter()
        .filter(|(titles, path)| has_stopped(titles, path))
        .map(|(_, path)| path.clone())
        .collect()
}

/// The plain titles of the tests and suites that a file declares whatever happens.
fn titles(source: &str) -> Vec<String> {
    let mut titles = Vec::new();
    let mut is_in_comment = false;
    let mut is_in_template = false;
    for line in source.lines().filter(|_| source.contains("node:test")) {
        if !is_in_comment && !is_in_template {
            titles.extend(title(line).map(str::to_owned));
        }
        is_in_comment =
            (is_in_comment || line.trim_start().starts_with("/*")) && !line.contains("*/");
        is_in_template ^= line.matches('`').count() % 2 == 1;
    }
    titles
}

fn title(line: &str) -> Option<&str> {
    let line = line.strip_prefix("await ").unwrap_or(line);
    // As in `t.describe(`, where `t` is the module.
    let is_name = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
    let line = line
        .split_once('.')
        .filter(|(module, _)| is_name(module))
        .map_or(line, |(_, rest)| rest);
    let arguments = DECLARATIONS
        .iter()
        .find_map(|declaration| line.strip_prefix(declaration))?;
    let quote = arguments
        .chars()
        .next()
        .filter(|quote| matches!(quote, '"' | '\''))?;
    let (title, rest) = arguments[1..].split_once(quote)?;
    // These would not come back from the output as they are written.
    let is_plain = !title.contains(['\\', '>', '#'])
        && title.trim() == title
        && (1..200).contains(&title.len());
    (is_plain && rest.starts_with(',')).then_some(title)
}
