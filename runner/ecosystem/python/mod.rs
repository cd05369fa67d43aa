//! Python, with pip, uv and Poetry.

mod declared;
mod editable;
mod install;
mod plain;
mod present;
mod step;

use super::support::{
    Build, Builds, Changed, Condition, Dependencies, Ecosystem, Edit, Folder, Host, Installed,
    Manifest, Notice, Outputs, Protection, Registries, Rule, Selection, SettingsFile, folder, rule,
    settings,
};
use crate::model::{Change, Result};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "python",
    manifests: &[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "requirements.txt",
    ],
    tools: &["python", "python3", "pytest", "uv", "poetry", "coverage"],
    wrappers: &[
        "uv run",
        "poetry run",
        "pipenv run",
        "pdm run",
        "coverage run",
    ],
    commands: &[
        pytest("uv.lock", Condition::Exists, "uv run pytest{}"),
        pytest("pyproject.toml", Condition::ValidToml, PYTEST),
        pytest("pytest.ini", Condition::Exists, PYTEST),
        pytest("setup.py", Condition::Exists, PYTEST),
        pytest("setup.cfg", Condition::Exists, PYTEST),
        pytest("conftest.py", Condition::Exists, PYTEST),
        pytest("requirements.txt", Condition::Exists, PYTEST),
        pytest("environment.yml", Condition::Exists, PYTEST),
    ],
    test_files: &["test_*.py", "*_test.py", "test.py", "tests.py"],
    loose_tests: Some(("python3 -m pytest", &["test_*.py", "*_test.py"])),
    offline: &[
        ("PIP_NO_INDEX", "1"),
        ("UV_OFFLINE", "1"),
        ("UV_NO_SYNC", "1"),
    ],
    host: Host {
        caches: &[folder("UV_CACHE_DIR", ".cache/uv", "")],
        toolchains: &[
            folder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
            folder("PYENV_ROOT", ".pyenv", "versions"),
            folder("", ".local/lib", ""),
        ],
        installation_markers: &["pyvenv.cfg"],
        location_variables: &[
            "UV_CACHE_DIR",
            "UV_PYTHON_INSTALL_DIR",
            "PYENV_ROOT",
            "VIRTUAL_ENV",
        ],
        search_path_variables: &["PYTHONPATH"],
        version_variables: &["PYENV_VERSION"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        installed: Some(Installed::Environment {
            marker: "pyvenv.cfg",
            variable: "VIRTUAL_ENV",
            usual_names: &[".venv", "venv"],
            kept_outside: present::kept_outside,
        }),
        project_files: &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "requirements.txt",
            "environment.yml",
            "environment.yaml",
            "pytest.ini",
        ],
        lock_files: &["uv.lock", "poetry.lock"],
        is_workspace: install::is_workspace,
        probes: present::probes,
        install: install::install,
        missing_signs: &[
            "no module named",
            "no package metadata was found",
            "failed to spawn: `",
        ],
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &[
            "pip_index_url",
            "pip_extra_index_url",
            "pip_find_links",
            "pip_trusted_host",
            "uv_default_index",
            "uv_index",
            "uv_index_url",
            "uv_extra_index_url",
            "uv_insecure_host",
            "uv_python_install_mirror",
            "poetry_repositories_*_url",
        ],
        settings: &[
            SettingsFile {
                on_host: folder("", "/etc/pip.conf", ""),
                ..settings(folder("", ".pip", "pip.conf"))
            },
            settings(folder("", ".pip", "pip.conf")),
            settings(folder("XDG_CONFIG_HOME", ".config", "pip/pip.conf")),
            settings(folder("XDG_CONFIG_HOME", ".config", "uv/uv.toml")),
            settings(folder("XDG_CONFIG_HOME", ".config", "pypoetry/config.toml")),
            settings(folder("XDG_CONFIG_HOME", ".config", "pypoetry/auth.toml")),
        ],
        survey: SURVEY,
        authority_variables: &["REQUESTS_CA_BUNDLE", "PIP_CERT"],
    },
    builds: Some(Builds {
        build: |_, started, _| Build::of_each(started, "__pycache__/", only_collecting),
        notices,
        variable: None,
        kind: Outputs::Cache,
        // Bytecode holds its source's date, which in a resumed build is not the one that a check sees.
        is_resumable: false,
    }),
    protection: Protection {
        hooks: "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py \
            sitecustomize.py usercustomize.py *.pth pytest.py unittest.py .coveragerc",
        readers: &[("pyproject.toml", pyproject), ("setup.cfg tox.ini", ini)],
        package_files: "pyproject.toml",
        replaces_runner: brings_a_plugin,
        alters_runner: takes_over_its_folder,
        loses_tests: edits_unittests,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

const PYTEST: &str = "python3 -m pytest{}";
/// pip knows its default index, and where that keeps its files. An interpreter without pip has it as a wheel.
const SURVEY: &str = r#"python3 - <<'PYTHON' || echo iniconfig | uv pip compile --no-cache --quiet - >/dev/null
import glob, os, sys
sys.path += glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip*.whl") + glob.glob("/usr/share/python-wheels/pip*.whl")
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)
PYTHON"#;
const TEST_SETTINGS: [&str; 9] = [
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
const TEST_SECTIONS: [&str; 6] = [
    "tool:pytest",
    "pytest",
    "tox",
    "testenv",
    "aliases",
    "coverage:",
];

const fn pytest(file: &'static str, condition: Condition, command: &'static str) -> Rule {
    Rule {
        filling: lone_test_file,
        ..rule(file, condition, command)
    }
}

/// The compiler warns only as it compiles, so bytecode would hide a warning that a later test makes an error.
const COLLECTING: [&str; 3] = [
    "--collect-only",
    "-Werror::SyntaxWarning",
    "-Werror:invalid escape sequence",
];

fn only_collecting(words: &[String]) -> Option<Vec<String>> {
    let name_of = |program: &str| program.rsplit('/').next().unwrap_or_default().to_owned();
    let is_python = name_of(words.first()?).starts_with("python");
    let length = if is_python { 3 } else { 1 };
    let (start, rest) = words.split_at_checked(length)?;
    (name_of(&start[length - 1]) == "pytest" && (!is_python || start[1] == "-m"))
        .then(|| [start, &COLLECTING.map(str::to_owned), rest].concat())
}

/// A deleted folder would live on as a namespace package. Settings decide which of the compiler's warnings are errors.
fn notices(changed: &Changed) -> Notice {
    let settings = [
        "conftest.py",
        "pyproject.toml",
        "setup.cfg",
        "*.ini",
        "*pytest.toml",
    ];
    if changed.change == Change::Deleted || changed.is_any_of(&settings) {
        Notice::Never
    } else {
        Notice::ByDate
    }
}

/// pytest finds neither name by itself.
fn lone_test_file(project: &dyn Folder) -> String {
    let is_found = |name: &String| {
        matches!(name.as_str(), "test" | "tests")
            || name.starts_with("test_")
            || name.ends_with("_test.py")
    };
    let has_others = project.names_in("").iter().any(is_found);
    let lone = ["tests.py", "test.py"]
        .into_iter()
        .find(|name| !has_others && project.hint(name).contains("def test"));
    lone.map(|name| format!(" {name}")).unwrap_or_default()
}

fn brings_a_plugin(edit: &Edit) -> Result<bool> {
    if ![
        "setup.py",
        "setup.cfg",
        "pyproject.toml",
        "entry_points.txt",
    ]
    .contains(&edit.name)
    {
        return Ok(edit.is_package_archive(".whl"));
    }
    let [old, new] = edit.texts()?.map(|text| text.matches("pytest11").count());
    Ok(new > old)
}

fn takes_over_its_folder(edit: &Edit) -> Result<bool> {
    if edit.name == "__init__.py" && edit.change == Change::Deleted {
        // unittest looks only into packages.
        return edit
            .trees
            .has_beneath(&edit.path.parent().unwrap_or_default(), "test*.py");
    }
    let text = edit.new_test("__init__.py")?.to_lowercase();
    Ok((text.contains("load_tests") || text.contains("skip"))
        && !edit.trees.is_in_new_package(edit.path)?)
}

/// unittest takes `test*.py`, which also fits sources such as `testing.py`.
fn edits_unittests(edit: &Edit) -> Result<bool> {
    if !edit.name.starts_with("test") || !edit.name.ends_with(".py") {
        return Ok(false);
    }
    let [old, _] = edit.texts()?;
    Ok(old.contains("TestCase") && old.contains("def test"))
}

fn pyproject(text: &str) -> Option<Selection> {
    let manifest = Manifest::toml(text)?.fixed(&TEST_SETTINGS);
    Some(
        manifest
            .members("/tool/uv/workspace/members")
            .exclusions("/tool/uv/workspace/exclude")
            .selection,
    )
}

fn ini(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    let mut section = "";
    let mut key = "";
    for line in text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']))
    {
        if let Some(title) = line.strip_prefix('[') {
            section = title;
            key = "";
        } else if !line.starts_with([' ', '\t']) {
            key = line.split(['=', ':']).next().unwrap_or_default().trim();
        }
        let is_about_tests =
            key == "pytest11" || TEST_SECTIONS.iter().any(|known| section.starts_with(known));
        if is_about_tests && !matches!(key, "deps" | "requires" | "description" | "minversion") {
            selection.fixed.push(line.trim_end().to_owned());
        }
    }
    Some(selection)
}
