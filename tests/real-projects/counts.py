"""Reads test counts from a runner's output. It shares nothing with proctor's readers, so that it can check them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.passed + other.passed, self.failed + other.failed, self.skipped + other.skipped)

    def __str__(self) -> str:
        others = [f"{number} {word}" for number, word in ((self.failed, "failed"), (self.skipped, "skipped")) if number]
        return ", ".join([f"{self.passed} passed", *others])


def lines(pattern: str, output: str) -> Iterator[re.Match[str]]:
    return re.finditer(pattern, output, re.MULTILINE)


def total(pattern: str, output: str) -> int:
    return sum(int(match[1]) for match in lines(pattern, output))


def by_patterns(passed: str, failed: str, skipped: str = "(?!)") -> Callable[[str], Counts]:
    return lambda output: Counts(total(passed, output), total(failed, output), total(skipped, output))


def summaries(pattern: str, output: str) -> str:
    return "\n".join(match[0] for match in lines(pattern, output))


def cargo(output: str) -> Counts:
    return by_patterns(r"(\d+) passed", r"(\d+) failed", r"(\d+) ignored")(summaries(r"^test result: .*", output))


def pytest(output: str) -> Counts:
    count = by_patterns(r"(\d+) x?passed", r"(\d+) (?:failed|error)", r"(\d+) (?:skipped|xfailed)")
    return count(summaries(r"^(?:=+ )?\d+ [a-z]+.* in \d+\.\d+ ?s.*", output))


def unittest(output: str) -> Counts:
    verdicts = summaries(r"^(?:OK|FAILED) \(.*", output)
    failed = total(r"(?<!expected )(?:failures|errors)=(\d+)", verdicts)
    skipped = total(r"(?:skipped|expected failures)=(\d+)", verdicts)
    return Counts(total(r"^Ran (\d+) tests? in ", output) - failed - skipped, failed, skipped)


def go(output: str) -> Counts:
    results = [match[1] for match in lines(r"^\s*--- (PASS|FAIL|SKIP): \S+ \(", output)]
    return Counts(results.count("PASS"), results.count("FAIL"), results.count("SKIP"))


def ruby(output: str) -> Counts:
    """minitest and test-unit."""
    summary = summaries(r"^\d+ (?:runs|tests), \d+ assertions, .*", output)
    failed = total(r"(\d+) (?:failures|errors)", summary)
    skipped = total(r"(\d+) (?:skips|pendings|omissions)", summary)
    return Counts(total(r"^(\d+)", summary) - failed - skipped, failed, skipped)


def ctest(output: str) -> Counts:
    results = [match[1] for match in lines(r"^ *\d+/\d+ Test +#\d+: (.*)", output)]
    passed = sum(" Passed " in result for result in results)
    skipped = sum("***Skipped" in result or "(Disabled)" in result for result in results)
    return Counts(passed, len(results) - passed - skipped, skipped)


def doctest(output: str) -> Counts:
    """The C++ framework."""
    count = by_patterns(r"(\d+) passed", r"(\d+) failed", r"(\d+) skipped")
    return count(summaries(r"^\[doctest\] test cases: .*", output))


RUNNERS: dict[str, Callable[[str], Counts]] = {
    "cargo": cargo,
    "ctest": ctest,
    "doctest": doctest,
    "go": go,
    "jsmn": by_patterns(r"^PASSED: (\d+)", r"^FAILED: (\d+)"),
    "minctest": by_patterns(r"pass: *(\d+) +fail:", r"pass: *\d+ +fail: *(\d+)"),
    "minitest": ruby,
    "node": by_patterns(r"^[#ℹ] pass (\d+)", r"^[#ℹ] (?:fail|cancelled) (\d+)", r"^[#ℹ] (?:skipped|todo) (\d+)"),
    "parson": by_patterns(r"^Tests passed: (\d+)", r"^Tests failed: (\d+)"),
    "pytest": pytest,
    "test-unit": ruby,
    "unittest": unittest,
}


def count(runners: Iterable[str], output: str) -> Counts:
    plain = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output)
    return sum((RUNNERS[runner](plain) for runner in runners), Counts())
