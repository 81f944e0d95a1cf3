"""Reviews a pull request from git's objects, and tells the outcome in its comment and status."""

import msgspec

from tokendyno.base.errors import InputError
from tokendyno.base.git import merge_base, top_of
from tokendyno.base.gittree import GitTree
from tokendyno.catalog.settings import FILE as SETTINGS
from tokendyno.catalog.settings import read_settings
from tokendyno.gate.diff.change import change_between
from tokendyno.gate.review.findings import ERROR, OFF, Finding, as_markdown, has_errors, summary
from tokendyno.gate.review.owners import read_owners
from tokendyno.gate.review.pull_request import PullRequest, comments_in
from tokendyno.gate.review.runner import review, severity_of
from tokendyno.github.comment import set_part
from tokendyno.github.job import WorkflowJob, job_url
from tokendyno.github.payloads import Pull
from tokendyno.github.people import members_of
from tokendyno.github.remote import fetch_branch, fetch_commit

_STATUS = "tokendyno/gate"


def gate_pull(job: WorkflowJob) -> list[Finding] | None:
    """Review the request as it is now, since events can come late or be dropped. None if closed."""
    number = (job.event.issue or job.pull).number
    pull = msgspec.convert(job.api.call("GET", f"pulls/{number}"), Pull)
    if pull.state != "open":
        return None
    findings = _findings(job, pull)
    set_part(job.api, number, "gate", f"{as_markdown(findings)}\n\nReviewed at {pull.head.sha}.")
    # A job that a comment starts belongs to the default branch, so its own outcome won't do.
    job.api.call(
        "POST",
        f"statuses/{pull.head.sha}",
        state="failure" if has_errors(findings) else "success",
        context=_STATUS,
        description=summary(findings),
        target_url=job_url(),
    )
    return findings


def _findings(job: WorkflowJob, pull: Pull) -> list[Finding]:
    tip, head = fetch_branch(job.root, pull.base.ref), fetch_commit(job.root, pull.head.sha)
    try:
        change = change_between(job.root, merge_base(job.root, tip, head), head)
        # The rules are the tip's: an old branch point must not bring back old ones.
        rules = GitTree(job.root, tip)
        return review(change, _described(job, pull, rules), settings_from=rules)
    except InputError as error:
        return [
            Finding(
                "unreadable", ERROR, problem.file or SETTINGS, problem.line or 1, problem.message
            )
            for problem in error.problems
        ]


def _described(job: WorkflowJob, pull: Pull, rules: GitTree) -> PullRequest:
    about = pull.number, pull.title, pull.body or "", pull.user.login if pull.user else "ghost"
    if severity_of("signoff", read_settings(rules)) == OFF:
        return PullRequest(*about)
    paths = f"issues/{pull.number}/comments", f"pulls/{pull.number}/reviews"
    said = msgspec.json.encode([each for path in paths for each in job.api.listed(path)])
    lines = read_owners(GitTree(top_of(job.root), rules.commit)) or ()
    owners = {owner for line in lines for owner in line.owners}
    return PullRequest(*about, comments_in(said.decode(), "GitHub"), members_of(job.api, owners))
