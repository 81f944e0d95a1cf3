"""What a change does to each config: the points that it adds and drops, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokendyno.gate.diff.edits import (
    OTHER,
    RENAME,
    Edit,
    arm_edits,
    eval_edits,
    field_edits,
    launch_edits,
)
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.source_edits import SourceEdits
from tokendyno.plan.changes import changes_between
from tokendyno.plan.planned import Planned


@dataclass(frozen=True)
class ConfigDiff:
    config: str
    before: Sequence[Planned]  # Under its old key, if it was renamed.
    after: Sequence[Planned]
    added: Sequence[Planned]
    dropped: Sequence[Planned]
    rechecked: Sequence[Planned]  # Only their evals differ.
    edits: Sequence[Edit]

    @property
    def status(self) -> str:
        if not (self.before and self.after):
            return "added" if self.after else "removed"
        return "changed" if self.added or self.dropped or self.rechecked else "renamed"

    @property
    def needs_entry(self) -> bool:
        return self.status in ("added", "changed")


def differences(base: Revision, head: Revision) -> list[ConfigDiff]:
    """The configs whose points, evals or keys differ, less those that a side cannot read."""
    unread = base.unread_files | head.unread_files
    before = {
        key: points
        for key, points in base.points.items()
        if points[0].file not in unread and key not in head.catalog.broken
    }
    after = {key: points for key, points in head.points.items() if points[0].file not in unread}
    gone = {_fingerprints(points): key for key, points in before.items() if key not in after}
    sources = SourceEdits(base, head)
    diffs = []
    for key, new in after.items():
        old_key = key if key in before else gone.pop(_fingerprints(new), key)
        old = before.pop(old_key, [])
        if any(changes := changes_between(old, new)):
            edits = [*_edits(old, new, sources)] or [Edit(OTHER, "", "", "")]
            diffs.append(ConfigDiff(key, old, new, *changes, edits))
        elif old_key != key:
            diffs.append(ConfigDiff(key, old, new, *changes, [Edit(RENAME, "", old_key, key)]))
    for key, old in before.items():
        diffs.append(ConfigDiff(key, old, (), *changes_between(old, ()), [*field_edits(old, ())]))
    return diffs


def shared_files(diffs: Sequence[ConfigDiff]) -> list[str]:
    """The files whose change reaches more than one config."""
    reach = Counter(file for diff in diffs for file in {e.file: None for e in diff.edits} if file)
    return [file for file, configs in reach.items() if configs > 1]


def _edits(old: Sequence[Planned], new: Sequence[Planned], sources: SourceEdits) -> Iterator[Edit]:
    yield from field_edits(old, new)
    if old:
        yield from sources.edits(old, new)
        file = sources.recipe_file(old, new)
        yield from launch_edits(old, new, file)
        yield from eval_edits(old, new, file)
    yield from arm_edits(old, new)


def _fingerprints(points: Sequence[Planned]) -> frozenset[str]:
    return frozenset(planned.fingerprint for planned in points)
