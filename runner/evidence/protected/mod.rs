//! Which parts of a change touch the evidence itself: tests, and what decides how they run.

mod build_scripts;
mod manifests;
mod selection;
mod sources;
#[cfg(test)]
mod tests;
mod xml;

use std::cell::OnceCell;
use std::collections::HashSet;

use selection::Selection;

use crate::model::{Change, Check, PathPatterns, ProtectedChange, ProtectedKind, RepoPath, Result, Size};
use crate::policy::PROJECT_FILE;
use crate::snapshot::{Difference, Files};
use crate::text_file;

const TESTS: &str = "test/ tests/ __tests__/ spec/ testdata/ __snapshots__/ __mocks__/ *.Tests/ test_*.* *_test.* *_tests.* \
    *.test.* *.spec.* *_spec.* test.* tests.* *Test.java *Tests.java *Test.kt *Tests.cs *.bats *.snap";
/// These change how tests run merely by being there.
const RUNNER_HOOKS: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py \
    sitecustomize.py usercustomize.py *.pth pytest.py unittest.py .coveragerc jest.config.* jest.setup.* vitest.config.* \
    vitest.workspace.* vitest.projects.* vite.config.* .mocharc* mocha.opts .nycrc* ava.config.* karma.conf.* \
    playwright.config.* cypress.config.* jasmine.json .taprc phpunit.xml* phpunit.dist.xml .rspec .rspec-local \
    *.runsettings xunit.runner.json testconfig.json testng*.xml junit-platform.properties .proverc";
/// These may hold the command that runs the tests, among much else.
const RUNNER_SCRIPTS: &str = "Taskfile.y*ml Makefile.toml gradlew mvnw **/.mvn/*.config **/.mvn/extensions.xml .npmrc \
    .yarnrc* .pnpmfile.cjs turbo.json nx.json **/.cargo/config* **/.config/nextest.toml run[-_]tests* runtests* \
    **/META-INF/services/org.junit.* **/META-INF/services/org.testng.* Directory.Build.rsp CTestCustom.* \
    CTestTestfile.cmake .bazelrc .bazelignore";
/// A new package may bring these, as it does a manifest. They bear on no tests outside their own folder.
const PACKAGE_SETTINGS: &str = "jest.config.* vitest.config.* vite.config.* .mocharc* .rspec phpunit.xml*";
/// These are the project files of the tests themselves, and so are judged as manifests even in a folder of tests.
const TEST_PROJECTS: &str = "*.csproj *.fsproj *.vbproj CMakeLists.txt";
const MAX_READ: Size = Size(1 << 20);

pub struct Protected {
    tests: PathPatterns,
    hooks: PathPatterns,
    scripts: PathPatterns,
    package_settings: PathPatterns,
    test_projects: PathPatterns,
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
            package_settings: patterns(PACKAGE_SETTINGS, &[]),
            test_projects: patterns(TEST_PROJECTS, &[]),
            listed: patterns("", protected_paths),
            named: named.collect(),
        }
    }

    /// Whether the file belongs to the tests, and not to what they test.
    pub fn is_test_file(&self, path: &RepoPath) -> bool {
        self.tests.covers(path) || self.hooks.covers(path)
    }

    pub fn changes(&self, differences: &[Difference], base: Files, change: Files) -> Result<Vec<ProtectedChange>> {
        let trees = Trees { base, change, base_folders: OnceCell::new() };
        let mut found = Vec::new();
        for difference in differences {
            if let Some(kind) = self.kind_of(difference, &trees)? {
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

    fn kind_of(&self, difference: &Difference, trees: &Trees) -> Result<Option<ProtectedKind>> {
        let path = &difference.path;
        let name = String::from_utf8_lossy(path.name());
        let is_test = self.tests.covers(path) && !self.test_projects.covers(path);
        Ok(if path.as_bytes() == PROJECT_FILE.as_bytes() {
            Some(ProtectedKind::ProjectFile)
        } else if self.listed.covers(path) {
            Some(ProtectedKind::Listed)
        } else if name == ".gitignore" {
            Some(ProtectedKind::IgnoreFile)
        } else if self.alters_runner(difference, &name, trees)? {
            Some(ProtectedKind::Runner)
        } else if is_test || name.ends_with(".rs") && difference.old.is_some() && trees.loses_rust_tests(path)? {
            Some(ProtectedKind::Test)
        } else {
            None
        })
    }

    fn alters_runner(&self, difference: &Difference, name: &str, trees: &Trees) -> Result<bool> {
        let path = &difference.path;
        let is_new = difference.old.is_none();
        let is_new_test = is_new && self.tests.covers(path);
        if self.scripts.covers(path) || !is_new_test && self.named.contains(path) {
            return Ok(true);
        }
        let reader = selection::reader_for(name, self.tests.covers(path));
        if is_new && (reader.is_some() || self.package_settings.covers(path)) && trees.is_in_new_package(path)? {
            return Ok(false);
        }
        if let Some(read) = reader {
            let is_deleted_manifest = difference.new.is_none() && selection::makes_a_package(name);
            // A file that cannot be read counts as narrowed.
            let selection = |text: Option<String>| text.and_then(|text| read(&text));
            let old = selection(text(trees.base, path)?);
            let new = selection(text(trees.change, path)?);
            return Ok(is_deleted_manifest || old.zip(new).is_none_or(|(old, new)| Selection::narrows(&old, &new)));
        }
        if self.hooks.covers(path) {
            return Ok(true);
        }
        let is_go_source =
            name.ends_with(".go") && !name.ends_with("_test.go") && difference.change() == Change::Modified;
        if !is_new_test && !is_go_source {
            return Ok(false);
        }
        let new = text(trees.change, path)?.unwrap_or_default();
        Ok(if is_go_source {
            sources::go_build_tags(&text(trees.base, path)?.unwrap_or_default()) != sources::go_build_tags(&new)
        } else {
            sources::focuses(name, &new)
                || sources::takes_over_its_folder(name, &new) && !trees.is_in_new_package(path)?
        })
    }
}

struct Trees<'a> {
    base: Files<'a>,
    change: Files<'a>,
    base_folders: OnceCell<HashSet<RepoPath>>,
}

impl Trees<'_> {
    /// Whether the base has nothing in the file's folder, so that its settings can switch off none of the base's tests.
    fn is_in_new_package(&self, path: &RepoPath) -> Result<bool> {
        // Gradle applies what these hold to the whole build.
        if path.components().any(|part| matches!(part, b"buildSrc" | b"build-logic" | b"gradle" | b"cmake")) {
            return Ok(false);
        }
        if self.base_folders.get().is_none() {
            let files = self.base.matching(&["*".to_owned()])?;
            let folders = files.iter().flat_map(|(path, _)| std::iter::successors(path.parent(), RepoPath::parent));
            self.base_folders.get_or_init(|| folders.collect());
        }
        let is_known = |folder: RepoPath| self.base_folders.get().is_some_and(|folders| folders.contains(&folder));
        Ok(!path.parent().is_some_and(is_known))
    }

    /// Rust keeps unit tests beside the code, so a path cannot tell.
    fn loses_rust_tests(&self, path: &RepoPath) -> Result<bool> {
        let old = sources::RustFile::parse(&text(self.base, path)?.unwrap_or_default());
        let new = sources::RustFile::parse(&text(self.change, path)?.unwrap_or_default());
        if old.loses_tests(&new) {
            return Ok(true);
        }
        let folder = path.parent().unwrap_or_default();
        let own_folder = folder.join(path.name().strip_suffix(b".rs").unwrap_or_default());
        for module in old.modules_lost_in(&new) {
            for (folder, ending) in
                [&folder, &own_folder].into_iter().flat_map(|folder| [(folder, ".rs"), (folder, "/mod.rs")])
            {
                let Some(file) = folder.resolve(format!("{module}{ending}").as_bytes()) else { continue };
                if text(self.change, &file)?.is_some_and(|text| sources::RustFile::parse(&text).has_tests()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Empty if the file is absent, and `None` if it is too large or is no text.
fn text(files: Files, path: &RepoPath) -> Result<Option<String>> {
    Ok(match files.small_file(path, MAX_READ)? {
        Some(bytes) => text_file::decode(&bytes).ok(),
        None => (!files.has(path)).then(String::new),
    })
}
