"""Puts together the checks that a workspace's points call for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokendyno.artifacts.resolve import has_own_tokenizer
from tokendyno.base.errors import Diagnosis, InputError, from_error
from tokendyno.base.files import cache_folder
from tokendyno.base.hubcache import hub_cache
from tokendyno.base.tree import DiskTree
from tokendyno.base.words import counted
from tokendyno.catalog.settings import Settings, read_settings
from tokendyno.doctor import checks
from tokendyno.model.images import is_endpoint
from tokendyno.plan.display import skip_counts
from tokendyno.plan.planned import Planned
from tokendyno.probes import evals, gpu_readings
from tokendyno.store.store import open_store
from tokendyno.sweep.executors.registry import EXECUTORS


def examine(root: Path, points: Sequence[Planned]) -> list[Diagnosis]:
    return list(dict.fromkeys(_diagnoses(root, points, read_settings(DiskTree(root)))))


def _diagnoses(root: Path, points: Sequence[Planned], settings: Settings) -> Iterator[Diagnosis]:
    needs, runnable, skipped = [], [], {}
    reasons = [planned.skip for planned in points]
    for planned in (planned for planned in points if not planned.skip):
        point = planned.point
        fleet = settings.fleet_for(point.case)
        if reason := EXECUTORS[fleet.executor].obstacle(point.case, fleet):
            skipped[point.case.runner] = reason.rstrip(".")
            reasons.append(reason)
        elif point.launch:
            runnable.append(planned)
            if not (point.launch.runners or is_endpoint(point.launch.image)):
                needs.append(checks.Need(point.launch, fleet, has_own_tokenizer(point)))
    yield from checks.check_runtimes(needs, root)
    yield from checks.check_gpus(skipped)
    if missing := gpu_readings.missing_library():
        yield Diagnosis("gpus", "warning", "Points will have no energy figures.", missing)
    for name, executor in EXECUTORS.items():
        yield from executor.diagnose(
            {k: v for k, v in settings.fleet.items() if v.executor == name}
        )
    yield from checks.check_models(needs, root)
    caches = [(cache_folder(), "TOKENDYNO_CACHE"), (hub_cache(), "HF_HUB_CACHE")]
    yield from checks.check_disk(caches)
    yield from checks.check_open_files(max((p.point.case.conc for p in runnable), default=1))
    yield from _check_store(root)
    yield from _check_workspace(points, runnable, skip_counts(reasons))


def _check_workspace(
    points: Sequence[Planned], runnable: Sequence[Planned], skipped: Sequence[str]
) -> Iterator[Diagnosis]:
    if any(p.eval and not p.eval.behaviour for p in runnable) and (lack := evals.missing_library()):
        message = 'Some points have evals, so "run" refuses them without --no-evals.'
        yield Diagnosis("workspace", "warning", message, lack)
    total = f"{len(runnable):,} of its {counted(len(points), 'point')} can be run."
    message = "\n".join([total, *skipped])
    if runnable:
        yield Diagnosis("workspace", "ok", message)
    elif points:
        fix = '"tokendyno plan" says which need a recipe, and the "gpus" check which need a GPU.'
        yield Diagnosis("workspace", "warning", message, fix)
    else:
        fix = 'Write one with "tokendyno init", or name one with -C.'
        yield Diagnosis("workspace", "warning", "This folder declares no configs.", fix)


def _check_store(root: Path) -> Iterator[Diagnosis]:
    try:
        store = open_store(root, read_only=True)
    except InputError as error:
        yield from_error("store", str(error))
        return
    for check in checks.check_disk([(store.path, "TOKENDYNO_RESULTS")]):
        yield check._replace(check="store")
    for problem in store.damaged():
        yield from_error("store", str(problem).removeprefix(f"{root}{os.sep}"), "warning")
