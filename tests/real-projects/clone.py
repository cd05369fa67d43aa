"""A fresh clone, as a new user has it: the machine's toolchains, and a home with no package caches."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from projects import Project

TIMEOUT_SECONDS = 600
TOOLCHAIN_HOMES = {"PYENV_ROOT": ".pyenv", "RUSTUP_HOME": ".rustup"}
# Each of these prefixes leads a tool out of the new home, to a cache or an environment that is already filled.
LEADING_OUT = (
    *("BUNDLE_PATH", "CARGO_HOME", "CARGO_TARGET_DIR", "CONDA_", "GEM_HOME", "GOCACHE", "GOMODCACHE", "GOPATH"),
    *("MAMBA_ROOT_PREFIX", "NPM_CONFIG_CACHE", "PIP_CACHE_DIR", "PNPM_HOME", "POETRY_CACHE_DIR", "POETRY_VIRTUALENVS_"),
    *("PROCTOR_", "PYTHONPATH", "UV_CACHE_DIR", "UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV", "XDG_CACHE_HOME"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER"),
)


@dataclass(frozen=True)
class Ended:
    status: int
    stdout: str
    stderr: str
    seconds: float


@dataclass(frozen=True)
class Clone:
    tree: Path
    environment: dict[str, str]

    def run(self, *command: str) -> Ended:
        # With pipes, a process that the command left behind would keep us waiting.
        with (
            tempfile.TemporaryFile("w+", errors="replace") as stdout,
            tempfile.TemporaryFile("w+", errors="replace") as stderr,
        ):
            start = time.monotonic()
            process = subprocess.Popen(
                command,
                cwd=self.tree,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            try:
                process.wait(TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                pass
            finally:
                stop(process)
            seconds = time.monotonic() - start
            stdout.seek(0)
            stderr.seek(0)
            return Ended(process.returncode, stdout.read(), stderr.read(), seconds)

    def shell(self, script: str) -> Ended:
        return self.run("bash", "-c", f"exec 2>&1\n{script}")


def stop(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that proctor can take its sandboxes down."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def new_environment(home: Path, store: Path) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith(LEADING_OUT)}
    for name, folder in TOOLCHAIN_HOMES.items():
        if (Path.home() / folder).is_dir():
            environment.setdefault(name, str(Path.home() / folder))
    # pyenv's shim, in starting this script, put its interpreter ahead of the shims that a user's shell would find.
    if environment.pop("PYENV_DIR", None):
        added = tuple(f"{environment['PYENV_ROOT']}/{folder}" for folder in ("versions", "libexec", "plugins"))
        environment["PATH"] = ":".join(part for part in environment["PATH"].split(":") if not part.startswith(added))
        environment.pop("PYENV_VERSION", None)
        environment.pop("PYENV_HOOK_PATH", None)
    return environment | {"HOME": str(home), "PROCTOR_HOME": str(store)}


@contextmanager
def fresh_clone(project: Project, checkouts: Path) -> Iterator[Clone]:
    with tempfile.TemporaryDirectory(prefix="real-", dir="/var/tmp") as folder:
        home, tree, store = (Path(folder, name) for name in ("home", "tree", "store"))
        home.mkdir()
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", checkouts / project.folder, tree], check=True)
        subprocess.run(["git", "-C", tree, "reset", "--quiet", "--hard", project.commit], check=True)
        yield Clone(tree, new_environment(home, store))
