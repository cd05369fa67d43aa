//! The selection of tests in manifests that are TOML or JSON.

use serde_json::Value;

use super::selection::Selection;

const CARGO_SETTINGS: [&str; 16] = [
    "/lib/test",
    "/lib/doctest",
    "/lib/harness",
    "/lib/path",
    "/lib/crate-type",
    "/package/workspace",
    "/package/autolib",
    "/package/autobins",
    "/package/autotests",
    "/package/autoexamples",
    "/package/autobenches",
    "/features/default",
    "/profile/test",
    "/profile/dev/debug-assertions",
    "/profile/dev/overflow-checks",
    "/package/metadata/nextest",
];
const NODE_SETTINGS: [&str; 10] =
    ["/jest", "/mocha", "/vitest", "/ava", "/nyc", "/c8", "/tap", "/wireit", "/nx", "/config"];
const PYTHON_SETTINGS: [&str; 9] = [
    "/tool/pytest",
    "/tool/coverage",
    "/tool/tox",
    "/tool/hatch/envs",
    "/tool/pdm/scripts",
    "/tool/poe",
    "/tool/taskipy",
    "/tool/poetry/plugins/pytest11",
    "/project/entry-points/pytest11",
];
const DEPENDENCY_KEYS: [&str; 4] = ["deps", "requires", "dependencies", "extra-dependencies"];

struct Manifest {
    whole: Value,
    selection: Selection,
}

impl Manifest {
    fn toml(text: &str) -> Option<Self> {
        Some(Self { whole: toml::from_str(text).ok()?, selection: Selection::default() })
    }

    fn json(text: &str) -> Option<Self> {
        let whole = if text.is_empty() { Value::Null } else { serde_json::from_str(text).ok()? };
        Some(Self { whole, selection: Selection::default() })
    }

    fn fixed(mut self, pointers: &[&str]) -> Self {
        for pointer in pointers {
            let mut value = self.whole.pointer(pointer).cloned().unwrap_or_default();
            drop_dependencies(&mut value);
            value.sort_all_objects();
            self.selection.fixed.push(value.to_string());
        }
        self
    }

    fn members(mut self, pointer: &str) -> Self {
        strings(self.whole.pointer(pointer)).for_each(|pattern| self.selection.add_pattern(pointer, pattern));
        self
    }

    fn exclusions(mut self, pointer: &str) -> Self {
        self.selection.excluded.extend(strings(self.whole.pointer(pointer)).map(|path| format!("{pointer} {path}")));
        self
    }

    /// A script may be added, unless its name could make it part of a run of the tests.
    fn scripts(mut self, pointer: &str) -> Self {
        let scripts = self.whole.pointer(pointer).and_then(Value::as_object);
        for (name, command) in scripts.into_iter().flatten() {
            let hooked = name.strip_prefix("pre").or_else(|| name.strip_prefix("post"));
            let is_hook = hooked.is_some_and(|hooked| scripts.is_some_and(|scripts| scripts.contains_key(hooked)));
            if is_hook || name == "test" {
                self.selection.excluded.insert(format!("{name} {command}"));
            }
            self.selection.included.insert(format!("{name} {command}"));
        }
        self
    }
}

pub fn cargo(text: &str) -> Option<Selection> {
    let manifest = Manifest::toml(text)?.fixed(&CARGO_SETTINGS).exclusions("/workspace/exclude");
    let Manifest { whole, mut selection } =
        manifest.members("/workspace/members").members("/workspace/default-members");
    let workspace = &whole["workspace"];
    // Each of these decides which members a bare `cargo test` takes.
    let is_root_package = workspace.get("members").is_some() && whole.get("package").is_some();
    selection.fixed.push(workspace.get("default-members").is_some().to_string());
    if workspace.get("members").is_some() && !is_root_package {
        selection.included.insert("all members by default".to_owned());
    }
    if workspace.is_object() {
        selection.included.insert("a workspace".to_owned());
        // A dependency by path is a member too.
        let tables = ["dependencies", "dev-dependencies"].iter().filter_map(|table| whole[table].as_object());
        let paths = tables.flat_map(|table| table.values()).filter_map(|dependency| dependency["path"].as_str());
        paths.filter(|path| !path.starts_with("..")).for_each(|path| selection.add_pattern("/workspace/members", path));
    }
    for (feature, enabled) in whole["features"].as_object().into_iter().flatten() {
        let own = strings(Some(enabled)).filter(|other| whole["features"].get(other).is_some());
        selection.included.extend(own.map(|other| format!("feature {feature} {other}")));
    }
    for kind in ["test", "bin", "example", "bench"] {
        whole[kind].as_array().into_iter().flatten().for_each(|target| add_cargo_target(&mut selection, kind, target));
    }
    Some(selection)
}

fn add_cargo_target(selection: &mut Selection, kind: &str, target: &Value) {
    let name = target["name"].as_str().unwrap_or_default();
    let path = target["path"].as_str();
    if !target["test"].as_bool().unwrap_or(matches!(kind, "test" | "bin")) && matches!(kind, "example" | "bench") {
        return;
    }
    if kind != "bin" {
        selection.included.insert(format!("{kind} {name} {path:?}"));
    }
    let mut limits: Vec<_> = strings(target.get("required-features")).collect();
    limits.extend(["test", "harness"].into_iter().filter(|switch| target[switch] == false));
    // It takes the place of the file that Cargo would have found by that name.
    let usual = [format!("tests/{name}.rs"), format!("tests/{name}/main.rs")];
    limits.extend(path.filter(|path| kind == "test" && !usual.iter().any(|usual| usual == path)));
    selection.excluded.extend(limits.iter().map(|limit| format!("{kind} {name} {limit}")));
}

pub fn package_json(text: &str) -> Option<Selection> {
    let manifest = Manifest::json(text)?.fixed(&NODE_SETTINGS).scripts("/scripts");
    Some(manifest.members("/workspaces").members("/workspaces/packages").selection)
}

pub fn lerna(text: &str) -> Option<Selection> {
    Some(Manifest::json(text)?.fixed(&["/command/run"]).members("/packages").selection)
}

pub fn deno(text: &str) -> Option<Selection> {
    Some(
        Manifest::json(text)?
            .fixed(&["/test"])
            .scripts("/tasks")
            .members("/workspace")
            .exclusions("/exclude")
            .selection,
    )
}

pub fn bunfig(text: &str) -> Option<Selection> {
    Some(Manifest::toml(text)?.fixed(&["/test"]).selection)
}

pub fn composer(text: &str) -> Option<Selection> {
    Some(Manifest::json(text)?.fixed(&["/autoload-dev/files"]).scripts("/scripts").selection)
}

pub fn pyproject(text: &str) -> Option<Selection> {
    let manifest = Manifest::toml(text)?.fixed(&PYTHON_SETTINGS);
    Some(manifest.members("/tool/uv/workspace/members").exclusions("/tool/uv/workspace/exclude").selection)
}

pub fn cmake_presets(text: &str) -> Option<Selection> {
    let Manifest { whole, mut selection } = Manifest::json(text)?.fixed(&["/testPresets"]);
    for preset in whole["configurePresets"].as_array().into_iter().flatten() {
        let variables = preset["cacheVariables"].as_object().into_iter().flatten();
        let about_tests = variables.filter(|(name, _)| name.to_lowercase().contains("test"));
        selection.fixed.extend(about_tests.map(|(name, value)| format!("{} {name} {value}", preset["name"])));
    }
    Some(selection)
}

pub fn solution_filter(text: &str) -> Option<Selection> {
    Some(Manifest::json(text)?.members("/solution/projects").selection)
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

fn drop_dependencies(value: &mut Value) {
    if let Some(table) = value.as_object_mut() {
        table.retain(|key, _| !DEPENDENCY_KEYS.contains(&key.as_str()));
        table.values_mut().for_each(drop_dependencies);
    }
}
