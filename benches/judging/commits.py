"""Replays the real commits in `commits.toml`, each as a change against its parent."""

import json
import re
import statistics
import time
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from project import Answer, Project, write_files

LISTED = tomllib.loads((Path(__file__).parent / "commits.toml").read_text())
ROUNDS = 11
# A short suite gets more turns, or its noise would be as large as what is measured.
SECONDS = 30


def clone(proctor: Path, folder: Path, checkouts: Path, repository: str) -> Project:
    name = repository.replace("/", "+")
    project = Project(proctor, folder / name)
    project.git("init", "--quiet")
    (project.tree / ".git/objects/info/alternates").write_text(f"{checkouts / name}/.git/objects\n")
    return project


def lay_out(project: Project, commit: str, listed: dict[str, Any]) -> None:
    """Leaves the commit's files in the work tree, and its parent's as the base. Both get a proctor.toml."""
    for revision in (f"{commit}~1", commit):
        project.git("read-tree", "--reset", "-u", revision)
        project.git("clean", "-fdxq")
        checks = f"[gate]\njudge = true\n\n[checks.unit]\ncommand = {json.dumps(listed['command'])}\n"
        write_files(project.tree, {"proctor.toml": checks + listed.get("settings", "")})
        if revision != commit:
            project.publish()


def cause(answer: Answer) -> str:
    """Why it needs a waiver. Empty if it needs none."""
    if not answer.passes:
        return "its own suite does not pass"
    if answer.concerns:
        return ", ".join(answer.concerns)
    cleared = answer.document["judgement"]["cleared"]
    if any(path not in cleared for path in answer.protected(controls=False)):
        return "an edit that could not be measured"
    return "a CI workflow" if answer.reasons else ""


def replay(proctor: Path, folder: Path, checkouts: Path, only: str) -> bool:
    results = []
    for repository, listed in LISTED.items():
        project = clone(proctor, folder, checkouts, repository)
        for commit, label in listed["commits"]:
            if re.search(only, f"{repository} {commit}"):
                lay_out(project, commit, listed)
                answer = project.judge(*project.policy("challenge_lines = 0"))
                results.append((label, cause(answer), answer.opens_by_paths))
                print(f"{repository:26} {commit:.7} {label:20} {cause(answer) or 'open'}", flush=True)
    print("\n| Label | Commits | Closed by `judge` | Closed by paths alone | Causes |\n|---|---|---|---|---|")
    for label in Counter(result[0] for result in results):
        group = [result for result in results if result[0] == label]
        causes = Counter(result[1] for result in group if result[1])
        by_paths = sum(not result[2] for result in group)
        listed_causes = "; ".join(f"{count} {name}" for name, count in causes.most_common())
        print(f"| {label} | {len(group)} | {causes.total()} | {by_paths} | {listed_causes} |")
    kept = [result for result in results if result[0] == "keeps"]
    # An edit to a workflow needs a waiver by rule, whatever is measured.
    kept = [result for result in kept if result[1] != "a CI workflow"]
    return sum(bool(result[1]) for result in kept) <= 0.03 * len(kept)


def time_anew(project: Project, *arguments: str) -> float:
    """A note that no test reads makes it a snapshot that has never run."""
    write_files(project.tree, {"notes.md": str(time.time_ns())})
    return project.ask(*arguments)[1]


def compare_times(proctor: Path, folder: Path, checkouts: Path, only: str) -> bool:
    """For each project, one commit that edits only code, and one that also adds tests. Mutants are left aside."""
    print("| Project | Change | `judge` | `run` | Ratio | Target |\n|---|---|---|---|---|---|")
    is_met = True
    for repository, listed in LISTED.items():
        project = clone(proctor, folder, checkouts, repository)
        for change, target in (("code", 1.1), ("code and tests", 3.0)):
            if not re.search(only, repository):
                continue
            lay_out(project, listed["timed"][change], listed)
            policy = project.policy("mutants = 0\nchallenge_lines = 0")
            project.judge(*policy)
            turns: list[list[float]] = []
            while len(turns) < ROUNDS or sum(map(sum, turns)) < SECONDS:
                turns.append([time_anew(project, name, *policy) for name in ("judge", "run")])
            judge, run = (statistics.median(times) for times in zip(*turns, strict=True))
            times = f"{judge:.2f} s | {run:.2f} s | {judge / run:.2f}"
            print(f"| {repository} | {change} | {times} | {target} |", flush=True)
            is_met &= judge <= target * run
    return is_met
