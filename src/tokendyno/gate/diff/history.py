"""Compares two versions of the changelog: which entries are new, and what became of the old."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tokendyno.catalog.changelog import Entry
from tokendyno.gate.diff.links import pull_of


@dataclass(frozen=True)
class History:
    """Pairs are (before, after)."""

    new: tuple[Entry, ...]
    kept: tuple[tuple[Entry, Entry], ...]  # The same but perhaps for their link.
    moved: tuple[tuple[Entry, Entry], ...]
    edited: tuple[tuple[Entry, Entry], ...]
    removed: tuple[Entry, ...]

    @property
    def relinked(self) -> list[Entry]:
        return [new for old, new in (*self.kept, *self.moved) if old.pr_link != new.pr_link]

    @property
    def misplaced(self) -> list[Entry]:
        """New entries that have an old one after them."""
        last = max((new.index for _, new in (*self.kept, *self.moved, *self.edited)), default=-1)
        return [entry for entry in self.new if entry.index < last]


def content(entry: Entry) -> Hashable:
    """All of an entry that may never change."""
    return entry.config_keys, entry.description, repr(sorted(entry.options.items()))


def whole(entry: Entry) -> Hashable:
    return content(entry), entry.pr_link


def compare(before: Sequence[Entry], after: Sequence[Entry]) -> History:
    kept = _aligned(before, after, (whole, content))
    old = {entry.index: entry for entry in before}
    new = {entry.index: entry for entry in after}
    for was, now in kept:
        del old[was.index], new[now.index]
    moved = _take(old, new, lambda was, now: content(was) == content(now))
    edited = _take(old, new, _is_edit)
    return History(tuple(new.values()), tuple(kept), moved, edited, tuple(old.values()))


def _aligned(
    before: Sequence[Entry], after: Sequence[Entry], keys: Sequence[Callable[[Entry], Hashable]]
) -> list[tuple[Entry, Entry]]:
    """Pairs in order. Real changelogs repeat entries, so links decide first, and then the rest."""
    if not (keys and before and after):
        return []
    matcher = SequenceMatcher(None, [*map(keys[0], before)], [*map(keys[0], after)], autojunk=False)
    pairs: list[tuple[Entry, Entry]] = []
    for kind, a, a_end, b, b_end in matcher.get_opcodes():
        old, new = before[a:a_end], after[b:b_end]
        pairs += zip(old, new, strict=True) if kind == "equal" else _aligned(old, new, keys[1:])
    return pairs


def _take(
    old: dict[int, Entry], new: dict[int, Entry], same: Callable[[Entry, Entry], bool]
) -> tuple[tuple[Entry, Entry], ...]:
    pairs = []
    for was in list(old.values()):
        if now := next((entry for entry in new.values() if same(was, entry)), None):
            pairs.append((old.pop(was.index), new.pop(now.index)))
    return tuple(pairs)


def _is_edit(was: Entry, now: Entry) -> bool:
    if was.pr_link == now.pr_link and pull_of(was.pr_link):
        return True
    keys, description = was.config_keys == now.config_keys, was.description == now.description
    return keys + description + (was.pr_link == now.pr_link) >= 2
