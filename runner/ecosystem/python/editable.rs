//! The offline step that installs the tree's own projects as editable.

use serde_json::Value;

use super::declared::{DEFAULT_BUILD_TOOLS, Declared, name_of};
use super::step::{MANIFESTS, PROSE, line};
use crate::ecosystem::support::{Folder, LATEST_RELEASE, Script, with_arguments};

const VERSION_FILES: &str = "__init__.py *version*.py __about__.py about.py VERSION* version.txt";
/// C may include a file of any name.
const EXTENSION_SOURCES: &str = "* !*.py !*.md !*.rst !**/tests/** !**/docs/** *.c *.cc *.cpp *.cxx *.h *.hpp *.pyx *.pxd *.pxi";
const BUILT: &str = "*.so _version.py version.py __version__.py";
/// Their builds need the whole source, and often the packages of another ecosystem.
const COMPILING_BACKENDS: [&str; 3] = ["maturin", "meson", "scikit_build"];

/// Gives the projects their metadata, entry points and extensions. They are on the path in any case, but
/// without its extensions a project may fall back to other code.
const BUILD: &str = r#"tools=$PWD/.venv/build-tools
export PYTHONPATH="$tools" PATH="$PATH:$tools/bin"
unset UV_NO_EDITABLE
for project; do
    set -- --no-deps --no-build-isolation --editable "$project"
    if .venv/bin/python -c 'import pip' 2>/dev/null; then
        .venv/bin/python -m pip install --disable-pip-version-check --no-index --use-pep517 "$@"
    else
        uv pip install --python .venv/bin/python --no-cache "$@"
    fi || {
        [ -z "$has_extensions" ] || exit 1
        echo "proctor: $project could not be built without its source, so it is only put on the path."
    }
done"#;
/// A backend may copy sources even for an editable install. The step saw them empty, and they must not be imported so.
const WITHOUT_STUBS: &str = r#".venv/bin/python - <<'PYTHON'
import contextlib, csv, json, os, pathlib, shutil, sysconfig, urllib.parse
site = pathlib.Path(sysconfig.get_path("purelib"))
for origin in list(site.glob("*.dist-info/direct_url.json")):
    source = urllib.parse.unquote(json.loads(origin.read_bytes())["url"][len("file://"):])
    if not source.startswith("/") or not os.path.isdir(source):
        continue
    for file in [site / row[0] for row in csv.reader(origin.with_name("RECORD").open(encoding="utf-8")) if row]:
        if file.suffix == ".py" and file.is_file() and not file.stat().st_size:
            file.unlink()
            shutil.rmtree(file.with_name("__pycache__"), ignore_errors=True)
            with contextlib.suppress(OSError):
                os.removedirs(file.parent)
PYTHON"#;
/// For build tools that would ask git, which a step does not have.
const VERSION_FROM_GIT: &str = r#"export SETUPTOOLS_SCM_PRETEND_VERSION="$version" PDM_BUILD_SCM_VERSION="$version"
export POETRY_DYNAMIC_VERSIONING_BYPASS="$version" UV_DYNAMIC_VERSIONING_BYPASS="$version"
[ ! -d .venv/build-tools/setuptools_git_versioning ] && [ ! -e .venv/build-tools/setuptools_git_versioning.py ] ||
    echo "Version: $version" >PKG-INFO"#;

pub fn has_extensions(project: &dyn Folder, declared: &Declared) -> bool {
    project.hint("setup.py").contains("ext_modules")
        || declared
            .manifest
            .pointer("/tool/setuptools/ext-modules")
            .is_some()
}

pub fn build_tools(project: &dyn Folder, projects: &[String]) -> Vec<String> {
    let mut tools = Vec::new();
    for path in projects {
        let text = project.hint(&format!("{path}/pyproject.toml"));
        let manifest: Value = toml::from_str(&text).unwrap_or_default();
        match manifest["build-system"]["requires"].as_array() {
            Some(listed) => {
                tools.extend(listed.iter().filter_map(Value::as_str).map(str::to_owned))
            }
            None => tools.extend(DEFAULT_BUILD_TOOLS.map(str::to_owned)),
        }
    }
    // Their backends ask for these only once they are running.
    let has = |name: &str| tools.iter().any(|tool| name_of(tool) == name);
    let late = [("hatchling", "editables"), ("setuptools", "wheel")];
    let late: Vec<_> = late.into_iter().filter(|(tool, _)| has(tool)).collect();
    tools.extend(late.into_iter().map(|(_, more)| more.to_owned()));
    tools.sort();
    tools.dedup();
    tools
}

/// It sees as little as it can, since each edit to what it sees runs it again.
pub fn build_script(project: &dyn Folder, declared: &Declared, projects: Vec<String>) -> Script {
    let backend = declared.manifest["build-system"]["build-backend"].to_string();
    if COMPILING_BACKENDS.iter().any(|name| backend.contains(name)) {
        let message = format!(
            "proctor: {backend} builds from the whole source. Do that in the check's command, with a [setup] table for its tools."
        );
        return Script::new(line("echo", [message]) + "; exit 1", "", "", "");
    }
    let manifest = &declared.manifest;
    let version = manifest
        .pointer("/project/version")
        .or(manifest.pointer("/tool/poetry/version"));
    let has_extensions = has_extensions(project, declared);
    let inputs = [
        if has_extensions {
            EXTENSION_SOURCES
        } else {
            ""
        },
        MANIFESTS,
        "setup.py MANIFEST.in hatch.toml hatch_build.py",
        if version.is_some() && projects.len() == 1 {
            ""
        } else {
            VERSION_FILES
        },
    ];
    let asks_git = |tool: &String| {
        ["scm", "vcs", "versioning", "pdm"]
            .iter()
            .any(|word| tool.contains(word))
    };
    let mut script = with_arguments(&format!("{BUILD}\n{WITHOUT_STUBS}"), projects);
    if has_extensions {
        script.insert_str(0, "has_extensions=1\n");
    }
    if declared.build_tools.iter().any(asks_git) {
        script = format!("version={LATEST_RELEASE}\n{VERSION_FROM_GIT}\n{script}");
    }
    let mut script = Script::new(script, &inputs.join(" "), &format!("*.py {PROSE}"), BUILT);
    // A project of one module keeps its version there.
    let module = declared.name.iter().filter(|_| version.is_none());
    script
        .inputs
        .extend(module.map(|name| format!("{}.py", name_of(name).replace('-', "_"))));
    script
}
