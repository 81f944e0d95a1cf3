"""Opens a pull request for each config whose image has a newer release."""

import re

from tokendyno.base.errors import Failure
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import survey_catalog
from tokendyno.gate.edit.outdated import Outdated, find_outdated
from tokendyno.github import proposing, remote
from tokendyno.github.job import WorkflowJob


def propose_bumps(job: WorkflowJob, most: int) -> tuple[list[str], list[str]]:
    """The addresses of the new pull requests, and what went wrong with the others."""
    tip = remote.fetch_branch(job.root, job.default_branch)
    remote.name_default(job.root, job.default_branch)
    remote.check_out(job.root, tip)
    outdated, problems = find_outdated(survey_catalog(DiskTree(job.root)))
    opened: list[str] = []
    for each in outdated:
        # A request that was closed is an answer too, so its bump is not proposed again.
        if len(opened) < most and not proposing.pulls_from(job.api, _branch_of(each)):
            try:
                opened.append(_propose(job, each, tip))
            except Failure as error:
                problems.append(f"{each.config}: {error}")
    return opened, problems


def _branch_of(outdated: Outdated) -> str:
    return "tokendyno/" + re.sub(r"[^\w.-]|\.\.", "-", f"{outdated.config}-{outdated.newer[-1]}")


def _propose(job: WorkflowJob, outdated: Outdated, tip: str) -> str:
    root, branch = job.root, _branch_of(outdated)
    if remote.has_branch(root, branch):  # An earlier job ended between its push and its request.
        remote.check_out(root, remote.fetch_branch(root, branch))
    else:
        remote.check_out(root, tip)
        proposing.edit_config(root, ["bump", outdated.config, "--image", outdated.latest])
        proposing.commit_edit(root, branch, f"Update {outdated.config} to {outdated.newer[-1]}")
    pull = proposing.open_pull(job, branch)
    proposing.see_reviewed(job, pull)
    return pull.html_url
