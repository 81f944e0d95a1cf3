"""Finds what would make a point fail, before a GPU is spent on it."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from tokendyno.artifacts.models import only_on_nodes
from tokendyno.artifacts.prepared import OnFetch
from tokendyno.artifacts.resolve import Resolver, has_own_tokenizer
from tokendyno.artifacts.surroundings import declared_facts, inherited_by, inherited_by_script
from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.tree import DiskTree
from tokendyno.engines import engines
from tokendyno.machine import environment
from tokendyno.model.failures import LaunchError
from tokendyno.plan.planned import Planned
from tokendyno.plan.shell_use import ShellUse
from tokendyno.results.merged import require_merged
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
        self._shell = cache(lambda folder: ShellUse(DiskTree(folder)))
        self._tries: Counter[tuple[str, str]] = Counter()
        self._prompt_problems: dict[bytes, str | None] = {}

    def prepare(self, goal: Goal) -> str | None:
        """Fetch a goal's image and model, and pin what their names stand for."""
        point = goal.task.point
        assert point.launch
        own, cwd = has_own_tokenizer(point), Path(goal.task.cwd)
        can = capabilities_of(goal.fleet.executor)
        try:
            found = self._resolver.resolve(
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
        read = inherited_by_script(point.launch, self._shell(cwd).variables_read_by(point))
        facts = (found.resolved.surroundings or {}) | declared_facts(point, goal.fleet, read)
        resolved = replace(found.resolved, surroundings=facts)
        goal.prepared = replace(found, resolved=resolved, inherit=read)
        return None

    def try_prompts(self, goal: Goal) -> str | None:
        """Make one of a prepared goal's prompts. This also fetches its tokenizer."""
        assert goal.prepared
        if not (load := load_for(goal.task, goal.prepared)):
            return None
        remote = capabilities_of(goal.fleet.executor).remote
        if remote and load.tokenizer and only_on_nodes(Path(load.tokenizer), goal.fleet):
            return None
        sample = replace(load, requests=load.requests if load.dataset else 1, warmup=0, conc=1)
        if (key := json.encode(sample)) not in self._prompt_problems:
            from tokendyno.load.client import prepare

            try:
                prepare(sample)
                self._prompt_problems[key] = None
            except InputError as error:
                self._prompt_problems[key] = str(error)
        return self._prompt_problems[key]


def check_choice(
    points: Sequence[Planned], selected: Sequence[Selected], store: Store, options: Options
) -> None:
    """Raise what must stop a whole run before it begins."""
    if options.official:
        require_merged(store.root, points)
    _check_evals(selected, store, options)


def left_out_variables(goals: Iterable[Goal]) -> list[str]:
    """The variables here that an engine would read, and that some prepared goal won't get."""
    globs = [*environment.OF_LIBRARIES, *(g for each in engines().values() for g in each.variables)]
    present, left_out = environment.matching(globs).keys(), set[str]()
    for goal in (goal for goal in goals if present):
        launch, read = goal.launch, goal.prepared.inherit if goal.prepared else ()
        for server in launch.servers or [None]:
            own = [*server.env, *server.secrets] if server else launch.script and launch.script.env
            inherited = environment.matching([*inherited_by(launch, server), *read])
            left_out |= present - {*inherited, *(own or ())}
    return sorted(left_out)


def _check_evals(selected: Sequence[Selected], store: Store, options: Options) -> None:
    """Raise every mistake in the evals that are likely to be needed."""
    tasks = [each.goal.task for each in selected if each.goal.is_open and each.point.eval]
    tasks = [task for task in tasks if not task.point.behaviour]  # A script brings its own lm-eval.
    if not options.force and options.max_age_days is None:
        measured = store.measured((task.fingerprint for task in tasks), official=options.official)
        tasks = [task for task in tasks if task.fingerprint not in measured]
    problems: list[Problem] = []
    for files, own in grouped(tasks, lambda task: task.files).items():
        from tokendyno.probes.evals import eval_problems

        problems += eval_problems(filter(None, (task.point.eval for task in own)), Path(files))
    if problems:
        raise InputError(*problems)
