"""A point with what its fingerprint leaves out, and the plan that lists them."""

from dataclasses import dataclass
from typing import NamedTuple

from tokendyno.analysis.limits import Fit
from tokendyno.base.errors import InputError, Problem, Warn
from tokendyno.model.point import Point


@dataclass(frozen=True, slots=True)
class Planned:
    config: str
    file: str
    line: int
    point: Point
    fingerprint: str
    recipe: str | None = None
    recipe_files: tuple[str, ...] = ()  # The workspace's files that its recipe draws on.
    eval: Point | None = None  # The check of accuracy that goes with it.
    marked: bool = False  # Whether the catalog marks it for one. Its recipe may overrule that.
    skip: str | None = None  # Why it cannot run anywhere, such as a missing recipe.
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()  # It can run, but its figures may mislead.
    fit: Fit | None = None  # Set by `workspace.fitted`, where it is known.

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """Its own, and its eval's."""
        return (self.fingerprint, self.eval.fingerprint) if self.eval else (self.fingerprint,)


class Outlook(NamedTuple):
    """What a run would do with a point."""

    measured: bool  # It has a valid result.
    again: str | None = None  # Why it, or the point that it replaces, would be measured again.
    unpinned: tuple[str, ...] = ()

    @property
    def is_reused(self) -> bool:
        return self.measured and not self.again


@dataclass(frozen=True, slots=True)
class Plan:
    points: tuple[Planned, ...]
    problems: tuple[Problem, ...] = ()  # Those of whole files; a point carries its own.
    warnings: tuple[Problem, ...] = ()

    @property
    def all_problems(self) -> list[Problem]:
        found = [*self.problems, *(p for point in self.points for p in point.problems)]
        return sorted(dict.fromkeys(found), key=lambda p: (p.file or "", p.line or 0))

    @property
    def all_warnings(self) -> list[Problem]:
        return list(dict.fromkeys([*self.warnings, *(w for p in self.points for w in p.warnings)]))

    @property
    def current(self) -> dict[str, str]:
        """The fingerprint of each sound point and eval, with its config."""
        return {each: p.config for p in self.points if not p.problems for each in p.fingerprints}

    def checked(self, warn: Warn | None = None) -> tuple[Planned, ...]:
        """The points, or an InputError with every mistake. `warn` is given the warnings."""
        if problems := self.all_problems:
            raise InputError(*problems)
        if warn:
            warn(self.all_warnings)
        return self.points
