"""Finds the edits that come from files: scripts, what they draw on, and recipe files."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from tokendyno.base.data import grouped
from tokendyno.gate.diff.edits import Edit, summed_up, trait_edits
from tokendyno.gate.diff.effects import differing_traits
from tokendyno.gate.diff.revision import Revision
from tokendyno.inferencex.behaviour import Behaviour
from tokendyno.inferencex.variables import Variables, for_eval
from tokendyno.model.case import Case
from tokendyno.plan.changes import fingerprints_of
from tokendyno.plan.planned import Planned
from tokendyno.plan.traits import FILE, STEP, VARIABLE, Trait, Traits

RECIPE = "recipe"
_MOST_STEPS = 6
_LONG_VALUE = 16  # Two settings that share one this long have it from one cause.


class SourceEdits:
    """A file that hundreds of configs share is compared once."""

    def __init__(self, base: Revision, head: Revision) -> None:
        self._base, self._head = base, head
        self._inside = cache(self._compare)

    def edits(self, old: Sequence[Planned], new: Sequence[Planned]) -> Iterator[Edit]:
        was, now = old[0].recipe, new[0].recipe
        if was != now and not any(planned.problems for planned in (*old, *new)):
            yield Edit(RECIPE, "", was, now)
        if not (was or now):
            yield from self._in_scripts(old, new)
            yield from self._in_other_files(old, new)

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

    def _in_scripts(self, old: Sequence[Planned], new: Sequence[Planned]) -> list[Edit]:
        """Both revisions' scripts get the new case, so what follows from the catalog is no edit."""
        known = fingerprints_of(old)
        timed = [
            (p, [] if p.fingerprint in known else self._between(p.point.case, {})) for p in new
        ]
        if edits := summed_up(timed):
            return _said_once(edits)
        cases = [p.point.case for p in new if p.eval and p.eval.fingerprint not in known]
        edits = [edit for case in cases[:1] for _, edit in self._between(case, for_eval(case))]
        return _said_once([edit._replace(scope="the eval") for edit in edits])

    def _between(self, case: Case, asked: Variables) -> list[tuple[Trait, Edit]]:
        old, new = (side.exact.behaviour_of(case, asked) for side in (self._base, self._head))
        scripts = dict.fromkeys([*new.walked, *old.walked])
        changed = [path for path in scripts if old.sources.get(path) != new.sources.get(path)]
        edits = list(trait_edits(_variables(old), _variables(new), None))
        if not (old.processes and changed) or _effects(old) == _effects(new):
            return edits
        # A library's command may differ for what a script hands it.
        cause = min(changed, key=lambda path: (path not in new.sources, path in self._head.library))
        before, after = differing_traits(old, new)
        was, now = ({t: value for t, (value, _) in side.items()} for side in (before, after))
        for trait, edit in trait_edits(was, now, None):
            file = (after.get(trait) or before[trait])[1]
            edits.append((trait, edit._replace(file=file if file in changed else cause)))
        return edits or [(Trait(FILE, cause), Edit(FILE, cause, "", "", file=cause))]

    def _in_other_files(self, old: Sequence[Planned], new: Sequence[Planned]) -> Iterator[Edit]:
        """Those that count by their content, such as an srt-slurm file or the load client."""
        of_evals = {p.fingerprint for p in old} == {p.fingerprint for p in new}
        before = self._hashed(old, self._base, of_evals)
        after = self._hashed(new, self._head, of_evals)
        gone = {self._base.script_of(planned) for planned in old} & before.keys() - after.keys()
        come = {self._head.script_of(planned) for planned in new} & after.keys() - before.keys()
        if len(gone) == len(come) == 1:  # One takes another's place.
            yield from self._inside(*gone, *come)
        for path in after | before:
            was, now = before.get(path), after.get(path)
            if was and now and was != now and (inside := self._inside(path, path)):
                yield from inside
            elif was != now and (bool(was and now) or path in gone | come or self._differs(path)):
                yield Edit(FILE, path, "" if was else None, "" if now else None, file=path)

    def _hashed(
        self, points: Sequence[Planned], side: Revision, of_evals: bool
    ) -> dict[str, frozenset[str]]:
        hashes: dict[str, set[str]] = {}
        for case in (planned.point.case for planned in points if planned.eval or not of_evals):
            behaviour = side.exact.behaviour_of(case, for_eval(case) if of_evals else {})
            for path, digest in (behaviour.files | behaviour.submodules).items():
                hashes.setdefault(path, set()).add(digest)
        return {path: frozenset(digests) for path, digests in hashes.items()}

    def _differs(self, path: str) -> bool:
        return self._base.tree.read(path) != self._head.tree.read(path)

    def _compare(self, old: str, new: str) -> list[Edit]:
        before, after = self._base.traits_in(old), self._head.traits_in(new)
        return [edit for _, edit in trait_edits(before, after, new)]


def _effects(behaviour: Behaviour) -> set[bytes]:
    return {process.digest for process in behaviour.processes}


def _variables(behaviour: Behaviour) -> Traits:
    return {Trait(VARIABLE, name): value for name, value in behaviour.variables.items()}


def _said_once(edits: Sequence[Edit]) -> list[Edit]:
    """A value reaches several settings and many commands. Its first setting tells of it."""
    firsts: dict[Hashable, Edit] = {}
    for edit in edits:
        is_long = edit.kind != STEP and len(edit.new or "") > _LONG_VALUE
        firsts.setdefault((edit.old, edit.new) if is_long else edit, edit)
    settings = [edit for edit in firsts.values() if edit.kind != STEP]
    told = {edit.file for edit in settings}
    for file, steps in grouped((e for e in edits if e.file not in told), lambda e: e.file).items():
        is_few = len(steps) <= _MOST_STEPS
        settings += steps if is_few else [Edit(FILE, str(file), "", "", file=file)]
    return settings
