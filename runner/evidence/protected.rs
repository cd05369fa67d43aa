//! Which parts of a change touch the evidence itself: tests, and what decides how they run.

use serde_json::Value;

use crate::model::{Change, Check, Error, PathPatterns, ProtectedChange, ProtectedKind, RepoPath, Result, Size};
use crate::policy::PROJECT_FILE;
use crate::snapshot::{Difference, Files};
use crate::text_file;

const TESTS: &str = "test/ tests/ __tests__/ spec/ testdata/ __snapshots__/ __mocks__/ *.Tests/ test_*.* *_test.* *_tests.* \
    *.test.* *.spec.* *_spec.* test.* tests.* *Test.java *Tests.java *Test.kt *Tests.cs *.bats *.snap";
/// These change how tests run merely by being there.
const RUNNER_HOOKS: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py sitecustomize.py \
    usercustomize.py *.pth pytest.py unittest.py .coveragerc jest.config.* jest.setup.* vitest.config.* vitest.workspace.* \
    vite.config.* .mocharc* mocha.opts .nycrc* ava.config.* karma.conf.* playwright.config.* phpunit.xml* .rspec";
/// These may hold the command that runs the tests, among much else.
const RUNNER_SCRIPTS: &str = "Makefile makefile GNUmakefile justfile Justfile Taskfile.yml pom.xml build.gradle* settings.gradle* \
    gradlew mvnw .npmrc .yarnrc* **/.cargo/config* **/.config/nextest.toml run[-_]tests* runtests*";
/// The parts of a manifest that bear on tests. Dependencies and the like may change freely.
const MANIFEST_PARTS: [(&str, &[&str]); 3] = [
    ("package.json", &["/scripts", "/jest", "/mocha", "/vitest", "/ava", "/nyc", "/workspaces"]),
    ("pyproject.toml", &["/tool/pytest", "/tool/coverage", "/tool/tox", "/project/entry-points/pytest11"]),
    (
        "Cargo.toml",
        &[
            "/test",
            "/lib/test",
            "/lib/doctest",
            "/lib/harness",
            "/package/autotests",
            "/features/default",
            "/profile/test",
            "/workspace/default-members",
            "/workspace/exclude",
        ],
    ),
];
const LARGEST_READ: Size = Size(1 << 20);

pub struct Protected {
    tests: PathPatterns,
    hooks: PathPatterns,
    scripts: PathPatterns,
    listed: PathPatterns,
    /// The scripts that the checks' commands name.
    named: Vec<RepoPath>,
}

impl Protected {
    /// The two lists are the policy's.
    pub fn new(test_paths: &[String], protected_paths: &[String], checks: &[Check]) -> Self {
        let patterns = |usual: &str, more: &[String]| {
            PathPatterns::from_lines(
                &usual.split_whitespace().map(str::to_owned).chain(more.iter().cloned()).collect::<Vec<_>>(),
            )
        };
        let named = checks.iter().flat_map(|check| {
            check.command.scripts().into_iter().filter_map(|word| check.cwd.resolve(word.as_bytes()))
        });
        Self {
            tests: patterns(TESTS, test_paths),
            hooks: patterns(RUNNER_HOOKS, &[]),
            scripts: patterns(RUNNER_SCRIPTS, &[]),
            listed: patterns("", protected_paths),
            named: named.collect(),
        }
    }

    /// Whether the file belongs to the tests, and not to what they test.
    pub fn is_test_file(&self, path: &RepoPath) -> bool {
        self.tests.covers(path) || self.hooks.covers(path)
    }

    pub fn changes(&self, differences: &[Difference], base: Files, change: Files) -> Result<Vec<ProtectedChange>> {
        let mut found = Vec::new();
        for difference in differences {
            if let Some(kind) = self.kind_of(difference, base, change)? {
                let (path, change) = (difference.path.clone(), difference.change());
                found.push(ProtectedChange {
                    suspicious: (kind, change) != (ProtectedKind::Test, Change::Added),
                    path,
                    change,
                    kind,
                });
            }
        }
        Ok(found)
    }

    fn kind_of(&self, difference: &Difference, base: Files, change: Files) -> Result<Option<ProtectedKind>> {
        let (path, name) = (&difference.path, difference.path.name());
        let texts = || -> Result<[Option<String>; 2]> {
            let text = |files: Files, is_there: bool| match files.small_file(path, LARGEST_READ)? {
                Some(bytes) => Ok::<_, Error>(text_file::decode(&bytes).ok()),
                None => Ok((!is_there).then(String::new)),
            };
            Ok([text(base, difference.old.is_some())?, text(change, difference.new.is_some())?])
        };
        let is_new_test = difference.old.is_none() && self.tests.covers(path);
        let is_runner = self.hooks.covers(path)
            || self.scripts.covers(path)
            || !is_new_test && self.named.contains(path)
            || is_manifest(name)
                && texts().map(|[old, new]| {
                    let parts = |text: Option<String>| test_parts(name, &text?);
                    parts(old).zip(parts(new)).is_none_or(|(old, new)| old != new)
                })?;
        Ok(if path.as_bytes() == PROJECT_FILE.as_bytes() {
            Some(ProtectedKind::ProjectFile)
        } else if self.listed.covers(path) {
            Some(ProtectedKind::Listed)
        } else if name == b".gitignore" {
            Some(ProtectedKind::IgnoreFile)
        } else if is_runner {
            Some(ProtectedKind::Runner)
        } else if self.tests.covers(path)
            || name.ends_with(b".rs") && difference.old.is_some() && loses_inline_tests(texts()?)
        {
            Some(ProtectedKind::Test)
        } else {
            None
        })
    }
}

fn is_manifest(name: &[u8]) -> bool {
    name == b"setup.cfg" || MANIFEST_PARTS.iter().any(|(known, _)| known.as_bytes() == name)
}

/// `None` for a manifest that cannot be read, which therefore counts as changed.
fn test_parts(name: &[u8], text: &str) -> Option<Vec<Value>> {
    let Some((known, pointers)) = MANIFEST_PARTS.iter().find(|(known, _)| known.as_bytes() == name) else {
        let text = format!("\n{text}");
        return Some(
            text.split("\n[")
                .filter(|section| section.starts_with("tool:pytest"))
                .map(|section| section.trim().into())
                .collect(),
        );
    };
    let whole: Value = if known.ends_with(".json") && !text.is_empty() {
        serde_json::from_str(text).ok()?
    } else {
        toml::from_str(text).ok()?
    };
    Some(pointers.iter().map(|pointer| whole.pointer(pointer).cloned().unwrap_or_default()).collect())
}

/// Rust keeps unit tests beside the code, so a path cannot tell. This notices one that is removed or switched off.
fn loses_inline_tests([old, new]: [Option<String>; 2]) -> bool {
    let [old, new] = [old, new].map(|text| inline_tests(&text.unwrap_or_default()));
    old.iter().any(|test| {
        [&old, &new].map(|tests| tests.iter().filter(|other| *other == test).count()).is_sorted_by(|old, new| old > new)
    })
}

/// The name of each test that is not ignored, and whether it expects a panic.
fn inline_tests(text: &str) -> Vec<(String, bool)> {
    let (mut tests, mut attributes) = (Vec::new(), String::new());
    for line in text.lines().map(str::trim_start).filter(|line| !line.starts_with("//")) {
        let (before, function) =
            line.split_once("fn ").map_or((line, None), |(before, after)| (before, after.split(['(', '<']).next()));
        if line.starts_with("#[") {
            attributes += before;
        }
        if let Some(name) = function {
            let has = |marks: &[&str]| marks.iter().any(|mark| attributes.contains(mark));
            if has(&["#[test]", "::test]", "::test("]) && !has(&["ignore"]) {
                tests.push((name.to_owned(), has(&["should_panic"])));
            }
            attributes.clear();
        }
    }
    tests
}
