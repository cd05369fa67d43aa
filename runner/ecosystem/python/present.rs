//! Finding an environment that is at hand, and seeing whether it will do.

use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE;

use super::declared::{Declared, name_of};
use super::editable::has_extensions;
use crate::ecosystem::support::{Folder, HostFolder, Probe, folder, with_arguments};
use crate::model::Digest;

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
    return re.search(r'"editable": *true', found.read_text("direct_url.json") or "")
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
    } else if runs_tests && !builds && !declared.build_tools.is_empty() {
        names.extend(
            declared
                .name
                .filter(|name| reads_its_metadata(project, name)),
        );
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

/// As many do for their version. One that is ready to find none needs no install.
fn reads_its_metadata(project: &dyn Folder, name: &str) -> bool {
    let module = name_of(name).replace('-', "_");
    let texts =
        [format!("{module}/__init__.py"), format!("{module}.py")].map(|file| project.hint(&file));
    let asks = |text: &String| {
        let calls = ["version(", "get_distribution("];
        let arguments = [
            format!("\"{name}\")"),
            format!("'{name}')"),
            "__name__)".to_owned(),
            "__package__)".to_owned(),
        ];
        calls.iter().any(|call| {
            arguments
                .iter()
                .any(|argument| text.contains(&format!("{call}{argument}")))
        })
    };
    texts
        .iter()
        .any(|text| asks(text) && !text.contains("except"))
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
