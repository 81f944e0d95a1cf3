"""Finds what a merged pull request brought to its branch, however it was merged."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.errors import InputError
from tokendyno.base.git import commit_of, git
from tokendyno.github.payloads import Pull
from tokendyno.github.remote import fetch_branch, fetch_commit


class Merge(NamedTuple):
    """The branch's commits on either side of it."""

    before: str
    after: str


def fetch_merge(root: Path, pull: Pull) -> str:
    """Fetch what `merge_of` reads, and give the commit at which the branch stands now."""
    tip = fetch_branch(root, pull.base.ref)
    fetch_commit(root, pull.head.sha)
    return tip


def merge_of(root: Path, pull: Pull) -> Merge:
    """GitHub names only the last commit. A rebase made several, with their authors' own dates."""
    if not (pull.merged and (after := pull.merge_commit_sha)):
        raise InputError(f"Pull request {pull.number} is not merged. Run this step after a merge.")
    known = pull.base.sha if after == pull.head.sha else after  # A fast-forward rewrites nothing.
    own = Counter(_authorship(root, "--no-merges", pull.head.sha, f"^{known}"))
    rebased = 0
    for each in _authorship(root, "--first-parent", f"--max-count={own.total()}", after):
        if not own[each]:
            break
        own[each] -= 1
        rebased += 1
    return Merge(commit_of(root, f"{after}~{max(rebased, 1)}"), after)


def _authorship(root: Path, *args: str) -> list[bytes]:
    return git(root, "log", "--format=%at %ae %s", *args, "--").splitlines()
