"""The three steps of a job that measures. Only the first and the last hold credentials."""

import os
from collections.abc import Sequence

from tokendyno.base.errors import InputError
from tokendyno.base.git import commit_of
from tokendyno.github import remote, results
from tokendyno.github.job import WorkflowJob
from tokendyno.github.merge import fetch_merge, merge_of
from tokendyno.plan.planned import Planned
from tokendyno.store.store import open_store
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.runs import cancel
from tokendyno.sweep.jobs.work import Work
from tokendyno.workspace import added_between, added_since


def prepare(job: WorkflowJob) -> str:
    """Pull the results, and check out the commit to measure, which is returned."""
    root, pull = job.root, job.event.pull_request
    results.pulled(root)
    if not pull:
        commit = remote.fetch_branch(root, job.default_branch)
        commit = os.environ.get("TOKENDYNO_COMMIT") or commit  # All parts of a sweep measure one.
    elif pull.merged:
        commit = fetch_merge(root, pull)
    else:
        remote.fetch_branch(root, pull.base.ref)
        commit = remote.fetch_commit(root, pull.head.sha)
    remote.name_default(root, job.default_branch)
    remote.check_out(root, commit)
    return commit


def chosen(
    job: WorkflowJob, points: Sequence[Planned], repeats: int, max_age_days: float | None
) -> tuple[Sequence[Planned], Options]:
    """What the event asks for: a request's points, a merge's, or on a schedule all of them."""
    root, pull = job.root, job.event.pull_request
    number = None
    if pull and pull.merged:
        points = added_between(root, *merge_of(root, pull), points)
    elif pull:
        if commit_of(root, "HEAD") != pull.head.sha:
            raise InputError(f'{pull.head.sha} is not checked out. Run "github prepare" first.')
        points = added_since(root, remote.tracking(pull.base.ref), points)
        number = pull.number
    return points, Options(
        repeats=repeats, max_age_days=max_age_days, official=number is None, pull_request=number
    )


def save(job: WorkflowJob) -> int:
    """End what a cancelled or killed sweep has left, and push all that it measured."""
    results.keep_outside_checkout()
    # Ending Slurm jobs can outlast the few minutes that a cancelled job gets, so push first too.
    count = results.push(open_store(job.root))
    work = Work(job.root)
    if going := work.open_runs():
        cancel(work, going)
        count += results.push(open_store(job.root))
    return count
