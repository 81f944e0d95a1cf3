"""Records a change: appends the changelog entry that its diff calls for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokendyno.base.errors import InputError
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.catalog.changelog import CHANGELOG, parse_changelog, read_changelog
from tokendyno.catalog.load import survey_catalog
from tokendyno.gate.diff.change import Change
from tokendyno.gate.diff.difference import ConfigDiff, differences
from tokendyno.gate.diff.edits import IMAGE, Edit
from tokendyno.gate.diff.history import compare
from tokendyno.gate.diff.links import pull_of, repositories
from tokendyno.gate.diff.refs import default_base, fork_point, touched
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.wording import sentence, sentences
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.entries import entry_text, with_entries, without_entries, without_lines


@dataclass(frozen=True)
class EntryOptions:
    """What the user adds to an entry."""

    pr: int | None = None
    remarks: Sequence[str] = ()
    append_only: bool = False


def record_change(change: Change, entry_options: EntryOptions) -> str | None:
    """Append and return an entry for the edits that no new entry has yet, if there are any."""
    diffs = [diff for diff in change.checked_configs() if diff.needs_entry]
    edits = {diff.config: left for diff in diffs if (left := _unrecorded(diff, change))}
    if not edits:
        return None
    draft = Draft(change.root)
    _withdraw_images(draft, change.base.tree)
    entry = add_entry(draft, edits, entry_options)
    draft.save()
    return entry


def add_entry(
    draft: Draft, edits: Mapping[str, Sequence[Edit]], entry_options: EntryOptions
) -> str:
    """Append an entry for some configs' edits to a draft, and return its text."""
    text = draft.text(CHANGELOG)
    link = repositories(draft.root, parse_changelog(text)).link(entry_options.pr)
    description = [*filter(str.strip, entry_options.remarks), *sentences(edits)]
    entry = entry_text(list(edits), description, link, append_only=entry_options.append_only)
    draft.write(CHANGELOG, with_entries(text, [entry]))
    return entry


def record_edit(
    draft: Draft, diffs: Sequence[ConfigDiff], entry_options: EntryOptions
) -> str | None:
    """Write the branch's one entry anew, for all that it has done since it left the main branch.

    What people wrote in that entry stays. None if the edit has undone all that there was to tell.
    """
    fork = _branch_point(draft.root)
    try:
        new = compare(read_changelog(fork), read_changelog(draft)).new if fork else None
    except InputError:
        new = None
    if not fork or new is None:  # Old entries cannot be told from new.
        return add_entry(draft, {diff.config: diff.edits for diff in diffs}, entry_options)
    keys, changed = [diff.config for diff in diffs], touched(draft.root, fork.commit, None).changed
    if not (new or changed):
        return add_entry(draft, {diff.config: diff.edits for diff in diffs}, entry_options)
    base, before, after = (
        Revision(tree, changed.union(draft.edited)) for tree in (fork, DiskTree(draft.root), draft)
    )
    earlier = differences(base, before) if new else ()
    told = {sentence(edit) for diff in earlier for edit in diff.edits}

    def is_written_here(line: str) -> bool:
        return line in told or line.partition(": ")[2] in told or bool(_image_told(line))

    own = [
        entry
        for entry in new
        if not entry.options.keys() - {"config-keys", "description", "pr-link"}
        if any(map(is_written_here, entry.description)) or any(map(entry.covers, keys))
    ]
    edits = {
        diff.config: diff.edits
        for diff in differences(base, after)
        if diff.needs_entry and (diff.config in keys or any(e.covers(diff.config) for e in own))
    }
    remarks = [line for entry in own for line in entry.description if not is_written_here(line)]
    remarks = list(dict.fromkeys([*remarks, *entry_options.remarks]))
    if own:
        text = without_entries(draft.text(CHANGELOG), [entry.index for entry in own])
        draft.write(CHANGELOG, re.sub(r"(\r\n|\r|\n)\s*\Z", r"\1", text))
    pulls = [pull.number for entry in own if (pull := pull_of(entry.pr_link))]
    merged = EntryOptions(entry_options.pr or next(iter(pulls), None), remarks)
    return add_entry(draft, edits, merged) if edits else None


def _withdraw_images(draft: Draft, base: Tree) -> None:
    """Take out what was written of an image that the branch has since left, and never merges."""
    configs = survey_catalog(draft).configs
    try:
        old = read_changelog(base)
    except InputError:
        return  # Old entries cannot be told from new.
    for entry in reversed(compare(old, read_changelog(draft)).new):
        images = {config.image for key, config in configs.items() if entry.covers(key)}
        told = enumerate(map(_image_told, entry.description))
        stale = [n for n, image in told if image and images and image not in images]
        if stale and len(stale) == len(entry.description):
            draft.write(CHANGELOG, without_entries(draft.text(CHANGELOG), [entry.index]))
        elif stale:
            draft.write(CHANGELOG, without_lines(draft.text(CHANGELOG), entry.index, stale))


def _image_told(line: str) -> str | None:
    """The new image, if the line is one that `add_entry` writes for it."""
    *_, old, _, new = ["", "", "", *line.split()]
    forms = tuple(sentence(Edit(IMAGE, "image", was, new)) for was in (old, None))
    return new if line.endswith(forms) else None


def _branch_point(root: Path) -> GitTree | None:
    """Where the working tree left the main branch, if it is in git."""
    try:
        main = default_base(root)
        return GitTree(root, fork_point(root, main)) if main else None
    except InputError:
        return None


def _unrecorded(diff: ConfigDiff, change: Change) -> list[Edit]:
    told = [line for entry in change.entries_for(diff.config) for line in entry.description]
    return [edit for edit in diff.edits if not any(t.endswith(sentence(edit)) for t in told)]
