"""Turns selected points into goals: each with its fleet, its files and what it may reuse."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from tokendyno.catalog.fleet import Fleet
from tokendyno.catalog.settings import read_settings
from tokendyno.catalog.tree import DiskTree, GitTree, Tree
from tokendyno.git import ask, git
from tokendyno.plan.planned import Planned
from tokendyno.plan.point import Point
from tokendyno.sweep import local
from tokendyno.sweep.goals import Goal, Selected
from tokendyno.sweep.job import Task
from tokendyno.sweep.options import Options

_DAY_SECONDS = 86_400


class Selector:
    def __init__(self, root: Path, exports: Path) -> None:
        self._root = root
        self._exports = exports
        self._fleets = read_settings(DiskTree(root)).fleet
        self._no_fleet = Fleet()
        self._export = cache(self._export_once)
        self.commit = ask(root, "rev-parse", "--verify", "--quiet", "HEAD")

    def select(
        self, points: Sequence[Planned], trees: Mapping[str, Tree], options: Options, now: float
    ) -> list[Selected]:
        """The timed points in their order, then their evals."""
        goals: dict[str, Goal] = {}
        selected = []
        for planned, point, fingerprint in _wanted(points, options):
            if first := fingerprint not in goals:
                task = self._task(planned, point, fingerprint, trees.get(fingerprint))
                goals[fingerprint] = self._goal(task, planned.skip, options, now)
            selected.append(Selected(planned.config, point, goals[fingerprint], first))
        return selected

    def _task(self, planned: Planned, point: Point, fingerprint: str, tree: Tree | None) -> Task:
        files, commit = tree.root.absolute() if tree else self._root, self.commit
        if isinstance(tree, GitTree):
            commit = tree.commit
            if point.sources or point.eval or (point.workload and point.workload.trace):
                files = self._export(commit)
        return Task(
            config=planned.config,
            fingerprint=fingerprint,
            point=point,
            files=str(files),
            commit=commit,
        )

    def _goal(self, task: Task, skip: str | None, options: Options, now: float) -> Goal:
        case = task.point.case
        fleet = self._fleets.get(case.runner, self._no_fleet)
        days = 0 if options.force else options.max_age_days
        oldest = 0 if days is None else now - days * _DAY_SECONDS
        goal = Goal(task, fleet, 1 if task.point.eval else options.repeats, oldest)
        if reason := skip or (local.lacks(case, fleet) if fleet.executor == "local" else None):
            goal.status, goal.reason = "skipped", reason
        return goal

    def _export_once(self, commit: str) -> Path:
        """A revision's files as a folder, since a worker's node may have no git."""
        folder = self._exports / commit
        folder.mkdir(parents=True, exist_ok=True)
        archive = git(self._root, "archive", commit)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        return folder


def _wanted(points: Sequence[Planned], options: Options) -> Iterator[tuple[Planned, Point, str]]:
    if options.timed:
        yield from ((planned, planned.point, planned.fingerprint) for planned in points)
    if options.evals:
        yield from ((p, p.eval, p.eval.fingerprint) for p in points if p.eval)
