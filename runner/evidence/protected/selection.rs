//! What a build file says about which tests run, apart from its dependencies, versions and the like.

use std::collections::BTreeSet;

use super::{build_scripts, manifests, xml};

/// `None` for a file that cannot be parsed. An absent file is given as an empty one.
pub type Reader = fn(&str) -> Option<Selection>;

#[derive(Debug, Default)]
pub struct Selection {
    /// Settings whose effect cannot be judged, so that any change counts.
    pub fixed: Vec<String>,
    /// Members, targets and the like. More may be added.
    pub included: BTreeSet<String>,
    /// What is switched off. It may be switched on again.
    pub excluded: BTreeSet<String>,
}

impl Selection {
    pub fn narrows(old: &Self, new: &Self) -> bool {
        old.fixed != new.fixed || !old.included.is_subset(&new.included) || !new.excluded.is_subset(&old.excluded)
    }

    /// One of a list of patterns, in which `!` leaves out.
    pub fn add_pattern(&mut self, list: &str, pattern: &str) {
        let side = if pattern.starts_with('!') { &mut self.excluded } else { &mut self.included };
        side.insert(format!("{list} {pattern}"));
    }
}

pub fn reader_for(name: &str, is_among_tests: bool) -> Option<Reader> {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    Some(match (name, extension) {
        ("Cargo.toml", _) => manifests::cargo,
        ("package.json", _) => manifests::package_json,
        ("lerna.json", _) => manifests::lerna,
        ("deno.json", _) => manifests::deno,
        ("bunfig.toml", _) => manifests::bunfig,
        ("composer.json", _) => manifests::composer,
        ("pyproject.toml", _) => manifests::pyproject,
        ("CMakePresets.json", _) => manifests::cmake_presets,
        (_, "slnf") => manifests::solution_filter,
        ("pom.xml", _) => xml::pom,
        ("Directory.Build.props" | "Directory.Build.targets" | "Directory.Packages.props", _)
        | (_, "csproj" | "fsproj" | "vbproj") => xml::msbuild,
        (_, "slnx" | "proj") => xml::project_list,
        (_, "sln") => build_scripts::solution,
        ("pnpm-workspace.yaml", _) => build_scripts::pnpm_workspace,
        ("setup.cfg" | "tox.ini", _) => build_scripts::python_ini,
        ("go.mod", _) => build_scripts::go_module,
        ("go.work", _) => build_scripts::go_workspace,
        ("gradle.properties", _) => build_scripts::gradle_properties,
        (_, "gradle") => build_scripts::gradle,
        (_, "kts") if name.ends_with(".gradle.kts") => build_scripts::gradle,
        ("CMakeLists.txt", _) | (_, "cmake") if is_among_tests => build_scripts::cmake_of_tests,
        ("CMakeLists.txt", _) | (_, "cmake") => build_scripts::cmake,
        ("Makefile" | "makefile" | "GNUmakefile" | "Makefile.am" | "Makefile.in", _)
        | ("justfile" | "Justfile" | ".justfile" | "Rakefile" | "rakefile" | "Rakefile.rb", _)
        | (_, "mk" | "just" | "rake") => build_scripts::recipes,
        _ => return None,
    })
}

/// Without this file, a pattern such as `packages/*` no longer finds the folder's tests.
pub fn makes_a_package(name: &str) -> bool {
    matches!(name, "Cargo.toml" | "package.json" | "pyproject.toml" | "go.mod" | "pom.xml") || name.ends_with("proj")
}
