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


def withdraw_bump(draft: Draft, diffs: Sequence[ConfigDiff]) -> dict[str, list[Edit]]:
    """The edits to record for an image bump.

    A second bump on one branch takes the place of the first, whose entry would name an image
    that is never merged.
    """
    edits = {diff.config: list(diff.edits) for diff in diffs}
    images = {diff.before[0].point.case.image for diff in diffs}
    for entry in _unmerged(draft.root):
        origin = "".join(entry.description).rpartition(" to ")[0].rpartition(" ")[2]
        told = {sentence(Edit(IMAGE, "image", origin, image)) for image in images}
        if (set(entry.config_keys), set(entry.description), entry.options) == (
            set(edits),
            told,
            {},
        ):
            draft.write(CHANGELOG, without_entries(draft.text(CHANGELOG), [entry.index]))
            if origin == diffs[0].after[0].point.case.image:
                return {}
            return {
                key: [edit._replace(old=origin) if edit.kind == IMAGE else edit for edit in each]
                for key, each in edits.items()
            }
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
