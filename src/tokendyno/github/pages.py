"""Publishes the report on GitHub Pages, as the one commit of a branch of its own.

Pages knows a deployment by its commit, and drops a second one of the same. Results change while
the default branch does not, so an uploaded artifact would go stale, and a new commit cannot.
"""

import time
from collections.abc import Collection
from pathlib import Path

from tokendyno.base.drafts import scratch_folder
from tokendyno.base.errors import Failure
from tokendyno.base.git import git, top_of
from tokendyno.dashboard.report import write_report
from tokendyno.github import remote
from tokendyno.github.api import Api

BRANCH = "tokendyno-pages"

_SUBJECT = "Publish tokendyno's report"
_PATIENCE_S = 660  # Pages gives up after ten minutes.
_POLL_S = 10


def publish_report(api: Api, root: Path, runs: Collection[str]) -> str | None:
    """The address at which a report with these runs is served, or None if Pages is not set up."""
    site = api.find("pages") or {}
    source = site.get("source") or {}
    served = site.get("build_type") != "workflow" and source == {"branch": BRANCH, "path": "/"}
    files = {"index.html": _report(root, runs), ".nojekyll": b""}
    if served and site.get("cname"):
        files["CNAME"] = site["cname"].encode()  # Without it, Pages forgets the domain.
    _check_branch_is_ours(root)
    commit = _commit(root, files)
    remote.push(root, commit, BRANCH, force=True)
    if not served:
        return None
    _build(api, commit)
    return f"{site['html_url'].rstrip('/')}/"


def _report(root: Path, runs: Collection[str]) -> bytes:
    with scratch_folder() as scratch:
        write_report(root, page := Path(scratch, "index.html"), keep=runs)
        return page.read_bytes()


def _check_branch_is_ours(root: Path) -> None:
    if not remote.has_branch(root, BRANCH):
        return
    log = git(root, "log", "--format=%s", remote.fetch_branch(root, BRANCH), "--")
    # Pages commits a CNAME file when a domain is set, so only the first commit tells.
    if log.decode(errors="replace").splitlines()[-1] != _SUBJECT:
        raise Failure(f"The branch {BRANCH} holds other work, which would be lost. Rename it.")


def _commit(root: Path, files: dict[str, bytes]) -> str:
    def made(*args: str, stdin: bytes) -> str:
        return git(top, *args, stdin=stdin).decode().strip()

    top = top_of(root)
    blobs = {name: made("hash-object", "-w", "--stdin", stdin=data) for name, data in files.items()}
    listing = "".join(f"100644 blob {blob}\t{name}\n" for name, blob in blobs.items())
    tree = made("mktree", stdin=listing.encode())
    return made(*remote.AS_BOT, "commit-tree", tree, stdin=_SUBJECT.encode())


def _build(api: Api, commit: str) -> None:
    api.call("POST", "pages/builds")  # A push with a workflow's own token need not start one.
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        build = api.find("pages/builds/latest") or {}
        status = build.get("status") if build.get("commit") == commit else None
        if status == "built":
            return
        if status == "errored":
            raise Failure(f"Pages could not publish the report: {build['error']['message']}")
        time.sleep(_POLL_S)
    raise Failure(f"Pages has not published the report after {_PATIENCE_S} s. Run the job again.")
