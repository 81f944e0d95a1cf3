"""Reads a CODEOWNERS file as GitHub does: the last pattern that matches a file decides."""

import re
from dataclasses import dataclass

from tokendyno.base.files import decode
from tokendyno.base.tree import Tree

PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Ownership:
    """One line."""

    pattern: re.Pattern[str]
    owners: tuple[str, ...]
    file: str
    line: int


def read_owners(tree: Tree) -> list[Ownership] | None:
    """The lines of a repository's file, or None if it has no such file."""
    file = next((place for place in PLACES if tree.size(place) is not None), None)
    if file is None:
        return None
    found = []
    for number, line in enumerate(decode(tree.read(file) or b"", file).split("\n"), 1):
        if words := re.findall(r"(?:\\.|\S)+", re.sub(r"(^|\s)#.*", "", line)):
            found.append(Ownership(_pattern(words[0]), tuple(words[1:]), file, number))
    return found


def ownership_of(path: str, lines: list[Ownership]) -> Ownership | None:
    return next((line for line in reversed(lines) if line.pattern.fullmatch(path)), None)


def _pattern(glob: str) -> re.Pattern[str]:
    parts = re.findall(r"\*\*/|\*\*|\\.|.", glob.strip("/"))
    body = "".join(_WILDCARDS.get(part) or re.escape(part[-1]) for part in parts)
    above = "" if "/" in glob.rstrip("/") else "(?:.*/)?"
    # Unlike in .gitignore, `docs/*` does not reach into the folders of docs.
    below = "/.*" if glob.endswith("/") else "" if glob.endswith("/*") else "(?:/.*)?"
    return re.compile(above + body + below)
