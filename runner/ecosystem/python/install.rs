//! Making a virtual environment for a project, and seeing whether the one at hand will do.

use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::Value;

use super::declared::{DEFAULT_BUILD_TOOLS, Declared, Kind, Set, local_path, name_of};
use super::plain::modules_if_plain;
use crate::ecosystem::support::{
    Folder, HostFolder, Install, LATEST_RELEASE, Probe, Script, folder, with_arguments,
};
use crate::model::{Command, Digest, PathPatterns, Result};

const ENVIRONMENT: &str = ".venv";
const MANIFESTS: &str = "pyproject.toml setup.cfg *requirements*.txt **/requirements/*.txt *constraints*.txt *.whl \
    .python-version uv.lock uv.toml poetry.lock poetry.toml environment.y*ml";
/// A manifest names these, and tools stop if they are absent.
const PROSE: &str =
    "README* readme* Readme* LICEN[CS]E* COPYING* NOTICE* AUTHORS* CHANGE* HISTORY* NEWS* py.typed";
const VERSION_FILES: &str = "__init__.py *version*.py __about__.py about.py VERSION* version.txt";
/// C may include a file of any name.
const EXTENSION_SOURCES: &str = "* !*.py !*.md !*.rst !**/tests/** !**/docs/** *.c *.cc *.cpp *.cxx *.h *.hpp *.pyx *.pxd *.pxi";
const BUILT: &str = "*.so _version.py version.py __version__.py";
const CONDA_FILES: [&str; 2] = ["environment.yml", "environment.yaml"];
/// Their builds need the whole source, and often the packages of another ecosystem.
const COMPILING_BACKENDS: [&str; 3] = ["maturin", "meson", "scikit_build"];

/// Arguments: the command's program, which may have an interpreter of its own, and the requirements that must be met.
/// A name that ends in `=src` must also lead to this very source. No installed package may differ from the lock.
const PROBE: &str = r#"python=$(sed -n '1s|^#!\(/[^ ]*python[0-9.]*\)$|\1|p' "$(command -v "$1")" 2>/dev/null)
shift
command -v "${python:=python3}" || exit 1
"$python" - "$@" <<'PYTHON'
import os, pathlib, re, sys
try:
    from importlib.metadata import distribution, distributions
except ImportError:
    sys.exit(0)
try:
    from packaging.requirements import Requirement
except ImportError:
    Requirement = None
def is_editable(found):
    return '"editable"' in (found.read_text("direct_url.json") or "")
for wanted in sys.argv[1:]:
    if wanted.endswith("=src"):
        assert os.path.realpath("src") in map(os.path.realpath, sys.path) or is_editable(distribution(wanted[:-4]))
        continue
    found = distribution(re.match(r"[\w.-]+", wanted)[0])
    assert not Requirement or is_editable(found) or Requirement(wanted).specifier.contains(found.version, True)
here = pathlib.Path.cwd()
locks = [folder / name for folder in [here, *here.parents] for name in ("uv.lock", "poetry.lock")]
text = next((lock.read_text("utf-8") for lock in locks if lock.is_file()), "")
def plain(name):
    return re.sub(r"[-_.]+", "-", name or "").lower()
locked = {(plain(name), version) for name, version in re.findall(r'(?m)^name = "(.*)"\nversion = "(.*)"', text)}
names = {name for name, _ in locked} - {"pip", "setuptools", "wheel"}
for found in distributions() if locked else ():
    name = plain(found.metadata["Name"])
    assert name not in names or (name, distribution(name).version) in locked or is_editable(found)
PYTHON"#;
/// A tool that the machine lacks is fetched for this step alone.
const START: &str = r#"set -e
export PIP_DISABLE_PIP_VERSION_CHECK=1 UV_LINK_MODE=copy
borrow() {
    command -v "$1" >/dev/null || { python3 -m venv /tmp/tool && /tmp/tool/bin/python -m pip install --quiet "$1"; }
    PATH=$PATH:/tmp/tool/bin
}"#;
const WITH_PIP: &str = r#"packages() {
    .venv/bin/python -m pip --log /tmp/pip.log "$@" || { grep 'Could not fetch URL' /tmp/pip.log; exit 1; }
}
remove() { packages uninstall --yes "$@"; }"#;
/// A cache of the host's saves downloads. Without one, a cache beside the environment saves copies.
const WITH_UV: &str = r#"borrow uv
[ -z "$PROCTOR_SCRATCH" ] || [ -d "${UV_CACHE_DIR:-$HOME/.cache/uv}" ] || export UV_CACHE_DIR="$PROCTOR_SCRATCH" UV_LINK_MODE=hardlink
packages() { command=$1; shift; uv pip "$command" --python .venv/bin/python "$@"; }
remove() { packages uninstall "$@"; }"#;
/// The tree's own projects are left out: their source is not here, and must never come from a registry.
const WITHOUT_OWN_PROJECTS: &str = r#".venv/bin/python - "$@" <<'PYTHON'
import os, re, sys
for path in filter(os.path.isfile, sys.argv[1:]):
    data = open(path, "rb").read()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    own = r"(?m)^[ \t]*(-e *|--editable[ =])?\.\.?(/[^\s\[]*)?(?<!\.whl)(\[.*\])?[ \t]*(#.*)?\r?$"
    open(path, "wb").write(re.sub(own, "", text).encode())
PYTHON"#;
const CONDA: &str = r#"if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    sed -i -E '/^[ -]*(e *)?\.\.?\/?(\[.*\])? *(#.*)?\r?$/d' environment.y*ml
    CONDA_PKGS_DIRS=/tmp/packages CONDA_ALWAYS_YES=true "$conda" env create --quiet --prefix "$PWD/.venv" --file environment.y*ml
    .venv/bin/python -c 'import pip' || .venv/bin/python -m ensurepip
else
    python3 -m venv .venv
fi"#;
const WITH_PYTEST: &str = r#"[ -x .venv/bin/pytest ] ||
    .venv/bin/python -c 'from importlib.util import find_spec; exit(not find_spec("pytest"))' || packages install pytest"#;
/// Arguments: the project's name, and the folders to put ahead of the installed packages. pytest's own dependencies are
/// projects too, so a published copy may be among those.
const ON_THE_PATH: &str = r#"published=$(.venv/bin/python - "$@" <<'PYTHON'
import os, sys, sysconfig
site = sysconfig.get_path("purelib")
own = [os.path.abspath(os.path.join(project, inner)) for project in sys.argv[2:] for inner in ("src", ".")]
place = "next((at for at, path in enumerate(__import__('sys').path) if path.endswith('-packages')), 0)"
with open(site + "/proctor.pth", "w") as file:
    print("import sys; at = %s; sys.path[at:at] = %a" % (place, own), file=file)
for entry in os.listdir(site):
    before, _, version = entry.lower().replace("_", "-").replace(".", "-").partition(sys.argv[1] + "-")
    origin = os.path.join(site, entry, "direct_url.json")
    if entry.endswith("-info") and not before and version[:1].isdigit():
        print("" if os.path.isfile(origin) and b'"editable"' in open(origin, "rb").read() else entry)
PYTHON
)
[ -z "$published" ] || remove "$1""#;
const ONLY_ON_THE_PATH: &str =
    "echo 'proctor: trying without the project itself, which is then only put on the path.'";
/// Gives the projects their metadata, entry points and extensions. They are on the path in any case, but
/// without its extensions a project may fall back to other code.
const BUILD: &str = r#"tools=$PWD/.venv/build-tools
export PYTHONPATH="$tools" PATH="$PATH:$tools/bin"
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
/// For build tools that would ask git, which a step does not have.
const VERSION_FROM_GIT: &str = r#"export SETUPTOOLS_SCM_PRETEND_VERSION="$version" PDM_BUILD_SCM_VERSION="$version"
export POETRY_DYNAMIC_VERSIONING_BYPASS="$version" UV_DYNAMIC_VERSIONING_BYPASS="$version"
[ ! -d .venv/build-tools/setuptools_git_versioning ] && [ ! -e .venv/build-tools/setuptools_git_versioning.py ] ||
    echo "Version: $version" >PKG-INFO"#;

fn line(program: &str, words: impl IntoIterator<Item = String>) -> String {
    format!("{program} {}", Command::Argv(words.into_iter().collect()))
}

pub fn probes(project: &dyn Folder, words: &[String]) -> Vec<Probe> {
    let declared = Declared::of(project);
    let runs = |runner: &str| words.iter().any(|word| word == runner);
    // A developers' list has much that tests can do without.
    let mut for_tests = declared.for_tests();
    for_tests.retain(|set| set.is_for_tests() && runs("pytest"));
    let needed = declared.requirements(declared.runtime.iter().chain(for_tests));
    let is_plain = |requirement: &&String| !requirement.contains([';', '/', ':']);
    let mut names: Vec<_> = needed.iter().filter(is_plain).cloned().collect();
    names.retain(|name| name.starts_with(char::is_alphanumeric));
    names.extend(runs("pytest").then(|| "pytest".to_owned()));
    let local = declared.local_projects(project).into_iter();
    names.extend(local.filter_map(|(_, inner)| Some(format!("{}=src", inner.name?))));
    let runs_tests = runs("pytest") || runs("unittest");
    let builds = runs("install") || runs("build_ext");
    if runs_tests && !builds && lacks_built_files(project, &declared) {
        return vec![Probe::new("exit 1")];
    } else if runs_tests && !builds && needs_itself(project, &declared) {
        names.extend(declared.name.map(|name| format!("{name}=src")));
    }
    let is_needed = !names.is_empty();
    let program = words.first().filter(|first| *first == "pytest");
    names.insert(0, program.map_or("python3", String::as_str).to_owned());
    Vec::from_iter(is_needed.then(|| Probe::new(with_arguments(PROBE, names))))
}

/// An install puts these beside the source, where git ignores them. An extension that the host built may be stale.
fn lacks_built_files(project: &dyn Folder, declared: &Declared) -> bool {
    let places = [
        "/tool/setuptools_scm/write_to",
        "/tool/setuptools_scm/version_file",
        "/tool/hatch/build/hooks/vcs/version-file",
    ];
    let mut version_files = places
        .iter()
        .filter_map(|place| declared.manifest.pointer(place)?.as_str());
    version_files.any(|file| !project.has(file)) || has_extensions(project, declared)
}

fn has_extensions(project: &dyn Folder, declared: &Declared) -> bool {
    project.hint("setup.py").contains("ext_modules")
        || declared
            .manifest
            .pointer("/tool/setuptools/ext-modules")
            .is_some()
}

/// Whether tests find the source only once it is installed.
fn needs_itself(project: &dyn Folder, declared: &Declared) -> bool {
    let settings = ["pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg"];
    let hooks = ["conftest.py", "tests/conftest.py", "tests/__init__.py"];
    let is_python =
        |name: &String| name.ends_with(".py") || project.has(&format!("src/{name}/__init__.py"));
    !declared.build_tools.is_empty()
        && project.names_in("src").iter().any(is_python)
        && !project.has("src/__init__.py")
        && !settings
            .iter()
            .any(|file| project.hint(file).contains("pythonpath"))
        && !hooks
            .iter()
            .any(|file| project.hint(file).contains("sys.path"))
}

pub fn install(project: &dyn Folder) -> Result<Option<Install>> {
    let declared = Declared::of(project);
    let is_poetry = declared
        .manifest
        .pointer("/tool/poetry/dependencies")
        .is_some();
    let lock: Value = toml::from_str(&project.hint("uv.lock")).unwrap_or_default();
    let has_uv = project.has("uv.lock");
    let has_poetry = !has_uv && (project.has("poetry.lock") || is_poetry);
    let mut projects = own_projects(project, &declared, has_uv.then_some(&lock));
    let on_the_path: Vec<_> = projects
        .iter()
        .filter(|path| *path != ".")
        .cloned()
        .collect();
    let is_alone = projects == ["."];
    let modules =
        modules_if_plain(project, &declared).filter(|_| is_alone && (has_uv || has_poetry));
    if modules.is_some() {
        projects.clear();
    }

    let build_tools = build_tools(project, &projects);
    let install_tools = (!build_tools.is_empty()).then(|| {
        line(
            "packages install --quiet --target .venv/build-tools",
            build_tools,
        )
    });
    let (mut lines, by_hand) = if has_uv {
        with_uv(project, &declared, &lock, modules.is_some())
    } else if has_poetry {
        with_poetry(&declared, modules.is_some())
    } else {
        with_pip(project, &declared, install_tools.as_deref())
    };
    lines.extend(install_tools.filter(|_| has_uv || has_poetry));
    lines.push(WITH_PYTEST.to_owned());
    let name = name_of(declared.name.as_deref().unwrap_or_default());
    lines.push(with_arguments(
        ON_THE_PATH,
        [name, ".".to_owned()].into_iter().chain(on_the_path),
    ));

    let output = PathPatterns::exactly(&project.path(ENVIRONMENT));
    let mut fetch = Script::new(
        format!("{START}\n{}", lines.join("\n")),
        MANIFESTS,
        PROSE,
        "",
    );
    fetch.outputs.push(output.clone());
    let files = declared.files.iter();
    fetch
        .inputs
        .extend(files.map(|file| PathPatterns::exactly(&project.path(file))));
    let modules = modules.into_iter().flatten();
    fetch
        .stubs
        .extend(modules.map(|file| PathPatterns::exactly(&project.path(&file))));
    let mut build = (!projects.is_empty()).then(|| build_script(project, &declared, projects));
    build
        .iter_mut()
        .for_each(|build| build.outputs.push(output.clone()));
    Ok(Some(Install {
        fetch,
        build,
        environment: Some(ENVIRONMENT),
        by_hand,
        ..Install::default()
    }))
}

/// The flags that add the sets which tests need.
fn flags(declared: &Declared, group: &str, extra: &str) -> Vec<String> {
    let flag = |set: &Set| match set.kind {
        Kind::Group => Some(format!("{group}={}", set.name)),
        Kind::Extra => Some(format!("{extra}={}", set.name)),
        Kind::File | Kind::Other => None,
    };
    declared.for_tests().into_iter().filter_map(flag).collect()
}

/// The tree's projects in uv's lock file, each with its name and its path.
fn own_in_lock(lock: &Value) -> impl Iterator<Item = (&str, &str)> {
    let packages = lock["package"].as_array().into_iter().flatten();
    packages.filter_map(|package| {
        let source = &package["source"];
        let path = source["editable"]
            .as_str()
            .or(source["directory"].as_str())?;
        Some((package["name"].as_str().unwrap_or_default(), path))
    })
}

/// The paths of those that are to be installed as editable.
fn own_projects(project: &dyn Folder, declared: &Declared, uv_lock: Option<&Value>) -> Vec<String> {
    if let Some(lock) = uv_lock {
        let path = |(_, path): (_, &str)| {
            if path == "." {
                path.to_owned()
            } else {
                format!("./{path}")
            }
        };
        return own_in_lock(lock).map(path).collect();
    }
    let itself = (!declared.build_tools.is_empty()).then(|| ".".to_owned());
    let local = declared.local_projects(project).into_iter();
    itself
        .into_iter()
        .chain(local.map(|(path, _)| path))
        .collect()
}

/// `without` is the same command, less the project itself.
fn with_itself_if(is_plain: bool, command: &str, without: String) -> String {
    if is_plain {
        format!("{command} || {{ {ONLY_ON_THE_PATH}; {without}; }}")
    } else {
        without
    }
}

fn with_uv(
    project: &dyn Folder,
    declared: &Declared,
    lock: &Value,
    is_plain: bool,
) -> (Vec<String>, String) {
    let mut flags = flags(declared, "--group", "--extra");
    flags.extend(is_workspace(project).then(|| "--all-packages".to_owned()));
    let by_hand = line("uv sync", flags.clone());
    // To bring the lock up to date, uv would have to build the project.
    let is_dynamic = declared.manifest["project"]["dynamic"]
        .to_string()
        .contains("dependencies");
    flags.extend(is_dynamic.then(|| "--frozen".to_owned()));
    let sync = line("UV_PROJECT_ENVIRONMENT=$PWD/.venv uv sync", flags);
    let left_out = own_in_lock(lock).map(|(name, _)| format!("--no-install-package={name}"));
    let without = line(&format!("{sync} --no-install-workspace"), left_out);
    (
        vec![WITH_UV.to_owned(), with_itself_if(is_plain, &sync, without)],
        by_hand,
    )
}

fn with_poetry(declared: &Declared, is_plain: bool) -> (Vec<String>, String) {
    let flags = flags(declared, "--with", "--extras");
    // Poetry chooses the interpreter as it does on the host, and makes an environment far sooner than venv.
    let install = "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_KEYRING_ENABLED=false POETRY_VIRTUALENVS_CREATE=true \
        POETRY_VIRTUALENVS_IN_PROJECT=true POETRY_VIRTUALENVS_OPTIONS_NO_PIP=false \
        poetry install --no-interaction --no-directory";
    let install = line(install, flags.clone());
    let install = with_itself_if(is_plain, &install, format!("{install} --no-root"));
    let lines = [WITH_PIP, "borrow poetry", &install];
    (
        lines.map(str::to_owned).into(),
        line("poetry install", flags),
    )
}

fn with_pip(
    project: &dyn Folder,
    declared: &Declared,
    install_tools: Option<&str>,
) -> (Vec<String>, String) {
    let sets: Vec<_> = declared
        .runtime
        .iter()
        .chain(declared.for_tests())
        .collect();
    let conda = CONDA_FILES.into_iter().find(|file| {
        let is_the_only_list = declared.requirements(sets.clone()).is_empty();
        project.has(file) && (is_the_only_list || project.hint(file).contains("pytest"))
    });
    let create = conda.map_or("python3 -m venv .venv", |_| CONDA);
    let without_own = with_arguments(WITHOUT_OWN_PROJECTS, declared.files.clone());
    let mut lines = vec![WITH_PIP.to_owned(), create.to_owned(), without_own];
    lines.extend(install_tools.map(|install| format!("({install}) >/dev/null 2>&1 &")));
    let local = declared.local_projects(project);
    let is_local = |one: &String| {
        let mut names = local.iter().filter_map(|(_, inner)| inner.name.as_deref());
        local_path(one).is_some() || names.any(|name| name_of(name) == name_of(one))
    };
    let of_local = local
        .iter()
        .flat_map(|(_, inner)| inner.requirements(&inner.runtime));
    let mut arguments: Vec<_> = of_local.filter(|one| !declared.is_itself(one)).collect();
    let mut all = Vec::new();
    for set in sets {
        if set.kind != Kind::File {
            arguments.extend(declared.requirements([set]));
            continue;
        }
        let mut extras = set.clone();
        extras.requirements.retain(|one| declared.is_itself(one));
        arguments.extend(declared.requirements([&extras]));
        let file = format!("--requirement={}", set.name);
        // With one hash, pip wants one for everything.
        if project.hint(&set.name).contains("--hash") {
            lines.push(line("packages install", [file.clone()]));
            all.push(file);
        } else {
            arguments.push(file);
        }
    }
    arguments.retain(|one| !is_local(one));
    arguments.push("pytest".to_owned());
    lines.push(line("packages install", arguments.clone()));
    // It may have failed only because pip was upgraded meanwhile.
    lines.extend(
        install_tools
            .map(|install| format!("wait $! || {{ rm -rf .venv/build-tools; {install}; }}")),
    );
    all.extend(arguments);
    all.extend((!declared.build_tools.is_empty()).then(|| "--editable=.".to_owned()));
    all.extend(local.iter().map(|(path, _)| format!("--editable={path}")));
    let by_hand = match conda {
        Some(file) => format!("conda env create --prefix .venv --file {file} && "),
        None => "python3 -m venv .venv && ".to_owned(),
    };
    (
        lines,
        by_hand + &line(".venv/bin/python -m pip install", all),
    )
}

fn build_tools(project: &dyn Folder, projects: &[String]) -> Vec<String> {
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
fn build_script(project: &dyn Folder, declared: &Declared, projects: Vec<String>) -> Script {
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
    let mut script = with_arguments(BUILD, projects);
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

pub fn is_workspace(project: &dyn Folder) -> bool {
    project.has("uv.lock")
        && project
            .hint("pyproject.toml")
            .contains("[tool.uv.workspace]")
}

/// Poetry and Pipenv name a project's environment by a digest of its path.
pub fn kept_outside(project: &dyn Folder, path: &Path) -> Vec<(HostFolder, String)> {
    let tag =
        |path: &Path| URL_SAFE.encode(&Digest::of(path.as_os_str().as_encoded_bytes()).0[..6]);
    let poetry = format!("*-{}-py*", tag(path));
    let pipenv = format!("*-{}", tag(&path.join("Pipfile")));
    let mut places = Vec::new();
    if project.has("pyproject.toml") {
        let homes = [
            folder("POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs", ""),
            folder("POETRY_CACHE_DIR", ".cache/pypoetry", "virtualenvs"),
            folder("XDG_CACHE_HOME", ".cache", "pypoetry/virtualenvs"),
        ];
        places.extend(homes.map(|home| (home, poetry.clone())));
    }
    if project.has("Pipfile") {
        places.push((
            folder("WORKON_HOME", ".local/share/virtualenvs", ""),
            pipenv,
        ));
    }
    places
}
