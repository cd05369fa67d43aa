#!/usr/bin/env python3
"""Runs real projects' suites on the host and with a bare `proctor run`, and compares the counts.

PROCTOR names the binary. Each project's toolchain must be on PATH; tests/tools/ecosystems installs most of them.
The status is 1 if fewer than nine in ten match, if a project that passes on the host is `failed` with no finding,
or if a second run repeats its setup.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import report
from clone import fresh_clone
from host import HostResults, run_on_host
from proctor import Attempt, attempt
from projects import Project, choose
from report import Row


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, help="a folder with a git checkout of each project, as OWNER+NAME")
    parser.add_argument("names", nargs="*", metavar="name", help="a project or an ecosystem; by default, all")
    parser.add_argument("--only", choices=["fresh", "host"], help="only proctor in a fresh clone, or only the host")
    parser.add_argument("--again", action="store_true", help="check that a second run does no setup")
    parser.add_argument("--cold-setup", action="store_true", help="time a cold setup against the host's install")
    parser.add_argument(
        "--host-results", type=Path, metavar="FILE", help="keep the host's results here, for `--only fresh` to reuse"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where the JSON and logs of mismatches go")
    return parser


def chosen_steps(options: argparse.Namespace) -> list[str]:
    wanted = {"fresh": True, "installed": not options.only, "again": options.again, "cold": options.cold_setup}
    return [] if options.only == "host" else [step for step, is_wanted in wanted.items() if is_wanted]


def compare(project: Project, checkouts: Path, binary: str, steps: list[str], results: HostResults) -> Row:
    attempts: dict[str, Attempt] = {}
    if "fresh" in steps:
        with fresh_clone(project, checkouts) as clone:
            attempts["fresh"] = attempt(binary, project, clone)
            if "again" in steps:
                attempts["again"] = attempt(binary, project, clone, "--again")

    # The run after the install needs the tree as the host leaves it, which no earlier result can give.
    host = results.recall(project) if steps and "installed" not in steps else None
    if host is None:
        with fresh_clone(project, checkouts) as clone:
            host = run_on_host(project, clone)
            results.remember(project, host)
            if "installed" in steps:
                attempts["installed"] = attempt(binary, project, clone)

    if "cold" in steps and project.downloads:
        with fresh_clone(project, checkouts) as clone:
            attempts["cold"] = attempt(binary, project, clone, "--setup", "true")
    return Row(project, host, attempts)


def main() -> int:
    parser = command_line()
    options = parser.parse_intermixed_args()
    steps = chosen_steps(options)
    try:
        projects = choose(options.names)
    except LookupError as error:
        parser.error(str(error))
    if missing := [project.folder for project in projects if not (options.checkouts / project.folder).is_dir()]:
        parser.error(f"{options.checkouts} lacks {', '.join(missing)}")
    binary = shutil.which(os.environ.get("PROCTOR", "")) or ""
    if steps and not binary:
        parser.error("PROCTOR must name the proctor binary")

    rows, kept = [], options.keep
    report.print_heading(steps)
    for project in projects:
        row = compare(project, options.checkouts, os.path.abspath(binary), steps, HostResults(options.host_results))
        rows.append(row)
        report.print_row(row, steps)
        if not row.is_sound():
            if kept is None:
                kept = Path(tempfile.mkdtemp(prefix="proctor-mismatches-"))
                print(f"The JSON and logs of mismatches are in {kept}", file=sys.stderr)
            row.keep_evidence(kept / project.folder)
    report.print_totals(rows, steps)

    enough_match = 10 * sum(row.matches() for row in rows) >= 9 * len(rows)
    return 0 if enough_match and not any(row.blames_the_project() or row.repeats_setup() for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
