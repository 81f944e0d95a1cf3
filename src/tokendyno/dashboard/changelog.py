"""Dates the lines of the changelog, whose entries carry no date, from git."""

import re
from pathlib import Path

from tokendyno.base.git import ask
from tokendyno.catalog.changelog import CHANGELOG

_BLAMED = re.compile(
    r"^[0-9a-f]{40,64} \d+ (?P<line>\d+).*\n(?:[^\t].*\n)*?committer-time (?P<time>\d+)\n"
    r"(?:[^\t].*\n)*?(?P<boundary>boundary\n)?(?:previous .*\n)?filename ",
    re.MULTILINE,
)


def commit_times(root: Path) -> dict[int, float]:
    """When each line reached this branch. Lines that git can't date are left out."""
    blame = ask(root, "blame", "--first-parent", "--line-porcelain", "--", CHANGELOG) or ""
    # A shallow clone lays all older lines on its oldest commit.
    shallow = ask(root, "rev-parse", "--is-shallow-repository") == "true"
    return {
        int(match["line"]): float(match["time"])
        for match in _BLAMED.finditer(blame)
        if not (shallow and match["boundary"])
    }
