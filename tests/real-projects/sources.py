"""Downloads a published project, and installs its dependencies as its owner would have."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

DEBIAN_SOURCES = (
    "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm main"
)
NODE_TEST_PACKAGES = "mocha,node-expect.js,node-uid-safe"


@dataclass(frozen=True)
class Project:
    registry: str
    name: str
    version: str
    runner: str
    command: str | None = None
    image: str | None = None


def shell(script: str, folder: Path) -> str:
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"This failed in {folder}:\n{script}\n{done.stdout}{done.stderr}")
    return done.stdout


def download(project: Project, cache: Path) -> Path:
    """Returns the project's archive, as its authors published it."""
    folder = cache / f"{project.name}-{project.version}"
    patterns = {"pypi": "*.tar.gz", "crates": "*.crate", "debian": f"{project.name}_{project.version}.orig.tar.*z"}
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob(patterns[project.registry])):
        shell(download_script(project, cache), folder)
    return next(folder.glob(patterns[project.registry]))


def download_script(project: Project, cache: Path) -> str:
    name, version = project.name, project.version
    if project.registry == "pypi":
        return f"python3 -m pip download --quiet --no-deps --no-binary {name} {name}=={version}"
    if project.registry == "crates":
        return f"cargo info --quiet {name}@{version}; cp ${{CARGO_HOME:-~/.cargo}}/registry/cache/*/{name}-{version}.crate ."
    # A private list, so that the machine's own apt settings stay as they are.
    apt = cache / "apt"
    (apt / "partial").mkdir(parents=True, exist_ok=True)
    (cache / "debian.list").write_text(DEBIAN_SOURCES)
    options = (
        f"-qq -o Dir::Etc::sourcelist={cache}/debian.list -o Dir::Etc::sourceparts=/dev/null"
        f" -o Dir::State::lists={apt} -o Dir::Cache={apt}"
    )
    # Of a source package's files, only the authors' own archive is wanted.
    return f"""apt-get {options} update
        apt-get {options} source --print-uris {name} | grep -F '.orig.tar' | grep -vF .asc | tr -d "'" | {{
            read -r address file _ digest; /usr/lib/apt/apt-helper download-file "$address" "$PWD/$file" "$digest"; }}"""


def unpack(archive: Path, tree: Path) -> None:
    tree.mkdir(parents=True)
    commit = "git -c user.name=Test -c user.email=test@example.invalid commit -qm published"
    shell(f"tar -xf '{archive}' --strip-components=1 --no-same-owner; git init -q; git add -Af; {commit}", tree)


def node_modules(cache: Path) -> Path:
    """Debian's mocha and its helpers, laid out as npm would install them. It stands in for npm's registry."""
    modules = cache / "node_modules"
    if not modules.exists():
        script = f"""rm -rf debian; mmdebstrap --quiet --variant=extract --include={NODE_TEST_PACKAGES} bookworm debian
            cp -rL debian/usr/share/nodejs modules 2>/dev/null || test -d modules/mocha
            mkdir modules/.bin; ln -s ../mocha/bin/mocha.js modules/.bin/mocha; mv modules node_modules"""
        shell(script, cache)
    return modules


def install(project: Project, tree: Path, cache: Path) -> None:
    if project.runner == "pytest":
        shell("python3 -m venv .venv; .venv/bin/pip install --quiet pytest==8.3.5 --editable .", tree)
    elif project.runner == "cargo":
        shell("cargo fetch --quiet", tree)
    elif project.runner == "mocha":
        shutil.copytree(node_modules(cache), tree / "node_modules", symlinks=True)


def depend_on_mocha_alone(tree: Path) -> None:
    """The stand-in registry has no linters or coverage tools, and the test script needs none."""
    manifest = json.loads((tree / "package.json").read_text())
    manifest["devDependencies"] = {"mocha": "*"}
    (tree / "package.json").write_text(json.dumps(manifest))
