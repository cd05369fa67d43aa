//! How a source file can switch off tests that lie in it, or beside it.

const SCRIPT_EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];
const SCRIPT_FOCUS: [&str; 7] =
    ["it.only", "test.only", "describe.only", "context.only", "suite.only", "fit(", "fdescribe("];
const RUBY_FOCUS: [&str; 7] = ["fit ", "fit(", "fdescribe", "fcontext", "RSpec.fdescribe", "focus ", "RSpec.configure"];

/// Whether a test asks to be the only one that runs.
pub fn focuses(name: &str, text: &str) -> bool {
    let mut lines = text.lines().map(str::trim_start);
    match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "rb" => lines.any(|line| {
            RUBY_FOCUS.iter().any(|start| line.starts_with(start))
                || line.contains(", :focus")
                || line.contains(", focus: true")
        }),
        extension => {
            SCRIPT_EXTENSIONS.contains(&extension)
                && lines.any(|line| SCRIPT_FOCUS.iter().any(|start| line.starts_with(start)))
        }
    }
}

/// Whether the file decides which of its folder's tests run.
pub fn takes_over_its_folder(name: &str, text: &str) -> bool {
    name.ends_with("_test.go") && text.contains("func TestMain(")
        || name == "__init__.py" && text.contains("load_tests")
}

pub fn go_build_tags(text: &str) -> Vec<&str> {
    let header = text.lines().map(str::trim).take_while(|line| !line.starts_with("package "));
    header.filter(|line| line.starts_with("//go:build")).collect()
}

#[derive(Default)]
pub struct RustFile {
    /// The tests that are not ignored, and the modules that hold tests.
    tests: Vec<Item>,
    /// The modules that lie in other files.
    modules: Vec<Item>,
    /// Each `#![cfg(…)]`.
    conditions: Vec<String>,
}

#[derive(PartialEq)]
struct Item {
    name: String,
    /// Those that decide whether it runs, and what counts as a pass.
    attributes: String,
}

impl RustFile {
    pub fn parse(text: &str) -> Self {
        let mut file = Self::default();
        let mut attributes = String::new();
        let mut is_in_comment = false;
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with("//")) {
            if is_in_comment || line.starts_with("/*") {
                is_in_comment = !line.contains("*/");
            } else if line.starts_with("#![cfg(") {
                file.conditions.push(line.to_owned());
            } else {
                file.read(line, &mut attributes);
            }
        }
        file
    }

    fn read(&mut self, line: &str, attributes: &mut String) {
        let is_attribute = line.starts_with("#[");
        let declared = |keyword: &str| {
            let (before, after) = line.split_once(keyword)?;
            let is_declaration = before.is_empty() || before.ends_with([' ', ']']) && !before.contains('"');
            is_declaration.then(|| after.split(['(', '<', ' ', ';', '{']).next()).flatten()
        };
        if is_attribute {
            attributes
                .push_str(line.rsplit_once(']').filter(|_| line.contains("] ")).map_or(line, |(before, _)| before));
        }
        let deciding = attributes
            .split("#[")
            .filter(|one| ["cfg", "should_panic", "path"].iter().any(|word| one.starts_with(word)));
        let item = |name: &str| Item { name: name.to_owned(), attributes: deciding.clone().collect() };
        if let Some(name) = declared("fn ") {
            let is_test = ["#[test", "::test", "#[rstest"].iter().any(|mark| attributes.contains(mark));
            let is_ignored = attributes.contains("#[ignore") || attributes.contains(", ignore");
            self.tests.extend((is_test && !is_ignored).then(|| item(name)));
        } else if let Some(name) = declared("mod ") {
            self.tests.extend((attributes.contains("test") || name.contains("test")).then(|| item(name)));
            self.modules.extend(line.ends_with(';').then(|| item(name)));
        } else if is_attribute || !line.ends_with([';', '{', '}']) {
            return;
        }
        attributes.clear();
    }

    pub fn has_tests(&self) -> bool {
        !self.tests.is_empty()
    }

    /// Whether a test is removed or switched off.
    pub fn loses_tests(&self, new: &Self) -> bool {
        let count = |file: &Self, test: &Item| file.tests.iter().filter(|other| *other == test).count();
        self.tests.iter().any(|test| count(self, test) > count(new, test))
            || self.has_tests() && new.conditions.iter().any(|condition| !self.conditions.contains(condition))
    }

    pub fn modules_lost_in<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = &'a str> {
        self.modules.iter().filter(|module| !new.modules.contains(module)).map(|module| module.name.as_str())
    }
}
