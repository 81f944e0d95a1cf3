"""Repairs a changelog: the conflict of two appended entries, their order, and their links."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import decode
from tokendyno.base.git import ask, git
from tokendyno.base.gittree import GitTree
from tokendyno.catalog.changelog import CHANGELOG, Entry, parse_changelog, read_changelog
from tokendyno.gate.diff.history import compare, content, whole
from tokendyno.gate.diff.links import Repositories, is_placeholder, pull_of, repositories
from tokendyno.gate.diff.refs import fork_point
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.entries import entry_texts, with_entries, with_links, without_entries

_CONFLICT = re.compile(
    r"^<{7}(?: .*)?\r?\n(?P<ours>(?s:.*?))(?:^\|{7}(?: .*)?\r?\n(?s:.*?))?"
    r"^={7}\r?\n(?P<theirs>(?s:.*?))^>{7}.*\n?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class _Mended:
    text: str
    done: list[str]


def repair_changelog(root: Path, base: str | None, pr: int | None = None) -> list[str]:
    """Fix the entries that the working tree adds to `base`, and say what was done.

    With `pr`, they get that pull request's URL. After a merge, `base` is the commit before it.
    """
    draft = Draft(root)
    if draft.size(CHANGELOG) is None:
        raise InputError(Problem('there is no such file. Run "changelog add" first.', CHANGELOG))
    text, done = draft.text(CHANGELOG), []
    conflicted = bool(_CONFLICT.search(text))
    refs = (fork_point(root, base), base) if base else ()
    versions = [_entries_at(GitTree(root, ref), required=not conflicted) for ref in refs]
    if conflicted:
        text, upstream = _resolved(text, _ancestor(root), versions[-1] if versions else [], pr)
        versions.append(upstream)
        done.append("Resolved the merge conflict, with this change's entries last.")
    elif not base:
        raise InputError("Without git, old entries cannot be told from new. Run it in a clone.")
    homes = repositories(root, versions[-1])
    relinked = _relinked(text, _own(text, versions), homes, pr)
    ordered = _ordered(relinked.text, _own(text, versions))
    parse_changelog(ordered.text)  # An entry that moved may have held an anchor.
    draft.write(CHANGELOG, ordered.text)
    draft.save()
    if conflicted and ask(root, "ls-files", "--unmerged", "--", CHANGELOG):
        git(root, "add", "--", CHANGELOG)
    return [*done, *relinked.done, *ordered.done]


def _own(text: str, versions: Sequence[Sequence[Entry]]) -> list[Entry]:
    """The entries that no earlier version has."""
    entries = parse_changelog(text)
    new = [{entry.index for entry in compare(old, entries).new} for old in versions]
    return [entry for entry in entries if all(entry.index in indexes for indexes in new)]


def _relinked(text: str, own: Sequence[Entry], homes: Repositories, pr: int | None) -> _Mended:
    links = {}
    for entry in own:
        pull = pull_of(entry.pr_link)
        right = pull and pr in (None, pull.number) and homes.holds(pull.repository)
        link = homes.link(pr, entry.pr_link)
        if not (right or (is_placeholder(link) and is_placeholder(entry.pr_link))):
            links[entry.index] = link
    done = [f"Set the link of {_name(e)} to {links[e.index]}" for e in own if e.index in links]
    return _Mended(with_links(text, links), done)


def _ordered(text: str, own: Sequence[Entry]) -> _Mended:
    indexes = [entry.index for entry in own]
    first = len(parse_changelog(text)) - len(own)
    moved = [entry for place, entry in enumerate(own, first) if entry.index != place]
    if moved:
        rest = re.sub(r"(\r\n|\r|\n)\s*\Z", r"\1", without_entries(text, indexes))
        text = with_entries(rest, entry_texts(text, indexes))
    return _Mended(text, [f"Moved {_name(entry)} to the end." for entry in moved])


def _resolved(
    text: str, ancestor: list[Entry] | None, tip: Sequence[Entry], pr: int | None
) -> tuple[str, list[Entry]]:
    """One side of a conflict with the other's new entries after it, and that side's entries."""
    texts = [_CONFLICT.sub(rf"\g<{side}>", text) for side in ("theirs", "ours")]
    sides = [(side, parse_changelog(side)) for side in texts]
    merged = {whole(entry) for entry in tip}
    (first, upstream), (second, branch) = sorted(sides, key=lambda s: _newness(s[1], merged, pr))
    if ancestor is None:
        pairs = zip(upstream, branch, strict=False)
        ancestor = [a for a, _ in takewhile(lambda p: content(p[0]) == content(p[1]), pairs)]
    history, kept = compare(ancestor, branch), {content(entry) for entry in upstream}
    if any(content(now) not in kept for _, now in history.edited):
        line = text[: text.index("<" * 7)].count("\n") + 1
        message = "this conflict is also about an old entry that was edited. Resolve it by hand."
        raise InputError(Problem(message, CHANGELOG, line))
    theirs = {whole(entry) for entry in compare(ancestor, upstream).new}
    own = [entry.index for entry in history.new if whole(entry) not in theirs]
    corrected = {content(entry): entry.pr_link for entry in history.relinked}
    stale = {whole(entry) for entry in ancestor}
    links = {
        entry.index: corrected[content(entry)]
        for entry in upstream
        if whole(entry) in stale and content(entry) in corrected
    }
    return with_entries(with_links(first, links), entry_texts(second, own)), upstream


def _newness(side: Sequence[Entry], merged: set[object], pr: int | None) -> tuple[int, int]:
    """How much a side looks like the branch. A rebase swaps "ours" and "theirs"."""
    unmerged = [entry for entry in side if whole(entry) not in merged]
    pending = sum(not (pull := pull_of(e.pr_link)) or pull.number == pr for e in unmerged)
    return len(unmerged) if merged else 0, pending


def _ancestor(root: Path) -> list[Entry] | None:
    try:
        return parse_changelog(decode(git(root, "show", f":1:./{CHANGELOG}"), CHANGELOG))
    except InputError:
        return None


def _entries_at(tree: GitTree, *, required: bool) -> list[Entry]:
    try:
        return read_changelog(tree)
    except InputError as error:
        if not required:
            return []  # The conflict itself was committed.
        hint = f"That is in commit {tree.commit[:12]}. Give --base a revision where it is whole."
        raise InputError(*error.problems, hint) from None


def _name(entry: Entry) -> str:
    return f"the entry for {', '.join(entry.config_keys)}"
