//! Making a virtual environment for a project.

use serde_json::Value;

use super::declared::{Declared, Kind, Set, local_path, name_of};
use super::editable::{build_script, build_tools};
use super::plain::{Manager, modules_if_plain};
use super::step::{MANIFESTS, PROSE, line};
use crate::ecosystem::support::{Folder, Install, Script, with_arguments};
use crate::model::{PathPatterns, Result};

const ENVIRONMENT: &str = ".venv";
const CONDA_FILES: [&str; 2] = ["environment.yml", "environment.yaml"];

/// A tool that the machine lacks is fetched for this step alone.
const START: &str = r#"set -e
export PIP_DISABLE_PIP_VERSION_CHECK=1 UV_LINK_MODE=copy
unset UV_NO_EDITABLE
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
/// pip would use one core. A package may hold files that are not meant to compile.
const COMPILE: &str =
    ".venv/bin/python -m compileall -qq -j0 .venv/lib/*/site-packages >/dev/null 2>&1 || true";
const WITH_PYTEST: &str = r#"[ -x .venv/bin/pytest ] ||
    .venv/bin/python -c 'from importlib.util import find_spec; exit(not find_spec("pytest"))' || packages install pytest"#;
/// Arguments: the project's name, and the folders to put ahead of the installed packages. pytest's own dependencies are
/// projects too, so a published copy may be among those.
const ON_THE_PATH: &str = r#"published=$(.venv/bin/python - "$@" <<'PYTHON'
import os, re, sys, sysconfig
site = sysconfig.get_path("purelib")
own = [os.path.abspath(os.path.join(project, inner)) for project in sys.argv[2:] for inner in ("src", ".")]
place = "next((at for at, path in enumerate(__import__('sys').path) if path.endswith('-packages')), 0)"
with open(site + "/proctor.pth", "w") as file:
    print("import sys; at = %s; sys.path[at:at] = %a" % (place, own), file=file)
for entry in os.listdir(site):
    name = re.sub(r"[-_.]+", "-", re.split(r"-\d", entry)[0]).lower()
    origin = os.path.join(site, entry, "direct_url.json")
    if entry.endswith("-info") and name == sys.argv[1]:
        print("" if os.path.isfile(origin) and re.search(r'"editable": *true', open(origin).read()) else entry)
PYTHON
)
[ -z "$published" ] || remove "$1""#;
const ONLY_ON_THE_PATH: &str =
    "echo 'proctor: trying without the project itself, which is then only put on the path.'";

pub fn install(project: &dyn Folder) -> Result<Option<Install>> {
    let declared = Declared::of(project);
    let is_poetry = declared
        .manifest
        .pointer("/tool/poetry/dependencies")
        .is_some();
    let lock: Value = toml::from_str(&project.hint("uv.lock")).unwrap_or_default();
    let manager = if project.has("uv.lock") {
        Manager::Uv
    } else if project.has("poetry.lock") || is_poetry {
        Manager::Poetry
    } else {
        Manager::Pip
    };
    let mut projects = own_projects(
        project,
        &declared,
        (manager == Manager::Uv).then_some(&lock),
    );
    let on_the_path: Vec<_> = projects
        .iter()
        .filter(|path| *path != ".")
        .cloned()
        .collect();
    let is_alone = projects == ["."];
    let modules = modules_if_plain(project, &declared, manager).filter(|_| is_alone);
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
    let (mut lines, by_hand) = match manager {
        Manager::Uv => with_uv(project, &declared, &lock, modules.is_some()),
        Manager::Poetry => with_poetry(&declared, modules.is_some()),
        Manager::Pip => with_pip(project, &declared, install_tools.as_deref()),
    };
    lines.extend(install_tools.filter(|_| manager != Manager::Pip));
    lines.push(WITH_PYTEST.to_owned());
    let name = name_of(declared.name.as_deref().unwrap_or_default());
    lines.push(with_arguments(
        ON_THE_PATH,
        [name, ".".to_owned()].into_iter().chain(on_the_path),
    ));

    lines.extend((manager == Manager::Pip).then(|| COMPILE.to_owned()));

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
    lines.push(line("packages install --no-compile", arguments.clone()));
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

pub fn is_workspace(project: &dyn Folder) -> bool {
    project.has("uv.lock")
        && project
            .hint("pyproject.toml")
            .contains("[tool.uv.workspace]")
}
