"""What a change does to each config: the points that it adds and drops, and why."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from tokendyno.base.data import grouped
from tokendyno.base.forks import map_in_copies
from tokendyno.gate.diff.edits import (
    IMAGE,
    OTHER,
    RENAME,
    Edit,
    arm_edits,
    eval_edits,
    field_edits,
    launch_edits,
)
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.samples import Kinds
from tokendyno.gate.diff.source_edits import SourceEdits
from tokendyno.plan.changes import changes_between
from tokendyno.plan.planned import Planned

_FEW_POINTS = 150  # Further processes would cost more than they save.

_Pair = tuple[list[Planned], list[Planned]]  # One config, before and after.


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


def differences(
    base: Revision, head: Revision, may_sample: Callable[[str], bool] = lambda key: False
) -> list[ConfigDiff]:
    """The configs whose points, evals or keys differ, less those that a side cannot read.

    Where only shared scripts have changed, `may_sample` lets one point answer for its kind.
    """
    unread = base.unread_files | head.unread_files
    before = {
        key: points
        for key, points in base.points.items()
        if points[0].file not in unread and key not in head.catalog.broken
    }
    after = {key: points for key, points in head.points.items() if points[0].file not in unread}
    gone = {_fingerprints(points): key for key, points in before.items() if key not in after}
    pairs = []
    for key, new in after.items():
        old_key = key if key in before else gone.pop(_fingerprints(new), key)
        old = before.pop(old_key, [])
        if old_key != key or any(changes_between(old, new)):
            pairs.append((old, new))
        elif _has_other_script(old[0], base, head):
            pairs.append(([*map(base.by_script, old)], [*map(head.by_script, new)]))
    sources = SourceEdits(base, head)

    kinds = Kinds(base, head)
    samples: dict[Hashable, ConfigDiff | None] = {}

    def exactly(old: list[Planned], new: list[Planned]) -> ConfigDiff | None:
        return _difference([*map(base.refined, old)], [*map(head.refined, new)], sources)

    def by_samples(old: list[Planned], new: list[Planned]) -> ConfigDiff | None:
        for was, now in sorted(zip(old, new, strict=True), key=lambda pair: not pair[1].eval):
            if (kind := kinds.of(now)) not in samples:
                samples[kind] = exactly([was], [now])
        return _like(old, new, lambda planned: samples[kinds.of(planned)])

    def compare(batch: list[_Pair]) -> list[ConfigDiff | None]:
        return [
            (by_samples if new[0].config in sampled else exactly)(old, new) for old, new in batch
        ]

    sampled = {
        new[0].config for old, new in pairs if may_sample(new[0].config) and kinds.admit(old, new)
    }
    if sum(len(new) for _, new in pairs if new[0].config in sampled) < _FEW_POINTS:
        sampled = set()
    batches = _batches(pairs, sampled)
    found = {d.config: d for batch in map_in_copies(compare, batches) for d in batch if d}
    diffs = [found[key] for key in after if key in found]
    for key, old in before.items():
        diffs.append(ConfigDiff(key, old, (), *changes_between(old, ()), [*field_edits(old, ())]))
    return diffs


def _has_other_script(planned: Planned, base: Revision, head: Revision) -> bool:
    """A config with a recipe may have a script too, which is what its launchers run."""
    case = planned.point.case
    if not (planned.recipe and head.scripts.launchers_of(case.runner)):
        return False
    path = head.scripts.path_of(case)
    return bool(path and base.tree.size(path) and base.tree.read(path) != head.tree.read(path))


def _batches(pairs: list[_Pair], sampled: set[str]) -> list[list[_Pair]]:
    """Like configs take the same ways through their launchers, and a walk is remembered."""
    if sum(bool(p.point.behaviour) for _, new in pairs for p in new) < _FEW_POINTS:
        return [pairs]

    def likeness(pair: _Pair) -> Hashable:
        key, case = pair[1][0].config, pair[1][0].point.case
        return case.multinode, case.framework, None if key in sampled else case.hw

    return sorted(grouped(pairs, likeness).values(), key=lambda b: -sum(len(new) for _, new in b))


def _like(
    old: list[Planned], new: list[Planned], sample_of: Callable[[Planned], ConfigDiff | None]
) -> ConfigDiff | None:
    """A config's difference, were each point like the sample of its kind."""
    found = [
        (was, now, diff) for was, now in zip(old, new, strict=True) if (diff := sample_of(now))
    ]
    added = [now for _, now, diff in found if diff.added]
    dropped = [was for was, _, diff in found if diff.added]
    rechecked = [now for _, now, diff in found if now.eval and not diff.added]
    edits = list(dict.fromkeys(edit for *_, diff in found for edit in diff.edits))
    if not (added or rechecked):
        return None
    return ConfigDiff(new[0].config, old, new, added, dropped, rechecked, edits)


def _difference(old: list[Planned], new: list[Planned], sources: SourceEdits) -> ConfigDiff | None:
    key = new[0].config
    if any(changes := changes_between(old, new)):
        edits = [*_edits(old, new, sources)] or [Edit(OTHER, "", "", "")]
        return ConfigDiff(key, old, new, *changes, edits)
    if old[0].config != key:
        return ConfigDiff(key, old, new, *changes, [Edit(RENAME, "", old[0].config, key)])
    return None


def shared_files(diffs: Sequence[ConfigDiff]) -> list[str]:
    """The files whose change reaches more than one config."""
    reach = Counter(file for diff in diffs for file in {e.file: None for e in diff.edits} if file)
    return [file for file, configs in reach.items() if configs > 1]


def _edits(old: Sequence[Planned], new: Sequence[Planned], sources: SourceEdits) -> Iterator[Edit]:
    yield from (fields := list(field_edits(old, new)))
    if old:
        images = {edit[2:4] for edit in fields if edit.kind == IMAGE}  # Other files repeat it.
        yield from (edit for edit in sources.edits(old, new) if edit[2:4] not in images)
        file = sources.recipe_file(old, new)
        yield from launch_edits(old, new, file)
        yield from eval_edits(old, new, file)
    yield from arm_edits(old, new)


def _fingerprints(points: Sequence[Planned]) -> frozenset[str]:
    return frozenset(planned.fingerprint for planned in points)
