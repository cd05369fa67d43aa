"""The list of projects."""

import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Project:
    """One entry of projects.toml, which explains the fields."""

    repository: str
    commit: str
    ecosystem: str
    test: str
    runners: list[str]
    install: str = ""
    downloads: bool = False

    @property
    def folder(self) -> str:
        return self.repository.replace("/", "+")

    @property
    def names(self) -> set[str]:
        return {self.repository, self.folder, self.repository.split("/")[1], self.ecosystem}


def choose(names: list[str]) -> list[Project]:
    """The projects that the names stand for, or all of them if there are no names."""
    entries = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())["project"]
    projects = [Project(**entry) for entry in entries]
    if unknown := set(names).difference(*(project.names for project in projects)):
        raise LookupError(f"not on the list: {', '.join(sorted(unknown))}")
    return [project for project in projects if not names or project.names.intersection(names)]
