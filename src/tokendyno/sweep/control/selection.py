"""Turns selected points into goals: each with its fleet, its files and what it may reuse."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.git import ask
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.catalog.settings import read_settings
from tokendyno.model.point import Point
from tokendyno.plan.planned import Planned
from tokendyno.sweep.control.goals import Goal, Selected
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.revisions import RevisionFiles
from tokendyno.sweep.executors.registry import EXECUTORS
from tokendyno.sweep.jobs.job import Task


class Selector:
    def __init__(self, root: Path, exports: Path) -> None:
        self._root = root
        self._settings = read_settings(DiskTree(root))
        self._revision = cache(lambda commit: RevisionFiles(root, commit, exports / commit))
        self.commit = ask(root, "rev-parse", "--verify", "--quiet", "HEAD")

    def select(
        self, points: Sequence[Planned], trees: Mapping[str, Tree], options: Options
    ) -> list[Selected]:
        """The timed points in their order, then their evals. Raises InputError."""
        goals: dict[str, Goal] = {}
        selected = []
        problems: list[Problem] = []
        for planned, point, fingerprint in _wanted(points, options):
            if first := fingerprint not in goals:
                tree = trees.get(fingerprint)
                task = self._task(planned, point, fingerprint, tree)
                goal = goals[fingerprint] = self._goal(task, planned.skip, options)
                if isinstance(tree, GitTree) and goal.is_open:
                    problems += self._move_to(tree.commit, goal, planned)
            selected.append(Selected(planned.config, point, goals[fingerprint], first))
        if problems:
            raise InputError(*problems)
        return selected

    def _task(self, planned: Planned, point: Point, fingerprint: str, tree: Tree | None) -> Task:
        root = str(tree.root.absolute() if tree else self._root)
        return Task(
            config=planned.config,
            fingerprint=fingerprint,
            point=point,
            files=root,
            cwd=root,
            commit=self.commit,
        )

    def _goal(self, task: Task, skip: str | None, options: Options) -> Goal:
        case = task.point.case
        fleet = self._settings.fleet_for(case)
        goal = Goal(task, fleet, 1 if task.point.eval else options.repeats)
        if reason := skip or EXECUTORS[fleet.executor].obstacle(case, fleet):
            goal.status, goal.reason = "skipped", reason
        return goal

    def _move_to(self, commit: str, goal: Goal, planned: Planned) -> list[Problem]:
        """Give a goal the files of its revision, and tell what stands in the way."""
        revision, point = self._revision(commit), goal.task.point
        assert point.launch
        files, cwd = revision.data_folder(point), revision.start_folder(point.launch)
        goal.task = replace(goal.task, files=str(files), cwd=str(cwd), commit=commit)
        return [
            Problem(f"{planned.config} at {commit[:7]} {mistake}", planned.file, planned.line)
            for mistake in revision.mistakes(point.launch, goal.fleet)
        ]


def _wanted(points: Sequence[Planned], options: Options) -> Iterator[tuple[Planned, Point, str]]:
    if options.timed:
        yield from ((planned, planned.point, planned.fingerprint) for planned in points)
    if options.evals:
        yield from ((p, p.eval, p.eval.fingerprint) for p in points if p.eval)
