"""Turns an edit of the working tree into a commit on a branch, with a pull request for it."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import msgspec

from tokendyno.base.errors import Failure
from tokendyno.base.git import commit_of, git, merge_base
from tokendyno.base.secrets import workflow_credentials
from tokendyno.gate.description import as_pull_request
from tokendyno.gate.diff.change import change_between
from tokendyno.github import remote
from tokendyno.github.api import Api
from tokendyno.github.gating import gate_pull
from tokendyno.github.job import WorkflowJob
from tokendyno.github.payloads import Issue, Pull
from tokendyno.store.store import open_store


def edit_config(root: Path, words: Sequence[str]) -> str:
    """Run `tokendyno config` with some words and no shell, and give its notes. Raises Failure."""
    hidden = {*workflow_credentials(), "GITHUB_TOKEN"}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "tokendyno", "config", *words],
        cwd=root,
        env={name: value for name, value in os.environ.items() if name not in hidden},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Failure(done.stderr.strip())
    return done.stderr.strip()


def commit_edit(root: Path, branch: str, subject: str) -> bool:
    """Push the working tree's edits to a branch. False if there are none."""
    git(root, "add", "--all", "--", ".")
    if not git(root, "diff", "--cached", "--name-only"):
        return False
    git(root, *remote.AS_BOT, "commit", "--quiet", "--no-verify", "--message", subject)
    remote.push(root, "HEAD", branch)
    return True


def described(root: Path, base: str, head: str = "HEAD") -> tuple[str, str]:
    """A pull request's title and body."""
    change = change_between(root, merge_base(root, base, head), commit_of(root, head))
    return as_pull_request(change, open_store(root, read_only=True))


def pulls_from(api: Api, branch: str) -> list[Pull]:
    """Open or closed, the latest first."""
    head = quote(f"{api.repository.partition('/')[0]}:{branch}", safe="")
    return msgspec.convert(api.call("GET", f"pulls?state=all&head={head}"), list[Pull])


def open_pull(job: WorkflowJob, branch: str, closes: int | None = None) -> Pull:
    """For the branch that is checked out."""
    title, body = described(job.root, remote.tracking(job.default_branch))
    body += f"\n\nCloses #{closes}." if closes else ""
    api = replace(job.api, token=_own_token() or job.api.token)
    fields = {"title": title, "body": body, "head": branch, "base": job.default_branch}
    return msgspec.convert(api.call("POST", "pulls", **fields), Pull)


def see_reviewed(job: WorkflowJob, pull: Pull) -> None:
    """What a workflow's own token does starts no other workflow, so the gate is run here."""
    if not _own_token():
        event = msgspec.structs.replace(job.event, issue=Issue(pull.number))
        gate_pull(replace(job, event=event))


def _own_token() -> str | None:
    return os.environ.get("TOKENDYNO_PUSH_TOKEN")
