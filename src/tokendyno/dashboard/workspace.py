"""What the dashboard knows of a workspace: its store, and what its files declare.

A server stays up while files are edited and runs go on, so both are kept fresh.
"""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.git import ask
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.catalog.changelog import CHANGELOG, Entry, read_changelog
from tokendyno.catalog.load import master_files, survey_catalog
from tokendyno.catalog.passmarks import read_pass_marks
from tokendyno.catalog.settings import Settings, read_settings
from tokendyno.model.coordinates import Coordinates
from tokendyno.model.passmark import PassMarks
from tokendyno.plan.planned import Planned
from tokendyno.results.current import current_of
from tokendyno.store.store import Store, open_store
from tokendyno.workspace import plan


@dataclass(frozen=True)
class Declarations:
    """What can be read of the files. Results are still worth seeing beside a broken one."""

    root: Path
    has_catalog: bool
    points: tuple[Planned, ...]
    settings: Settings
    pass_marks: PassMarks
    changelog: list[Entry]
    problems: tuple[Problem, ...]

    @cached_property
    def by_chart(self) -> dict[tuple[str, str], list[tuple[str, Coordinates]]]:
        """Each point's config and coordinates."""
        placed = ((planned.config, planned.point.coordinates) for planned in self.points)
        return grouped(placed, lambda each: each[1].chart)

    @cached_property
    def changelog_times(self) -> dict[int, float]:
        return commit_times(self.root)


@dataclass(frozen=True)
class Workspace:
    store: Store
    declared: Declarations

    @cached_property
    def current(self) -> dict[str, str]:
        """The config of each fingerprint that belongs on a curve."""
        return current_of(self.store, self.declared.points)


class Watcher:
    """Gives the workspace as it is now, and plans it again only after a file has changed."""

    def __init__(self, root: Path) -> None:
        self._store = open_store(root)
        self._lock = Lock()
        self._tree = _RememberingTree(root)
        self._declared = _declarations(self._tree)

    def workspace(self) -> Workspace:
        with self._lock:
            self._store.refresh()
            if self._tree.has_changed():
                tree = _RememberingTree(self._tree.root)
                self._tree, self._declared = tree, _declarations(tree)
            return Workspace(self._store, self._declared)


def _declarations(tree: Tree) -> Declarations:
    catalog = survey_catalog(tree)
    planned = plan(tree, catalog=catalog)
    problems = [*catalog.problems, *planned.all_problems]
    settings, marks, changelog = Settings(), PassMarks(), []
    try:
        settings = read_settings(tree)
        marks = read_pass_marks(tree, settings)
        changelog = read_changelog(tree)
    except InputError as error:
        problems += error.problems
    sound = tuple(point for point in planned.points if not point.problems)
    has_catalog = bool(master_files(tree))
    return Declarations(
        tree.root, has_catalog, sound, settings, marks, changelog, tuple(dict.fromkeys(problems))
    )


class _RememberingTree(DiskTree):
    """Remembers what it was asked for, since a recipe may draw on any file."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._listings: dict[str, list[str]] = {}

    def size(self, path: str) -> int | None:
        self._stamps.setdefault(path, self._stamp(path))
        return super().size(path)

    def paths(self, folder: str = "") -> list[str]:
        return list(self._listings.setdefault(folder, super().paths(folder)))

    def has_changed(self) -> bool:
        listing = super().paths
        return any(self._stamp(path) != old for path, old in self._stamps.items()) or any(
            listing(folder) != old for folder, old in self._listings.items()
        )

    def _stamp(self, path: str) -> tuple[int, int] | None:
        try:
            status = os.stat(os.path.join(self.root, path))
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size


_BLAMED = re.compile(
    r"^[0-9a-f]{40,64} \d+ (?P<line>\d+).*\n(?:[^\t].*\n)*?committer-time (?P<time>\d+)\n"
    r"(?:[^\t].*\n)*?(?P<boundary>boundary\n)?(?:previous .*\n)?filename ",
    re.MULTILINE,
)


def commit_times(root: Path) -> dict[int, float]:
    """When each line reached this branch. Lines that git can't date are left out."""
    blame = ask(root, "blame", "--first-parent", "--line-porcelain", "--", CHANGELOG) or ""
    # A shallow clone lays all older lines on its oldest commit.
    shallow = ask(root, "rev-parse", "--is-shallow-repository") == "true"
    return {
        int(match["line"]): float(match["time"])
        for match in _BLAMED.finditer(blame)
        if not (shallow and match["boundary"])
    }
