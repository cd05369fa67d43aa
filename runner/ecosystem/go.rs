//! Go, with its modules.

use super::support::{Condition, Ecosystem, Edit, Host, Protection, Selection, code, folder, rule};
use crate::model::{Change, Result};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "go",
    manifests: &["go.mod"],
    tools: &["go"],
    commands: &[rule("go.mod", Condition::Exists, "go test ./...")],
    // Only a verbose test program names its tests, which is how they are counted.
    offline: &[("GOPROXY", "off"), ("GOFLAGS", "-test.v")],
    host: Host {
        caches: &[folder("GOPATH", "go", "pkg/mod")],
        installation_markers: &["go.env"],
        location_variables: &["GOPATH", "GOROOT"],
        ..Host::NONE
    },
    protection: Protection {
        readers: &[("go.mod", module), ("go.work", workspace)],
        package_files: "go.mod",
        alters_runner,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

fn alters_runner(edit: &Edit) -> Result<bool> {
    if edit.change == Change::Modified
        && edit.name.ends_with(".go")
        && !edit.name.ends_with("_test.go")
    {
        let [old, new] = edit.texts()?;
        return Ok(build_tags(&old) != build_tags(&new));
    }
    // It decides which of its folder's tests run.
    Ok(edit.new_test("*_test.go")?.contains("func TestMain(")
        && !edit.trees.is_in_new_package(edit.path)?)
}

fn build_tags(text: &str) -> Vec<&str> {
    let header = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("package "));
    header
        .filter(|line| line.starts_with("//go:build"))
        .collect()
}

/// The arguments of a directive, in either of its forms.
fn directive(text: &str, name: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut is_in_block = false;
    for line in code(text, "//").map(|line| line.split("//").next().unwrap_or_default().trim()) {
        match line
            .strip_prefix(name)
            .map(str::trim)
            .filter(|_| !is_in_block)
        {
            Some("(") => is_in_block = true,
            Some(argument) => found.push(argument.to_owned()),
            None if line == ")" => is_in_block = false,
            None => found.extend(is_in_block.then(|| line.to_owned())),
        }
    }
    found
}

fn module(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    selection.excluded.extend(directive(text, "ignore"));
    // `./...` does not enter a folder that has a module of its own.
    selection
        .excluded
        .extend((!text.is_empty()).then(|| "the folder".to_owned()));
    Some(selection)
}

fn workspace(text: &str) -> Option<Selection> {
    Some(Selection {
        included: directive(text, "use").into_iter().collect(),
        ..Selection::default()
    })
}
