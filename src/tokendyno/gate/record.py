"""Records a change: appends the changelog entry that its diff calls for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokendyno.catalog.changelog import CHANGELOG, Entry, parse_changelog, read_changelog
from tokendyno.catalog.tree import GitTree
from tokendyno.errors import InputError
from tokendyno.gate.change import Change
from tokendyno.gate.difference import ConfigDiff
from tokendyno.gate.draft import Draft
from tokendyno.gate.edits import IMAGE, Edit
from tokendyno.gate.entries import entry_text, with_entries, without_entries
from tokendyno.gate.history import compare
from tokendyno.gate.links import repositories
from tokendyno.gate.refs import default_base, fork_point
from tokendyno.gate.wording import sentence, sentences


@dataclass(frozen=True)
class Wishes:
    """What the user adds to an entry."""

    pr: int | None = None
    remarks: Sequence[str] = ()
    append_only: bool = False


def record_change(change: Change, wishes: Wishes) -> str | None:
    """Append and return an entry for the edits that no new entry has yet, if there are any."""
    diffs = [diff for diff in change.checked_configs() if diff.needs_entry]
    edits = {diff.config: left for diff in diffs if (left := _unrecorded(diff, change))}
    if not edits:
        return None
    draft = Draft(change.root)
    entry = add_entry(draft, edits, wishes)
    draft.save()
    return entry


def add_entry(draft: Draft, edits: Mapping[str, Sequence[Edit]], wishes: Wishes) -> str:
    """Append an entry for some configs' edits to a draft, and return its text."""
    text = draft.text(CHANGELOG)
    link = repositories(draft.root, parse_changelog(text)).link(wishes.pr)
    description = [*filter(str.strip, wishes.remarks), *sentences(edits)]
    entry = entry_text(list(edits), description, link, append_only=wishes.append_only)
    draft.write(CHANGELOG, with_entries(text, [entry]))
    return entry


def withdraw_bump(draft: Draft, bumps: Mapping[str, Edit]) -> dict[str, list[Edit]]:
    """The edits to record for some image bumps.

    A second bump on one branch takes the place of the first, whose entry would name an image
    that is never merged.
    """
    edits = {key: [bump] for key, bump in bumps.items()}
    for entry in _unmerged(draft.root):
        if set(entry.config_keys) != set(bumps) or entry.options:
            continue
        first, _, _ = "".join(entry.description).rpartition(" to ")
        origin = first.rpartition(" ")[2]
        was = {sentence(Edit(IMAGE, "image", origin, bump.old)) for bump in bumps.values()}
        if was == set(entry.description):
            draft.write(CHANGELOG, without_entries(draft.text(CHANGELOG), [entry.index]))
            return {k: [b._replace(old=origin)] for k, b in bumps.items() if b.new != origin}
    return edits


def _unmerged(root: Path) -> Sequence[Entry]:
    try:
        base = default_base(root)
        old = read_changelog(GitTree(root, fork_point(root, base))) if base else None
    except InputError:
        return ()
    return () if old is None else compare(old, read_changelog(Draft(root))).new


def _unrecorded(diff: ConfigDiff, change: Change) -> list[Edit]:
    told = [line for entry in change.entries_for(diff.config) for line in entry.description]
    return [edit for edit in diff.edits if not any(t.endswith(sentence(edit)) for t in told)]
