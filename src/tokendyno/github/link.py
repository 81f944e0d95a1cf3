"""Gives a merged pull request's changelog entries its link, on a branch that may be moving."""

from pathlib import Path

from tokendyno.base.errors import Failure
from tokendyno.base.git import commit_of, git
from tokendyno.base.gittree import GitTree
from tokendyno.base.markdown import code
from tokendyno.catalog.changelog import CHANGELOG, Entry, read_changelog
from tokendyno.gate.diff.history import compare
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.entries import with_links
from tokendyno.github import remote
from tokendyno.github.comment import set_part
from tokendyno.github.job import WorkflowJob, job_url
from tokendyno.github.merge import Merge, fetch_merge, merge_of
from tokendyno.github.payloads import Pull

_TRIES = 10


def fill_in_link(job: WorkflowJob) -> int:
    """Push the link, and say how many entries got it. Safe to repeat."""
    pull = job.pull
    try:
        count = _push_link(job.root, pull)
    except Failure as error:
        advice = (
            f"The changelog's link could not be pushed to {code(pull.base.ref)}. If that branch is "
            "protected, set the secret TOKENDYNO_PUSH_TOKEN to a token that may bypass its rules, "
            f"and run {job_url()} again. Or set pr-link to {pull.html_url} in a pull request."
        )
        set_part(job.api, pull.number, "link", advice)
        raise Failure(f"{error}\n{advice}") from None
    set_part(job.api, pull.number, "link", "")
    return count


def _push_link(root: Path, pull: Pull) -> int:
    tip = fetch_merge(root, pull)
    merge = merge_of(root, pull)
    for _ in range(_TRIES):
        if not (entries := _unlinked(root, merge, tip, pull.html_url)):
            return 0
        try:
            remote.push(root, _commit_link(root, tip, entries, pull), pull.base.ref)
            return len(entries)
        except Failure:
            if tip == (tip := remote.fetch_branch(root, pull.base.ref)):
                raise  # No other push came between, so it was refused.
    raise Failure(f"The branch moved during each of {_TRIES} tries.")


def _unlinked(root: Path, merge: Merge, tip: str, url: str) -> list[Entry]:
    """The merge's entries at the tip. A later merge's may stand there with no link yet, too."""
    before, after, now = (read_changelog(GitTree(root, commit)) for commit in (*merge, tip))
    own = {entry.index for entry in compare(before, after).new}
    since = compare(after, now)
    return [
        entry
        for merged, entry in (*since.kept, *since.moved, *since.edited)
        if merged.index in own and merged.pr_link == entry.pr_link != url
    ]


def _commit_link(root: Path, tip: str, entries: list[Entry], pull: Pull) -> str:
    remote.check_out(root, tip)
    draft = Draft(root)
    links = {entry.index: pull.html_url for entry in entries}
    draft.write(CHANGELOG, with_links(draft.text(CHANGELOG), links))
    draft.save()
    subject = f"Link the changelog to #{pull.number}"
    git(root, *remote.AS_BOT, "commit", "--quiet", "--message", subject, "--", CHANGELOG)
    return commit_of(root, "HEAD")
