//! Python, with pip and uv.

use super::support::{
    Condition, Dependencies, Ecosystem, Edit, Host, Installed, Installer, Manifest, Output,
    Protection, Selection, folder, rule,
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
    tools: &["python", "python3", "pytest", "uv"],
    wrappers: &[
        "uv run",
        "poetry run",
        "pipenv run",
        "pdm run",
        "coverage run",
    ],
    commands: &[
        rule("uv.lock", Condition::Exists, "uv run pytest"),
        rule("pyproject.toml", Condition::ValidToml, PYTEST),
        rule("pytest.ini", Condition::Exists, PYTEST),
        rule("setup.py", Condition::Exists, PYTEST),
        rule("setup.cfg", Condition::Exists, PYTEST),
        rule("conftest.py", Condition::Exists, PYTEST),
        rule("requirements.txt", Condition::Exists, PYTEST),
    ],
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
        }),
        installers: &[
            installer("pyproject.toml"),
            installer("requirements.txt"),
            installer("setup.cfg"),
            installer("setup.py"),
        ],
        registry_variables: &[
            "pip_index_url",
            "pip_extra_index_url",
            "pip_trusted_host",
            "uv_default_index",
        ],
        authority_variables: &["REQUESTS_CA_BUNDLE", "PIP_CERT"],
        missing_signs: &["no module named"],
        ..Dependencies::NONE
    },
    protection: Protection {
        hooks: "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py \
            sitecustomize.py usercustomize.py *.pth pytest.py unittest.py .coveragerc",
        readers: &[("pyproject.toml", pyproject), ("setup.cfg tox.ini", ini)],
        package_files: "pyproject.toml",
        alters_runner: takes_over_its_folder,
        loses_tests: edits_unittests,
        ..Protection::NONE
    },
};

const PYTEST: &str = "python3 -m pytest";
/// Installs what a project and its tests declare. The project itself is only put on the path, so imports always lead
/// to the captured source.
const INSTALL_SCRIPT: &str = r#"set -e
python3 -m venv .venv
.venv/bin/python - >/tmp/declared.txt <<'PYTHON'
import configparser, glob, os, re, site

for path in sorted(glob.glob("*requirements*.txt") + glob.glob("requirements/*.txt")):
    if re.search(r"^requirements\.txt$|test|dev|base", path):
        lines = open(path).read().splitlines()
        kept = [line for line in lines if not re.match(r"(-e\s*)?\.(\[|/?\s*$)", line)]
        open(path, "w").write("\n".join(kept))
        print("-r", os.path.abspath(path))
if os.path.exists("pyproject.toml"):
    try:
        import tomllib
    except ImportError:
        from pip._vendor import tomli as tomllib
    manifest = tomllib.load(open("pyproject.toml", "rb"))
    project = manifest.get("project", {})
    groups = {**project.get("optional-dependencies", {}), **manifest.get("dependency-groups", {})}
    for_tests = next((groups[name] for name in ("test", "tests", "testing", "dev") if name in groups), [])
    for entry in project.get("dependencies", []) + for_tests:
        if isinstance(entry, str) and not entry.startswith(project.get("name", "") + "["):
            print(entry)
settings = configparser.ConfigParser(interpolation=None)
settings.read("setup.cfg")
print(settings.get("options", "install_requires", fallback=""))
print("pytest")
with open(os.path.join(site.getsitepackages()[0], "proctor.pth"), "w") as paths:
    print(os.path.abspath("src"), os.getcwd(), sep="\n", file=paths)
PYTHON
.venv/bin/python -m pip install --disable-pip-version-check --requirement /tmp/declared.txt"#;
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

const fn installer(file: &'static str) -> Installer {
    let inputs = &[
        "pyproject.toml",
        "setup.cfg",
        "*requirements*.txt",
        "requirements/",
        "constraints*.txt",
        "*.whl",
        ".python-version",
    ];
    Installer {
        file,
        command: INSTALL_SCRIPT,
        inputs,
        output: Output::Environment {
            variable: "VIRTUAL_ENV",
            folder: ".venv",
        },
    }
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
