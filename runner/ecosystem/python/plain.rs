//! Projects whose editable install needs nothing but their manifest, and so no step of its own.

use serde_json::Value;

use super::declared::{Declared, name_of};
use super::editable::has_extensions;
use crate::ecosystem::support::{Folder, strings};

const POETRY_BACKEND: &str = "poetry.core.masonry.api";

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Uv,
    Poetry,
    Pip,
}

/// The files that the backend looks for, and may find empty. `None` unless its settings are known to want no others.
pub fn modules_if_plain(
    project: &dyn Folder,
    declared: &Declared,
    manager: Manager,
) -> Option<Vec<String>> {
    let manifest = &declared.manifest;
    let tool = &manifest["tool"];
    let is_static = strings(manifest.pointer("/project/dynamic"))
        .next()
        .is_none();
    let name = name_of(declared.name.as_ref()?).replace('-', "_");
    let backend = manifest["build-system"]["build-backend"].as_str()?;
    if !manager.can_install(declared, backend) {
        return None;
    }
    let (is_plain, packages) = match backend {
        "flit_core.buildapi" => {
            let module = tool["flit"]["module"]["name"].as_str();
            let is_plain = has_only(&tool["flit"], "module sdist")
                && module.is_none_or(|module| module == name);
            (is_static && is_plain, Vec::new())
        }
        "hatchling.build" => {
            let build = &tool["hatch"]["build"];
            let wheel = &build["targets"]["wheel"];
            let is_plain = has_only(&tool["hatch"]["metadata"], "allow-direct-references")
                && !project.has("hatch.toml")
                && has_only(build, "targets")
                && has_only(wheel, "packages");
            (
                is_static && is_plain,
                strings(wheel.get("packages")).map(str::to_owned).collect(),
            )
        }
        // What it calls dynamic comes from its own table.
        POETRY_BACKEND => (
            is_plain_for_poetry(tool),
            packages_of_poetry(&tool["poetry"])?,
        ),
        "uv_build" => (
            is_static && tool["uv"]["build-backend"].is_null(),
            Vec::new(),
        ),
        _ => return None,
    };
    if !is_plain
        || !has_only(&manifest["build-system"], "requires build-backend")
        || has_extensions(project, declared)
    {
        return None;
    }
    let module_at = |place: &String| {
        let files = [format!("{place}/__init__.py"), format!("{place}.py")];
        files.into_iter().find(|file| project.has(file))
    };
    if packages.is_empty() {
        let places = [format!("src/{name}"), name];
        return Some(vec![places.iter().find_map(module_at)?]);
    }
    packages.iter().map(module_at).collect()
}

impl Manager {
    fn can_install(self, declared: &Declared, backend: &str) -> bool {
        let needed = declared.requirements(declared.runtime.iter().chain(declared.for_tests()));
        // Added afterwards, pytest could replace the project, if that is one of its own dependencies.
        let has_pytest = needed.iter().any(|one| name_of(one) == "pytest");
        let scripts = ["/project/scripts", "/tool/poetry/scripts"];
        let has_scripts = scripts
            .iter()
            .any(|place| declared.manifest.pointer(place).is_some());
        has_pytest
            && match self {
                Self::Uv => true,
                // Poetry asks no backend, and its scripts do not start from a path with a space.
                Self::Poetry => backend == POETRY_BACKEND && !has_scripts,
                Self::Pip => false,
            }
    }
}

fn has_only(table: &Value, known: &str) -> bool {
    let mut keys = table.as_object().into_iter().flat_map(|table| table.keys());
    keys.all(|key| known.split(' ').any(|known| known == key))
}

fn is_plain_for_poetry(tool: &Value) -> bool {
    let poetry = &tool["poetry"];
    // A script that is a table may be a file of the tree's.
    let mut scripts = poetry["scripts"].as_object().into_iter().flatten();
    poetry["build"].is_null()
        && poetry["requires-plugins"].is_null()
        && tool["poetry-dynamic-versioning"].is_null()
        && scripts.all(|(_, script)| script.is_string())
}

fn packages_of_poetry(poetry: &Value) -> Option<Vec<String>> {
    let place = |package: &Value| {
        let from = package["from"].as_str().unwrap_or(".");
        Some(format!("{from}/{}", package["include"].as_str()?))
    };
    poetry["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .map(place)
        .collect()
}
