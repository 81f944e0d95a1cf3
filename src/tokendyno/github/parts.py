"""Divides a sweep among GitHub's runners, and gathers their parts into one run.

`divide` stores the start of the run. Each runner measures its own points under that run's id, and
hands on its manifest as an artifact. `gather` stores the run's end. A sweep that needs just one
runner is an ordinary run of that runner.
"""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tokendyno.base.files import write_whole
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import survey_catalog
from tokendyno.catalog.settings import Settings, read_settings
from tokendyno.github import results, sweeping
from tokendyno.github.job import WorkflowJob, variable
from tokendyno.model.records import Run
from tokendyno.plan.planned import Planned
from tokendyno.store.entries import new_id, write_run_end, write_run_start
from tokendyno.store.sequence import Sequencer
from tokendyno.store.store import open_store
from tokendyno.sweep.control import gpu_time
from tokendyno.sweep.control.controller import new_run
from tokendyno.sweep.jobs.work import Work
from tokendyno.workspace import plan

PARTS = "tokendyno-parts"  # In the runner's temporary folder.


class Division(NamedTuple):
    runners: list[str]
    run: str  # Empty if there is just one.
    commit: str


def divide(job: WorkflowJob) -> Division:
    commit, tree = sweeping.prepare(job), DiskTree(job.root)
    # A point with a mistake here may name a file that only its own runner has.
    points, options = sweeping.chosen(job, plan(tree, catalog=survey_catalog(tree)).points, 1, None)
    settings = read_settings(tree)
    runners = sorted({_runner_of(planned, settings) for planned in points if not planned.skip})
    if len(runners) < 2:
        return Division(runners, "", commit)
    store = open_store(job.root)
    run = new_run(job.root, new_id(), options, commit, Sequencer(store).now())
    write_run_start(store.writable(), run)
    results.push(open_store(job.root))
    return Division(runners, run.id, commit)


def own_share(root: Path, points: Sequence[Planned]) -> Sequence[Planned]:
    """The points that fall to this job. One that is no part of a divided sweep has them all."""
    if not os.environ.get("TOKENDYNO_RUN"):
        return points
    settings, part = read_settings(DiskTree(root)), variable("TOKENDYNO_PART")
    return [planned for planned in points if _runner_of(planned, settings) == part]


def open_run(root: Path) -> str | None:
    """The run that this job is a part of. A job that is run again after its end makes its own."""
    run_id = os.environ.get("TOKENDYNO_RUN")
    return run_id if run_id and not open_store(root).run(run_id).finished else None


def hand_on(root: Path) -> None:
    run_id = os.environ.get("TOKENDYNO_RUN")
    if run_id and (saved := Work(root).run(run_id).load()):
        write_whole(_folder() / f"{new_id()}.json", msgspec.json.encode(saved[0]))


def gather(root: Path) -> Run:
    store = results.pulled(root)
    parts = [
        msgspec.json.decode(f.read_bytes(), type=Run) for f in sorted(_folder().glob("*.json"))
    ]
    states = {"interrupted" if part.state == "running" else part.state for part in parts}
    if len(parts) < len(json.loads(variable("TOKENDYNO_RUNNERS"))):
        states.add("interrupted")
    begun = store.run(variable("TOKENDYNO_RUN"))
    told = [answer for part in parts for answer in part.points]
    known = {answer.fingerprint for answer in told}
    run = replace(
        begun,
        points=(*told, *(answer for answer in begun.points if answer.fingerprint not in known)),
        state=next(s for s in ("cancelled", "interrupted", "failed", "finished") if s in states),
        gpu_seconds=gpu_time.total(part.gpu_seconds for part in parts),
        finished=time.time(),
    )
    write_run_end(store.writable(), run)
    results.push(open_store(root))
    return run


def _runner_of(planned: Planned, settings: Settings) -> str:
    """InferenceX's runners carry the labels of its catalog."""
    label = planned.point.case.runner
    fleet, usual = settings.fleet_of(label), os.environ.get("TOKENDYNO_RUNNER") or "self-hosted"
    return fleet.github_runner or (label if fleet.uses_launchers else usual)


def _folder() -> Path:
    return Path(variable("RUNNER_TEMP"), PARTS)
