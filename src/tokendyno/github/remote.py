"""Fetches from the repository and pushes to it. The token is never on disk or in an argument."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokendyno.base.errors import Failure, InputError
from tokendyno.base.git import ask, commit_of, git, top_of
from tokendyno.github.job import variable

BOT = "github-actions[bot]"  # Who acts, with a workflow's own token.
AS_BOT = ("-c", f"user.name={BOT}", "-c", f"user.email=41898282+{BOT}@users.noreply.github.com")


def tracking(branch: str) -> str:
    return f"refs/remotes/origin/{branch}"


def fetch_branch(root: Path, branch: str) -> str:
    """The commit at which a branch stands now. It may have moved since the event."""
    _exchange(root, "fetch", "--no-tags", "origin", f"+refs/heads/{branch}:{tracking(branch)}")
    return commit_of(root, tracking(branch))


def name_default(root: Path, branch: str) -> None:
    """Tell git which branch is the default one. A workflow's checkout does not know."""
    git(root, "symbolic-ref", tracking("HEAD"), tracking(branch))


def fetch_commit(root: Path, commit: str) -> str:
    """Fetch a commit by its hash, since a pull request's ref follows later pushes."""
    if ask(root, "cat-file", "-e", "--end-of-options", commit) is None:
        _exchange(root, "fetch", "--no-tags", "--end-of-options", "origin", commit)
    return commit


def has_branch(root: Path, branch: str) -> bool:
    return bool(_exchange(root, "ls-remote", "origin", f"refs/heads/{branch}"))


def check_out(root: Path, commit: str) -> None:
    git(root, "checkout", "--quiet", "--force", "--detach", commit, "--")


def push(root: Path, commit: str, branch: str, *, force: bool = False) -> None:
    _exchange(root, "push", "origin", f"{'+' * force}{commit}:refs/heads/{branch}")


def _exchange(root: Path, *args: str) -> bytes:
    try:
        with _signed_in():
            return git(root, *args)
    except InputError as error:
        raise Failure(str(error)) from None


@contextmanager
def _signed_in() -> Iterator[None]:
    token = os.environ.get("TOKENDYNO_PUSH_TOKEN") or variable("GITHUB_TOKEN")
    basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    before, count = dict(os.environ), int(os.environ.get("GIT_CONFIG_COUNT", 0))
    os.environ.update(
        {
            "GIT_CONFIG_COUNT": str(count + 1),
            f"GIT_CONFIG_KEY_{count}": f"http.{variable('GITHUB_SERVER_URL')}/.extraheader",
            f"GIT_CONFIG_VALUE_{count}": f"Authorization: Basic {basic}",
        }
    )
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def check_out_submodules(root: Path) -> str | None:
    """Why that failed, if it did. Only the points that need one then fail."""
    try:
        _exchange(top_of(root), "submodule", "update", "--init", "--recursive")
    except Failure as error:
        return str(error)
    return None
