"""The links of changelog entries: what is one, whose it is, and how to write one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.git import ask
from tokendyno.catalog.changelog import Entry

PLACEHOLDER = "XXX"

_PULL = re.compile(r"(https?://\S+?)/pull/([1-9]\d*|XXX)(?:[/#?]\S*)?")
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^@/]+@)?([^/:]+)(?::\d+)?/|[^@/]+@([^/:]+):)"
    r"([^/]+/[^/]+?)(?:\.git)?/?"
)


class PullLink(NamedTuple):
    repository: str  # Its web address.
    number: int


@dataclass(frozen=True)
class Repositories:
    """The web addresses that a workspace's pull requests may have."""

    remotes: tuple[str, ...]  # "upstream" and "origin" come first.
    linked: tuple[str, ...]  # By old entries, the latest first.

    def holds(self, repository: str) -> bool:
        known = [address.lower() for address in (*self.remotes, *self.linked)]
        return not known or repository.lower() in known

    def link(self, pr: int | None, written: str = "") -> str:
        """A pull request's URL, or the placeholder where its number or home is unknown."""
        found = _PULL.fullmatch(written)
        homes = [found[1]] if found and self.holds(found[1]) else [*self.remotes, *self.linked]
        return f"{homes[0]}/pull/{pr}" if pr and homes else PLACEHOLDER


def repositories(root: Path, old: Sequence[Entry]) -> Repositories:
    listed = ask(root, "config", "--get-regexp", r"^remote\..*\.url$") or ""
    urls = {name: url for name, _, url in (line.partition(" ") for line in listed.splitlines())}
    names = dict.fromkeys(["remote.upstream.url", "remote.origin.url", *urls])
    remotes = (_REMOTE.fullmatch(urls.get(name, "")) for name in names)
    pulls = (pull_of(entry.pr_link) for entry in reversed(old))
    return Repositories(
        tuple(f"https://{found[1] or found[2]}/{found[3]}" for found in remotes if found),
        tuple(dict.fromkeys(pull.repository for pull in pulls if pull)),
    )


def pull_of(link: str) -> PullLink | None:
    found = _PULL.fullmatch(link)
    return PullLink(found[1], int(found[2])) if found and found[2] != PLACEHOLDER else None


def is_placeholder(link: str) -> bool:
    return link == PLACEHOLDER or link.endswith(f"/pull/{PLACEHOLDER}")
