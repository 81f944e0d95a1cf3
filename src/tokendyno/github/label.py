"""Decides whether an event is a maintainer's request to sweep a pull request's commit."""

import os
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from tokendyno.base.markdown import code
from tokendyno.github.api import NotFound
from tokendyno.github.comment import set_part
from tokendyno.github.job import WorkflowJob
from tokendyno.github.payloads import Label
from tokendyno.github.people import is_maintainer

_FORK_RUNNER = "TOKENDYNO_FORK_RUNNER"


class Decision(NamedTuple):
    sweep: bool
    why: str


def admit(job: WorkflowJob, label: str) -> Decision:
    """A label that does not stand for the newest commit is taken off, to be put on again."""
    pull, event = job.pull, job.event
    labels = {"labeled": (event.label,), "synchronize": pull.labels}.get(event.action or "", ())
    if pull.state != "open" or not any(_is_named(each, label) for each in labels):
        return Decision(False, f'No sweep is asked for. The label "{label}" asks for one.')
    refusal = _refusal(job)
    if refusal:
        with suppress(NotFound):
            job.api.call("DELETE", f"issues/{pull.number}/labels/{quote(label, safe='')}")
        refusal = (
            f"{pull.head.sha} is not swept, since {refusal}. "
            f"A maintainer can read it, and put the label {code(label)} on again."
        )
    set_part(job.api, pull.number, "label", refusal)
    return Decision(not refusal, refusal or f"{pull.head.sha} will be swept.")


def _is_named(label: Label | None, name: str) -> bool:
    return label is not None and label.name.lower() == name.lower()


def _refusal(job: WorkflowJob) -> str:
    pushed = job.event.action == "synchronize"
    if pushed and job.pull.is_from_fork:
        return "it was pushed to a fork after the label was put on"
    if not is_maintainer(job.api, job.event.sender):
        return f"it was not a maintainer who {'pushed' if pushed else 'labelled'} it"
    if job.pull.is_from_fork and not os.environ.get(_FORK_RUNNER, "").strip():
        return f"it is a fork's, and the variable {code(_FORK_RUNNER)} names no runner for forks"
    return ""
