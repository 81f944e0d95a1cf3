"""Answers a maintainer's comment: `/tokendyno config ...`, or `/tokendyno describe`."""

import re
import shlex

import msgspec

from tokendyno.base.errors import Failure, InputError
from tokendyno.base.masking import Masker
from tokendyno.github import proposing, remote
from tokendyno.github.job import WorkflowJob
from tokendyno.github.payloads import Pull
from tokendyno.github.people import is_maintainer

COMMAND = "/tokendyno"
_EDITS = ("add", "arm", "bump", "clone", "extend", "set", "unset")
_NAMES_A_FOLDER = re.compile(r"-C|--vllm-recipes")
_USAGE = f"Write `{COMMAND} describe`, or `{COMMAND} config` with one of {', '.join(_EDITS)}."


def answer(job: WorkflowJob) -> str | None:
    """Do what a comment asks, and reply. None if it asks nothing, or is no maintainer's."""
    issue, comment = job.event.issue, job.event.comment
    if not (issue and comment and comment.body.split()[:1] == [COMMAND]):
        return None
    if not is_maintainer(job.api, comment.user):
        return None
    try:
        reply = _do(job, issue.number, _words(comment.body))
    except (Failure, InputError) as error:
        reply = f"Nothing was changed.\n\n{_quoted(str(error))}"
    job.api.call("POST", f"issues/{issue.number}/comments", body=reply)
    return reply


def _words(body: str) -> list[str]:
    """Those of its first paragraph. A quoted command may span lines."""
    text = re.sub(r"\\[ \t]*\n", " ", body.replace("\r\n", "\n").strip().partition("\n\n")[0])
    try:
        return shlex.split(text)[1:]
    except ValueError as error:
        raise InputError(f"The command can't be read: {str(error).lower()}.") from None


def _do(job: WorkflowJob, number: int, words: list[str]) -> str:
    is_pull = bool(job.event.issue and job.event.issue.pull_request)
    pull = msgspec.convert(job.api.call("GET", f"pulls/{number}"), Pull) if is_pull else None
    if words == ["describe"] and pull:
        return _describe(job, pull)
    if words == ["describe"]:
        raise InputError("Ask for that in a pull request.")
    if words[:1] != ["config"] or "".join(words[1:2]) not in _EDITS:
        return _USAGE
    if any(map(_NAMES_A_FOLDER.match, words)):
        raise InputError("A comment may name no folder. Leave out -C and --vllm-recipes.")
    return _edit(job, number, pull, words[1:])


def _describe(job: WorkflowJob, pull: Pull) -> str:
    base = remote.fetch_branch(job.root, pull.base.ref)
    _, body = proposing.described(job.root, base, remote.fetch_commit(job.root, pull.head.sha))
    closes = re.findall(r"(?im)^(?:closes|fixes|resolves) #\d+\.?", pull.body or "")
    job.api.call("PATCH", f"pulls/{pull.number}", body="\n\n".join([body, *closes]))
    proposing.see_reviewed(job, pull)
    return f"The body of {pull.html_url} is written anew, from its difference."


def _edit(job: WorkflowJob, number: int, pull: Pull | None, words: list[str]) -> str:
    root, branch = job.root, f"tokendyno/issue-{number}"
    if pull and (pull.state != "open" or pull.is_from_fork):
        raise InputError("Only an open pull request from this repository can be given a commit.")
    if not pull:
        earlier = proposing.pulls_from(job.api, branch)
        while earlier and earlier[0].state != "open":  # Its branch may hold merged commits.
            branch += "-again"
            earlier = proposing.pulls_from(job.api, branch)
        pull = next(iter(earlier), None)
    branch = pull.head.ref if pull else branch
    start = remote.fetch_branch(root, job.default_branch)
    remote.name_default(root, job.default_branch)
    if remote.has_branch(root, branch):
        start = remote.fetch_branch(root, branch)
    remote.check_out(root, start)
    notes = proposing.edit_config(root, words)
    subject = f"Run config {' '.join(words[:2])}, as asked in #{number}"
    if not proposing.commit_edit(root, branch, subject):
        return _quoted(notes)
    done = "has a new commit" if pull else "is open"
    pull = pull or proposing.open_pull(job, branch, closes=number)
    proposing.see_reviewed(job, pull)
    return f"{pull.html_url} {done}.\n\n{_quoted(notes)}"


def _quoted(text: str) -> str:
    """So that it can format nothing, and call on nobody."""
    return "\n".join(f"    {line}" for line in Masker().text(text)[-4000:].splitlines())
