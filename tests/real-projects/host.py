"""A project's own install and tests, run without proctor, and a file that remembers their results."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clone import Clone
from counts import Counts, count
from projects import Project


@dataclass(frozen=True)
class HostResult:
    passed: bool
    counts: Counts
    install_seconds: float
    test_seconds: float
    log: str

    def __str__(self) -> str:
        return f"{self.counts}" if self.passed else f"fails: {self.counts}"


def run_on_host(project: Project, clone: Clone) -> HostResult:
    install = clone.shell(project.install)
    log = f"$ {project.install}\n{install.stdout}"
    if install.status != 0:
        return HostResult(False, Counts(), install.seconds, 0, log)
    test = clone.shell(project.test)
    log += f"$ {project.test}\n{test.stdout}"
    return HostResult(test.status == 0, count(project.runners, test.stdout), install.seconds, test.seconds, log)


class HostResults:
    def __init__(self, path: Path | None) -> None:
        self.path = path

    def read(self) -> dict[str, Any]:
        return dict(json.loads(self.path.read_text())) if self.path and self.path.exists() else {}

    def recall(self, project: Project) -> HostResult | None:
        """A result stands only while the project's entry in the list is unchanged."""
        entry = self.read().get(project.repository)
        if entry is None or entry["project"] != asdict(project):
            return None
        return HostResult(**entry["result"] | {"counts": Counts(**entry["result"]["counts"])})

    def remember(self, project: Project, result: HostResult) -> None:
        if self.path:
            entry = {"project": asdict(project), "result": asdict(result)}
            self.path.write_text(json.dumps(self.read() | {project.repository: entry}, indent=1))
