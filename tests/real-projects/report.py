"""What was seen of each project, as a Markdown table with totals."""

from dataclasses import dataclass
from pathlib import Path

from host import HostResult
from proctor import Attempt
from projects import Project

COLUMNS = {"fresh": "Fresh clone", "installed": "After install", "again": "Second run", "cold": "Cold setup"}
COMPARED = ("fresh", "installed")
COLD_SETUP_AIM = 1.3


@dataclass(frozen=True)
class Row:
    project: Project
    host: HostResult
    attempts: dict[str, Attempt]

    def compared(self) -> list[Attempt]:
        return [self.attempts[step] for step in COMPARED if step in self.attempts]

    def matches(self) -> bool:
        return all(attempt.matches(self.host) for attempt in self.compared())

    def blames_the_project(self) -> bool:
        return any(attempt.blames_the_project(self.host) for attempt in self.compared())

    def repeats_setup(self) -> bool:
        """A setup that failed left no layer, so it is right to try it again."""
        again = self.attempts.get("again")
        return again is not None and again.did_setup and self.attempts["fresh"].outcome != "setup_failed"

    def cold_ratio(self) -> float | None:
        cold = self.attempts.get("cold")
        return cold.seconds / self.host.install_seconds if cold and cold.outcome == "pass" and cold.did_setup else None

    def is_sound(self) -> bool:
        is_cold_measured = "cold" not in self.attempts or self.cold_ratio() is not None
        return self.host.passed and self.matches() and not self.repeats_setup() and is_cold_measured

    def cell(self, step: str) -> str:
        attempt = self.attempts.get(step)
        if attempt is None:
            return ""
        if step == "cold":
            if (ratio := self.cold_ratio()) is None:
                return "no setup" if attempt.outcome == "pass" else f"**{attempt.outcome}**"
            return f"{ratio:.2f} ({attempt.seconds:.1f} s / {self.host.install_seconds:.1f} s)"
        if step == "again":
            outcome = "" if attempt.outcome == self.attempts["fresh"].outcome else f", **{attempt.outcome}**"
            return ("**set up again**" if attempt.did_setup else "no setup") + outcome
        source = " (log)" if attempt.counted_from_log else ""
        if attempt.matches(self.host):
            return f"same{source}"
        findings = ", ".join(attempt.findings) or ("no finding" if attempt.failed_without_finding else "")
        return f"**{attempt.outcome}**: {attempt.counts}{source}" + (f"; {findings}" if findings else "")

    def keep_evidence(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "host.log").write_text(self.host.log)
        for step, attempt in self.attempts.items():
            for name, text in attempt.evidence.items():
                if text:
                    (folder / f"{step}.{name}").write_text(text)


def print_cells(cells: list[str]) -> None:
    print("|", " | ".join(cell.replace("|", r"\|").replace("\n", " ") for cell in cells), "|", flush=True)


def print_heading(steps: list[str]) -> None:
    cells = ["Project", "Ecosystem", "proctor's command" if steps else "Install and tests", "On the host"]
    cells += [COLUMNS[step] for step in steps]
    print_cells(cells)
    print("|---" * len(cells) + "|", flush=True)


def print_row(row: Row, steps: list[str]) -> None:
    commands = next((attempt.commands for attempt in row.compared() if attempt.commands), ["none"])
    third = ", ".join(commands) if steps else f"{row.host.install_seconds:.1f} s + {row.host.test_seconds:.1f} s"
    print_cells([row.project.repository, row.project.ecosystem, third, str(row.host), *map(row.cell, steps)])


def print_totals(rows: list[Row], steps: list[str]) -> None:
    def tally(label: str, found: list[Row]) -> None:
        print(f"- {label}: {', '.join(row.project.repository for row in found) or 'none'}")

    print(f"\n- Pass on the host: {sum(row.host.passed for row in rows)} of {len(rows)}")
    if not steps:
        return
    for step in (step for step in COMPARED if step in steps):
        print(f"- {COLUMNS[step]}: {sum(row.attempts[step].matches(row.host) for row in rows)} of {len(rows)} match")
    if all(step in steps for step in COMPARED):
        print(f"- Both: {sum(row.matches() for row in rows)} of {len(rows)} match")
    tally("Pass on the host, and `failed` with no finding", [row for row in rows if row.blames_the_project()])
    if "again" in steps:
        tally("Set up again in the second run", [row for row in rows if row.repeats_setup()])
    if "cold" in steps:
        slow = [row for row in rows if (row.cold_ratio() or 0) > COLD_SETUP_AIM]
        tally(f"Cold setup over {COLD_SETUP_AIM} times the host's install", slow)
    print('\n"(log)": proctor gave no counts, so its log was counted with the host\'s pattern.')
