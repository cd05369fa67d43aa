#!/usr/bin/env python3
"""Runs published projects' suites on the host and in proctor, and compares the counts.

Needs root, Docker, mmdebstrap, cargo, npm, make and a C compiler. Arguments choose projects by name.
PROCTOR names the binary to use; without it, a release build is made.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import registry
import sources
from sources import Project

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(tempfile.gettempdir()) / "proctor-real-projects"
# How many may fail to match in the default, read-only workspace.
TOLERATED = 1

# For each runner, the patterns whose numbers add up to the tests passed and failed.
COUNTS = {
    "pytest": (r"(\d+) passed", r"(\d+) (?:failed|error)"),
    "cargo": (r"(\d+) passed;", r"(\d+) failed;"),
    "mocha": (r"(\d+) passing", r"(\d+) failing"),
    "make": (r"^PASSED: (\d+)|^(\d+) tests conducted", r"^FAILED: (\d+)|conducted, (\d+) failed"),
}


def counts(project: Project, status: int | None, output: str) -> str:
    passed, failed = (
        sum(int(group) for match in re.finditer(pattern, output, re.MULTILINE) for group in match.groups() if group)
        for pattern in COUNTS[project.runner]
    )
    return f"{passed} passed, {failed} failed, exit {status}"


def in_proctor(project: Project, tree: Path, *flags: str) -> tuple[str, str]:
    """Returns the command that ran, and its counts."""
    proctor = os.environ["PROCTOR"]
    command = [proctor, "--json", "run", *([project.command] if project.command else []), *flags]
    result = json.loads(subprocess.run(command, cwd=tree, capture_output=True, check=False).stdout)
    if problem := result.get("error") or result["blocker"]:
        print(json.dumps(result, indent=1)[-3000:], file=sys.stderr)
        return "false", problem["code"]
    log = subprocess.run([proctor, "logs", result["id"]], capture_output=True, text=True, check=True).stdout
    check = result["checks"][0]
    if check["outcome"] != "succeeded":
        print(log[-1500:], file=sys.stderr)
    return check["command"], counts(project, check["exit_code"], log)


def on_host(project: Project, tree: Path, command: str) -> str:
    script = f"[ ! -d .venv ] || . .venv/bin/activate; {command} 2>&1"
    done = subprocess.run(["bash", "-c", script], cwd=tree, capture_output=True, text=True, check=False)
    return counts(project, done.returncode, done.stdout)


def in_image(project: Project, image: str, archive: Path, tree: Path) -> str:
    sources.shell(f"docker image inspect {image} || images/build {image.removeprefix('proctor/')}", ROOT)
    sources.unpack(archive, tree)
    if project.runner == "mocha":
        sources.depend_on_mocha_alone(tree)
        os.environ["npm_config_registry"] = registry.serve(sources.node_modules(CACHE))
    return in_proctor(project, tree, "--image", image, "--policy", "online-setup")[1]


def compare(project: Project, work: Path) -> tuple[bool, bool]:
    """Prints one row. Returns whether the default mode matched, and whether everything else did."""
    archive, tree = sources.download(project, CACHE), work / project.name
    sources.unpack(archive, tree)
    sources.install(project, tree, CACHE)
    command, read_only = in_proctor(project, tree)
    overlay = in_proctor(project, tree, "--workspace", "overlay")[1]
    image = in_image(project, project.image, archive, work / f"{project.name}-bare") if project.image else None
    host = on_host(project, tree, command)
    cells = ["" if found is None else "same" if found == host else found for found in (read_only, overlay, image)]
    print(f"| {project.name} {project.version} | `{command}` | {host} | {' | '.join(cells)} |", flush=True)
    has_run = not host.startswith("0 passed")
    return has_run and read_only == host, has_run and overlay == host and image in (None, host)


def main() -> int:
    projects = [Project(**fields) for fields in tomllib.loads((HERE / "projects.toml").read_text())["project"]]
    if "PROCTOR" not in os.environ:
        sources.shell("cargo build --release --locked", ROOT)
        os.environ["PROCTOR"] = str(ROOT / "target/release/proctor")
    print("| Project | Command | On the host | No flag | Overlay | In an image |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.environ["PROCTOR_HOME"] = f"{folder}/store"
        try:
            chosen = (project for project in projects if project.name in sys.argv[1:] or not sys.argv[1:])
            results = [compare(project, Path(folder)) for project in chosen]
        finally:
            volumes = f"docker volume ls --quiet --filter label=proctor.store={folder}/store"
            sources.shell(f"{volumes} | xargs -r docker volume rm", ROOT)
    mismatched = sum(not default for default, _ in results)
    return 0 if results and mismatched <= TOLERATED and all(others for _, others in results) else 1


if __name__ == "__main__":
    sys.exit(main())
