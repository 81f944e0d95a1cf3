"""Finds what would make a point fail, before a GPU is spent on it."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from tokendyno.artifacts.models import only_on_nodes
from tokendyno.artifacts.prepared import OnFetch
from tokendyno.artifacts.resolve import Resolver, has_own_tokenizer
from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.model.failures import LaunchError
from tokendyno.store.store import Store
from tokendyno.sweep.control.goals import Goal, Selected
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.executors.registry import capabilities_of
from tokendyno.sweep.jobs.job import load_for


class Preflight:
    """Each check gives the reason why a goal must fail, or None."""

    def __init__(self, root: Path, retries: int, progress: OnFetch) -> None:
        self._new_resolver = partial(Resolver, root, progress)
        self._resolver = self._new_resolver()
        self._retries = retries
        self._tries: Counter[tuple[str, str]] = Counter()
        self._prompt_problems: dict[bytes, str | None] = {}

    def prepare(self, goal: Goal) -> str | None:
        """Fetch a goal's image and model, and pin what their names stand for."""
        point = goal.task.point
        assert point.launch
        own, cwd = has_own_tokenizer(point), Path(goal.task.cwd)
        can = capabilities_of(goal.fleet.executor)
        try:
            goal.prepared = self._resolver.resolve(
                point.launch, goal.fleet, can, own_tokenizer=own, cwd=cwd
            )
        except LaunchError as error:
            names = point.launch.image, point.launch.model
            if not error.is_transient or self._tries[names] >= self._retries:
                return str(error)
            self._tries[names] += 1
            time.sleep(self._tries[names])
            self._resolver = self._new_resolver()  # The old one remembers the failure.
            return self.prepare(goal)
        return None

    def try_prompts(self, goal: Goal) -> str | None:
        """Make one of a prepared goal's prompts. This also fetches its tokenizer."""
        assert goal.prepared
        if not (load := load_for(goal.task, goal.prepared)):
            return None
        remote = capabilities_of(goal.fleet.executor).remote
        if remote and load.tokenizer and only_on_nodes(Path(load.tokenizer), goal.fleet):
            return None
        sample = replace(load, requests=1, warmup=0, conc=1)
        if (key := json.encode(sample)) not in self._prompt_problems:
            from tokendyno.load.client import prepare

            try:
                prepare(sample)
                self._prompt_problems[key] = None
            except InputError as error:
                self._prompt_problems[key] = str(error)
        return self._prompt_problems[key]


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
