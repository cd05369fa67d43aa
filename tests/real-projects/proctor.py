"""Runs proctor in a clone, and reads its result."""

import json
from dataclasses import dataclass, field
from typing import Any

from clone import Clone
from counts import Counts, count
from host import HostResult
from projects import Project


@dataclass(frozen=True)
class Attempt:
    outcome: str
    """The verdict, or the code of whatever kept the checks from running."""
    seconds: float
    evidence: dict[str, str]
    """The files to keep if the attempt is wrong, by the ends of their names."""
    commands: list[str] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    counted_from_log: bool = False
    findings: list[str] = field(default_factory=list)
    failed_without_finding: bool = False
    did_setup: bool = False

    def matches(self, host: HostResult) -> bool:
        # Two runs that count nothing have not shown that they agree.
        has_tests = host.counts != Counts()
        return has_tests and self.counts == host.counts and self.outcome == ("pass" if host.passed else "fail")

    def blames_the_project(self, host: HostResult) -> bool:
        return host.passed and self.failed_without_finding


def attempt(binary: str, project: Project, clone: Clone, *arguments: str) -> Attempt:
    run = clone.run(binary, "--json", "run", *arguments)
    evidence = {"json": run.stdout, "stderr": run.stderr}
    try:
        result: dict[str, Any] = json.loads(run.stdout)
    except json.JSONDecodeError:
        return Attempt(f"no JSON, status {run.status}", run.seconds, evidence)
    if not result.get("id"):
        return Attempt((result.get("error") or result["blocker"])["code"], run.seconds, evidence)

    checks, findings = result["checks"], result["findings"]
    evidence["setup.log"] = clone.run(binary, "logs", result["id"], "--setup").stdout
    counts, counted_from_log = Counts(), False
    for check in checks:
        logs = clone.run(binary, "logs", result["id"], "--check", str(check["index"]))
        log = evidence[f"{check['index']}.log"] = logs.stdout + logs.stderr
        if tests := check["tests"]:
            counts += Counts(tests["passed"], tests["failed"], tests["skipped"])
        elif (found := count(project.runners, log)) != Counts():
            counts, counted_from_log = counts + found, True

    blockers = [blocker["code"] for part in (result, *checks) if (blocker := part["blocker"])]
    explained = {finding.get("check") for finding in findings}
    failed = {check["index"] for check in checks if check["outcome"] == "failed"}
    return Attempt(
        outcome=blockers[0] if blockers else result["verdict"] or result["state"],
        seconds=run.seconds,
        evidence=evidence,
        commands=[command_of(check) for check in checks],
        counts=counts,
        counted_from_log=counted_from_log,
        findings=sorted({finding["code"] for finding in findings}),
        failed_without_finding=None not in explained and bool(failed - explained),
        did_setup=bool(evidence["setup.log"].strip()),
    )


def command_of(check: dict[str, Any]) -> str:
    command = check["command"] or " ".join(check["argv"])
    return f"`{command}`" if check["cwd"] == "." else f"`{command}` in {check['cwd']}"
