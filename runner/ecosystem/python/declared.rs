//! What a Python project says that it and its tests need, wherever it says so.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::ecosystem::support::{Folder, code, pattern, strings};

const TEST_WORDS: [&str; 4] = ["test", "tests", "testing", "pytest"];
/// Folders that hold requirements files, the project's own first.
const REQUIREMENTS_FOLDERS: [&str; 4] = ["", "requirements", "tests", "test"];
const RUNTIME_FILES: [&str; 2] = ["requirements.txt", "requirements/base.txt"];
pub const DEFAULT_BUILD_TOOLS: [&str; 2] = ["setuptools", "wheel"];

static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([^"\n]*)"|'([^'\n]*)'"#));
/// In `setup.py`: a name, and the list of literals or the other name that it is given.
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"['"]?(\w+)['"]?\s*[=:]\s*(?:\[((?:"[^"]*"|'[^']*'|#.*|[\s,])*)\]|([A-Za-z_]\w*)\s*[,)])"#,
    )
});
static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*(-r|-c|--requirement|--constraint)[ =]*([^\s#]+)"));
static SETUP_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)\bname\s*=\s*['"]([\w.-]+)['"]"#));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Group,
    Extra,
    /// A requirements file. Its name is its path.
    File,
    /// A list that no package manager knows by name.
    Other,
}

#[derive(Clone, Debug)]
pub struct Set {
    pub kind: Kind,
    pub name: String,
    pub requirements: Vec<String>,
}

pub struct Declared {
    pub manifest: Value,
    pub name: Option<String>,
    /// What it takes to build the project. With none, it is no package.
    pub build_tools: Vec<String>,
    /// What the code itself needs.
    pub runtime: Vec<Set>,
    optional: Vec<Set>,
    /// The requirements files, with all that they include.
    pub files: Vec<String>,
}

/// As package indexes compare names.
pub fn name_of(requirement: &str) -> String {
    let is_part = |letter: &char| letter.is_ascii_alphanumeric() || "-_.".contains(*letter);
    let name: String = requirement.trim().chars().take_while(is_part).collect();
    name.to_lowercase().replace(['_', '.'], "-")
}

fn extras_of(requirement: &str) -> impl Iterator<Item = String> {
    let extras = requirement.split([';', '[', ']']).nth(1);
    let extras = extras.filter(|_| requirement.contains('['));
    extras
        .into_iter()
        .flat_map(|list| list.split(','))
        .map(name_of)
}

impl Set {
    fn new(kind: Kind, name: &str, requirements: Vec<String>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            requirements,
        }
    }

    pub fn is_for_tests(&self) -> bool {
        let mut words = self.name.split(['-', '_', '.', '/']);
        words.any(|word| TEST_WORDS.contains(&word.to_lowercase().as_str()))
    }
}

impl Declared {
    pub fn of(folder: &dyn Folder) -> Self {
        let manifest: Value = toml::from_str(&folder.hint("pyproject.toml")).unwrap_or_default();
        let mut declared = Self {
            name: None,
            build_tools: Vec::new(),
            runtime: Vec::new(),
            optional: Vec::new(),
            files: Vec::new(),
            manifest: Value::Null,
        };
        declared.read_pyproject(&manifest);
        declared.read_setup_cfg(&folder.hint("setup.cfg"));
        declared.read_setup_py(&folder.hint("setup.py"));
        declared.read_files(folder);
        declared.read_tox(&folder.hint("tox.ini"), folder);

        let tools = &manifest["tool"];
        let is_package = (declared.name.is_some() || folder.has("setup.py"))
            && tools["poetry"]["package-mode"] != false
            && tools["uv"]["package"] != false;
        if is_package {
            declared.build_tools = match manifest.pointer("/build-system/requires") {
                None => DEFAULT_BUILD_TOOLS.map(str::to_owned).into(),
                listed => list(listed),
            };
        }
        Self {
            manifest,
            ..declared
        }
    }

    /// Those that are named for tests. Failing that, the smallest that has pytest, or else the developers'.
    pub fn for_tests(&self) -> Vec<&Set> {
        let named: Vec<_> = self
            .optional
            .iter()
            .filter(|set| set.is_for_tests())
            .collect();
        // One such as `test-mypy` is for another run, if a plainer one is there.
        let is_plain = |set: &&Set| set.kind == Kind::File || TEST_WORDS.contains(&&*set.name);
        let plain: Vec<_> = named.iter().copied().filter(is_plain).collect();
        if !named.is_empty() {
            return if plain.is_empty() { named } else { plain };
        }
        let has_pytest = |set: &&Set| {
            let all = self.requirements([*set]);
            all.iter().any(|one| name_of(one).starts_with("pytest"))
        };
        let with_pytest = self.optional.iter().filter(has_pytest);
        let smallest = with_pytest.min_by_key(|set| self.requirements([*set]).len());
        let developers = || self.optional.iter().find(|set| set.name.contains("dev"));
        smallest.or_else(developers).into_iter().collect()
    }

    /// With the project's own extras in place of the project. What stands in files is included.
    pub fn requirements<'a>(&self, sets: impl IntoIterator<Item = &'a Set>) -> Vec<String> {
        let mut waiting: Vec<_> = sets
            .into_iter()
            .flat_map(|set| set.requirements.clone())
            .collect();
        let mut seen = BTreeSet::new();
        let mut found = BTreeSet::new();
        while let Some(requirement) = waiting.pop() {
            if !self.is_itself(&requirement) {
                found.insert(requirement);
                continue;
            }
            for name in extras_of(&requirement).filter(|name| seen.insert(name.clone())) {
                let is_named = |set: &&Set| set.kind == Kind::Extra && name_of(&set.name) == name;
                let extras = self.optional.iter().filter(is_named);
                waiting.extend(extras.flat_map(|set| set.requirements.clone()));
            }
        }
        found.into_iter().collect()
    }

    /// The other projects of the tree that it or its tests need, each with its path.
    pub fn local_projects(&self, folder: &dyn Folder) -> Vec<(String, Self)> {
        let named = self.requirements(self.runtime.iter().chain(self.for_tests()));
        let poetry = &self.manifest["tool"]["poetry"];
        let groups = poetry["group"]
            .as_object()
            .into_iter()
            .flat_map(|groups| groups.values());
        let tables = groups
            .chain([poetry])
            .filter_map(|owner| owner["dependencies"].as_object());
        let of_poetry = tables
            .flat_map(|table| table.values())
            .filter_map(|one| one["path"].as_str());
        let paths: BTreeSet<_> = named
            .iter()
            .filter_map(|one| local_path(one))
            .chain(of_poetry)
            .collect();
        let found = paths
            .into_iter()
            .map(|path| (format!("./{path}"), Self::of(&*folder.inner(path))));
        found
            .filter(|(_, inner)| !inner.build_tools.is_empty())
            .collect()
    }

    pub fn is_itself(&self, requirement: &str) -> bool {
        let target = requirement.trim_start_matches("-e").trim();
        matches!(target.split('[').next(), Some("." | "./" | ".."))
            || self.name.as_deref().map(name_of) == Some(name_of(requirement))
    }

    fn read_pyproject(&mut self, manifest: &Value) {
        let name = manifest
            .pointer("/project/name")
            .or(manifest.pointer("/tool/poetry/name"));
        self.name = name.and_then(Value::as_str).map(str::to_owned);
        let mut runtime = list(manifest.pointer("/project/dependencies"));
        runtime.extend(poetry_names(manifest.pointer("/tool/poetry/dependencies")));
        self.runtime.push(Set::new(Kind::Other, "", runtime));

        let tables = |pointer| {
            manifest
                .pointer(pointer)
                .and_then(Value::as_object)
                .into_iter()
                .flatten()
        };
        let mut add = |kind, name: &str, requirements: Vec<_>| {
            if !requirements.is_empty() {
                self.optional.push(Set::new(kind, name, requirements));
            }
        };
        for (name, _) in tables("/dependency-groups") {
            add(
                Kind::Group,
                name,
                group(&manifest["dependency-groups"], name),
            );
        }
        for (name, requirements) in tables("/project/optional-dependencies") {
            add(Kind::Extra, name, list(Some(requirements)));
        }
        for (name, group) in tables("/tool/poetry/group") {
            add(Kind::Group, name, poetry_names(group.get("dependencies")));
        }
        add(
            Kind::Other,
            "dev",
            poetry_names(manifest.pointer("/tool/poetry/dev-dependencies")),
        );
        add(
            Kind::Other,
            "dev",
            list(manifest.pointer("/tool/uv/dev-dependencies")),
        );
        for (name, requirements) in tables("/tool/pdm/dev-dependencies") {
            add(Kind::Other, name, list(Some(requirements)));
        }
        for (name, hatch) in tables("/tool/hatch/envs") {
            let mut all = [
                list(hatch.get("dependencies")),
                list(hatch.get("extra-dependencies")),
            ]
            .concat();
            all.extend(strings(hatch.get("features")).map(|extra| format!(".[{extra}]")));
            add(Kind::Other, name, all);
        }
        add(
            Kind::Other,
            "tox",
            list(manifest.pointer("/tool/tox/env_run_base/deps")),
        );
    }

    fn read_setup_cfg(&mut self, text: &str) {
        for (section, key, values) in ini(text) {
            match (section, key) {
                ("metadata", "name") => self.name = self.name.take().or(values.first().cloned()),
                ("options", "install_requires") => {
                    self.runtime.push(Set::new(Kind::Other, "", values))
                }
                ("options", "tests_require") => {
                    self.optional.push(Set::new(Kind::Other, "tests", values))
                }
                ("options.extras_require", _) => {
                    self.optional.push(Set::new(Kind::Extra, key, values))
                }
                _ => {}
            }
        }
    }

    /// It is never run, so only its literal lists are known.
    fn read_setup_py(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let name = SETUP_NAME.captures(text).map(|found| found[1].to_owned());
        self.name = self.name.take().or(name);
        let assigned: Vec<_> = ASSIGNED.captures_iter(text).collect();
        let literals = |name: &str| {
            let lists = assigned.iter().filter(|found| &found[1] == name);
            let lines = lists
                .filter_map(|found| found.get(2))
                .flat_map(|list| code(list.as_str(), "#"));
            let quoted = lines
                .flat_map(|line| QUOTED.captures_iter(line.split(" #").next().unwrap_or_default()));
            quoted
                .map(|found| found.extract::<1>().1[0].to_owned())
                .collect::<Vec<_>>()
        };
        for found in &assigned {
            let values = literals(found.get(3).map_or(&found[1], |other| other.as_str()));
            match &found[1] {
                _ if values.is_empty() => {}
                "install_requires" => self.runtime.push(Set::new(Kind::Other, "", values)),
                "tests_require" => self.optional.push(Set::new(Kind::Other, "tests", values)),
                name @ ("test" | "tests" | "testing" | "dev")
                    if text.contains("extras_require") =>
                {
                    self.optional.push(Set::new(Kind::Extra, name, values))
                }
                _ => {}
            }
        }
    }

    fn read_files(&mut self, folder: &dyn Folder) {
        for inner in REQUIREMENTS_FOLDERS {
            for name in folder.names_in(inner) {
                let path = format!("{inner}/{name}");
                let path = path.trim_start_matches('/');
                if !path.ends_with(".txt") || !path.contains("requirements") {
                    continue;
                }
                // These pin the oldest versions, or are for other tools.
                let is_for_another_run =
                    ["min", "lint", "doc", "typ", "lowest"].iter().any(|word| {
                        name.split(['-', '_', '.'])
                            .any(|part| part.starts_with(word))
                    });
                self.files.extend(
                    with_included(folder, path)
                        .into_iter()
                        .map(|(file, _)| file),
                );
                if RUNTIME_FILES.contains(&path) {
                    self.runtime.push(file(folder, path));
                } else if !is_for_another_run {
                    self.optional.push(file(folder, path));
                }
            }
        }
    }

    fn read_tox(&mut self, text: &str, folder: &dyn Folder) {
        let mut requirements = Vec::new();
        for (_, key, values) in ini(text)
            .into_iter()
            .filter(|(section, ..)| *section == "testenv")
        {
            // A colon begins a line that holds for some environments, and a brace is a substitution.
            for value in values.iter().map(|value| value.replace("{toxinidir}/", "")) {
                match (key, value.strip_prefix("-r")) {
                    _ if value.contains([':', '{']) => {}
                    ("deps", Some(path)) => {
                        requirements.extend(file(folder, path.trim()).requirements)
                    }
                    ("deps", None) if !value.starts_with('-') => requirements.push(value),
                    ("extras", _) => requirements.push(format!(".[{value}]")),
                    _ => {}
                }
            }
        }
        if !requirements.is_empty() {
            self.optional
                .push(Set::new(Kind::Other, "tox", requirements));
        }
    }
}

fn list(value: Option<&Value>) -> Vec<String> {
    strings(value).map(str::to_owned).collect()
}

fn group(groups: &Value, name: &str) -> Vec<String> {
    let mut names = vec![name];
    let mut requirements = Vec::new();
    let mut at = 0;
    while let Some(&name) = names.get(at) {
        at += 1;
        for entry in groups[name].as_array().into_iter().flatten() {
            requirements.extend(entry.as_str().map(str::to_owned));
            let included = entry["include-group"].as_str();
            names.extend(included.filter(|included| !names.contains(included)));
        }
    }
    requirements
}

/// Poetry itself installs these, so their names are enough. One that has a condition is left out.
fn poetry_names(table: Option<&Value>) -> Vec<String> {
    let is_certain = |(name, value): &(&String, &Value)| {
        let conditions = ["optional", "python", "markers", "platform"];
        *name != "python"
            && !value.is_array()
            && conditions.iter().all(|key| value.get(key).is_none())
    };
    let entries = table.and_then(Value::as_object).into_iter().flatten();
    entries
        .filter(is_certain)
        .map(|(name, _)| name.clone())
        .collect()
}

/// The file and those that it names, each with whether it only constrains versions.
fn with_included(folder: &dyn Folder, path: &str) -> Vec<(String, bool)> {
    let mut files = vec![(path.to_owned(), false)];
    let mut at = 0;
    while let Some((path, is_constraint)) = files.get(at).cloned() {
        at += 1;
        let above = path.rsplit_once('/').map_or(".", |(above, _)| above);
        for found in INCLUDE.captures_iter(&folder.hint(&path)) {
            let named = format!("{above}/{}", &found[2]);
            let is_new = files
                .iter()
                .all(|(known, _)| folder.path(known) != folder.path(&named));
            if is_new && folder.has(&named) {
                files.push((named, is_constraint || found[1].contains("-c")));
            }
        }
    }
    files
}

fn file(folder: &dyn Folder, path: &str) -> Set {
    let files = with_included(folder, path).into_iter();
    let files = files.filter(|(_, is_constraint)| !is_constraint);
    let text: String = files.map(|(file, _)| folder.hint(&file) + "\n").collect();
    let lines = code(&text, "#").filter(|line| !line.starts_with('-') || line.starts_with("-e"));
    let lines = lines.filter_map(|line| line.split(" #").next()?.split(" --").next());
    let lines = lines.map(|line| line.trim_end_matches([' ', '\\']).to_owned());
    Set::new(Kind::File, path, lines.collect())
}

/// The folder that a requirement such as `-e ./libs/cart[fast]` names.
pub fn local_path(requirement: &str) -> Option<&str> {
    let target = requirement
        .trim_start_matches("-e")
        .trim()
        .split('[')
        .next()?;
    Some(target).filter(|path| {
        (path.starts_with("./") || path.starts_with("../")) && !path.ends_with(".whl")
    })
}

/// Each section, key and list of values.
fn ini(text: &str) -> Vec<(&str, &str, Vec<String>)> {
    let mut section = "";
    let mut entries: Vec<(_, _, Vec<_>)> = Vec::new();
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        let mut value = line.split(" #").next().unwrap_or_default();
        if let Some(title) = line.strip_prefix('[') {
            section = title.trim_end().trim_end_matches(']');
            continue;
        } else if !line.starts_with([' ', '\t']) {
            let (key, first) = value.split_once('=').unwrap_or((value, ""));
            entries.extend((!key.is_empty()).then(|| (section, key.trim(), Vec::new())));
            value = first;
        }
        let value = value.trim();
        if let Some((.., values)) = entries.last_mut()
            && !value.is_empty()
            && !value.starts_with("file:")
        {
            values.push(value.to_owned());
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ecosystem::tests::Written;

    fn needs(files: &[(&str, &str)]) -> String {
        let declared = Declared::of(&Written(files));
        let sets = declared.runtime.iter().chain(declared.for_tests());
        declared.requirements(sets).join(" ")
    }

    #[test]
    fn what_tests_need_is_found_wherever_it_is_declared() {
        for files in [
            &[(
                "pyproject.toml",
                "project = { name = 'a_b', dependencies = ['six'], optional-dependencies = { docs = ['x'], more = ['mock'], test = ['A-B[more]', 'pytest'] } }",
            )][..],
            &[(
                "pyproject.toml",
                "dependency-groups = { dev = ['x'], base = ['six', { include-group = 'tests' }], tests = ['pytest', 'mock', { include-group = 'base' }], test-typing = ['y'] }",
            )],
            &[(
                "pyproject.toml",
                "[tool.poetry]\ndependencies = { python = '^3', six = '*', x = { optional = true } }\ngroup.dev.dependencies = { pytest = '^8', mock = '*' }",
            )],
            &[(
                "setup.cfg",
                "[options]\ninstall_requires =\n  six # why\n\n[options.extras_require]\ndocs = x\nci =\n\tpytest\n\tmock",
            )],
            &[(
                "setup.py",
                "NEEDS = [\n 'six',  # 'x'\n]\nsetup(name='a', install_requires=NEEDS, extras_require={'test': [\"pytest\", 'mock'], 'docs': ['x']})",
            )],
            &[
                ("requirements.txt", "six \\\n --hash=sha256:0\n-e ."),
                ("requirements/tests.txt", "pytest\nmock"),
                ("requirements/tests-min.txt", "x"),
            ],
            &[
                (
                    "tox.ini",
                    "[testenv]\ndeps =\n  pytest\n  py27: x\n  -r{toxinidir}/more.txt\n[testenv:docs]\ndeps = y",
                ),
                ("more.txt", "six\nmock"),
            ],
        ] {
            assert_eq!(needs(files), "mock pytest six", "{files:?}");
        }
    }
}
