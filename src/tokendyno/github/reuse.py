"""Promotes a merged pull request's run, if a maintainer wrote `/reuse-sweep-run [RUN]`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tokendyno.base.errors import Failure
from tokendyno.base.markdown import code, escape
from tokendyno.base.tree import DiskTree
from tokendyno.base.words import counted
from tokendyno.catalog.load import survey_catalog
from tokendyno.gate.review.checklist import visible
from tokendyno.github import results
from tokendyno.github.api import Api
from tokendyno.github.comment import comments_on, set_part
from tokendyno.github.job import WorkflowJob
from tokendyno.github.merge import fetch_merge, merge_of
from tokendyno.github.people import is_maintainer
from tokendyno.github.remote import check_out
from tokendyno.plan.planned import Planned
from tokendyno.results.promotion import promote
from tokendyno.store.store import Store
from tokendyno.workspace import added_between, plan

COMMAND = "/reuse-sweep-run"

_ASKED = re.compile(rf"^{COMMAND}(?:[ \t]+(\S+))?[ \t\r]*$", re.MULTILINE)
_FENCED = re.compile(r"^(```|~~~).*?(^\1|\Z)", re.MULTILINE | re.DOTALL)


class Settled(NamedTuple):
    measure: bool  # Whether a GPU runner is needed.
    told: str


def settle(job: WorkflowJob) -> Settled:
    """Promote what may be reused, and say what is left to measure. Safe to repeat."""
    root, pull = job.root, job.pull
    check_out(root, fetch_merge(root, pull))
    merge, store, tree = merge_of(root, pull), results.pulled(root), DiskTree(root)
    points = plan(tree, catalog=survey_catalog(tree)).points
    sound = [planned for planned in points if not planned.problems]
    asked = _run_asked_for(job.api, pull.number)
    told = [] if asked is None else [_reused(store, pull.number, asked, sound)]
    results.push(store)
    brought = [planned for planned in added_between(root, *merge, sound) if not planned.skip]
    official = store.measured((each for p in brought for each in p.fingerprints), official=True)
    left = {p.fingerprint for p in brought if not official.issuperset(p.fingerprints)}
    if told or brought:
        told.append(f"The merge leaves {counted(len(left), 'point')} to measure officially.")
        set_part(job.api, pull.number, "reuse", "\n\n".join(["### Merge", *told]))
    # A point with a mistake here may name a file that only the GPU runner has.
    measure = bool(left) or len(sound) < len(points)
    return Settled(measure, "\n".join(told) or "The merge adds no point.")


def _run_asked_for(api: Api, number: int) -> str | None:
    """The last RUN that a maintainer gave: empty for the latest run, and None if none asked."""
    strangers = set()
    for comment in reversed(comments_on(api, number)):
        named: list[str] = _ASKED.findall(_FENCED.sub("", visible(comment.body)))
        if named and comment.user not in strangers:
            if is_maintainer(api, comment.user):
                return named[-1]
            strangers.add(comment.user)
    return None


def _reused(store: Store, number: int, prefix: str, merged: Sequence[Planned]) -> str:
    runs = [run for run in results.runs_by_pull(store).get(number, ()) if run.id.startswith(prefix)]
    if not runs or (prefix and len(runs) > 1):
        asked = code(f"{COMMAND} {prefix[:80]}".strip())
        return f"Nothing is reused: {asked} fits {counted(len(runs), 'run')} of this pull request."
    try:
        promoted = promote(store, runs[-1], merged).promoted
    except Failure as error:
        return escape(str(error)[:1500])
    return f"Promoted {counted(len(promoted), 'point')} from run {code(runs[-1].id)}."
