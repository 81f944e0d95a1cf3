"""Finds the edits that come from files: scripts, what they draw on, and recipe files."""

from collections.abc import Iterator, Sequence
from functools import cache

from tokendyno.gate.diff.edits import Edit, trait_edits
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.traits import FILE
from tokendyno.plan.planned import Planned

RECIPE = "recipe"


class SourceEdits:
    """A file that hundreds of configs share is compared once."""

    def __init__(self, base: Revision, head: Revision) -> None:
        self._base, self._head = base, head
        self._inside = cache(self._compare)

    def edits(self, old: Sequence[Planned], new: Sequence[Planned]) -> Iterator[Edit]:
        was, now = old[0].recipe, new[0].recipe
        if was != now and not any(planned.problems for planned in (*old, *new)):
            yield Edit(RECIPE, "", was, now)
        if was or now:
            return
        before, after = _sources(old), _sources(new)
        if before.keys() - after.keys():
            gone = {self._base.script_of(planned) for planned in old} - after.keys() - {None}
            come = {self._head.script_of(planned) for planned in new} - before.keys() - {None}
            if len(gone) == len(come) == 1:  # One script takes another's place.
                yield from self._inside(*gone, *come)
        for path in after | before:
            if before.get(path) != after.get(path):
                yield Edit(FILE, path, before.get(path), after.get(path), file=path)
                yield from self._inside(path, path) if path in before and path in after else ()

    def recipe_file(self, old: Sequence[Planned], new: Sequence[Planned]) -> str | None:
        """The file that a config's launch edits come from, if just one of its files differs."""
        paths = {path for planned in (*old, *new) for path in planned.recipe_files}
        changed = [p for p in paths if self._base.tree.read(p) != self._head.tree.read(p)]
        recipes = {
            r.file for side in (self._base, self._head) for r in side.recipes.by_name.values()
        }
        # A patch or a trace is named by its own edit.
        changed = [path for path in changed if path in recipes] or changed
        return changed[0] if len(changed) == 1 else None

    def _compare(self, old: str, new: str) -> list[Edit]:
        before, after = self._base.traits_in(old), self._head.traits_in(new)
        return [edit for _, edit in trait_edits(before, after, new)]


def _sources(points: Sequence[Planned]) -> dict[str, str]:
    return {path: digest for planned in points for path, digest in planned.point.sources.items()}
