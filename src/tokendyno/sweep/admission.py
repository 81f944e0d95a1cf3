"""Turns selected points into goals, and finds what would fail before a GPU is spent on it."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from tokendyno.analysis.series import grouped
from tokendyno.catalog.fleet import Fleet
from tokendyno.catalog.settings import read_settings
from tokendyno.catalog.tree import DiskTree, GitTree, Tree
from tokendyno.errors import InputError, Problem
from tokendyno.git import ask, git
from tokendyno.plan.planned import Planned
from tokendyno.plan.point import Point
from tokendyno.store.store import Store
from tokendyno.sweep import local
from tokendyno.sweep.goals import Goal, Selected
from tokendyno.sweep.job import Task, load_of
from tokendyno.sweep.options import Options

_DAY_SECONDS = 86_400


class Admission:
    def __init__(self, root: Path, exports: Path) -> None:
        self._root = root
        self._exports = exports
        self._fleets = read_settings(DiskTree(root)).fleet
        self._no_fleet = Fleet()
        self._prompt_problems: dict[bytes, str | None] = {}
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
                task = self._task(planned, point, fingerprint, trees.get(planned.fingerprint))
                goals[fingerprint] = self._goal(task, planned.skip, options, now)
            selected.append(Selected(planned.config, point, goals[fingerprint], first))
        return selected

    def prompt_problem(self, goal: Goal) -> str | None:
        """Why no prompts can be made for a point. This also fetches its tokenizer."""
        assert goal.prepared
        if not (load := load_of(goal.task, goal.prepared)):
            return None
        if goal.fleet.executor == "slurm" and _only_on_nodes(load.tokenizer):
            return None
        sample = replace(load, requests=1, warmup=0, concurrency=1)
        if (key := json.encode(sample)) not in self._prompt_problems:
            from tokendyno.load.api import prepare

            try:
                prepare(sample)
                self._prompt_problems[key] = None
            except InputError as error:
                self._prompt_problems[key] = str(error)
        return self._prompt_problems[key]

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


def _only_on_nodes(source: str | None) -> bool:
    return bool(source and os.path.isabs(source) and not os.path.exists(source))


def _wanted(points: Sequence[Planned], options: Options) -> Iterator[tuple[Planned, Point, str]]:
    if options.timed:
        yield from ((planned, planned.point, planned.fingerprint) for planned in points)
    if options.evals:
        yield from ((p, p.eval, p.eval.fingerprint) for p in points if p.eval)


def check_evals(selected: Sequence[Selected], store: Store, options: Options) -> None:
    """Raise every mistake in the evals that are likely to be needed."""
    tasks = [each.goal.task for each in selected if each.goal.is_open and each.point.eval]
    if not options.force and options.max_age_days is None:
        measured = store.measured((task.fingerprint for task in tasks), official=options.official)
        tasks = [task for task in tasks if task.fingerprint not in measured]
    problems: list[Problem] = []
    for files, own in grouped(tasks, lambda task: task.files).items():
        from tokendyno.probes.evals import eval_problems

        problems += eval_problems(filter(None, (task.point.eval for task in own)), Path(files))
    if problems:
        raise InputError(*problems)
