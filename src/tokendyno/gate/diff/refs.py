"""Asks git what a change is measured from, and which files it touches."""

from dataclasses import dataclass
from pathlib import Path

from tokendyno.base.git import ask, commit_of, listed_by, merge_base

_MAIN_BRANCHES = ("upstream/HEAD", "origin/HEAD", "origin/main", "origin/master", "main", "master")


@dataclass(frozen=True)
class Touched:
    """Paths from the workspace's root. A file that only moved is not counted as added."""

    changed: frozenset[str]  # Added, edited, moved or removed.
    added: frozenset[str]


def default_base(root: Path) -> str | None:
    """The main branch, by whichever of its names is nearest, or None before the first commit."""
    distances = {
        name: int(count)
        for name in _MAIN_BRANCHES
        if (count := ask(root, "rev-list", "--count", f"{name}..HEAD", "--"))
    }
    if distances:
        return min(distances, key=lambda name: distances[name])
    return "HEAD" if ask(root, "rev-parse", "--verify", "--quiet", "HEAD") else None


def fork_point(root: Path, base: str, head: str | None = None) -> str:
    """The merge base. For the working tree, a merge that is under way counts as made."""
    merging = None if head else ask(root, "rev-parse", "--verify", "--quiet", "MERGE_HEAD")
    found = merging and ask(root, "merge-base", commit_of(root, base), "HEAD", merging)
    return found or merge_base(root, base, head or "HEAD")


def touched(root: Path, base: str, head: str | None) -> Touched:
    """What differs between two commits, or a commit and the working tree."""
    flags = ("--name-status", "-z", "--relative", "--find-renames=100%", "--no-ext-diff")
    words = iter(listed_by(root, "diff", *flags, base, *filter(None, [head]), "--"))
    changed: set[str] = set()
    added: set[str] = set()
    for status in words:
        paths = [next(words) for _ in range(2 if status[0] in "RC" else 1)]
        changed.update(paths)
        added.update(paths if status == "A" else ())
    if head is None:
        added.update(listed_by(root, "ls-files", "-z", "--others", "--exclude-standard"))
    return Touched(frozenset(changed | added), frozenset(added))


def ignored_inputs(root: Path) -> frozenset[str]:
    flags = "-z", "--others", "--ignored", "--exclude-standard"
    return frozenset(listed_by(root, "ls-files", *flags, "--", "benchmarks", "runners"))
