//! Projects whose editable install needs nothing but their manifest, and so no step of its own.

use serde_json::Value;

use super::declared::{Declared, name_of};
use crate::ecosystem::support::{Folder, strings};

/// The files that the backend looks for, and may find empty. `None` unless its settings are known to want no others.
pub fn modules_if_plain(project: &dyn Folder, declared: &Declared) -> Option<Vec<String>> {
    let manifest = &declared.manifest;
    let tool = &manifest["tool"];
    let is_static = strings(manifest.pointer("/project/dynamic"))
        .next()
        .is_none();
    let name = name_of(declared.name.as_ref()?).replace('-', "_");
    let (is_plain, packages) = match manifest["build-system"]["build-backend"].as_str()? {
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
                && has_only(build, "targets")
                && has_only(wheel, "packages");
            (
                is_static && is_plain,
                strings(wheel.get("packages")).map(str::to_owned).collect(),
            )
        }
        // What it calls dynamic comes from its own table.
        "poetry.core.masonry.api" => (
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
        || project.has("setup.py")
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
